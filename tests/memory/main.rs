//! Every command over a seeded spread of shapes, layouts, options, threads and budgets.
//!
//! Each run has a process of its own. It fails if a budget that was accepted is refused later, if the resident peak
//! passes the budget, or if the heap passes the ledger by more than the budget's margin allows for.
//!
//! `cargo test --release --test memory -- FIRST END CELLS` tries the tables of other seeds and another size.

mod meter;
mod tables;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};
use subseg::{DecomposeOptions, Error, Event, Job, Method, Observer, Parts, Runtime, SegmentOptions};

use meter::{Excesses, RUNTIME};
use tables::Shape;

const MIB: usize = 1 << 20;

/// The seeds of the tables, and the cells of each.
const DEFAULTS: [usize; 3] = [0, 10, 1 << 20];

/// Heap that may be in no ledger: the budget sets 24 MiB aside for the program, whose own pages take half.
const MAX_UNRESERVED_BYTES: usize = 12 * MIB;

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Task {
    Segment(SegmentOptions),
    Decompose(Option<usize>),
    Sample,
    /// The model in that result.
    Apply(PathBuf),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Run {
    task: Task,
    input: PathBuf,
    output: PathBuf,
    threads: usize,
    memory: usize,
}

impl Run {
    fn start(&self, runtime: &Runtime) -> subseg::Result<subseg::Summary> {
        let job = Job::new(&self.input, &self.output);
        match &self.task {
            Task::Segment(options) => subseg::segment(&job, options, runtime),
            &Task::Decompose(rank) => {
                subseg::decompose(&job, &DecomposeOptions { rank, ..Default::default() }, Parts::ALL, runtime)
            }
            Task::Sample => subseg::sample(&job, &DecomposeOptions::default(), runtime),
            Task::Apply(result) => subseg::apply(result, &job, Parts::ALL, runtime),
        }
    }

    /// The budget that a refusal of `memory` names, or `None` if that is accepted.
    fn refusal(&self, memory: usize) -> Option<usize> {
        let runtime = Runtime::new(Some(memory), Some(self.threads));
        match self.start(&runtime.with_observer(Arc::new(UntilAccepted::default()))) {
            Err(Error::Memory { needed, .. }) => Some(needed),
            Err(Error::Cancelled) => None,
            other => panic!("{self:?} gave {other:?}"),
        }
    }

    /// The least budget that is accepted, to within a fiftieth, and the one that a refusal names.
    fn budgets(&self) -> [usize; 2] {
        let advised = self.refusal(MIB).expect("a mebibyte is refused");
        let (mut refused, mut accepted) = (24 * MIB, advised);
        while accepted - refused > accepted / 50 {
            let middle = refused.midpoint(accepted);
            *if self.refusal(middle).is_some() { &mut refused } else { &mut accepted } = middle;
        }
        [accepted, advised]
    }

    /// Runs it in this process, and says whether it kept to its budget.
    fn measure(&self) -> bool {
        let excesses = Arc::new(Excesses::default());
        let runtime = || Runtime::new(Some(self.memory), Some(self.threads)).with_observer(excesses.clone());
        let failure = self.start(RUNTIME.get_or_init(runtime)).err();
        excesses.note("at the end".into());
        let peak = meter::resident_peak().unwrap_or(0);
        let mut faults = excesses.over(MAX_UNRESERVED_BYTES);
        faults.extend(failure.map(|error| error.to_string()));
        faults.extend((peak > self.memory).then(|| "over the budget".into()));
        let verdict = if faults.is_empty() { "ok".into() } else { format!("FAILED {faults:?}") };
        println!("    peak {} of {} MiB: {verdict}", peak / MIB, self.memory / MIB);
        faults.is_empty()
    }
}

/// Stops a run at the first stage after those that open its table.
#[derive(Default)]
struct UntilAccepted(AtomicBool);

impl Observer for UntilAccepted {
    fn notify(&self, event: Event) {
        if matches!(event, Event::Started { stage, .. } if !["open", "copy large pages"].contains(&stage)) {
            self.0.store(true, Relaxed);
        }
    }

    fn cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// What is run on one table, each with the name of its result.
fn tasks(shape: Shape, folder: &Path, random: &mut ChaCha8Rng) -> Vec<(&'static str, Task)> {
    let rank = Some(shape.features.min(shape.rows).min(60));
    let plain = SegmentOptions::default;
    let unusual = [
        SegmentOptions { clusters: Some((shape.rows / 20).min(600)), ..plain() },
        SegmentOptions { neighbors: Some(100), ..plain() },
        SegmentOptions { rank, method: Method::Lrss, clusters: Some(10), ..plain() },
        SegmentOptions { robust: true, ..plain() },
        SegmentOptions { previous: Some(folder.join("segment")), ..plain() },
    ];
    vec![
        ("segment", Task::Segment(plain())),
        ("options", Task::Segment(unusual.choose(random).unwrap().clone())),
        ("decompose", Task::Decompose(*[None, None, rank].choose(random).unwrap())),
        ("sample", Task::Sample),
        ("apply", Task::Apply(folder.join(["segment", "decompose"].choose(random).unwrap()))),
    ]
}

/// The count of runs on the table of `seed` that fail.
fn failures(seed: usize, cells: usize) -> usize {
    let mut random = ChaCha8Rng::seed_from_u64(seed as u64);
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("table");
    let shape = Shape::random(cells, &mut random);
    println!("table {seed}: {shape:?}");
    shape.save(&input, &mut random);
    let fails = |(name, task): &(&str, Task)| {
        let threads = *[1, 2, 8, 64].choose(&mut random).unwrap();
        let mut run = Run {
            task: task.clone(),
            input: input.clone(),
            output: folder.path().join(name),
            threads,
            memory: 0,
        };
        let [least, advised] = run.budgets();
        run.memory = *[least, least, least.midpoint(advised), advised].choose(&mut random).unwrap();
        if shape.has_unusual_rank() && matches!(task, Task::Decompose(None) | Task::Sample) {
            run.memory = advised;
        }
        println!("  {task:?} on {threads} threads, {} to {} MiB", least / MIB, advised / MIB);
        let child =
            Command::new(std::env::current_exe().unwrap()).arg(serde_json::to_string(&run).unwrap()).status();
        !child.unwrap().success()
    };
    tasks(shape, folder.path(), &mut ChaCha8Rng::seed_from_u64(!seed as u64))
        .iter()
        .map(fails)
        .map(usize::from)
        .sum()
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let passed = match arguments.first().and_then(|run| serde_json::from_str::<Run>(run).ok()) {
        Some(run) => run.measure(),
        None => {
            let numbers = Vec::from_iter(arguments.iter().filter_map(|number| number.parse().ok()));
            let [first, end, cells] = numbers.try_into().unwrap_or(DEFAULTS);
            (first..end).map(|seed| failures(seed, cells)).sum::<usize>() == 0
        }
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
