//! What every command that writes a result does around its own work: take the lock, recognise a
//! retry, open the table and the scratch folder, and publish.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_128;

use crate::output::summary::{FORMAT, Findings};
use crate::output::{Destination, REPORT, ResultFolder, Summary, is_result};
use crate::report::{self, Figures};
use crate::runtime::Outlook;
use crate::store::{Scratch, disk};
use crate::table::{Features, Inputs, Selection, Table};
use crate::{Error, Result, Runtime};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Which table to read, and where the result goes.
#[derive(Debug, Clone, Default)]
pub struct Job {
    /// Files, folders and globs.
    pub inputs: Vec<PathBuf>,
    /// Which columns are features, and which are carried.
    pub selection: Selection,
    /// The result folder.
    pub output: PathBuf,
    /// Whether an earlier result there may be replaced.
    pub overwrite: bool,
    /// Where spill files go; beside the output if `None`.
    pub scratch: Option<PathBuf>,
}

/// What a command works with.
pub(crate) struct Workspace<'a> {
    pub table: &'a Table,
    pub scratch: &'a Scratch,
    pub folder: &'a ResultFolder,
    pub runtime: &'a Runtime,
}

/// What a job is asked to do.
pub(crate) struct Invocation<'a> {
    pub command: &'static str,
    /// All that the result depends on, beside the input.
    pub identity: Value,
    /// The features to read, if a model decides them.
    pub features: Option<&'a Features>,
    /// Fails if no budget would do for a table.
    pub check: &'a dyn Fn(&Table) -> Result<()>,
    /// The most memory that the work on a table holds.
    pub plan: &'a dyn Fn(&Table, Outlook) -> usize,
}

/// What a command has found.
pub(crate) struct Outcome {
    pub findings: Findings,
    /// An object of its options, as resolved.
    pub options: Value,
    /// What its report shows, if it has one.
    pub figures: Option<Figures>,
}

impl Job {
    /// A job on one input, with every default.
    pub fn new(input: impl Into<PathBuf>, output: impl Into<PathBuf>) -> Self {
        Self { inputs: vec![input.into()], output: output.into(), ..Self::default() }
    }

    /// For a command that has no clusters.
    pub(crate) fn refuse_describe(&self) -> Result<()> {
        let message = "--describe needs clusters, and a model of decompose has none; leave it out";
        self.selection.describe.as_ref().map_or(Ok(()), |_| Err(Error::Options(message.into())))
    }

    /// Runs `work` and publishes what it wrote.
    pub(crate) fn run(
        &self,
        invocation: Invocation,
        runtime: &Runtime,
        work: &dyn Fn(&Workspace) -> Result<Outcome>,
    ) -> Result<Summary> {
        *runtime.journal() = Default::default();
        let inputs = Inputs::list(&self.inputs, is_result)?;
        let identity = json!([
            VERSION,
            invocation.command,
            invocation.identity,
            self.selection,
            inputs.fingerprint().to_string()
        ]);
        let key = format!("{:032x}", xxh3_128(identity.to_string().as_bytes()));

        let destination = Destination::claim(&self.output)?;
        let scratch_folder = destination.scratch_folder(self.scratch.as_deref());
        refuse_scratch_within(&scratch_folder, &self.output)?;
        refuse_scratch_within(&scratch_folder, destination.path())?;
        if let Some(earlier) = destination.earlier()? {
            if earlier.key == key && self.is_whole(&earlier, destination.path(), runtime)? {
                runtime.note("the result is already there, from the same input and options");
                earlier.warnings.iter().for_each(|warning| runtime.warn(&warning.code, &warning.message));
                // A kill just after publishing leaves these behind.
                destination.begin()?;
                disk::remove_folder(&scratch_folder)?;
                return Ok(earlier);
            }
            destination.check_replaceable(&earlier, self.overwrite)?;
            refuse_input_within(&inputs, destination.path())?;
        }

        destination.check_movable()?;

        let attempt = || {
            let scratch = Scratch::keyed(scratch_folder.clone(), &key)?;
            let table = runtime.before_admission(|| {
                Table::open(&inputs, &self.selection, invocation.features, &scratch, runtime)
            })?;
            (invocation.check)(&table)?;
            table.admit(&|outlook| (invocation.plan)(&table, outlook), runtime)?;
            let folder = destination.begin()?;
            let outcome = work(&Workspace { table: &table, scratch: &scratch, folder: &folder, runtime });
            // A file that changed explains any other failure, so it is reported first.
            inputs.verify_unchanged()?;
            let Outcome { findings, options, figures } = outcome?;
            let journal = std::mem::take(&mut *runtime.journal());
            let mut summary = Summary {
                subseg: VERSION.to_owned(),
                format: FORMAT,
                command: invocation.command.to_owned(),
                rows: table.rows(),
                features: table.features().len(),
                warnings: journal.warnings,
                findings,
                options: self.all_options(options, runtime),
                files: inputs.files().iter().map(|path| path.display().to_string()).collect(),
                columns: table.columns().to_vec(),
                stages: journal.stages,
                resumed: journal.resumed,
                outputs: Vec::new(),
                key: key.clone(),
            };
            if let Some(figures) = figures {
                folder.write(REPORT, report::page(&summary, &figures).as_bytes())?;
            }
            runtime.check()?;
            destination.publish(folder, &mut summary, self.overwrite)?;
            Ok(summary)
        };
        let outcome = attempt();
        if !(outcome.as_ref().is_err_and(is_worth_resuming) && Scratch::holds_work(&scratch_folder)) {
            // The outcome stands whether or not this succeeds; the next run tries again.
            let _ = disk::remove_folder(&scratch_folder);
        }
        outcome
    }

    fn is_whole(&self, earlier: &Summary, folder: &Path, runtime: &Runtime) -> Result<bool> {
        match earlier.verify(folder, || runtime.check()) {
            Err(Error::Input(_)) if self.overwrite => Ok(false),
            Err(Error::Input(damage)) => Err(Error::Occupied {
                path: damage.path.unwrap_or_default(),
                cause: damage.cause,
                remedy: "add --overwrite to compute the result again",
            }),
            verified => verified.map(|()| true),
        }
    }

    /// A command's `own` options, then the choice of columns and the resources.
    fn all_options(&self, own: Value, runtime: &Runtime) -> Map<String, Value> {
        let resources = json!({ "memory": runtime.memory(), "threads": runtime.threads() });
        [own, json!(self.selection), resources]
            .iter()
            .filter_map(Value::as_object)
            .flat_map(Map::clone)
            .collect()
    }
}

/// Whether checkpoints are kept after `error`: not on a full disk, nor where the same command would only fail again.
fn is_worth_resuming(error: &Error) -> bool {
    match error {
        Error::Storage { source, .. } => {
            !matches!(source.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
        }
        Error::Cancelled | Error::Memory { .. } | Error::Disk { .. } | Error::Occupied { .. } => true,
        Error::Options(_) | Error::Input(_) | Error::Internal(_) => false,
    }
}

fn refuse_scratch_within(scratch: &Path, output: &Path) -> Result<()> {
    match (std::path::absolute(scratch), std::path::absolute(output)) {
        (Ok(scratch), Ok(output)) if scratch.starts_with(&output) => Err(Error::Options(
            "--scratch is inside the output, which must hold nothing but the result; choose a folder beside it".into(),
        )),
        _ => Ok(()),
    }
}

fn refuse_input_within(inputs: &Inputs, output: &Path) -> Result<()> {
    let within = |file: &&Path| file.canonicalize().is_ok_and(|file| file.starts_with(output));
    inputs.files().into_iter().find(within).map_or(Ok(()), |file| {
        Err(Error::Occupied {
            path: file.to_owned(),
            cause: "this input is part of the result that would be replaced".into(),
            remedy: "choose another folder with -o",
        })
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::SegmentOptions;
    use crate::generate::{Generator, Recipe, Subspaces};
    use crate::store::disk::faults;

    /// The names of all files under `folder`, with their folders.
    fn files(folder: &Path) -> Vec<PathBuf> {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
    }

    #[test]
    fn a_failure_at_any_write_sync_or_rename_leaves_the_old_result_or_the_new() {
        let root = tempfile::tempdir().unwrap();
        let runtime = Runtime::new(None, Some(1));
        let root = root.path().canonicalize().unwrap();
        let input = root.join("table.parquet");
        let night = root.join("night");
        let recipe = Recipe::Subspaces(Subspaces { clusters: 2, dimension: 2, noise: 0.01 });
        Generator::new(recipe, 12, 0).unwrap().write(80, &input, &runtime).unwrap();
        let job = Job { overwrite: true, ..Job::new(input, night.join("result")) };
        let run =
            |seed| crate::segment(&job, &SegmentOptions { seed, ..SegmentOptions::default() }, &runtime);

        let mut old = 0;
        let mut new = 0;
        for nth in 0.. {
            run(0).unwrap();
            let (outcome, failed) = faults::inject(&night, nth, || run(1));
            if !failed {
                break;
            }
            assert_eq!(outcome.unwrap_err().status(), 4, "operation {nth}");
            let summary = Summary::open(&job.output).unwrap();
            summary.verify(&job.output, || Ok(())).unwrap();
            assert_eq!(files(&night).len(), summary.outputs.len() + 1, "operation {nth}");
            *if summary.options["seed"] == 0 { &mut old } else { &mut new } += 1;
        }
        assert!(old > 30 && new > 0, "{old} and {new}");
    }
}
