//! The library's errors as Python's built-in exceptions.

use std::io::ErrorKind;

use pyo3::PyErr;
use pyo3::exceptions::{
    PyFileExistsError, PyFileNotFoundError, PyMemoryError, PyOSError, PyRuntimeError, PyValueError,
};
use serde::de::DeserializeOwned;
use subseg::{Error, Result};

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    with_message(error, message)
}

/// The message of `error`, as the path that it starts with, if any, and the rest.
pub fn split_message(error: &Error) -> (String, String) {
    let path = match error {
        Error::Input(input) => input.path.as_ref(),
        Error::Occupied { path, .. } | Error::Disk { path, .. } | Error::Storage { path, .. } => Some(path),
        _ => None,
    };
    let mut message = error.to_string();
    let rest = message.split_off(path.map_or(0, |path| path.display().to_string().len()));
    (message, rest)
}

pub fn with_message(error: Error, message: String) -> PyErr {
    let is_absent =
        |path: &std::path::Path| path.metadata().is_err_and(|why| why.kind() == ErrorKind::NotFound);
    match error {
        Error::Input(input) if input.path.as_deref().is_some_and(is_absent) => {
            PyFileNotFoundError::new_err(message)
        }
        Error::Input(_) | Error::Options(_) => PyValueError::new_err(message),
        Error::Occupied { .. } => PyFileExistsError::new_err(message),
        Error::Memory { .. } => PyMemoryError::new_err(message),
        // From its number, Python picks the subclass.
        Error::Storage { source, .. } => match source.raw_os_error() {
            Some(number) => PyOSError::new_err((number, message)),
            None => PyOSError::new_err(message),
        },
        Error::Disk { .. } => PyOSError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// Options from their JSON.
pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    // By way of a value, so that an error has no line and column: the user never saw this text.
    serde_json::from_str(json)
        .and_then(serde_json::from_value)
        .map_err(|error| Error::Options(format!("an option is wrong: {error}")))
}
