//! What a run leaves behind: a result folder that appears whole or not at all.

pub mod access;
mod destination;
mod file;
mod folder;
mod footer;
mod model;
mod rows;
pub mod summary;
mod vectors;

pub use destination::Destination;
pub use file::ParquetFile;
pub use folder::ResultFolder;
pub use model::{model_length, read_model, unreadable_model};
pub use rows::{JoinedFile, RowWriter};
pub use summary::{OutputFile, Summary};

pub const MODEL: &str = "model.subseg";

pub const REPORT: &str = "report.html";

/// The name of the summary, which is also the folder's manifest.
pub const SUMMARY: &str = "summary.json";

/// Whether a folder holds a result of subseg.
pub fn is_result(folder: &std::path::Path) -> bool {
    folder.join(SUMMARY).is_file() && folder.join(MODEL).is_file()
}
