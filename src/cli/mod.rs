//! The command line: arguments become a plan, the library runs it, and the outcome becomes an exit
//! status. This is the only part of the crate that prints.

mod answer;
mod args;
mod console;
mod demo;
mod generate;
mod inspect;
mod manual;
mod signals;
mod watch;

use std::ffi::OsString;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Arc;

use clap::Parser;
use serde_json::json;

use crate::{Error, Result};
use answer::Answer;
use args::{Cli, Command};
use console::{Console, Log, Logging};

/// Runs the command in `arguments`, the program's name first, and returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments: Vec<OsString> = arguments.into_iter().collect();
    let json_log = arguments.windows(2).any(|pair| pair == ["--log", "json"] || pair[1] == "--log=json");
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(usage) if json_log && usage.use_stderr() => {
            let message = usage.to_string().trim_start_matches("error: ").trim_end().to_owned();
            return Console::new(Logging { log: Log::Json, quiet: true }).fail(&Error::Options(message));
        }
        Err(usage) => {
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    // A panic is caught and reported as one error, so the default message would only repeat it.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        panic::set_hook(Box::new(|_| ()));
    }
    let console = Arc::new(Console::new(cli.logging));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let answer = watch::watched(&console, || run(cli.command, &console))?;
        print(&if cli.json { format!("{:#}\n", answer.json) } else { answer.text })
    }));
    match outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))) {
        Ok(()) => 0,
        Err(error) => console.fail(&error),
    }
}

fn run(command: Command, console: &Arc<Console>) -> Result<Answer> {
    match command {
        Command::Segment { job, options, texts, resources } => {
            let job = texts.add_to(job.resolve(&resources));
            let summary = crate::segment(&job, &options.resolve(&resources), &resources.runtime(console))?;
            Ok(Answer::of_result(&summary, &job.output))
        }
        Command::Decompose { job, options, parts, resources } => {
            let job = job.resolve(&resources);
            let options = options.resolve(&resources);
            let summary = crate::decompose(&job, &options, parts.resolve(), &resources.runtime(console))?;
            Ok(Answer::of_result(&summary, &job.output))
        }
        Command::Sample { job, options, resources } => {
            let job = job.resolve(&resources);
            let summary = crate::sample(&job, &options.resolve(&resources), &resources.runtime(console))?;
            Ok(Answer::of_result(&summary, &job.output))
        }
        Command::Apply { result, job, texts, parts, resources } => {
            let job = texts.add_to(job.resolve(&resources));
            let summary = crate::apply(&result, &job, parts.resolve(), &resources.runtime(console))?;
            Ok(Answer::of_result(&summary, &job.output))
        }
        Command::Inspect { paths, columns, resources } => {
            inspect::run(&paths, columns.resolve(), &resources, console)
        }
        Command::Score { result, truth } => {
            let scores = crate::score(&result, &truth)?;
            let text = format!(
                "accuracy  {:.4}\nnmi       {:.4}\nari       {:.4}\n",
                scores.accuracy, scores.nmi, scores.ari
            );
            Ok(Answer { text, json: json!(scores) })
        }
        Command::Generate(kind) => generate::run(kind, console),
        Command::Demo { output, resources } => demo::run(output, &resources, console),
        Command::Completions { shell } => Ok(manual::completions(shell)),
        Command::Man => Ok(manual::page()),
    }
}

fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())
        .and_then(|()| out.flush())
        .map_err(Error::storage(Path::new("standard output")))
}
