import pickle
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.estimator_checks import parametrize_with_checks

import subseg
from subseg import RobustPCA, SubspaceClustering


def named(rows):
    return pd.DataFrame(rows).add_prefix("f")


FORMS = {
    "columns first": np.asfortranarray,
    "lists": np.ndarray.tolist,
    "big-endian": lambda rows: rows.astype(">f4"),
    "pandas": named,
    "pandas, numbered": pd.DataFrame,
    "pandas, nullable": lambda rows: named(rows).astype("Float32").set_index(np.arange(len(rows))[::-1]),
    "pandas, vectors": lambda rows: pd.DataFrame({"note": "text", "embedding": list(rows)}),
    "pandas series": lambda rows: pd.Series(list(rows)),
    "polars": pl.from_numpy,
    "polars series": pl.Series,
    "arrow": lambda rows: pa.table(named(rows)),
    "arrow batch": lambda rows: pa.RecordBatch.from_pandas(named(rows)),
    "arrow chunks": lambda rows: pa.table({"v": pa.chunked_array([list(rows[:7]), list(rows[7:])])}),
    "arrow tensors": pa.FixedShapeTensorArray.from_numpy_ndarray,
}


@pytest.fixture(scope="module")
def table(subspaces):
    return subspaces([500, 400, 300])


@pytest.mark.filterwarnings("ignore::subseg.SubsegWarning")
@parametrize_with_checks([SubspaceClustering(), RobustPCA()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_gives_the_same_labels(table, form):
    rows, truth = table
    model = SubspaceClustering().fit(form(rows))
    assert (model.n_features_in_, model.n_clusters_) == (30, 3)
    for labels in model.labels_, model.predict(form(rows)), model.predict(rows):
        assert (labels == truth).all()
    assert (SubspaceClustering().fit(rows).predict(form(rows)) == truth).all()


def test_named_features_are_matched_by_name(table):
    frame, truth = named(table[0]), table[1]
    model = pickle.loads(pickle.dumps(SubspaceClustering().fit(frame)))
    assert list(model.feature_names_in_) == list(frame)
    assert (model.predict(frame.iloc[:, ::-1].assign(note="text")) == truth).all()
    with pytest.warns(subseg.SubsegWarning, match="f7"):
        assert (model.predict(frame.drop(columns="f7")) == truth).all()
    with pytest.raises(ValueError, match="lacks all"):
        model.predict(frame.add_prefix("other_"))
    with pytest.raises(ValueError, match="note"):
        clone(model).fit(frame.assign(note="text"))


def test_names_that_are_not_strings_are_matched_too(table):
    frame, truth = named(table[0]), table[1]
    later = frame.iloc[:, ::-1].copy()
    later[0] = object()
    assert (SubspaceClustering().fit(frame).predict(later) == truth).all()
    mixed = frame.rename(columns={"f3": 3})
    assert (SubspaceClustering().fit(mixed).predict(mixed.iloc[:, ::-1]) == truth).all()
    numbered = pd.DataFrame(table[0])
    model = SubspaceClustering().fit(numbered.rename(columns=str))
    assert (model.predict(numbered.iloc[:, ::-1]) == truth).all()


def test_empty_rows_and_outliers_keep_their_places(table):
    rows = table[0].copy()
    rows[0], rows[1], rows[2], rows[3, :5] = 0, np.nan, np.random.default_rng(1).normal(size=30), np.nan
    model = make_pipeline(SubspaceClustering(3)).fit(rows)[-1]
    assert list(model.labels_[[0, 1, 3]]) == [-1, -1, table[1][3]]
    assert list(model.outliers_[:4]) == [False, False, True, False]
    assert np.isnan(model.residuals_[:2]).all()
    assert model.label(rows[:4])["missing"].to_pylist() == [0, 30, 0, 5]


def test_paths_and_confidences_are_those_of_later_rows(nested_blobs):
    rows = np.vstack([np.zeros(nested_blobs.shape[1]), nested_blobs])
    model = SubspaceClustering(3).fit(rows)
    labels = model.label(rows)
    assert model.summary_["levels"][-1] == 9
    assert (model.paths_[:, model.summary_["level"]] == model.labels_).all()
    assert labels["cluster_path"].to_pylist() == [None, *model.paths_[1:].tolist()]
    assert labels["cluster_confidence"].to_pylist() == model.confidences_.tolist()


def test_a_refit_keeps_the_numbers_of_an_estimator_or_its_file(topics, tmp_path):
    first = SubspaceClustering(8, threads=-1).fit(topics(8, 1500, seed=0)[0])
    first.save(tmp_path / "first")
    assert SubspaceClustering.load(tmp_path / "first").summary_ == first.summary_
    rows, truth = topics(10, 1500, seed=1)
    with pytest.warns(subseg.SubsegWarning, match="drift"):
        before = first.predict(rows)
    for previous in first, first.model_, tmp_path / "first":
        second = clone(SubspaceClustering(10, previous=previous)).fit(rows)
        assert second.summary_["numbers"] == {
            "kept": [*range(8)],
            "returned": [],
            "new": [8, 9],
            "retired": [],
        }
        assert np.mean((second.labels_ == before)[truth < 8]) > 0.95
    assert second.label(rows)["outlier"].to_pylist() == second.outliers_.tolist()
    assert second.set_params(previous=second).fit(rows).previous.previous is None
    with pytest.raises(ValueError, match="previous is not fitted"):
        SubspaceClustering(previous=SubspaceClustering()).fit(rows)


def test_like_rows_raise_no_warning_and_score_higher(topics):
    model = SubspaceClustering(8).fit(topics(8, 1500, seed=0)[0])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        like = model.score(topics(8, 1000, seed=1)[0])
    with pytest.warns(subseg.SubsegWarning, match="drift"):
        assert -1 < model.score(topics(12, 1000, seed=1)[0]) < like < 0


def test_messages_name_the_estimators_parameters(table, tmp_path):
    rows = table[0]
    with pytest.raises(ValueError, match="lower n_clusters, or"):
        SubspaceClustering(9).fit(rows[:5])
    with pytest.raises(TypeError, match=r"^n_neighbors must"):
        SubspaceClustering(n_neighbors=2.5).fit(rows)
    with pytest.raises(ValueError, match=r"^n_components must"):
        RobustPCA(0).fit(rows)
    with pytest.warns(subseg.SubsegWarning, match="n_clusters is 2"):
        SubspaceClustering(2).fit(rows)
    with pytest.raises(FileNotFoundError, match="a --rank b"):
        subseg.segment("a --rank b", tmp_path / "result")
    with pytest.raises(ValueError, match='"a --rank b"'):
        SubspaceClustering().fit(named(rows).assign(**{"a --rank b": "text"}))


def test_a_long_call_shows_progress_only_in_a_notebook(table, monkeypatch, capsys):
    monkeypatch.setattr("subseg._reporting._QUIET_SECONDS", 0)
    SubspaceClustering().fit(table[0])
    assert not capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    SubspaceClustering().fit(table[0])
    *lines, blank, end = capsys.readouterr().err.split("\r")
    assert lines[-1].startswith("subseg: ")
    assert (blank.strip(), end) == ("", "")


def test_robust_pca_recovers_the_clean_table(corrupted):
    rows, clean = corrupted[0].copy(), corrupted[1]
    rows[0], rows[1, :4], rows[2] = np.nan, np.nan, clean[2, ::-1]
    model = RobustPCA().fit(rows)
    found = model.inverse_transform(model.transform(rows))
    assert np.isnan(found[0]).all()
    assert np.allclose(found[1] / model.scale_, clean[1] / model.scale_, atol=0.05)
    assert np.linalg.norm(found[3:] - clean[3:]) < 0.002 * np.linalg.norm(clean)
    assert np.nanargmin(model.score_samples(rows)) == 2
    # A cell's distance from its fit includes the fit's own error, which grows with the feature's leverage.
    inflation = model.noise_ / (0.01 * np.geomspace(0.1, 10, 40))
    assert 0.9 < inflation.min() < inflation.max() < 1.5
    assert np.median(inflation) < 1.15


def test_they_work_in_a_pipeline(table):
    pipeline = make_pipeline(RobustPCA(), Normalizer(), SubspaceClustering(3)).set_output(transform="pandas")
    assert len(set(pipeline.fit_predict(named(table[0])))) == 3
    assert list(pipeline[-1].feature_names_in_) == [f"robustpca{i}" for i in range(9)]


@pytest.mark.parametrize(
    ("kind", "command"), [(SubspaceClustering, subseg.segment), (RobustPCA, subseg.decompose)]
)
def test_models_are_the_command_lines(table, tmp_path, kind, command):
    frame, path = named(table[0]), tmp_path / "table.parquet"
    frame.to_parquet(path)
    command(path, tmp_path / "result", seed=3)
    loaded, fitted = kind.load(tmp_path / "result"), kind(random_state=3).fit(frame)
    fitted.save(tmp_path / "saved")
    subseg.apply(tmp_path / "saved", path, tmp_path / "applied")
    if kind is SubspaceClustering:
        written = pq.read_table(tmp_path / "applied/labels.parquet").drop_columns("row")
        assert written.to_pydict() == loaded.label(frame).to_pydict()
    else:
        written = pq.read_table(tmp_path / "applied/scores.parquet")["score"].to_numpy()
        assert (written == -loaded.score_samples(frame)).all()
    with pytest.raises(FileExistsError):
        fitted.save(path)
    with pytest.raises(ValueError, match="is a model of"):
        ({SubspaceClustering, RobustPCA} - {kind}).pop().load(tmp_path / "saved")
    with pytest.raises(ValueError, match="not a model"):
        kind.load(path)


def test_clean_changes_only_gaps_and_wrong_cells(corrupted):
    rows, truth = corrupted[0].copy(), corrupted[1]
    rows[::7, 3], rows[5] = np.nan, np.nan
    clean = subseg.RobustPCA().fit(rows).clean(rows)
    assert np.isnan(clean[5]).all()
    errors = np.delete((clean - truth) / np.geomspace(0.1, 10, 40), 5, axis=0)
    assert np.quantile(np.abs(errors), 0.999) < 0.05
    assert (clean == rows).mean() > 0.96
