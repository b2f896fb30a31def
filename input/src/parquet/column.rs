//! Turns the values of one Parquet column into a typed column.

use num_bigint::BigInt;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::RowGroupReader;
use parquet::schema::types::ColumnDescriptor;

use super::texts::{self, Texts};
use crate::batch::{Column, Place, Text, Values};

/// What a column's values mean.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Numbers, or text.
    Plain,
    Binary,
    Unsigned,
    Decimal {
        scale: usize,
    },
    Uuid,
    Date,
    TimeOfDay,
    Timestamp {
        digits: u32,
        utc: bool,
    },
}

impl Kind {
    pub fn of(leaf: &ColumnDescriptor) -> Kind {
        let instants = |digits| Kind::Timestamp { digits, utc: true };
        let is_bytes = matches!(
            leaf.physical_type(),
            Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY
        );
        match (leaf.logical_type_ref(), leaf.converted_type()) {
            (Some(LogicalType::Uuid), _) => Kind::Uuid,
            (Some(LogicalType::Timestamp(timestamp)), _) => Kind::Timestamp {
                utc: timestamp.is_adjusted_to_u_t_c,
                digits: match timestamp.unit {
                    TimeUnit::MILLIS => 3,
                    TimeUnit::MICROS => 6,
                    TimeUnit::NANOS => 9,
                },
            },
            (Some(LogicalType::Time(_)), _)
            | (_, ConvertedType::TIME_MILLIS | ConvertedType::TIME_MICROS) => Kind::TimeOfDay,
            (_, ConvertedType::TIMESTAMP_MILLIS) => instants(3),
            (_, ConvertedType::TIMESTAMP_MICROS) => instants(6),
            (_, ConvertedType::DATE) => Kind::Date,
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Kind::Unsigned,
            (_, ConvertedType::DECIMAL) => Kind::Decimal {
                scale: leaf.type_scale().clamp(0, 1000) as usize,
            },
            (None, ConvertedType::NONE) if is_bytes => Kind::Binary,
            _ => Kind::Plain,
        }
    }
}

/// Reads one column of one row group.
pub struct Leaf {
    reader: ColumnReader,
    kind: Kind,
    /// If it is there, `reader` yields codes for it.
    texts: Option<Texts>,
    /// The definition level of a value that is not null.
    present: i16,
    levels: Vec<i16>,
    /// In a list, for each item last read: 0 if it starts a row.
    pub repeats: Vec<i16>,
}

impl Leaf {
    pub fn open(group: &dyn RowGroupReader, position: usize) -> Result<Leaf> {
        let chunk = group.metadata().column(position);
        let (leaf, kind) = (chunk.column_descr(), Kind::of(chunk.column_descr()));
        let is_text =
            leaf.physical_type() == Type::BYTE_ARRAY && matches!(kind, Kind::Plain | Kind::Binary);
        let (texts, reader) = if is_text && texts::are_simple(chunk) {
            let (texts, reader) = Texts::open(chunk, group.get_column_page_reader(position)?)?;
            (Some(texts), reader)
        } else {
            (None, group.get_column_reader(position)?)
        };
        Ok(Leaf {
            reader,
            kind,
            texts,
            present: leaf.max_def_level(),
            levels: Vec::new(),
            repeats: Vec::new(),
        })
    }

    /// The values of the next `rows` rows; of a list, one for each item.
    pub fn read(&mut self, rows: usize, text: &mut Text) -> Result<Column> {
        match self.read_up_to(rows, text)? {
            (column, read) if read == rows => Ok(column),
            _ => Err(ParquetError::EOF("a column is cut off".into())),
        }
    }

    /// Checks that no rows are left, which a damaged count of rows would lose.
    pub fn finish(&mut self) -> Result<()> {
        match self.read_up_to(1, &mut Text::default())? {
            (_, 0) => Ok(()),
            _ => Err(ParquetError::General(
                "a column is longer than its row group".into(),
            )),
        }
    }

    fn read_up_to(&mut self, rows: usize, text: &mut Text) -> Result<(Column, usize)> {
        let mut fetch = Fetch {
            rows,
            present: self.present,
            levels: &mut self.levels,
            repeats: &mut self.repeats,
            nulls: Vec::new(),
        };
        let (kind, exact) = (self.kind, |digits| 2f64.powi(digits as i32));
        let values = match &mut self.reader {
            ColumnReader::Int32ColumnReader(reader) => match (&mut self.texts, kind) {
                (Some(texts), _) => match (fetch.read(reader)?, texts.whole_dictionary()) {
                    (codes, Some(dictionary)) => Values::Coded(fetch.spread(codes), dictionary),
                    (codes, None) => Values::Text(fetch.spread(texts.places(&codes, text)?)),
                },
                (_, Kind::Date) => Values::Dates(fetch.all(reader)?),
                (_, Kind::Unsigned) => Values::Integers(fetch.map(reader, |v| (v as u32).into())?),
                _ => integers(fetch.map(reader, i64::from)?, kind, &fetch.nulls, text),
            },
            ColumnReader::Int64ColumnReader(reader) => {
                integers(fetch.all(reader)?, kind, &fetch.nulls, text)
            }
            ColumnReader::Int96ColumnReader(reader) => Values::Times {
                micros: fetch.map(reader, |value| value.to_micros())?,
                utc: true,
            },
            ColumnReader::FloatColumnReader(reader) => {
                Values::Floats(fetch.map(reader, f64::from)?, exact(f32::MANTISSA_DIGITS))
            }
            ColumnReader::DoubleColumnReader(reader) => {
                Values::Floats(fetch.all(reader)?, exact(f64::MANTISSA_DIGITS))
            }
            ColumnReader::BoolColumnReader(reader) => {
                let words = [text.add(b"false"), text.add(b"true")];
                Values::Text(fetch.map(reader, |value| words[usize::from(value)])?)
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                Values::Text(fetch.map(reader, |value| bytes(value.data(), kind, text))?)
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                Values::Text(fetch.map(reader, |value| bytes(value.data(), kind, text))?)
            }
        };
        let column = Column {
            values,
            nulls: fetch.nulls,
            is_binary: kind == Kind::Binary,
        };
        Ok((column, fetch.rows))
    }
}

/// One reading of a leaf. Afterwards, `rows` is how many there were.
struct Fetch<'a> {
    rows: usize,
    present: i16,
    levels: &'a mut Vec<i16>,
    repeats: &'a mut Vec<i16>,
    nulls: Vec<bool>,
}

impl Fetch<'_> {
    fn all<T: DataType<T: Copy>>(&mut self, reader: &mut ColumnReaderImpl<T>) -> Result<Vec<T::T>> {
        let values = self.read(reader)?;
        Ok(self.spread(values))
    }

    fn map<T: DataType, V: Copy + Default>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        convert: impl FnMut(T::T) -> V,
    ) -> Result<Vec<V>> {
        let values = self.read(reader)?.into_iter().map(convert).collect();
        Ok(self.spread(values))
    }

    /// The values that are not null.
    fn read<T: DataType>(&mut self, reader: &mut ColumnReaderImpl<T>) -> Result<Vec<T::T>> {
        let mut values = Vec::with_capacity(self.rows);
        self.levels.clear();
        self.repeats.clear();
        let (levels, repeats) = (Some(&mut *self.levels), Some(&mut *self.repeats));
        (self.rows, ..) = reader.read_records(self.rows, levels, repeats, &mut values)?;
        Ok(values)
    }

    /// Puts a default in the place of each null.
    fn spread<V: Default>(&mut self, values: Vec<V>) -> Vec<V> {
        if values.len() >= self.levels.len() {
            return values;
        }
        self.nulls = Vec::from_iter(self.levels.iter().map(|&level| level != self.present));
        let mut values = values.into_iter();
        let value = |&is_null: &bool| if is_null { None } else { values.next() };
        let spread = self.nulls.iter().map(value);
        spread.map(Option::unwrap_or_default).collect()
    }
}

fn integers(mut values: Vec<i64>, kind: Kind, nulls: &[bool], text: &mut Text) -> Values {
    let mut spelled = |number: fn(i64) -> i128, scale| {
        let cell = |(row, &value): (usize, &i64)| match nulls.get(row) {
            Some(true) => Place::default(),
            _ => decimal(itoa::Buffer::new().format(number(value)), scale, text),
        };
        Values::Text(values.iter().enumerate().map(cell).collect())
    };
    match kind {
        Kind::Decimal { scale: scale @ 1.. } => spelled(i128::from, scale),
        Kind::Unsigned if values.iter().any(|&value| value < 0) => {
            spelled(|value| (value as u64).into(), 0)
        }
        Kind::Timestamp { digits, utc } => {
            let all = values.iter_mut();
            match digits {
                3 => all.for_each(|millis| *millis = millis.saturating_mul(1000)),
                6 => {}
                _ => all.for_each(|nanos| *nanos = nanos.div_euclid(1000)),
            }
            Values::Times {
                micros: values,
                utc,
            }
        }
        _ => Values::Integers(values),
    }
}

#[inline]
fn bytes(value: &[u8], kind: Kind, text: &mut Text) -> Place {
    match kind {
        Kind::Uuid => text.make(|out| {
            for (index, byte) in value.iter().enumerate() {
                out.extend(matches!(index, 4 | 6 | 8 | 10).then_some(b'-'));
                out.extend([byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[half as usize]));
            }
        }),
        Kind::Decimal { scale } if value.len() <= 16 => {
            let sign = -i128::from(value.first().is_some_and(|&byte| byte >= 0x80));
            let number = (value.iter()).fold(sign, |number, &byte| number << 8 | i128::from(byte));
            decimal(itoa::Buffer::new().format(number), scale, text)
        }
        Kind::Decimal { scale } => decimal(
            &BigInt::from_signed_bytes_be(value).to_string(),
            scale,
            text,
        ),
        _ => text.add(value),
    }
}

fn decimal(units: &str, scale: usize, text: &mut Text) -> Place {
    text.make(|out| crate::cell::write_decimal(units, scale as i32, out))
}
