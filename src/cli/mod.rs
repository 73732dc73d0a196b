//! The command line: arguments become a plan, the library runs it, and the outcome becomes an exit
//! status. This is the only part of the crate that prints.

mod args;
mod console;
mod demo;
mod generate;
mod inspect;
mod signals;

use std::ffi::OsString;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Arc;

use clap::{CommandFactory, Parser};
use serde_json::{Value, json};

use crate::{Error, Result, Summary};
use args::{Cli, Command};
use console::Console;

/// What a command has to say on standard output: for people, and under `--json`.
struct Answer {
    text: String,
    json: Value,
}

/// Runs the command in `arguments`, the program's name first, and returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments: Vec<OsString> = arguments.into_iter().collect();
    let json_log = arguments.windows(2).any(|pair| pair == ["--log", "json"] || pair[1] == "--log=json");
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(usage) if json_log && usage.use_stderr() => {
            let message = usage.to_string().trim_start_matches("error: ").trim_end().to_owned();
            return Console::new(args::Log::Json, true).fail(&Error::Options(message));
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
    let console = Arc::new(Console::new(cli.log, cli.quiet));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| print(run(cli.command, &console)?, cli.json)));
    match outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))) {
        Ok(()) => 0,
        Err(error) => console.fail(&error),
    }
}

fn run(command: Command, console: &Arc<Console>) -> Result<Answer> {
    match command {
        Command::Segment { job, options, resources } => {
            let job = job.resolve(&resources);
            Ok(answer(
                &crate::segment(&job, &options.resolve(&resources), &resources.runtime(console))?,
                &job.output,
            ))
        }
        Command::Decompose { job, options, no_low_rank, resources } => {
            let job = job.resolve(&resources);
            let options = options.resolve(&resources);
            Ok(answer(
                &crate::decompose(&job, &options, !no_low_rank, &resources.runtime(console))?,
                &job.output,
            ))
        }
        Command::Sample { job, options, resources } => {
            let job = job.resolve(&resources);
            let options = options.resolve(&resources);
            Ok(answer(&crate::sample(&job, &options, &resources.runtime(console))?, &job.output))
        }
        Command::Apply { result, job, no_low_rank, resources } => {
            let job = job.resolve(&resources);
            Ok(answer(&crate::apply(&result, &job, !no_low_rank, &resources.runtime(console))?, &job.output))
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
        Command::Completions { shell } => {
            Ok(document(|text| clap_complete::generate(shell, &mut Cli::command(), "subseg", text)))
        }
        Command::Man => Ok(document(write_manual)),
    }
}

/// The main page, then a section for each command with its options.
fn write_manual(text: &mut Vec<u8>) {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let _ = clap_mangen::Man::new(command.clone()).render(text);
    for subcommand in command.get_subcommands() {
        let mut options = Vec::new();
        let _ = clap_mangen::Man::new(subcommand.clone()).render_options_section(&mut options);
        let heading = format!(".SH \"SUBSEG {}\"", subcommand.get_name().to_uppercase());
        text.extend(String::from_utf8_lossy(&options).replacen(".SH OPTIONS", &heading, 1).bytes());
    }
}

fn document(write: impl FnOnce(&mut Vec<u8>)) -> Answer {
    let mut text = Vec::new();
    write(&mut text);
    let text = String::from_utf8_lossy(&text).into_owned();
    Answer { json: json!({ "text": text }), text }
}

fn answer(summary: &Summary, folder: &Path) -> Answer {
    Answer { text: format!("{}\nresult: {}\n", headline(summary), folder.display()), json: json!(summary) }
}

/// A result in one line.
fn headline(summary: &Summary) -> String {
    let mut parts = vec![format!("{} rows", summary.rows), format!("{} features", summary.features)];
    parts.extend(summary.count("rank").map(|rank| format!("rank {rank}")));
    for name in ["clusters", "outliers", "unassigned", "corrupted_cells"] {
        parts.extend(summary.count(name).map(|count| format!("{} {count}", name.replace('_', " "))));
    }
    format!("{}: {}", summary.command, parts.join(", "))
}

fn print(answer: Answer, json: bool) -> Result<()> {
    let text = if json { format!("{:#}\n", answer.json) } else { answer.text };
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())
        .and_then(|()| out.flush())
        .map_err(Error::storage(Path::new("standard output")))
}
