//! NumPy's `.npy`, read in place. The first axis is the rows; the others make one vector column.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, make_array};
use arrow::datatypes::{DataType, Field, Fields};
use bytes::Bytes;
use py_literal::Value;

use crate::table::bytes::{DataFile, Reader};
use crate::table::limits;
use crate::table::messages::damaged;
use crate::table::source::{Cells, Cursor, Request, Source};
use crate::{InputError, Result};

/// Bytes of the longest header. One that describes an array of numbers has about a hundred.
const MAX_HEADER_BYTES: u64 = 4096;

pub(crate) struct NpySource {
    file: Arc<DataFile>,
    fields: Fields,
    item: DataType,
    /// Bytes of a number.
    width: usize,
    big_endian: bool,
    /// The offset of the first number.
    start: u64,
    rows: usize,
    length: usize,
    /// The sizes of the axes after the first, if the array is in Fortran order.
    fortran: Option<Vec<usize>>,
}

impl NpySource {
    pub fn open(reader: &Reader) -> Result<Self> {
        let unusable =
            |cause: String| InputError::new(cause, "save a two-dimensional array of plain numbers");
        // After the magic and the version comes the header's length: two bytes in version 1, and then four.
        let (header_start, header_bytes) = match reader.array::<12>(0)? {
            [_, _, _, _, _, _, 1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
            [.., a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d])),
        };
        let start = header_start + u64::from(header_bytes);
        if start > MAX_HEADER_BYTES {
            let cause = format!("its header has {start} bytes, and the limit is {MAX_HEADER_BYTES}");
            return Err(unusable(cause).into());
        }
        let header = Header::parse(&reader.bytes(header_start, header_bytes as usize)?);
        let Header { descr, is_fortran, shape } =
            header.ok_or_else(|| damaged("its header cannot be parsed"))?;
        let item = item_type(descr.trim_start_matches(['<', '>', '=', '|']));
        let item = item.ok_or_else(|| unusable(format!("its elements have the type {descr}")))?;
        let width = item.primitive_width().unwrap_or(1);
        let big_endian = descr.starts_with('>');
        let (&rows, axes) = shape.split_first().ok_or_else(|| unusable("it holds one number".into()))?;
        let length = axes.iter().fold(1usize, |length, &axis| length.saturating_mul(axis as usize));
        limits::check_features(length)?;
        let expected = rows.saturating_mul((length * width) as u64);
        let found = reader.file().length() - start;
        if expected != found {
            let detail = format!("its header promises {expected} bytes of numbers, and {found} follow");
            let remedy = "save each array in a file of its own";
            return Err(if found < expected {
                damaged(detail)
            } else {
                InputError::new(detail, remedy).into()
            });
        }
        let field = Field::new("x", DataType::new_fixed_size_list(item.clone(), length as i32, true), true);
        let fortran = is_fortran.then(|| axes.iter().map(|&axis| axis as usize).collect());
        let file = reader.file().clone();
        let fields = vec![field].into();
        let rows = rows as usize;
        Ok(Self { file, fields, item, width, big_endian, start, rows, length, fortran })
    }
}

struct Header {
    descr: String,
    is_fortran: bool,
    shape: Vec<u64>,
}

impl Header {
    /// Parses a Python dictionary.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(bytes);
        // Python 2 put an `L` after a long integer.
        let header: Value = text.trim().replace("L,", ",").replace("L)", ")").parse().ok()?;
        let entries = header.as_dict()?;
        let get = |key: &str| {
            entries.iter().find(|entry| entry.0 == Value::String(key.into())).map(|entry| &entry.1)
        };
        let descr = get("descr")?;
        let axes = get("shape")?.as_tuple().or(get("shape")?.as_list())?;
        Some(Self {
            descr: descr.as_string().cloned().unwrap_or_else(|| descr.to_string()),
            is_fortran: get("fortran_order")?.as_boolean()?,
            shape: axes.iter().map(|axis| axis.as_integer()?.try_into().ok()).collect::<Option<_>>()?,
        })
    }
}

/// A type by any of NumPy's names for it whose width is the same on all machines.
fn item_type(name: &str) -> Option<DataType> {
    Some(match name {
        "f2" | "e" | "float16" => DataType::Float16,
        "f4" | "f" | "float32" => DataType::Float32,
        "f8" | "d" | "float64" => DataType::Float64,
        "i1" | "b" | "int8" => DataType::Int8,
        "i2" | "h" | "int16" => DataType::Int16,
        "i4" | "i" | "int32" => DataType::Int32,
        "i8" | "q" | "int64" => DataType::Int64,
        "u1" | "B" | "uint8" | "b1" | "?" | "bool" => DataType::UInt8,
        "u2" | "H" | "uint16" => DataType::UInt16,
        "u4" | "I" | "uint32" => DataType::UInt32,
        "u8" | "Q" | "uint64" => DataType::UInt64,
        _ => return None,
    })
}

impl Source for NpySource {
    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn rows(&self) -> usize {
        self.rows
    }

    fn cursor<'a>(&'a self, _: usize, request: Request<'a>) -> Result<Box<dyn Cursor + 'a>> {
        let reader = request.reading.open(&self.file)?;
        Ok(Box::new(NpyCursor { array: self, reader, request }))
    }
}

struct NpyCursor<'a> {
    array: &'a NpySource,
    reader: Reader,
    request: Request<'a>,
}

impl NpyCursor<'_> {
    /// Whole rows, little-endian, in C order.
    fn bytes(&self, rows: Range<usize>) -> Result<Bytes> {
        let NpySource { start, length, width, .. } = *self.array;
        let row_bytes = length * width;
        let bytes = match &self.array.fortran {
            None => self.reader.bytes(start + (rows.start * row_bytes) as u64, rows.len() * row_bytes)?,
            Some(axes) => match width {
                1 => self.transposed::<1>(axes, rows)?,
                2 => self.transposed::<2>(axes, rows)?,
                4 => self.transposed::<4>(axes, rows)?,
                _ => self.transposed::<8>(axes, rows)?,
            },
        };
        if !self.array.big_endian {
            return Ok(bytes);
        }
        let mut bytes = Vec::from(bytes);
        bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        Ok(bytes.into())
    }

    /// In Fortran order each feature is a stretch of the file, so only the chosen ones are read.
    fn transposed<const N: usize>(&self, axes: &[usize], rows: Range<usize>) -> Result<Bytes> {
        let length = self.array.length;
        let mut cells = vec![[0; N]; rows.len() * length];
        let mut stretch = vec![[0; N]; rows.len()];
        for place in 0..self.request.cells.map_or(length, <[usize]>::len) {
            let feature = self.request.cells.map_or(place, |chosen| chosen[place]);
            // The features count the last axis fastest, and the file the first.
            let mirror =
                |(left, stored): (usize, usize), &axis: &usize| (left / axis, stored * axis + left % axis);
            let first = axes.iter().rev().fold((feature, 0), mirror).1 * self.array.rows + rows.start;
            self.reader.fill(self.array.start + (first * N) as u64, stretch.as_flattened_mut())?;
            for (row, &value) in stretch.iter().enumerate() {
                cells[row * length + feature] = value;
            }
        }
        Ok(cells.into_flattened().into())
    }
}

impl Cursor for NpyCursor<'_> {
    fn array(&mut self, rows: Range<usize>) -> Result<ArrayRef> {
        let count = (self.request.max_bytes / (self.array.length * self.array.width)).clamp(1, rows.len());
        let values =
            ArrayData::builder(self.array.item.clone()).len(count * self.array.length).align_buffers(true);
        let values =
            values.add_buffer(self.bytes(rows.start..rows.start + count)?.into()).build().map_err(damaged)?;
        let vectors =
            ArrayData::builder(self.array.fields[0].data_type().clone()).len(count).add_child_data(values);
        Ok(make_array(vectors.build().map_err(damaged)?))
    }

    fn cells(&mut self, rows: Range<usize>, _: usize) -> Result<Cells> {
        Ok(Cells::new(rows.len(), self.array.item.clone(), self.bytes(rows)?))
    }
}
