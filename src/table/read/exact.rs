//! Whether a type holds all the values of a column, which only reading them may tell.

use arrow::compute::can_cast_types;
use arrow::datatypes::DataType;

use super::staged::STAGING_BYTES;
use crate::Result;
use crate::table::bytes::Reading;
use crate::table::columns::{always_fits, fits};
use crate::table::joined::{Table, TableFile};
use crate::table::source::Request;

impl Table {
    /// The first file, with the type that `column` has there, of which some value would change in the type `to`.
    pub(in crate::table) fn first_misfit(
        &self,
        column: usize,
        to: &DataType,
        reading: &Reading,
    ) -> Result<Option<(&TableFile, &DataType)>> {
        for (file, from) in self.types(column).filter(|&(_, from)| from != to && !from.is_null()) {
            let holds = match file.place(column) {
                _ if !can_cast_types(from, to) => false,
                _ if always_fits(from, to) => true,
                None => self.partition(column).is_some_and(|values| fits(values, to)),
                Some(place) => {
                    let bytes = file.copy_bytes(column) + STAGING_BYTES;
                    let _memory = reading.runtime.reserve(bytes, "a carried column")?;
                    let request = Request { length: self.vector_length(column), ..Request::new(reading) };
                    file.guarded(Some(&self.columns[column].name), || file.source.fits(place, to, request))?
                }
            };
            if !holds {
                return Ok(Some((file, from)));
            }
        }
        Ok(None)
    }
}
