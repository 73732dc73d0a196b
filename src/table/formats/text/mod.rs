//! CSV and TSV, in two passes. The first looks at every cell to find what each column holds, so no
//! late surprise can change a type. The second, once the roles are known, converts the columns in
//! use into the scratch file. From then on the table is read like Arrow.

mod body;
mod convert;
mod heading;
mod number;
mod records;
mod survey;

use std::sync::Arc;

use arrow::datatypes::{Field, Fields, Schema};
use csv::ByteRecord;
pub(crate) use records::Sniffed;

use self::body::{Body, Chunk};
use self::heading::Heading;
use self::number::Decimal;
use self::records::{Dialect, Records};
use self::survey::{Content, Summary, Tally};
use super::ipc::IpcFile;
use crate::runtime::MIB;
use crate::table::bytes::file::{Access, DataFile, Reader};
use crate::table::columns::types::describe;
use crate::table::source::{Cursor, Opening, Pass, Request, Source, Use};
use crate::table::{limits, some_of};
use crate::{Error, InputError, Result};

/// Records among which the header is looked for: up to the first figure, and at least the second
/// if they are longer than a mebibyte together.
const HEAD: (usize, usize) = (200, 8);

/// Bytes that a cell of the head, or a column's tally, takes beside its text.
const HEAD_CELL: usize = 64;

pub(crate) struct TextFile {
    file: Arc<DataFile>,
    dialect: Dialect,
    heading: Heading,
    rows: usize,
    fields: Fields,
    /// For each field, its place in a line and what it holds.
    columns: Vec<(usize, Summary)>,
    /// Or else the places in a line where it is in doubt.
    decimal: Result<Decimal, Vec<(usize, InputError)>>,
    /// The columns in use, and the place of each field among them.
    staged: Option<(IpcFile, Vec<u32>)>,
}

impl TextFile {
    pub fn open(reader: &Reader, opening: &mut Opening) -> Result<Self> {
        let file = reader.file().clone();
        let pass = opening.pass.clone();
        let dialect = Dialect::of(reader, &mut opening.sniffed, limits::line(pass.runtime))?;
        let heading = read_heading(records(&file, dialect, &pass)?, &pass)?;
        let width = heading.names.len();
        let _memory = pass.runtime.reserve(
            (1 + 2 * pass.runtime.threads()) * width * size_of::<Tally>(),
            "the columns of a text file",
        )?;
        let mut tallies = vec![Tally::default(); width];
        let mut rows = 0;
        let add = |(count, later): (usize, Vec<Tally>)| {
            tallies.iter_mut().zip(later).for_each(|(tally, later)| tally.add(later));
            rows += count;
            limits::rows(rows)
        };
        let mut body = Body::new(records(&file, dialect, &pass)?, &heading)?;
        body.for_each(file.length(), pass.runtime, |chunk| Ok((chunk.rows(), Tally::of(chunk, width))), add)?;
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

        let summaries = tallies.iter().map(Tally::summary).enumerate();
        let columns: Vec<_> = summaries
            .filter(|(j, summary)| summary.content != Content::Empty || !heading.names[*j].is_empty())
            .collect();
        let field = |(place, &(j, summary)): (usize, &(usize, Summary))| {
            let (data_type, mark) = summary.content.described();
            let name =
                if heading.has_header { heading.names[j].clone() } else { format!("column_{}", place + 1) };
            let mut field = Field::new(name, data_type, true);
            mark.inspect(|mark| mark.put(&mut field));
            field
        };
        let fields = opening
            .share(describe(&Schema::new(columns.iter().enumerate().map(field).collect::<Vec<_>>())))?;
        opening.keep(size_of_val(&*columns) + size_of_val(&*heading.names))?;
        let heading = Heading { names: vec![String::new(); width], ..heading };
        Ok(Self {
            decimal: survey::decimal_mark(&tallies, dialect.separator),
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

fn records(file: &Arc<DataFile>, dialect: Dialect, pass: &Pass) -> Result<Records> {
    Ok(Records::new(&file.open(Access::Whole, &pass.traffic)?, dialect, limits::line(pass.runtime)))
}

fn read_heading(mut records: Records, pass: &Pass) -> Result<Heading> {
    let mut head = vec![];
    let mut record = ByteRecord::new();
    let mut memory = vec![];
    let mut bytes = 0;
    while head.len() < HEAD.0 && (head.len() < HEAD.1 || bytes < MIB) && records.next(&mut record)? {
        bytes += record.as_slice().len() + record.len();
        memory.push(
            pass.runtime.reserve(
                record.as_slice().len() + record.len() * HEAD_CELL,
                "the first lines of a text file",
            )?,
        );
        head.push(
            record.iter().map(|cell| unquoted(String::from_utf8_lossy(cell).trim()).to_owned()).collect(),
        );
    }
    Ok(Heading::of(&head))
}

/// After a padded separator, the reader leaves a cell's quotes on it.
fn unquoted(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

impl Source for TextFile {
    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn rows(&self) -> usize {
        self.rows
    }

    fn is_text(&self) -> bool {
        true
    }

    fn rise(&self, column: usize, _: &Pass) -> Result<Option<(i64, i64)>> {
        Ok(self.columns[column].1.rise)
    }

    fn prepare(&mut self, uses: &[Use], opening: &mut Opening) -> Result<()> {
        let decimal = self.decimal(uses)?;
        let pass = opening.pass.clone();
        let staging = opening.staging;
        let used: Vec<usize> = (0..uses.len()).filter(|&column| uses[column] != Use::Nothing).collect();
        let quantities = used.iter().filter(|&&column| {
            uses[column] == Use::Carried && self.columns[column].1.content == Content::Quantities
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
        let convert_chunk = |chunk: &Chunk| {
            let text = chunk.text();
            let convert = |&column: &usize| {
                convert::column(chunk, text, self.columns[column], &fields[column], decimal)
            };
            used.iter().map(convert).collect::<Result<Vec<_>>>()
        };
        let mut copy = staging.copy(used.iter().map(|&column| fields[column].clone()).collect())?;
        let mut body = Body::new(records(&self.file, self.dialect, &pass)?, &self.heading)?;
        body.for_each(self.file.length(), pass.runtime, convert_chunk, |arrays| {
            opening.keep(copy.push(arrays)?)
        })?;
        let copy = copy.finish();
        if copy.rows() != self.rows {
            return Err(InputError::new(
                "it changed during the run",
                "run again once nothing is writing to it",
            )
            .into());
        }
        let places =
            (0..uses.len()).map(|column| used.partition_point(|&other| other < column) as u32).collect();
        opening.keep(uses.len() * 40)?;
        (self.fields, self.staged) = (fields, Some((copy, places)));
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
