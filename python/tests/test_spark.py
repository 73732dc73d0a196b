import os
import sys
import warnings

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession

import subseg
from subseg.spark import RobustPCA, RobustPCAModel, SubspaceClustering, SubspaceClusteringModel


@pytest.fixture(scope="module")
def spark():
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark.ui.enabled": False,
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
    }
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
        yield session


def frame_of(spark, rows):
    vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1]).cast(pa.list_(pa.float32()))
    return spark.createDataFrame(pa.table({"row": np.arange(len(rows)), "x": vectors}))


def column(frame, name):
    return frame.select("row", name).toArrow().sort_by("row")[name].to_numpy()


def test_a_rare_subspace_survives_and_any_partitioning_agrees_with_one_machine(spark, subspaces):
    rows, truth = subspaces([9000, 7000, 4000, 40])
    frame, estimator = frame_of(spark, rows), SubspaceClustering(featuresCol="x", sampleRows=1000)
    assert (subseg.SubspaceClustering().fit_predict(rows) == truth).all()
    assert (column(estimator.fit(frame.coalesce(1)).transform(frame), "cluster") == truth).all()
    # More partitions than one task merges.
    assert (estimator.fit(frame.repartition(9)).toLocal().predict(rows) == truth).all()


def test_a_pipeline_on_vectors_is_saved_and_loaded(spark, subspaces, tmp_path):
    rows, truth = subspaces([300, 200])
    forms = Vectors.dense, lambda row: Vectors.sparse(30, list(enumerate(row)))
    vectors = [(i, forms[i % 2](row)) for i, row in enumerate(rows.tolist())]
    frame = spark.createDataFrame([*vectors, (len(rows), None)], ["row", "features"])
    pipeline = Pipeline(stages=[SubspaceClustering(k=2, predictionCol="group"), RobustPCA(corruptedCol="")])
    pipeline.save(str(tmp_path / "pipeline"))
    Pipeline.load(str(tmp_path / "pipeline")).fit(frame).save(str(tmp_path / "model"))
    model = PipelineModel.load(str(tmp_path / "model"))
    *found, null = sorted(model.transform(frame).collect())
    assert (model.stages[0].numClusters, model.stages[1].rank) == (2, 6)
    assert [(row.row, row.features) for row in found] == vectors
    assert [row.group for row in found] == list(truth)
    assert np.allclose(
        [row.coefficients for row in found], model.stages[1].toLocal().transform(rows), atol=1e-3
    )
    empty = dict.fromkeys(["features", "group", "residual", "cluster_path", "score", "coefficients"])
    assert null.asDict() == {
        "row": len(rows),
        "outlier": False,
        "cluster_confidence": 0,
        "anomalous": False,
        "clean": null.clean,
        **empty,
    }
    assert np.isnan(null.clean).all()
    assert np.allclose([row.clean for row in found], rows, atol=0.1)


def test_executors_give_the_paths_of_one_machine(spark, nested_blobs):
    local = subseg.SubspaceClustering().fit(nested_blobs)
    frame = spark.createDataFrame(list(enumerate(nested_blobs.tolist())), ["row", "features"])
    model = SubspaceClustering().fit(frame)
    found = sorted(model.transform(frame).collect())
    assert [row.cluster_path for row in found] == model.toLocal().label(nested_blobs)[
        "cluster_path"
    ].to_pylist()
    pairs = {(row.cluster, own) for row, own in zip(found, local.labels_, strict=True)}
    assert len(pairs) == local.n_clusters_
    assert len(found[0].cluster_path) > 1


def test_a_refit_keeps_its_numbers_whatever_the_partitions(spark, topics):
    estimator = SubspaceClustering().setFeaturesCol("x").setK(8).setSeed(1).setSampleRows(1500)
    frame = frame_of(spark, topics(8, 3000, seed=0)[0])
    first, other = (estimator.fit(frame.repartition(count)) for count in (1, 3))
    assert first.toLocal().model_ == other.toLocal().model_
    with warnings.catch_warnings():
        warnings.simplefilter("error", subseg.SubsegWarning)
        like = first.evaluate(frame_of(spark, topics(8, 2000, seed=1)[0]))
    assert like["shares"]["loose"] == pytest.approx(like["baseline"]["loose"], abs=0.05)

    rows, truth = topics(10, 3000, seed=2)
    today = frame_of(spark, rows)
    with pytest.warns(subseg.SubsegWarning, match="drift"):
        first.evaluate(today)
    second = estimator.setK(10).setPrevious(first).fit(today)
    assert (second.summary["numbers"]["new"], estimator.getK()) == ([8, 9], 10)
    before, now = (column(model.transform(today), "cluster") for model in (first, second))
    assert np.mean((before == now)[truth < 8]) > 0.95


def test_names_with_dots_and_repeated_ones_go_through(spark, subspaces):
    rows, truth = subspaces([300, 200])
    frame = frame_of(spark, rows).select("row", "x", "row", "row").toDF("id", "e.`x`", "a.b", "a.b")
    model = SubspaceClustering("e.`x`").setPredictionCol("my.cluster").fit(frame)
    found = RobustPCA("e.`x`").fit(frame).transform(model.transform(frame))
    assert found.columns[:5] == [*frame.columns, "my.cluster"]
    assert [row[2:5] for row in sorted(found.collect())] == [(i, i, own) for i, own in enumerate(truth)]


def test_a_local_model_runs_on_executors(spark, corrupted, tmp_path):
    rows = corrupted[0].astype(np.float32)
    local = subseg.RobustPCA().fit(pa.table({f"f{j}": cells for j, cells in enumerate(rows.T)}))
    local.save(tmp_path / "model")
    model = RobustPCAModel.loadLocal(tmp_path / "model").setFeaturesCol("x")
    assert (column(model.transform(frame_of(spark, rows)), "score") == -local.score_samples(rows)).all()
    with pytest.raises(ValueError, match="is a model of decompose"):
        SubspaceClusteringModel.loadLocal(tmp_path / "model")
    with pytest.raises(ValueError, match="already a column 'score'"):
        model.transform(frame_of(spark, rows).withColumnRenamed("row", "Score"))


def test_a_small_table_has_one_machines_rank_and_its_rows_stand_alone(spark):
    random = np.random.default_rng(0)
    # No gap in the spectrum, and rows that follow each other.
    drivers = np.cumsum(random.standard_normal((6000, 30)), axis=0) * 0.8 ** np.arange(30)
    rows = (drivers @ random.standard_normal((30, 30))).astype(np.float32)
    rows[random.random(rows.shape) < 0.01] = np.nan
    frame = frame_of(spark, rows).repartition(3)
    model = RobustPCA("x").fit(frame)
    assert model.rank == subseg.RobustPCA().fit(rows).n_components_
    clean = np.stack(column(model.transform(frame), "clean"))
    assert (clean == model.toLocal().clean(rows, ordered=False)).all()


def test_bad_input_is_named(spark):
    frame = spark.createDataFrame([(0, [1.0, 2.0]), (1, [1.0, 2.0, 3.0])], ["row", "x"])
    with pytest.raises(ValueError, match="featuresCol"):
        RobustPCA().fit(frame)
    with pytest.raises(TypeError, match="VectorAssembler"):
        RobustPCA("row").fit(frame)
    with pytest.raises(ValueError, match="no rows"):
        RobustPCA("x").fit(frame.limit(0))
    with pytest.raises(Exception, match="length 3"):
        SubspaceClustering("x").fit(frame)
