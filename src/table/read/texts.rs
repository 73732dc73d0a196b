//! Chosen rows of the column that describes the clusters.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Field, Schema};

use crate::Result;
use crate::runtime::Stage;
use crate::table::joined::Table;

/// Chosen rows that are at most this far apart are read together, with those between them.
const MAX_GAP_ROWS: usize = 1024;

impl Table {
    /// Whether there is such a column.
    pub(crate) fn has_texts(&self) -> bool {
        self.described.is_some()
    }

    /// Gives `visit` each of `rows`, which rise, with its text unless that is null.
    pub(crate) fn for_each_text(
        &self,
        rows: &[usize],
        stage: &Stage,
        mut visit: impl FnMut(usize, &str),
    ) -> Result<()> {
        let Some(column) = self.described else { return Ok(()) };
        let field = Field::new(&self.columns[column].name, DataType::LargeUtf8, true);
        let mut reader = self.carry(vec![column], Schema::new(vec![field]).into(), stage.runtime())?;
        for mut near in rows.chunk_by(|a, b| b - a <= MAX_GAP_ROWS) {
            while let (Some(&first), Some(&last)) = (near.first(), near.last()) {
                stage.runtime().check()?;
                reader.seek(first);
                let batch = reader.next(last + 1 - first)?;
                let texts = batch.column(0).as_string::<i64>();
                let read;
                (read, near) = near.split_at(near.partition_point(|&row| row < first + texts.len()));
                for &row in read.iter().filter(|&&row| texts.is_valid(row - first)) {
                    visit(row, texts.value(row - first));
                }
                stage.advance(read.len());
            }
        }
        stage.read(reader.take_bytes_read());
        Ok(())
    }
}
