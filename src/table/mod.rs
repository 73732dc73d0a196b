//! Tables in any format, as blocks of numbers.
//!
//! [`Table::from_batches`] and [`Table::from_matrix`] wrap data that is in memory. A [`Selection`]
//! chooses the [`Features`], and each [`Column`] is given a [`Role`].

// `Inputs` fixes the list of files, and `Table::open` matches their columns and gives each a role.
// A table is then read in three ways: `Table::scan` goes through all rows on all threads,
// `Table::read` fetches chosen rows and features, and `Table::carried` streams the columns that go
// on to the output.
//
// Each format provides one thing, a cursor over a column that can start at any row. So blocks
// never depend on files, row groups or batches, and neither does memory: a worker holds a block
// and one page of each column. What does not fit that scheme (text, compressed Arrow, pages too
// large for the budget) is staged: copied once into a scratch file.
//
// Imports run down this list, and a folder's `mod.rs` imports from its files, never they from it.
//
//   open              From files to a checked table
//   list              From paths to files, each row in one of them
//   read              Scans, slices and carried columns
//   joined            The table: its files end to end
//   formats           Parquet, Arrow, `.npy`, text and memory, each as a `Source`
//   source            What a format provides. It names none
//   columns           Names, types and roles
//   bytes             Files, windows and the scratch file
//   limits, messages  The largest input, and the shared errors

#[cfg(feature = "bench")]
pub(crate) mod bench;
mod bytes;
mod columns;
mod formats;
mod joined;
mod limits;
mod list;
mod messages;
mod open;
mod read;
mod source;
#[cfg(test)]
mod tests;

pub use columns::{Column, Features, Role, Selection};
pub(crate) use columns::{MissingCode, item, leaf_count, portable};
pub(crate) use formats::parquet::thrift;
pub(crate) use joined::FeatureField;
pub use joined::Table;
pub(crate) use list::Inputs;
pub(crate) use messages::no_rows;
pub(crate) use read::carried::Carried;
pub(crate) use read::lane::View;
pub(crate) use read::scan::{Block, Scan, Window};
