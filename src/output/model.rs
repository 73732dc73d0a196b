//! Finding the model in a result folder.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::MODEL;
use crate::store::framed::{Unreadable, is_framed};
use crate::{Error, InputError, Result};

/// `result` is a result folder, or the model file itself.
fn model_path(result: &Path) -> PathBuf {
    if result.is_file() { result.to_owned() } else { result.join(MODEL) }
}

/// The length of the model in `result`, or 0 if that is no model.
pub fn model_length(result: &Path) -> usize {
    let path = model_path(result);
    let length = is_model(&path).unwrap_or(false).then(|| fs::metadata(&path).ok());
    length.flatten().map_or(0, |metadata| metadata.len() as usize)
}

/// Whether a file starts as a model does. It is looked at first, so that a table named by mistake is not read whole.
fn is_model(path: &Path) -> io::Result<bool> {
    let mut start = [0; 8];
    let count = fs::File::open(path)?.read(&mut start)?;
    Ok(is_framed(&start[..count]))
}

/// The bytes of the model in `result`.
pub fn read_model(result: &Path) -> Result<Vec<u8>> {
    let path = model_path(result);
    let remedy = "name a folder written by segment, decompose or sample";
    let refuse = |cause: String| InputError::new(cause, remedy).file(&path);
    if !is_model(&path).map_err(|error| refuse(format!("there is no model here ({error})")))? {
        return Err(refuse("it is not a model, or a damaged one".into()).into());
    }
    Ok(fs::read(&path).map_err(|error| refuse(error.to_string()))?)
}

/// The error for the model in `result`, which cannot be opened.
pub fn unreadable_model(result: &Path, cause: Unreadable) -> Error {
    refusal(cause).file(model_path(result)).into()
}

impl From<Unreadable> for Error {
    fn from(cause: Unreadable) -> Self {
        refusal(cause).into()
    }
}

fn refusal(cause: Unreadable) -> InputError {
    let unopened = format!("the model cannot be opened: {cause}");
    match cause {
        Unreadable::Kind => {
            InputError::new("it is the model of another command", "name the result of the same command")
        }
        Unreadable::Version(_) => InputError::new(unopened, "upgrade subseg"),
        Unreadable::Damaged => InputError::new(unopened, "restore it, or fit it again"),
    }
}
