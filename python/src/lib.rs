//! `subseg._native`, which only the Python package calls. `subseg/_native.pyi` has its types.
//!
//! Options and summaries cross as JSON, models as the bytes of their files, and tables as Arrow IPC
//! streams, which are read in place.

#![deny(unsafe_code)]

mod errors;
mod model;
mod run;
mod tables;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;
    use pyo3::pybacked::PyBackedBytes;
    use subseg::distributed::{self, Partial, Task};
    use subseg::table::Selection;
    use subseg::{DecomposeModel, Job, Model, Order, Parts};

    use crate::errors::{exception, parse};
    use crate::run::{Host, Resources, run};
    use crate::{model, tables};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        // A panic becomes an exception, so its message would be said twice. The hook is this module's own.
        if std::env::var_os("RUST_BACKTRACE").is_none() {
            std::panic::set_hook(Box::new(|_| ()));
        }
        module.add("VERSION", env!("CARGO_PKG_VERSION"))
    }

    #[derive(FromPyObject)]
    struct Files {
        inputs: Vec<PathBuf>,
        output: PathBuf,
        overwrite: bool,
        features: Option<Vec<String>>,
        exclude: Vec<String>,
        keep: Option<Vec<String>>,
        missing: Vec<f64>,
        header: Option<bool>,
        describe: Option<String>,
    }

    impl Files {
        fn job(self, host: &Host) -> Job {
            let Self { inputs, output, overwrite, features, exclude, keep, missing, header, describe } = self;
            let selection = Selection { features, exclude, keep, missing, header, describe };
            Job { inputs, selection, output, overwrite, scratch: host.scratch.clone() }
        }
    }

    fn wanted((clean, low_rank): (bool, bool)) -> Parts {
        Parts { clean, low_rank }
    }

    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| subseg::cli::main(arguments))
    }

    #[pyfunction]
    fn segment(py: Python, files: Files, options: &str, resources: Resources) -> PyResult<String> {
        run(py, resources, None, |host| {
            Ok(subseg::segment(&files.job(host), &parse(options)?, &host.runtime)?.to_json())
        })
    }

    #[pyfunction]
    fn decompose(
        py: Python,
        files: Files,
        options: &str,
        parts: (bool, bool),
        resources: Resources,
    ) -> PyResult<String> {
        run(py, resources, None, |host| {
            Ok(subseg::decompose(&files.job(host), &parse(options)?, wanted(parts), &host.runtime)?.to_json())
        })
    }

    #[pyfunction]
    fn sample(py: Python, files: Files, options: &str, resources: Resources) -> PyResult<String> {
        run(py, resources, None, |host| {
            Ok(subseg::sample(&files.job(host), &parse(options)?, &host.runtime)?.to_json())
        })
    }

    #[pyfunction]
    fn apply(
        py: Python,
        result: PathBuf,
        files: Files,
        parts: (bool, bool),
        resources: Resources,
    ) -> PyResult<String> {
        run(py, resources, None, |host| {
            Ok(subseg::apply(&result, &files.job(host), wanted(parts), &host.runtime)?.to_json())
        })
    }

    /// The model, and the rows' labels.
    #[pyfunction]
    fn fit_segment(
        py: Python,
        table: PyBackedBytes,
        options: &str,
        previous: Option<&[u8]>,
        resources: Resources,
    ) -> PyResult<(Vec<u8>, Vec<u8>)> {
        run(py, resources, None, |host| {
            let table = tables::open(table, None, &host.runtime)?;
            let scratch = host.temporary()?;
            let previous = previous.map(model::decode_segment).transpose()?;
            let found =
                subseg::segment::fit(&table, &parse(options)?, previous.as_ref(), &scratch, &host.runtime)?;
            Ok((found.model.to_bytes(), tables::write(&found.labels()?.into_batch())?))
        })
    }

    #[pyfunction]
    fn fit_decompose(
        py: Python,
        table: PyBackedBytes,
        options: &str,
        resources: Resources,
    ) -> PyResult<Vec<u8>> {
        run(py, resources, None, |host| {
            let table = tables::open(table, None, &host.runtime)?;
            let (model, _) = DecomposeModel::fit(&table, &parse(options)?, &host.runtime)?;
            Ok(model.to_bytes())
        })
    }

    /// Each row's labels or scores, as the model's kind has them.
    #[pyfunction]
    fn transform(py: Python, model: &[u8], table: PyBackedBytes, resources: Resources) -> PyResult<Vec<u8>> {
        run(py, resources, None, |host| model::transform(&model::decode(model)?, table, &host.runtime))
    }

    /// The clean rows, as a vector column `clean`.
    #[pyfunction]
    fn clean(
        py: Python,
        model: &[u8],
        table: PyBackedBytes,
        ordered: bool,
        resources: Resources,
    ) -> PyResult<Vec<u8>> {
        let order = if ordered { Order::Kept } else { Order::Ignored };
        run(py, resources, None, |host| model::clean(&model::decode(model)?, table, order, &host.runtime))
    }

    /// The bytes of the model in a result folder or a model file.
    #[pyfunction]
    fn read_model(py: Python, result: PathBuf) -> PyResult<Vec<u8>> {
        py.detach(|| Model::open(&result).map(|model| model.to_bytes())).map_err(exception)
    }

    #[pyfunction]
    fn describe(py: Python, model: &[u8]) -> PyResult<String> {
        py.detach(|| model::decode(model).map(|model| model::describe(&model).to_string())).map_err(exception)
    }

    /// `executors` takes a task and returns the merged partial.
    #[pyfunction]
    fn distribute_segment(
        executors: Bound<PyAny>,
        features: &str,
        options: &str,
        sample_rows: Option<usize>,
        resources: Resources,
    ) -> PyResult<Vec<u8>> {
        run(executors.py(), resources, Some(&executors), |host| {
            let features = parse(features)?;
            let options = parse(options)?;
            let scratch = host.temporary()?;
            let executors = &mut |task: &Task| host.execute(task);
            Ok(distributed::segment(&features, &options, sample_rows, executors, &scratch, &host.runtime)?
                .to_bytes())
        })
    }

    /// What `apply` would say of the executors' rows.
    #[pyfunction]
    fn distribute_comparison(
        executors: Bound<PyAny>,
        features: &str,
        model: &[u8],
        resources: Resources,
    ) -> PyResult<String> {
        run(executors.py(), resources, Some(&executors), |host| {
            let model = model::decode_segment(model)?;
            let executors = &mut |task: &Task| host.execute(task);
            let mut findings =
                serde_json::json!(distributed::compare(&model, &parse(features)?, executors, &host.runtime)?);
            findings["baseline"] = serde_json::json!(model.baseline());
            Ok(findings.to_string())
        })
    }

    #[pyfunction]
    fn distribute_decompose(
        executors: Bound<PyAny>,
        features: &str,
        options: &str,
        resources: Resources,
    ) -> PyResult<Vec<u8>> {
        run(executors.py(), resources, Some(&executors), |host| {
            let executors = &mut |task: &Task| host.execute(task);
            Ok(distributed::decompose(&parse(features)?, &parse(options)?, executors, &host.runtime)?
                .to_bytes())
        })
    }

    /// Runs a task on one partition. `batches` is called for each in turn, and returns `None` at the end.
    #[pyfunction]
    fn run_task(task: &[u8], batches: Bound<PyAny>, resources: Resources) -> PyResult<Vec<u8>> {
        run(batches.py(), resources, Some(&batches), |host| {
            let next = || host.call(None).transpose().map(|stream| tables::read(stream?));
            let batches = std::iter::from_fn(next).flat_map(|read| match read {
                Ok(batches) => batches.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            });
            Ok(Task::from_bytes(task)?.run(batches, &host.runtime)?.to_bytes())
        })
    }

    #[pyfunction]
    fn merge(py: Python, one: &[u8], other: &[u8]) -> PyResult<Vec<u8>> {
        py.detach(|| Ok(Partial::from_bytes(one)?.merge(Partial::from_bytes(other)?).to_bytes()))
            .map_err(exception)
    }
}
