//! What the files of a table share while they are opened.

use std::sync::Arc;

use arrow::datatypes::{Field, Fields};

use crate::runtime::{MIB, Reservation};
use crate::table::bytes::{Access, DataFile, Reading, Staging};
use crate::{Result, Runtime};

/// Bytes that the description of one column takes in memory, name included.
const FIELD_BYTES: usize = 320;

pub(crate) struct Opening<'a> {
    pub reading: Reading<'a>,
    pub staging: Arc<Staging>,
    remarks: Vec<Remark>,
    /// Those of the last file.
    fields: Fields,
    reservations: Vec<Reservation>,
    unspent: usize,
}

/// A warning about the first file that deserved it.
struct Remark {
    code: &'static str,
    message: String,
    more_files: usize,
}

impl<'a> Opening<'a> {
    pub fn new(runtime: &'a Runtime, staging: Arc<Staging>) -> Self {
        let reading = Reading::new(runtime, Access::Random);
        Self { reading, staging, remarks: vec![], fields: Fields::empty(), reservations: vec![], unspent: 0 }
    }

    /// Enters in the budget memory that the table keeps while it lives.
    pub fn keep(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.unspent {
            let step = bytes.max(MIB / 4);
            self.reservations.push(self.reading.runtime.reserve(step, "the index of the input files")?);
            self.unspent += step;
        }
        self.unspent -= bytes;
        Ok(())
    }

    /// One copy of `fields` for all neighbouring files that have the same.
    pub fn share(&mut self, fields: Vec<Field>) -> Result<Fields> {
        if !self.fields.iter().map(|field| &**field).eq(&fields) {
            self.keep(fields.len() * FIELD_BYTES)?;
            self.fields = fields.into();
        }
        Ok(self.fields.clone())
    }

    /// Warns of something in one file. Ten thousand files that are alike get one warning.
    pub fn remark(&mut self, code: &'static str, file: &DataFile, message: String) {
        let message = format!("{}: {message}", file.path().display());
        match self.remarks.iter_mut().find(|remark| remark.code == code) {
            Some(remark) => remark.more_files += 1,
            None => self.remarks.push(Remark { code, message, more_files: 0 }),
        }
    }

    /// Gives the warnings, and returns the memory that was kept.
    pub fn finish(self) -> Vec<Reservation> {
        for Remark { code, message, more_files: more } in self.remarks {
            let message = if more == 0 { message } else { format!("{message} (and {more} more like it)") };
            self.reading.runtime.warn(code, message);
        }
        self.reservations
    }
}
