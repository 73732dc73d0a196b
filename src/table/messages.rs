//! The errors and phrases that all of `table` shares.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::error::lacks_descriptors;
use crate::{Error, InputError};

/// The error for an input that the system would not give.
pub(crate) fn unreadable(path: &Path, error: io::Error) -> Error {
    let (cause, remedy) = match error.kind() {
        _ if lacks_descriptors(&error) => return Error::storage(path)(error),
        io::ErrorKind::NotFound => ("there is no such file or folder".to_owned(), "check the path"),
        _ => (format!("it cannot be read ({error})"), "check its permissions and its disk"),
    };
    InputError::new(cause, remedy).file(path).into()
}

/// The error for bytes that break their format. The table adds the file and the column.
pub(crate) fn damaged(detail: impl Display) -> Error {
    InputError::new(format!("the file is damaged or cut short ({detail})"), "copy or write it again").into()
}

/// The error for a file that is no longer the one that was listed.
pub(crate) fn changed(path: &Path) -> Error {
    InputError::new("it changed during the run", "run again once nothing is writing to it").file(path).into()
}

/// The error for a table, or a pass over one, without rows.
pub(crate) fn no_rows() -> Error {
    InputError::new("the table has no rows", "check the job that wrote it").into()
}

/// " and 3 more", or nothing.
pub(crate) fn and_more(count: usize) -> String {
    if count == 0 { String::new() } else { format!(" and {count} more") }
}

/// The first few of `names`, for a message.
pub(crate) fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let first: Vec<String> = names.by_ref().take(8).map(|name| format!("{name:?}")).collect();
    first.join(", ") + &and_more(names.count())
}
