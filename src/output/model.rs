//! Finding the model in a result folder.

use std::fs;
use std::path::{Path, PathBuf};

use super::MODEL;
use crate::store::framed::Unreadable;
use crate::{Error, InputError, Result};

/// `result` is a result folder, or the model file itself.
fn model_path(result: &Path) -> PathBuf {
    if result.is_file() { result.to_owned() } else { result.join(MODEL) }
}

/// The bytes of the model in `result`.
pub fn read_model(result: &Path) -> Result<Vec<u8>> {
    let path = model_path(result);
    let remedy = "name a folder written by segment, decompose or sample";
    let refuse = |cause: String| InputError::new(cause, remedy).file(&path);
    // Looked at first, so that a table named by mistake is not read whole.
    let mut start = [0; 8];
    let opened = fs::File::open(&path).and_then(|mut file| std::io::Read::read(&mut file, &mut start));
    opened.map_err(|error| refuse(format!("there is no model here ({error})")))?;
    if !crate::store::framed::is_framed(&start) {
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
