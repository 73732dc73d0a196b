//! CSV and TSV, in two passes. The first looks at every cell to find what each column holds, so no
//! late surprise can change a type. The second, once the roles are known, converts the columns in
//! use into the scratch file. From then on the table is read like Arrow. Before both, the bytes are
//! searched for an escaped quote, since the first may be anywhere.

mod body;
mod convert;
mod dialect;
mod first_line;
mod heading;
mod profile;
mod records;
mod spelling;

use std::sync::Arc;

use arrow::datatypes::{Field, Fields, Schema};

use self::body::{Body, TextBatch, WORKER_BATCHES, batch_bytes};
use self::convert::Notation;
use self::heading::Heading;
use self::profile::{CellCounts, Profile};
use self::records::{Dialect, Records};
use self::spelling::{Decimal, Spelling};
use super::ipc::{IpcSource, StagedCopy};
use crate::runtime::THREAD_BYTES;
use crate::table::bytes::{DataFile, Reader, Reading};
use crate::table::columns::describe;
use crate::table::limits;
use crate::table::messages::{changed, some_of};
use crate::table::source::{Cursor, Footprint, Opening, Request, Source, Steps, Use};
use crate::{Error, Result};

/// Bytes that the index of the copy takes for each column, beside its batches.
const STAGED_COLUMN_BYTES: usize = 40;

pub(crate) struct TextSource {
    file: Arc<DataFile>,
    dialect: Dialect,
    heading: Heading,
    notation: Notation,
    fields: Fields,
    /// One for each field.
    profiles: Vec<Profile>,
    rows: usize,
    /// A bound on the bytes of a line.
    longest_line: usize,
    staged: Option<Staged>,
}

/// The copy, and the batches in which it was made. A smaller budget makes more of them.
struct Staged {
    copy: IpcSource,
    batches: usize,
    batch_bytes: usize,
    index_bytes: usize,
}

impl TextSource {
    pub fn open(reader: &Reader, has_header: Option<bool>, opening: &mut Opening) -> Result<Self> {
        let file = reader.file().clone();
        let reading = &opening.reading;
        let runtime = reading.runtime;
        let dialect = Dialect::of(reader, reading)?;
        let mut heading = Heading::read(Records::new(&file, dialect, reading)?, has_header, runtime)?;
        let counts_bytes = (1 + 2 * runtime.threads()) * heading.width * size_of::<CellCounts>();
        let _memory = runtime.reserve(counts_bytes, "the columns of a text file")?;
        let mut counts = vec![CellCounts::default(); heading.width];
        // The fields keep the names, and files that are alike share one copy of those.
        let names = heading.names.take();
        let mut body = Body::new(Records::new(&file, dialect, reading)?, &heading)?;
        let add = |later: Vec<CellCounts>| {
            counts.iter_mut().zip(later).for_each(|(counts, later)| counts.add(later));
            Ok(())
        };
        body.for_each(runtime, |batch| Ok(CellCounts::of(batch)), add)?;
        let Body { rows, remark, records: Records { longest_line, .. }, .. } = body;
        for (code, message) in heading.remark.take().into_iter().chain(remark) {
            opening.remark(code, &file, message);
        }

        let name =
            |j: usize| names.as_ref().map_or_else(|| format!("column_{}", j + 1), |names| names[j].clone());
        let mut profiles = Vec::from_iter(counts.iter().map(CellCounts::profile));
        // Separators at the ends of lines make no columns.
        let filled =
            profiles.iter().rposition(|profile| profile.kind != Spelling::Missing).map_or(0, |last| last + 1);
        profiles.truncate(filled.max(heading.required));
        let fields = Vec::from_iter(profiles.iter().enumerate().map(|(j, profile)| profile.field(name(j))));
        let fields = opening.share(describe(&Schema::new(fields)))?;
        opening.keep(size_of_val(&*profiles))?;
        let numeric = || counts.iter().filter(|column| column.is_numeric());
        let [points, commas]: [usize; 2] =
            [Spelling::Point, Spelling::Comma].map(|mark| numeric().map(|column| column.sum(&[mark])).sum());
        let is_shown = points + commas > 0;
        let is_comma = if is_shown { commas > points } else { dialect.separator == b';' };
        let notation = Notation { decimal: if is_comma { Decimal::Comma } else { Decimal::Point }, is_shown };
        Ok(Self { file, dialect, heading, notation, fields, profiles, rows, longest_line, staged: None })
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
        let worker = WORKER_BATCHES * batch_bytes(self.heading.width, budget) + THREAD_BYTES;
        worker.max(limits::budget_for_line(self.longest_line))
    }

    fn further_index_bytes(&self, budget: usize) -> usize {
        let Some(staged) = &self.staged else { return 0 };
        let then = staged.batch_bytes.div_ceil(batch_bytes(self.heading.width, budget)).min(self.rows);
        then.saturating_sub(staged.batches) * staged.index_bytes.div_ceil(staged.batches)
    }

    fn is_untyped(&self) -> bool {
        true
    }

    fn rise(&self, column: usize, _: &Reading) -> Result<Option<Steps>> {
        Ok(Some(self.profiles[column].steps).filter(|steps| steps.rise()))
    }

    fn prepare(&mut self, uses: &[Use], opening: &mut Opening) -> Result<()> {
        let runtime = opening.reading.runtime;
        let staging = opening.staging.clone();
        let name = |j: usize| self.fields[j].name().as_str();
        let spells = |j: usize, kind| self.profiles[j].kind == kind;
        let quantities = (0..uses.len()).filter(|&j| uses[j].is_carried() && spells(j, Spelling::Quantity));
        let quantities = some_of(quantities.map(name));
        if !quantities.is_empty() {
            let message = format!("numbers with units or currencies are text, not features: {quantities}");
            opening.remark("numbers_as_text", &self.file, message);
        }
        let fields =
            (0..uses.len()).map(|j| Field::new(name(j), self.profiles[j].stored_type(uses[j]), true));
        let fields = opening.share(fields.collect())?;
        let convert = |batch: &TextBatch| {
            let column = |j| convert::column(batch, j, &fields[j], self.notation, spells(j, Spelling::Date));
            (0..uses.len()).map(column).collect()
        };
        let mut copy = StagedCopy::new(&staging, fields.clone())?;
        let mut body = Body::new(Records::new(&self.file, self.dialect, &opening.reading)?, &self.heading)?;
        let mut index_bytes = 0;
        let push = |arrays| opening.keep(copy.push(arrays).inspect(|grown| index_bytes += grown)?);
        body.for_each(runtime, convert, push)?;
        if body.rows != self.rows {
            return Err(changed(self.file.path()));
        }
        let mut copy = copy.finish();
        copy.prepare(uses, opening)?;
        self.staged = Some(Staged { copy, batches: body.batches, batch_bytes: body.bytes, index_bytes });
        self.fields = fields;
        opening.keep(uses.len() * STAGED_COLUMN_BYTES)
    }

    fn cursor<'a>(&'a self, column: usize, request: Request<'a>) -> Result<Box<dyn Cursor + 'a>> {
        let early = || Error::Internal("text was read before it was converted".into());
        self.staged.as_ref().ok_or_else(early)?.copy.cursor(column, request)
    }

    fn footprint(&self, column: usize) -> Footprint {
        self.staged.as_ref().map(|staged| staged.copy.footprint(column)).unwrap_or_default()
    }
}
