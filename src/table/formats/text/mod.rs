//! CSV and TSV, in two passes. The first looks at every cell to find what each column holds, so no
//! late surprise can change a type. The second, once the roles are known, converts the columns in
//! use into the scratch file. From then on the table is read like Arrow.

mod body;
mod convert;
mod heading;
mod profile;
mod records;
mod spelling;

use std::sync::Arc;

use arrow::datatypes::{Field, Fields, Schema};
use csv::ByteRecord;
pub(crate) use records::Sniffed;

use self::body::{Body, TextBatch};
use self::heading::Heading;
use self::profile::{CellCounts, CellKind, Profile};
use self::records::{Dialect, Records};
use self::spelling::{Decimal, unquoted};
use super::ipc::IpcSource;
use crate::runtime::MIB;
use crate::table::bytes::file::{Access, DataFile, Reader, Reading};
use crate::table::columns::names::describe;
use crate::table::formats::ipc::StagedCopy;
use crate::table::limits;
use crate::table::messages::{changed, some_of};
use crate::table::source::opening::Opening;
use crate::table::source::{Cursor, Request, Source, Use};
use crate::{Error, InputError, Result};

/// Records among which the header is looked for: more than any title takes.
const MAX_HEAD_RECORDS: usize = 200;

/// Records that are looked at even if they are longer than a mebibyte together.
const MIN_HEAD_RECORDS: usize = 8;

/// Bytes that a cell of the first records takes beside its text.
const HEAD_CELL_BYTES: usize = 64;

pub(crate) struct TextSource {
    file: Arc<DataFile>,
    dialect: Dialect,
    heading: Heading,
    rows: usize,
    fields: Fields,
    /// For each field, its place in a line and what it holds.
    columns: Vec<(usize, Profile)>,
    /// Or else the places in a line where it is in doubt.
    decimal: Result<Decimal, Vec<(usize, InputError)>>,
    /// The columns in use, and the place of each field among them.
    staged: Option<(IpcSource, Vec<u32>)>,
}

impl TextSource {
    pub fn open(reader: &Reader, sniffed: &mut Sniffed, opening: &mut Opening) -> Result<Self> {
        let file = reader.file().clone();
        let reading = opening.reading.clone();
        let dialect = Dialect::of(reader, sniffed, limits::max_line_bytes(reading.runtime))?;
        let heading = read_heading(records(&file, dialect, &reading)?, &reading)?;
        let width = heading.names.len();
        let _memory = reading.runtime.reserve(
            (1 + 2 * reading.runtime.threads()) * width * size_of::<CellCounts>(),
            "the columns of a text file",
        )?;
        let mut all_counts = vec![CellCounts::default(); width];
        let mut rows = 0;
        let add = |(count, later): (usize, Vec<CellCounts>)| {
            all_counts.iter_mut().zip(later).for_each(|(counts, later)| counts.add(later));
            rows += count;
            limits::check_rows(rows)
        };
        let mut body = Body::new(records(&file, dialect, &reading)?, &heading)?;
        body.for_each(
            file.length(),
            reading.runtime,
            |batch| Ok((batch.rows(), CellCounts::of(batch, width))),
            add,
        )?;
        if let Some(line) = body.totals {
            opening.remark("skipped_lines", &file, format!("line {line} is taken for totals, not for a row"));
        }
        if heading.below_header > 0 {
            opening.remark(
                "skipped_lines",
                &file,
                "the words between the header and the numbers are taken for units, not for a row".into(),
            );
        }

        let profiles = all_counts.iter().map(CellCounts::profile).enumerate();
        let columns: Vec<_> = profiles
            .filter(|(j, profile)| profile.kind != CellKind::Empty || !heading.names[*j].is_empty())
            .collect();
        let field = |(place, &(j, profile)): (usize, &(usize, Profile))| {
            let (data_type, hint) = profile.kind.described();
            let name =
                if heading.has_header { heading.names[j].clone() } else { format!("column_{}", place + 1) };
            let mut field = Field::new(name, data_type, true);
            hint.inspect(|hint| hint.put(&mut field));
            field
        };
        let fields = opening
            .share(describe(&Schema::new(columns.iter().enumerate().map(field).collect::<Vec<_>>())))?;
        opening.keep(size_of_val(&*columns) + size_of_val(&*heading.names))?;
        let heading = Heading { names: vec![String::new(); width], ..heading };
        Ok(Self {
            decimal: profile::decimal_mark(&all_counts, dialect.separator),
            file,
            dialect,
            heading,
            rows,
            fields,
            columns,
            staged: None,
        })
    }

    fn decimal(&self, uses: &[Use]) -> Result<Decimal> {
        let doubts = match &self.decimal {
            Ok(decimal) => return Ok(*decimal),
            Err(doubts) => doubts,
        };
        for (column, (place, _)) in
            self.columns.iter().enumerate().filter(|(column, _)| uses[*column] == Use::Feature)
        {
            if let Ok(doubt) = doubts.binary_search_by_key(place, |doubt| doubt.0) {
                return Err(doubts[doubt].1.clone().column(self.fields[column].name()).into());
            }
        }
        Ok(if self.dialect.separator == b';' { Decimal::Comma } else { Decimal::Point })
    }
}

fn records(file: &Arc<DataFile>, dialect: Dialect, reading: &Reading) -> Result<Records> {
    Ok(Records::new(
        &file.open(Access::Sequential, &reading.traffic)?,
        dialect,
        limits::max_line_bytes(reading.runtime),
    ))
}

fn read_heading(mut records: Records, reading: &Reading) -> Result<Heading> {
    let mut head = vec![];
    let mut record = ByteRecord::new();
    let mut memory = vec![];
    let mut bytes = 0;
    while head.len() < MAX_HEAD_RECORDS
        && (head.len() < MIN_HEAD_RECORDS || bytes < MIB)
        && records.next(&mut record)?
    {
        bytes += record.as_slice().len() + record.len();
        memory.push(reading.runtime.reserve(
            record.as_slice().len() + record.len() * HEAD_CELL_BYTES,
            "the first lines of a text file",
        )?);
        head.push(
            record.iter().map(|cell| unquoted(String::from_utf8_lossy(cell).trim()).to_owned()).collect(),
        );
    }
    Ok(Heading::of(&head))
}

impl Source for TextSource {
    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn rows(&self) -> usize {
        self.rows
    }

    fn is_untyped(&self) -> bool {
        true
    }

    fn rise(&self, column: usize, _: &Reading) -> Result<Option<(i64, i64)>> {
        Ok(self.columns[column].1.rise)
    }

    fn prepare(&mut self, uses: &[Use], opening: &mut Opening) -> Result<()> {
        let decimal = self.decimal(uses)?;
        let reading = opening.reading.clone();
        let staging = opening.staging.clone();
        let used: Vec<usize> = (0..uses.len()).filter(|&column| uses[column] != Use::Nothing).collect();
        let quantities = used.iter().filter(|&&column| {
            uses[column] == Use::Carried && self.columns[column].1.kind == CellKind::Quantities
        });
        let quantities = some_of(quantities.map(|&column| self.fields[column].name().as_str()));
        if !quantities.is_empty() {
            opening.remark(
                "numbers_as_text",
                &self.file,
                format!("numbers with units or currencies are text, not features: {quantities}"),
            );
        }
        let certain = self.decimal.is_ok();
        let field = |(column, field): (usize, &Arc<Field>)| {
            Field::new(
                field.name(),
                convert::stored_type(self.columns[column].1, uses[column], certain),
                true,
            )
        };
        let fields = opening.share(self.fields.iter().enumerate().map(field).collect())?;
        let convert_batch = |batch: &TextBatch| {
            let text = batch.text();
            let convert = |&column: &usize| {
                convert::column(batch, text, self.columns[column], &fields[column], decimal)
            };
            used.iter().map(convert).collect::<Result<Vec<_>>>()
        };
        let mut copy =
            StagedCopy::new(&staging, used.iter().map(|&column| fields[column].clone()).collect())?;
        let mut body = Body::new(records(&self.file, self.dialect, &reading)?, &self.heading)?;
        body.for_each(self.file.length(), reading.runtime, convert_batch, |arrays| {
            opening.keep(copy.push(arrays)?)
        })?;
        let copy = copy.finish();
        if copy.rows() != self.rows {
            return Err(changed(self.file.path()));
        }
        let places =
            (0..uses.len()).map(|column| used.partition_point(|&other| other < column) as u32).collect();
        opening.keep(uses.len() * 40)?;
        self.fields = fields;
        self.staged = Some((copy, places));
        Ok(())
    }

    fn cursor<'a>(&'a self, column: usize, request: Request<'a>) -> Result<Box<dyn Cursor + 'a>> {
        let (copy, places) = self
            .staged
            .as_ref()
            .ok_or_else(|| Error::Internal("text was read before it was converted".into()))?;
        copy.cursor(places[column] as usize, request)
    }
}
