//! The largest input that is read. Each limit is far above real use, and is checked before the
//! memory or the time that it guards is spent. `docs/inputs.md` lists them.

use bytesize::ByteSize;

use crate::{Error, InputError, Result, Runtime};

/// Rows of a table: the graph numbers them in 32 bits, and keeps one number for "none".
const MAX_ROWS: usize = u32::MAX as usize - 1;

/// Features of a table: an 8K video frame has half as many pixels.
const MAX_FEATURES: usize = 1 << 26;

/// Bytes of a Parquet footer, or of the metadata of one Arrow message.
const MAX_FOOTER_BYTES: usize = 1 << 30;

/// Bytes of a line of text.
const MAX_LINE_BYTES: usize = 64 << 20;

/// A line takes many times its length once it is split, so it gets only this fraction of the budget.
const LINE_BUDGET_DIVISOR: usize = 64;

pub(super) fn max_line_bytes(runtime: &Runtime) -> usize {
    MAX_LINE_BYTES.min(runtime.memory() / LINE_BUDGET_DIVISOR)
}

pub(super) fn budget_for_line(bytes: usize) -> usize {
    bytes * LINE_BUDGET_DIVISOR
}

/// The error for a line that is longer than `limit`.
pub(super) fn long_line(line: u64, limit: usize) -> Error {
    let [limit, most, budget] =
        [limit, MAX_LINE_BYTES, budget_for_line(MAX_LINE_BYTES)].map(|bytes| ByteSize(bytes as u64));
    let remedy = format!(
        "look for a quote that is not closed there; the limit grows with --memory, up to {most} at {budget}"
    );
    InputError::new(format!("line {line} is longer than the limit of {limit}"), remedy).into()
}

pub(super) fn check_rows(count: usize) -> Result<()> {
    if count > MAX_ROWS {
        let cause = format!("the table has more than {MAX_ROWS} rows, which is the limit");
        let remedy = "fit on a part of it, and `apply` the result to the others";
        return Err(InputError::new(cause, remedy).into());
    }
    Ok(())
}

pub(super) fn check_features(count: usize) -> Result<()> {
    if !(1..=MAX_FEATURES).contains(&count) {
        let cause = format!("a row has {count} features, and must have from 1 to {MAX_FEATURES}");
        return Err(InputError::new(cause, "check that each row is one data point").into());
    }
    Ok(())
}

pub(super) fn check_footer(bytes: usize) -> Result<()> {
    if bytes > MAX_FOOTER_BYTES {
        let found = ByteSize(bytes as u64);
        let limit = ByteSize(MAX_FOOTER_BYTES as u64);
        let cause = format!("its metadata takes {found}, and the limit is {limit}");
        return Err(InputError::new(cause, "write it with larger row groups, or as several files").into());
    }
    Ok(())
}
