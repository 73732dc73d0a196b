//! A call into the library. It works on a thread of its own, while the caller's thread waits without the
//! interpreter lock and does all that needs Python: signal handlers, logging, warnings and callbacks.

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use bytesize::ByteSize;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use subseg::distributed::{Partial, Task};
use subseg::store::Scratch;
use subseg::{Error, Event, Observer, Result, Runtime, Warning};

use crate::errors::{split_message, with_message};

/// The longest that a signal waits for its handler.
const POLL: Duration = Duration::from_millis(50);

/// As much stack as the command line's main thread has.
const STACK: usize = 8 << 20;

#[derive(FromPyObject)]
pub struct Resources {
    memory: Option<String>,
    threads: Option<usize>,
    scratch: Option<PathBuf>,
    /// Rewrites the command line's options in a message as the caller's parameters.
    spell: Py<PyAny>,
}

/// What the working thread has.
pub struct Host {
    pub runtime: Runtime,
    pub scratch: Option<PathBuf>,
    link: Arc<Link>,
}

struct Link {
    messages: Sender<Message>,
    stop: AtomicBool,
    /// The running stage, its units done, and all its units or 0.
    progress: Mutex<(String, usize, usize)>,
}

enum Message {
    Log(String),
    Warning(Warning),
    Call(Option<Vec<u8>>, Sender<Option<PyBackedBytes>>),
    Done,
}

impl Link {
    fn progress(&self) -> MutexGuard<'_, (String, usize, usize)> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Nobody listens once the caller has an exception to raise, and then nothing is lost.
    fn send(&self, message: Message) {
        let _ = self.messages.send(message);
    }
}

impl Observer for Link {
    fn notify(&self, event: Event) {
        self.send(match event {
            Event::Finished(stage) => Message::Log(format!("{}: {:.2} s", stage.name, stage.seconds)),
            Event::Resumed { stage } => Message::Log(format!("{stage}: resumed")),
            Event::Note(note) => Message::Log(note.to_owned()),
            Event::Warning(warning) => Message::Warning(warning.clone()),
            Event::Started { stage, total, .. } => return *self.progress() = (stage.to_owned(), 0, total),
            Event::Advanced(units) => return self.progress().1 += units,
        });
    }

    fn cancelled(&self) -> bool {
        self.stop.load(Relaxed)
    }
}

impl Host {
    /// A folder for spill files, deleted when dropped.
    pub fn temporary(&self) -> Result<Scratch> {
        Scratch::temporary(self.scratch.as_deref())
    }

    /// Calls the callback, with the argument if there is one.
    pub fn call(&self, argument: Option<Vec<u8>>) -> Result<Option<PyBackedBytes>> {
        let (reply, answer) = mpsc::channel();
        self.link.send(Message::Call(argument, reply));
        answer.recv().or(Err(Error::Cancelled))
    }

    /// Has the callback run `task` on the executors.
    pub fn execute(&self, task: &Task) -> Result<Partial> {
        Partial::from_bytes(self.call(Some(task.to_bytes()))?.as_deref().unwrap_or_default())
    }
}

/// Runs `work`. An exception from a signal handler or from `callback` stops it, and is raised once it
/// has stopped.
pub fn run<T: Send>(
    py: Python,
    resources: Resources,
    callback: Option<&Bound<PyAny>>,
    work: impl FnOnce(&Host) -> Result<T> + Send,
) -> PyResult<T> {
    let Resources { memory, threads, scratch, spell } = resources;
    let spell = |message: String| spell.call1(py, (message,))?.extract::<String>(py);
    let size = |text: String| {
        let wrong =
            |_| PyValueError::new_err(format!("memory must be a size such as '512MiB', not {text:?}"));
        text.parse::<ByteSize>().map(|size| size.as_u64() as usize).map_err(wrong)
    };
    let memory = memory.map(size).transpose()?;
    let (messages, inbox) = mpsc::channel();
    let link = Arc::new(Link { messages, stop: AtomicBool::new(false), progress: Mutex::default() });
    let host = Host { runtime: Runtime::new(memory, threads).with_observer(link.clone()), scratch, link };
    let reporting = py.import("subseg._reporting")?;
    let line = reporting.call_method0("ProgressLine")?;

    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK).spawn_scoped(scope, || {
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(&host)));
            host.link.send(Message::Done);
            outcome
        })?;
        let served = serve(&reporting, &host.link, inbox, callback, &line);
        host.link.stop.store(true, Relaxed);
        let outcome = py.detach(|| worker.join()).flatten();
        line.call_method0("clear")?;
        let warnings = served?;
        let value = outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))).or_else(|error| {
            let (path, rest) = split_message(&error);
            Err(with_message(error, path + &spell(rest)?))
        })?;
        // Only now, so that a filter that makes them errors does not undo a long run.
        for Warning { code, message } in warnings {
            reporting.call_method1("warn", (code, spell(message)?))?;
        }
        Ok(value)
    })
}

/// Answers messages and shows progress on `line` until the work is done, and returns its warnings.
fn serve(
    reporting: &Bound<PyModule>,
    link: &Link,
    mut inbox: Receiver<Message>,
    callback: Option<&Bound<PyAny>>,
    line: &Bound<PyAny>,
) -> PyResult<Vec<Warning>> {
    let py = reporting.py();
    let mut warnings = Vec::new();
    loop {
        py.check_signals()?;
        let progress = link.progress().clone();
        line.call_method1("show", progress)?;
        let inbox = &mut inbox;
        match py.detach(move || inbox.recv_timeout(POLL)) {
            Ok(Message::Log(line)) => drop(reporting.call_method1("log", (line,))?),
            Ok(Message::Warning(warning)) => warnings.push(warning),
            Ok(Message::Call(argument, reply)) => {
                let answer = match (callback, argument) {
                    (Some(callback), Some(argument)) => callback.call1((argument,))?.extract()?,
                    (Some(callback), None) => callback.call0()?.extract()?,
                    (None, _) => None,
                };
                // The worker is waiting for it.
                let _ = reply.send(answer);
            }
            Ok(Message::Done) => return Ok(warnings),
            Err(_) => {}
        }
    }
}
