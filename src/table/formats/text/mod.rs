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

pub(crate) use self::records::Sniffed;

use self::body::{Body, TextBatch, WORKER_BATCHES, batch_bytes};
use self::heading::Heading;
use self::profile::{CellCounts, CellKind, Profile};
use self::records::{Dialect, Records};
use self::spelling::Decimal;
use super::ipc::{IpcSource, StagedCopy};
use crate::runtime::THREAD_BYTES;
use crate::table::bytes::{DataFile, Reader, Reading};
use crate::table::columns::describe;
use crate::table::limits;
use crate::table::messages::{changed, some_of};
use crate::table::source::{Cursor, Footprint, Opening, Request, Source, Use, short_bytes};
use crate::{Error, InputError, Result};

/// Bytes that the index of the copy takes for each column, beside its batches.
const STAGED_COLUMN_BYTES: usize = 40;

pub(crate) struct TextSource {
    file: Arc<DataFile>,
    dialect: Dialect,
    heading: Heading,
    rows: usize,
    /// A bound on the bytes of a line.
    longest_line: usize,
    fields: Fields,
    /// One for each field.
    profiles: Vec<Profile>,
    /// The decimal mark, or else the places in a line where it is in doubt.
    decimal: Result<Decimal, Vec<(usize, InputError)>>,
    /// The copy of the columns in use, and those columns.
    staged: Option<(IpcSource, Vec<usize>)>,
    batches: Batches,
}

/// The batches in which it was copied. A smaller budget makes more of them.
#[derive(Default)]
struct Batches {
    count: usize,
    bytes: usize,
    index_bytes: usize,
}

impl TextSource {
    pub fn open(reader: &Reader, sniffed: &mut Sniffed, opening: &mut Opening) -> Result<Self> {
        let file = reader.file().clone();
        let reading = &opening.reading;
        let runtime = reading.runtime;
        let dialect = Dialect::of(reader, sniffed, runtime)?;
        let mut heading = Heading::read(Records::new(&file, dialect, reading)?, runtime)?;
        let width = heading.names.len();
        let counts_bytes = (1 + 2 * runtime.threads()) * width * size_of::<CellCounts>();
        let _memory = runtime.reserve(counts_bytes, "the columns of a text file")?;
        let mut counts = vec![CellCounts::default(); width];
        let mut rows = 0;
        let add = |(batch_rows, later): (usize, Vec<CellCounts>)| {
            counts.iter_mut().zip(later).for_each(|(counts, later)| counts.add(later));
            rows += batch_rows;
            limits::check_rows(rows)
        };
        let mut body = Body::new(Records::new(&file, dialect, reading)?, &heading)?;
        body.for_each(runtime, |batch| Ok((batch.rows(), CellCounts::of(batch, width))), add)?;
        let longest_line = body.records.longest_line;
        if let Some(line) = body.totals {
            opening.remark("skipped_lines", &file, format!("line {line} is taken for totals, not for a row"));
        }
        if heading.below_header > 0 {
            let message = "the words between the header and the numbers are taken for units, not for a row";
            opening.remark("skipped_lines", &file, message.into());
        }

        let mut profiles = vec![];
        let mut fields = vec![];
        for (place, name) in heading.names.iter_mut().enumerate() {
            let profile = counts[place].profile(place);
            // The fields keep the names, and files that are alike share one copy of those.
            let name = std::mem::take(name);
            if profile.kind != CellKind::Empty || !name.is_empty() {
                let name = if heading.has_header { name } else { format!("column_{}", fields.len() + 1) };
                fields.push(profile.kind.field(name));
                profiles.push(profile);
            }
        }
        let fields = opening.share(describe(&Schema::new(fields)))?;
        opening.keep(size_of_val(&*profiles) + size_of_val(&*heading.names))?;
        let decimal = profile::decimal_mark(&counts, dialect.separator);
        let batches = Batches::default();
        Ok(Self {
            file,
            dialect,
            heading,
            rows,
            longest_line,
            fields,
            profiles,
            decimal,
            staged: None,
            batches,
        })
    }

    /// The decimal mark. Fails if it is in doubt for a feature.
    fn decimal(&self, uses: &[Use]) -> Result<Decimal> {
        let doubts = match &self.decimal {
            Ok(decimal) => return Ok(*decimal),
            Err(doubts) => doubts,
        };
        for column in (0..uses.len()).filter(|&column| uses[column] == Use::Feature) {
            if let Ok(doubt) = doubts.binary_search_by_key(&self.profiles[column].place, |doubt| doubt.0) {
                return Err(doubts[doubt].1.clone().column(self.fields[column].name()).into());
            }
        }
        Ok(Decimal::usual_with(self.dialect.separator))
    }
}

impl Source for TextSource {
    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn rows(&self) -> usize {
        self.rows
    }

    fn opening_bytes(&self, budget: usize) -> usize {
        let worker = WORKER_BATCHES * batch_bytes(self.heading.names.len(), budget) + THREAD_BYTES;
        worker.max(limits::budget_for_line(self.longest_line))
    }

    fn further_index_bytes(&self, budget: usize) -> usize {
        let Batches { count, bytes, index_bytes } = self.batches;
        let then = bytes.div_ceil(batch_bytes(self.heading.names.len(), budget)).min(self.rows);
        then.saturating_sub(count) * index_bytes.div_ceil(count.max(1))
    }

    fn is_untyped(&self) -> bool {
        true
    }

    fn rise(&self, column: usize, _: &Reading) -> Result<Option<(i64, i64)>> {
        Ok(self.profiles[column].rise)
    }

    fn prepare(&mut self, uses: &[Use], opening: &mut Opening) -> Result<()> {
        let decimal = self.decimal(uses)?;
        let runtime = opening.reading.runtime;
        let staging = opening.staging.clone();
        let name = |column: usize| self.fields[column].name().as_str();
        let used: Vec<usize> = (0..uses.len()).filter(|&column| uses[column] != Use::Nothing).collect();
        let carried = (0..uses.len()).filter(|&column| uses[column] == Use::Carried);
        let quantities = carried.filter(|&column| self.profiles[column].kind == CellKind::Quantities);
        let quantities = some_of(quantities.map(name));
        if !quantities.is_empty() {
            let message = format!("numbers with units or currencies are text, not features: {quantities}");
            opening.remark("numbers_as_text", &self.file, message);
        }
        let known = self.decimal.as_ref().ok().copied();
        let stored_type = |column: usize| convert::stored_type(self.profiles[column], uses[column], known);
        let fields = (0..uses.len()).map(|column| Field::new(name(column), stored_type(column), true));
        let fields = opening.share(fields.collect())?;
        let convert_batch = |batch: &TextBatch| {
            let text = batch.text();
            let convert = |&j: &usize| convert::column(batch, text, self.profiles[j], &fields[j], decimal);
            used.iter().map(convert).collect::<Result<Vec<_>>>()
        };
        let mut copy = StagedCopy::new(&staging, used.iter().map(|&j| fields[j].clone()).collect())?;
        let mut body = Body::new(Records::new(&self.file, self.dialect, &opening.reading)?, &self.heading)?;
        let mut index_bytes = 0;
        let push = |arrays| opening.keep(copy.push(arrays).inspect(|grown| index_bytes += grown)?);
        body.for_each(runtime, convert_batch, push)?;
        self.batches = Batches { count: body.batches, bytes: body.bytes, index_bytes };
        let mut copy = copy.finish();
        if copy.rows() != self.rows {
            return Err(changed(self.file.path()));
        }
        let short = short_bytes(uses.iter().copied());
        for place in (0..used.len()).filter(|&place| uses[used[place]].is_carried()) {
            copy.measure(place, short, &opening.reading)?;
        }
        opening.keep(uses.len() * STAGED_COLUMN_BYTES)?;
        self.fields = fields;
        self.staged = Some((copy, used));
        Ok(())
    }

    fn cursor<'a>(&'a self, column: usize, request: Request<'a>) -> Result<Box<dyn Cursor + 'a>> {
        let Some((copy, used)) = &self.staged else {
            return Err(Error::Internal("text was read before it was converted".into()));
        };
        copy.cursor(used.partition_point(|&other| other < column), request)
    }

    fn footprint(&self, column: usize) -> Footprint {
        let of_copy =
            |(copy, used): &(IpcSource, Vec<usize>)| Some(copy.footprint(used.binary_search(&column).ok()?));
        self.staged.as_ref().and_then(of_copy).unwrap_or_default()
    }
}
