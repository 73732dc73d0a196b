//! What can go wrong, and the exit status that each kind stands for.

use std::any::Any;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a run ended early. Each message has the place, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Options that make no sense, alone or for this table.
    #[error("{0}")]
    Options(String),

    /// Something is where the result should go.
    #[error("{}: {cause}; {remedy}", path.display())]
    Occupied {
        /// The output.
        path: PathBuf,
        /// What is there.
        cause: String,
        /// What to do about it.
        remedy: &'static str,
    },

    /// Input that cannot be used.
    #[error(transparent)]
    Input(Box<InputError>),

    /// The memory budget is too small.
    #[error(
        "a memory budget of {} is too small for {purpose}; give --memory {}MiB or more",
        ByteSize(*budget as u64),
        needed.div_ceil(1 << 20)
    )]
    Memory {
        /// What needs the memory.
        purpose: String,
        /// Bytes given.
        budget: usize,
        /// Bytes that would do.
        needed: usize,
    },

    /// Too little free disk to start.
    #[error(
        "{}: the run needs about {} of disk and {} is free; free some, or choose another disk with --scratch or -o",
        path.display(), ByteSize(*needed), ByteSize(*free)
    )]
    Disk {
        /// A folder on the full disk.
        path: PathBuf,
        /// Bytes that the run would write.
        needed: u64,
        /// Bytes free.
        free: u64,
    },

    /// A result or scratch file could not be written or read back, or no further file could be opened.
    #[error("{}: {source}; {}", path.display(), remedy(source))]
    Storage {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },

    /// The caller's [`Observer`](crate::Observer) asked to stop.
    #[error("stopped; the same command resumes from the last checkpoint")]
    Cancelled,

    /// A fault in subseg itself.
    #[error("internal error: {0}; please report this as a bug")]
    Internal(String),
}

impl Error {
    /// The command line's exit status for this error.
    pub fn status(&self) -> u8 {
        match self {
            Self::Internal(_) => 1,
            Self::Options(_) | Self::Occupied { .. } => 2,
            Self::Input(_) => 3,
            Self::Memory { .. } | Self::Disk { .. } | Self::Storage { .. } => 4,
            Self::Cancelled => 130,
        }
    }

    /// The error that stands for a caught panic.
    pub fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        Self::Internal(text.or(payload.downcast_ref().copied()).unwrap_or("a panic").to_owned())
    }

    /// For `map_err` on a library's errors that only a fault here can cause.
    pub(crate) fn internal(error: impl fmt::Display) -> Self {
        Self::Internal(error.to_string())
    }

    /// For `map_err` on operations on subseg's own files.
    pub(crate) fn storage<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Self {
        move |source| Self::Storage { path: path.to_owned(), source: source.into() }
    }
}

/// What to do about a failure of the system's.
fn remedy(error: &io::Error) -> &'static str {
    use io::ErrorKind::*;
    match error.kind() {
        _ if lacks_descriptors(error) => "raise the limit on open files (ulimit -n), or lower --threads",
        StorageFull | QuotaExceeded => "free some space there, or choose another disk with --scratch or -o",
        FileTooLarge => "raise the limit on a file's size (ulimit -f), or choose another disk",
        PermissionDenied => "check the permissions there",
        ReadOnlyFilesystem => "choose a disk that can be written to",
        _ => "check that path and its disk",
    }
}

/// Whether the process, or the whole system, has as many files open as it may.
pub(crate) fn lacks_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// Input that cannot be used, and where it is.
#[derive(Debug, Clone, Default, thiserror::Error)]
pub struct InputError {
    /// The file, unless the table is in memory.
    pub path: Option<PathBuf>,
    /// The row within that file, from 0.
    pub row: Option<usize>,
    /// The column's name.
    pub column: Option<String>,
    /// What was expected and what was found.
    pub cause: String,
    /// What to do about it.
    pub remedy: String,
}

impl InputError {
    /// An error with no place yet.
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into(), ..Self::default() }
    }

    /// Names the file.
    pub fn file(self, path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into()), ..self }
    }

    /// Names the row.
    pub fn row(self, row: usize) -> Self {
        Self { row: Some(row), ..self }
    }

    /// Names the column.
    pub fn column(self, column: impl Into<String>) -> Self {
        Self { column: Some(column.into()), ..self }
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = [
            self.path.as_ref().map(|path| path.display().to_string()),
            self.row.map(|row| format!("row {row}")),
            self.column.as_ref().map(|column| format!("column {column:?}")),
        ];
        let place: Vec<String> = place.into_iter().flatten().collect();
        if !place.is_empty() {
            write!(f, "{}: ", place.join(", "))?;
        }
        write!(f, "{}; {}", self.cause, self.remedy)
    }
}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        Self::Input(Box::new(error))
    }
}
