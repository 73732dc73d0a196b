//! A slice of a feature column as plain numbers: where every format ends, and blocks begin.

use std::marker::PhantomData;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, Float64Array, StructArray};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int8Type, Int32Type};
use half::f16;

use crate::math::Real;
use crate::math::vector::vectorized;
use crate::table::messages::damaged;
use crate::{Error, InputError, Result};

/// How one number is stored, little-endian.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Number {
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
}

impl Number {
    pub fn of(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Float16 => Self::F16,
            DataType::Float32 => Self::F32,
            DataType::Float64 => Self::F64,
            DataType::Int8 => Self::I8,
            DataType::Int16 => Self::I16,
            DataType::Int32 => Self::I32,
            DataType::Int64 => Self::I64,
            DataType::UInt8 => Self::U8,
            DataType::UInt16 => Self::U16,
            DataType::UInt32 => Self::U32,
            DataType::UInt64 => Self::U64,
            _ => return None,
        })
    }

    /// Its size in bytes.
    pub fn width(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }
}

/// What is done to the numbers on their way out: `(x - centre) * factor`.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scaling<'a> {
    None,
    /// One centre and factor for all.
    Same(f64, f64),
    /// A centre and a factor for each place in a row.
    Each(&'a [f64], &'a [f64]),
}

/// Whole rows of numbers, one after the other.
pub(crate) struct Cells {
    pub rows: usize,
    number: Number,
    /// Not aligned: it may be the middle of a page.
    bytes: Buffer,
    nulls: Option<NullBuffer>,
}

impl Cells {
    pub fn new(rows: usize, number: Number, bytes: impl Into<Buffer>) -> Self {
        Self { rows, number, bytes: bytes.into(), nulls: None }
    }

    /// The numbers of a scalar or vector column. Errors count its rows from `first_row`.
    pub fn from_array(array: &ArrayRef, length: usize, first_row: usize) -> Result<Self> {
        let rows = array.len();
        if array.logical_null_count() == rows {
            return Ok(Self::new(rows, Number::F32, Buffer::from_vec(vec![f32::NAN; rows * length])));
        }
        if let Some(vectors) = array.as_struct_opt() {
            return spark_vectors(vectors, length, first_row);
        }
        let Some(lists) = Lists::of(array) else { return Self::flat(array, rows) };
        if let Some(row) = (0..rows).find(|&row| array.is_valid(row) && lists.length(row) != length) {
            return Err(ragged(first_row + row, lists.length(row), length));
        }
        let values = Self::flat(&lists.values, rows)?;
        if array.null_count() == 0 {
            return Ok(values);
        }
        let width = values.number.width();
        let mut bytes = vec![0u8; rows * length * width];
        let mut valid = BooleanBufferBuilder::new(rows * length);
        for (row, place) in bytes.chunks_exact_mut(length * width).enumerate() {
            if array.is_null(row) {
                valid.append_n(length, false);
                continue;
            }
            place.copy_from_slice(&values.bytes[lists.offsets[row] * width..][..length * width]);
            match &values.nulls {
                Some(nulls) => valid.append_buffer(&nulls.inner().slice(lists.offsets[row], length)),
                None => valid.append_n(length, true),
            }
        }
        Ok(Self {
            nulls: Some(valid.finish().into()),
            ..Self::new(rows, values.number, Buffer::from_vec(bytes))
        })
    }

    fn flat(array: &ArrayRef, rows: usize) -> Result<Self> {
        let Some(number) = Number::of(array.data_type()) else {
            let step = match array.data_type() {
                DataType::Date32 | DataType::Time32(_) => DataType::Int32,
                time if time.is_temporal() => DataType::Int64,
                _ => DataType::Float64,
            };
            return Self::flat(&cast(array, &step).map_err(damaged)?, rows);
        };
        let data = array.to_data();
        let width = number.width();
        let bytes = data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
        Ok(Self { rows, number, bytes, nulls: data.nulls().filter(|nulls| nulls.null_count() > 0).cloned() })
    }

    /// Writes the cells from number `first` on into `out`, with NaN for nulls. With `chosen`, they
    /// are those at these places after `first`.
    pub fn write<T: Real>(&self, first: usize, chosen: Option<&[usize]>, scaling: Scaling, out: &mut [T]) {
        let bytes = &self.bytes[first * self.number.width()..];
        macro_rules! convert {
            ($($number:ident $type:ty),*) => {
                match self.number {
                    Number::F16 => Conversion::new(|raw| f16::from_le_bytes(raw).to_f64_const()).run(bytes, chosen, scaling, out),
                    $(Number::$number => {
                        Conversion::new(|raw| <$type>::from_le_bytes(raw) as f64).run(bytes, chosen, scaling, out)
                    })*
                }
            };
        }
        convert!(F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64);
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
struct Conversion<const N: usize, F, T>(F, PhantomData<T>);

impl<const N: usize, F: Fn([u8; N]) -> f64, T: Real> Conversion<N, F, T> {
    fn new(decode: F) -> Self {
        Self(decode, PhantomData)
    }

    fn run(&self, bytes: &[u8], chosen: Option<&[usize]>, scaling: Scaling, out: &mut [T]) {
        let numbers = bytes.as_chunks::<N>().0;
        match chosen {
            Some(chosen) => self.store(chosen.iter().map(|&j| numbers[j]), scaling, out),
            None => vectorized(
                #[inline(always)]
                || match scaling {
                    Scaling::Each(centre, _) => {
                        for (row, out) in numbers.chunks(centre.len()).zip(out.chunks_mut(centre.len())) {
                            self.store(row.iter().copied(), scaling, out);
                        }
                    }
                    _ => self.store(numbers[..out.len()].iter().copied(), scaling, out),
                },
            ),
        }
    }

    #[inline(always)]
    fn store(&self, numbers: impl Iterator<Item = [u8; N]>, scaling: Scaling, out: &mut [T]) {
        // An infinity stays one, so that a factor of zero cannot pass it off as a missing cell.
        let scaled =
            |x: f64, centre: f64, factor: f64| T::of(if x.is_finite() { (x - centre) * factor } else { x });
        let cells = out.iter_mut().zip(numbers);
        match scaling {
            Scaling::None => cells.for_each(|(cell, raw)| *cell = T::of(self.0(raw))),
            Scaling::Same(centre, factor) => {
                cells.for_each(|(cell, raw)| *cell = scaled(self.0(raw), centre, factor))
            }
            Scaling::Each(centres, factors) => {
                for ((cell, raw), (&centre, &factor)) in cells.zip(centres.iter().zip(factors)) {
                    *cell = scaled(self.0(raw), centre, factor);
                }
            }
        }
    }
}

/// Any kind of list array, cut to the values that its rows use.
struct Lists {
    offsets: Vec<usize>,
    values: ArrayRef,
}

impl Lists {
    fn of(array: &ArrayRef) -> Option<Self> {
        let (mut offsets, values): (Vec<usize>, _) = match array.data_type() {
            DataType::FixedSizeList(_, size) => (
                (0..=array.len()).map(|row| row * *size as usize).collect(),
                array.as_fixed_size_list().values(),
            ),
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                (lists.offsets().iter().map(|&offset| offset as usize).collect(), lists.values())
            }
            DataType::LargeList(_) => {
                let lists = array.as_list::<i64>();
                (lists.offsets().iter().map(|&offset| offset as usize).collect(), lists.values())
            }
            _ => return None,
        };
        let first = offsets[0];
        offsets.iter_mut().for_each(|offset| *offset -= first);
        Some(Self { values: values.slice(first, offsets[array.len()]), offsets })
    }

    fn length(&self, row: usize) -> usize {
        self.offsets[row + 1] - self.offsets[row]
    }
}

/// The row and the length of the first vector that is not null.
pub(crate) fn first_length(array: &ArrayRef) -> Option<(usize, usize)> {
    let row = (0..array.len()).find(|&row| array.is_valid(row))?;
    match array.as_struct_opt() {
        Some(vectors) => {
            Some((row, sparse_size(vectors, row).unwrap_or(Lists::of(vectors.column(3))?.length(row))))
        }
        None => Some((row, Lists::of(array)?.length(row))),
    }
}

/// The length of a Spark vector, if it is sparse.
fn sparse_size(vectors: &StructArray, row: usize) -> Option<usize> {
    let sparse = vectors.column(0).as_primitive::<Int8Type>().value(row) == 0;
    sparse.then(|| vectors.column(1).as_primitive::<Int32Type>().value(row).max(0) as usize)
}

fn spark_vectors(vectors: &StructArray, length: usize, first_row: usize) -> Result<Cells> {
    let lists =
        |field| Lists::of(vectors.column(field)).ok_or_else(|| damaged("a Spark vector has no lists"));
    let indices = lists(2)?;
    let values = lists(3)?;
    let numbers: &Float64Array = values.values.as_primitive::<Float64Type>();
    let mut cells = vec![0.0; vectors.len() * length];
    for (row, cells) in cells.chunks_exact_mut(length).enumerate() {
        if vectors.is_null(row) {
            cells.fill(f64::NAN);
            continue;
        }
        let size = sparse_size(vectors, row);
        let found = size.unwrap_or(values.length(row));
        if found != length {
            return Err(ragged(first_row + row, found, length));
        }
        let stored = (values.offsets[row]..values.offsets[row + 1])
            .map(|at| if numbers.is_valid(at) { numbers.value(at) } else { f64::NAN });
        if size.is_none() {
            cells.iter_mut().zip(stored).for_each(|(cell, value)| *cell = value);
            continue;
        }
        let places = &indices.values.as_primitive::<Int32Type>().values()
            [indices.offsets[row]..indices.offsets[row + 1]];
        if places.len() != stored.len() || places.iter().any(|&place| place as usize >= length) {
            let cause = "the indices of a sparse vector do not fit its values or its size";
            return Err(InputError::new(cause, "correct or drop that row").row(first_row + row).into());
        }
        places.iter().zip(stored).for_each(|(&place, value)| cells[place as usize] = value);
    }
    Ok(Cells::new(vectors.len(), Number::F64, Buffer::from_vec(cells)))
}

fn ragged(row: usize, found: usize, length: usize) -> Error {
    let cause = format!("the vector has length {found}, where {length} is expected");
    InputError::new(cause, "give every row the same features, with nulls for those unobserved")
        .row(row)
        .into()
}
