//! What a run leaves behind: a result folder that appears whole or not at all.

mod destination;
mod file;
mod folder;
mod model;
pub(crate) mod report;
mod rows;
mod summary;
mod vectors;

pub(crate) use destination::Destination;
pub use file::ParquetFile;
pub use folder::ResultFolder;
pub use model::{read_model, unreadable_model};
pub use rows::RowWriter;
pub(crate) use rows::joined_schema;
pub(crate) use summary::FORMAT;
pub use summary::{OutputFile, Summary};

/// The name of the model in a result folder.
pub const MODEL: &str = "model.subseg";

/// The name of the page for people.
pub const REPORT: &str = "report.html";

/// The name of the summary, which is also the folder's manifest.
pub const SUMMARY: &str = "summary.json";

/// Whether a folder holds a result of subseg.
pub(crate) fn is_result(folder: &std::path::Path) -> bool {
    folder.join(SUMMARY).is_file() && folder.join(MODEL).is_file()
}
