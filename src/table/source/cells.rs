//! A slice of a feature column as plain numbers: where every format ends, and blocks begin.

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanBufferBuilder, Float64Array, ListLikeArray, StructArray,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int8Type, Int32Type};
use half::f16;

use crate::math::Real;
use crate::math::vector::vectorized;
use crate::table::messages::damaged;
use crate::{Error, InputError, Result};

/// The bytes of a value, if the type is an integer or a float.
pub(crate) fn number_width(data_type: &DataType) -> Option<usize> {
    data_type.primitive_width().filter(|_| data_type.is_integer() || data_type.is_floating())
}

/// What is done to the numbers on their way out: `(x - centre) * factor`.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scaling<'a> {
    None,
    /// One centre and factor for all.
    Same {
        centre: f64,
        factor: f64,
    },
    /// A centre and a factor for each place in a row.
    Each {
        centres: &'a [f64],
        factors: &'a [f64],
    },
}

impl Scaling<'_> {
    #[inline(always)]
    fn apply<T: Real>(self, numbers: impl Iterator<Item = f64>, out: &mut [T]) {
        // An infinity stays one, so that a factor of zero cannot pass it off as a missing cell.
        let scaled =
            |x: f64, centre: f64, factor: f64| T::of(if x.is_finite() { (x - centre) * factor } else { x });
        let cells = out.iter_mut().zip(numbers);
        match self {
            Self::None => cells.for_each(|(cell, x)| *cell = T::of(x)),
            Self::Same { centre, factor } => cells.for_each(|(cell, x)| *cell = scaled(x, centre, factor)),
            Self::Each { centres, factors } => {
                for ((cell, x), (&centre, &factor)) in cells.zip(centres.iter().zip(factors)) {
                    *cell = scaled(x, centre, factor);
                }
            }
        }
    }
}

/// Whole rows of numbers, one after the other.
pub(crate) struct Cells {
    pub rows: usize,
    /// An integer or a float, little-endian.
    number: DataType,
    /// Not aligned: it may be the middle of a page.
    bytes: Buffer,
    nulls: Option<NullBuffer>,
}

impl Cells {
    pub fn new(rows: usize, number: DataType, bytes: impl Into<Buffer>) -> Self {
        Self { rows, number, bytes: bytes.into(), nulls: None }
    }

    /// The numbers of a scalar or vector column. Errors count its rows from `first_row`.
    pub fn from_array(array: &ArrayRef, length: usize, first_row: usize) -> Result<Self> {
        let rows = array.len();
        if array.logical_null_count() == rows {
            return Ok(Self::new(rows, DataType::Float32, Buffer::from_vec(vec![f32::NAN; rows * length])));
        }
        if let Some(vectors) = array.as_struct_opt() {
            return spark_vectors(vectors, length, first_row);
        }
        let Some(lists) = as_lists(array) else { return Self::flat(array, rows) };
        let found = |row| lists.element_range(row).len();
        if let Some(row) = (0..rows).find(|&row| array.is_valid(row) && found(row) != length) {
            return Err(ragged(first_row + row, found(row), length));
        }
        let first = lists.element_range(0).start;
        let values =
            Self::flat(&lists.values().slice(first, lists.element_range(rows - 1).end - first), rows)?;
        if array.null_count() == 0 {
            return Ok(values);
        }
        let width = values.width();
        let mut bytes = vec![0u8; rows * length * width];
        let mut valid = BooleanBufferBuilder::new(rows * length);
        for (row, place) in bytes.chunks_exact_mut(length * width).enumerate() {
            if array.is_null(row) {
                valid.append_n(length, false);
                continue;
            }
            let start = lists.element_range(row).start - first;
            place.copy_from_slice(&values.bytes[start * width..][..length * width]);
            match &values.nulls {
                Some(nulls) => valid.append_buffer(&nulls.inner().slice(start, length)),
                None => valid.append_n(length, true),
            }
        }
        Ok(Self { bytes: Buffer::from_vec(bytes), nulls: Some(valid.finish().into()), ..values })
    }

    fn flat(array: &ArrayRef, rows: usize) -> Result<Self> {
        let Some(width) = number_width(array.data_type()) else {
            let step = match array.data_type() {
                DataType::Date32 | DataType::Time32(_) => DataType::Int32,
                time if time.is_temporal() => DataType::Int64,
                _ => DataType::Float64,
            };
            return Self::flat(&cast(array, &step).map_err(damaged)?, rows);
        };
        let data = array.to_data();
        let number = data.data_type().clone();
        let bytes = data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
        Ok(Self { rows, number, bytes, nulls: data.nulls().filter(|nulls| nulls.null_count() > 0).cloned() })
    }

    fn width(&self) -> usize {
        self.number.primitive_width().unwrap_or(0)
    }

    /// `value` as a cell of this type would hold it.
    pub fn nearest(&self, value: f64) -> f64 {
        match self.number {
            DataType::Float32 => f64::from(value as f32),
            DataType::Float16 => f16::from_f64(value).to_f64(),
            _ => value,
        }
    }

    /// Writes the cells from number `first` on into `out`, with NaN for nulls. With `chosen`, they
    /// are those at these places after `first`.
    pub fn write<T: Real>(&self, first: usize, chosen: Option<&[usize]>, scaling: Scaling, out: &mut [T]) {
        let bytes = &self.bytes[first * self.width()..];
        macro_rules! convert {
            ($($number:ident $type:ty),*) => {
                match self.number {
                    $(DataType::$number => convert(|raw| <$type>::from_le_bytes(raw) as f64, bytes, chosen, scaling, out),)*
                    _ => convert(|raw| f16::from_le_bytes(raw).to_f64_const(), bytes, chosen, scaling, out),
                }
            };
        }
        convert!(Float32 f32, Float64 f64, Int8 i8, Int16 i16, Int32 i32, Int64 i64, UInt8 u8, UInt16 u16, UInt32 u32, UInt64 u64);
        if let Some(nulls) = &self.nulls {
            for (j, cell) in out.iter_mut().enumerate() {
                if nulls.is_null(first + chosen.map_or(j, |chosen| chosen[j])) {
                    *cell = T::MISSING;
                }
            }
        }
    }
}

/// The loops from numbers of `N` bytes to `T`.
fn convert<const N: usize, T: Real>(
    decode: impl Fn([u8; N]) -> f64 + Copy,
    bytes: &[u8],
    chosen: Option<&[usize]>,
    scaling: Scaling,
    out: &mut [T],
) {
    let numbers = bytes.as_chunks::<N>().0;
    match chosen {
        Some(chosen) => scaling.apply(chosen.iter().map(|&j| decode(numbers[j])), out),
        None => vectorized(
            #[inline(always)]
            || match scaling {
                Scaling::Each { centres, .. } => {
                    for (row, out) in numbers.chunks(centres.len()).zip(out.chunks_mut(centres.len())) {
                        scaling.apply(row.iter().copied().map(decode), out);
                    }
                }
                _ => scaling.apply(numbers[..out.len()].iter().copied().map(decode), out),
            },
        ),
    }
}

fn as_lists(array: &ArrayRef) -> Option<&dyn ListLikeArray> {
    match array.data_type() {
        DataType::FixedSizeList(..) => Some(array.as_fixed_size_list()),
        DataType::List(_) => Some(array.as_list::<i32>()),
        DataType::LargeList(_) => Some(array.as_list::<i64>()),
        _ => None,
    }
}

/// The row and the length of the first vector that is not null.
pub(crate) fn first_length(array: &ArrayRef) -> Option<(usize, usize)> {
    let row = (0..array.len()).find(|&row| array.is_valid(row))?;
    let vectors = array.as_struct_opt();
    let stored = as_lists(vectors.map_or(array, |vectors| vectors.column(3)))?.element_range(row).len();
    Some((row, vectors.and_then(|vectors| sparse_size(vectors, row)).unwrap_or(stored)))
}

/// The length of a Spark vector, if it is sparse.
fn sparse_size(vectors: &StructArray, row: usize) -> Option<usize> {
    let sparse = vectors.column(0).as_primitive::<Int8Type>().value(row) == 0;
    sparse.then(|| vectors.column(1).as_primitive::<Int32Type>().value(row).max(0) as usize)
}

fn spark_vectors(vectors: &StructArray, length: usize, first_row: usize) -> Result<Cells> {
    let lists = |field| as_lists(vectors.column(field)).ok_or_else(|| damaged("a Spark vector has no lists"));
    let indices = lists(2)?;
    let values = lists(3)?;
    let numbers: &Float64Array = values.values().as_primitive::<Float64Type>();
    let mut cells = vec![0.0; vectors.len() * length];
    for (row, cells) in cells.chunks_exact_mut(length).enumerate() {
        if vectors.is_null(row) {
            cells.fill(f64::NAN);
            continue;
        }
        let size = sparse_size(vectors, row);
        let found = size.unwrap_or(values.element_range(row).len());
        if found != length {
            return Err(ragged(first_row + row, found, length));
        }
        let stored = values
            .element_range(row)
            .map(|at| if numbers.is_valid(at) { numbers.value(at) } else { f64::NAN });
        if size.is_none() {
            cells.iter_mut().zip(stored).for_each(|(cell, value)| *cell = value);
            continue;
        }
        let places = &indices.values().as_primitive::<Int32Type>().values()[indices.element_range(row)];
        if places.len() != stored.len() || places.iter().any(|&place| place as usize >= length) {
            let cause = "the indices of a sparse vector do not fit its values or its size";
            return Err(InputError::new(cause, "correct or drop that row").row(first_row + row).into());
        }
        places.iter().zip(stored).for_each(|(&place, value)| cells[place as usize] = value);
    }
    Ok(Cells::new(vectors.len(), DataType::Float64, Buffer::from_vec(cells)))
}

fn ragged(row: usize, found: usize, length: usize) -> Error {
    let cause = format!("the vector has length {found}, where {length} is expected");
    InputError::new(cause, "give every row the same features, with nulls for those unobserved")
        .row(row)
        .into()
}
