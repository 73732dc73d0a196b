//! Standard error: bars on a terminal, plain timed lines off one, or one JSON object a line.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use arrow::temporal_conversions::timestamp_ms_to_datetime;
use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use serde_json::{Value, json};

use super::signals::Signals;
use crate::runtime::lock;
use crate::{Error, Event, Observer};

/// How long the log may be silent off a terminal: within the 30 seconds that are promised, on a busy machine too.
const HEARTBEAT: Duration = Duration::from_secs(25);

#[derive(Clone, Copy, Args)]
pub struct Logging {
    /// The form of the log on standard error
    #[arg(long, global = true, value_enum, default_value_t = Log::Text, display_order = 91)]
    pub log: Log,

    /// Log only warnings and errors
    #[arg(long, short, global = true, display_order = 92)]
    pub quiet: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Log {
    Text,
    Json,
}

pub struct Console {
    log: Log,
    quiet: bool,
    terminal: bool,
    pub signals: Signals,
    /// Stages under way, the innermost last.
    running: Mutex<Vec<Running>>,
    last_line: Mutex<Instant>,
}

struct Running {
    name: String,
    unit: &'static str,
    bar: ProgressBar,
}

impl Console {
    pub fn new(Logging { log, quiet }: Logging) -> Self {
        let terminal = log == Log::Text && io::stderr().is_terminal();
        Self {
            log,
            quiet,
            terminal,
            signals: Signals::default(),
            running: Mutex::default(),
            last_line: Instant::now().into(),
        }
    }

    /// Reports the error that ends the run, and returns the exit status.
    pub fn fail(&self, error: &Error) -> u8 {
        let signalled = self.signals.status().filter(|_| matches!(error, Error::Cancelled));
        let status = signalled.unwrap_or(error.status());
        self.line(
            &format!("error: {error}"),
            json!({ "event": "error", "status": status, "message": error.to_string() }),
        );
        status
    }

    fn line(&self, text: &str, mut record: Value) {
        let line = match self.log {
            Log::Json => {
                record["time"] = now().into();
                record.to_string()
            }
            Log::Text if self.terminal => printable(text),
            Log::Text => format!("{} {}", now(), printable(text)),
        };
        *lock(&self.last_line) = Instant::now();
        // A log that cannot be written is no reason to lose the run.
        let write = || drop(io::stderr().write_all(format!("{line}\n").as_bytes()));
        match self.running().last() {
            Some(stage) => stage.bar.suspend(write),
            None => write(),
        }
    }

    fn running(&self) -> MutexGuard<'_, Vec<Running>> {
        lock(&self.running)
    }

    fn start(&self, name: &str, total: usize, unit: &'static str) {
        let bar = if self.terminal { bar(name, total, unit) } else { ProgressBar::hidden() };
        bar.set_length(total as u64);
        self.running().push(Running { name: name.to_owned(), unit, bar });
    }

    /// Shows that the run is alive, if nothing has for a while.
    pub fn break_silence(&self) {
        if self.quiet || self.terminal || lock(&self.last_line).elapsed() < HEARTBEAT {
            return;
        }
        let (stage, done, total, unit) = match self.running().last() {
            Some(Running { name, unit, bar }) => {
                (name.clone(), bar.position(), bar.length().unwrap_or(0), *unit)
            }
            None => ("run".to_owned(), 0, 0, ""),
        };
        let text = match total {
            0 => format!("{stage}: still running"),
            _ => format!("{stage}: {done} of {total} {unit}"),
        };
        self.line(
            &text,
            json!({ "event": "progress", "stage": stage, "done": done, "total": total, "unit": unit }),
        );
    }
}

impl Observer for Console {
    fn notify(&self, event: Event<'_>) {
        match event {
            Event::Warning(warning) => self.line(
                &format!("warning ({}): {}", warning.code, warning.message),
                json!({ "event": "warning", "code": warning.code, "message": warning.message }),
            ),
            _ if self.quiet => {}
            Event::Started { stage, total, unit } => self.start(stage, total, unit),
            Event::Advanced(units) => {
                self.running().last().iter().for_each(|stage| stage.bar.inc(units as u64))
            }
            Event::Finished(stage) => {
                if let Some(finished) = self.running().pop() {
                    finished.bar.finish_and_clear();
                }
                let record = json!({
                    "event": "stage", "stage": stage.name, "seconds": stage.seconds,
                    "bytes_read": stage.bytes_read, "bytes_written": stage.bytes_written,
                });
                self.line(&format!("{}: {:.2} s", stage.name, stage.seconds), record);
            }
            Event::Resumed { stage } => {
                self.line(
                    &format!("{stage}: taken from a checkpoint"),
                    json!({ "event": "resumed", "stage": stage }),
                );
            }
            Event::Note(message) => self.line(message, json!({ "event": "note", "message": message })),
        }
    }

    fn cancelled(&self) -> bool {
        self.signals.status().is_some()
    }
}

fn bar(name: &str, total: usize, unit: &'static str) -> ProgressBar {
    let template = match total {
        0 => "{msg:<14} {spinner} {elapsed}",
        _ => "{msg:<14} {wide_bar:.cyan/blue} {percent:>3}%  {rate}  {eta} left",
    };
    let rate = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        let _ = write!(out, "{} {unit}/s", indicatif::HumanCount(state.per_sec() as u64));
    };
    let style =
        ProgressStyle::with_template(template).expect("the templates are valid").with_key("rate", rate);
    let bar = ProgressBar::new(total as u64).with_style(style).with_message(name.to_owned());
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

fn now() -> String {
    let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
    format!("{:?}Z", timestamp_ms_to_datetime(since).unwrap_or_default())
}

/// `text` with control characters spelled out, so that a name from the data cannot forge a line of
/// the log or steer a terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}
