//! Turns the values of a Parquet column into the text that a CSV of the same table would hold.

use std::io::Write;

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

use crate::calendar::{Day, Span};
use crate::time::{Clock, Form, Written};

/// What a column's values mean.
#[derive(Clone, Copy)]
pub enum Kind {
    Plain,
    Unsigned {
        bits: u32,
    },
    /// A whole number, in big-endian bytes if it is wide.
    Decimal,
    Uuid,
    Date,
    Timestamp {
        per_second: i64,
        utc: bool,
    },
}

impl Kind {
    pub fn of(column: &ColumnDescriptor) -> Result<Kind, String> {
        let unusable = |what| {
            Err(format!(
                "the column {:?} holds {what}",
                column.path().string()
            ))
        };
        let instants = |per_second| Kind::Timestamp {
            per_second,
            utc: true,
        };
        Ok(match (column.logical_type_ref(), column.converted_type()) {
            _ if column.max_rep_level() > 0 => return unusable("lists"),
            _ if column.physical_type() == Type::INT96 => instants(1),
            (Some(LogicalType::Uuid), _) => Kind::Uuid,
            (Some(LogicalType::Timestamp(timestamp)), _) => Kind::Timestamp {
                utc: timestamp.is_adjusted_to_u_t_c,
                per_second: match timestamp.unit {
                    TimeUnit::MILLIS => 1_000,
                    TimeUnit::MICROS => 1_000_000,
                    TimeUnit::NANOS => 1_000_000_000,
                },
            },
            (Some(LogicalType::Time(_)), _)
            | (_, ConvertedType::TIME_MILLIS | ConvertedType::TIME_MICROS) => {
                return unusable("times of day without dates");
            }
            (_, ConvertedType::TIMESTAMP_MILLIS) => instants(1_000),
            (_, ConvertedType::TIMESTAMP_MICROS) => instants(1_000_000),
            (_, ConvertedType::DATE) => Kind::Date,
            (_, ConvertedType::UINT_32) => Kind::Unsigned { bits: 32 },
            (_, ConvertedType::UINT_64) => Kind::Unsigned { bits: 64 },
            (_, ConvertedType::DECIMAL) if column.type_scale() == 0 => Kind::Decimal,
            (_, ConvertedType::DECIMAL) => return unusable("decimal fractions"),
            _ => Kind::Plain,
        })
    }
}

enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    /// With the size from which whole numbers of its type may have been rounded.
    Float(f64, f64),
    Bytes(ByteArray),
}

/// One value for each row of a chunk.
pub struct Values(Vec<Value>);

impl Values {
    pub fn read(
        reader: &mut ColumnReader,
        column: &ColumnDescriptor,
        rows: usize,
    ) -> Result<Values> {
        fn read<T: DataType>(
            reader: &mut ColumnReaderImpl<T>,
            (present, rows): (i16, usize),
            convert: impl Fn(T::T) -> Value,
        ) -> Result<Values> {
            let (mut levels, mut values) = (Vec::new(), Vec::new());
            let (rows, ..) = reader.read_records(rows, Some(&mut levels), None, &mut values)?;
            levels.resize(rows, present);
            let mut values = values.into_iter().map(convert);
            let all = levels.into_iter().map(|level| match level == present {
                true => values
                    .next()
                    .ok_or_else(|| ParquetError::EOF("a column is cut off".into())),
                false => Ok(Value::Null),
            });
            all.collect::<Result<_>>().map(Values)
        }
        let size = (column.max_def_level(), rows);
        let exact = |digits| 2f64.powi(digits as i32);
        match reader {
            ColumnReader::BoolColumnReader(r) => read(r, size, Value::Boolean),
            ColumnReader::Int32ColumnReader(r) => read(r, size, |v| Value::Integer(v.into())),
            ColumnReader::Int64ColumnReader(r) => read(r, size, Value::Integer),
            ColumnReader::Int96ColumnReader(r) => read(r, size, |v| Value::Integer(v.to_seconds())),
            ColumnReader::FloatColumnReader(r) => read(r, size, |v| {
                Value::Float(v.into(), exact(f32::MANTISSA_DIGITS))
            }),
            ColumnReader::DoubleColumnReader(r) => {
                read(r, size, |v| Value::Float(v, exact(f64::MANTISSA_DIGITS)))
            }
            ColumnReader::ByteArrayColumnReader(r) => read(r, size, Value::Bytes),
            ColumnReader::FixedLenByteArrayColumnReader(r) => {
                read(r, size, |v| Value::Bytes(v.into()))
            }
        }
    }

    pub fn rows(&self) -> usize {
        self.0.len()
    }

    /// With `as_time`, dates and timestamps that can be used as they are get no text.
    pub fn cells(&self, kind: Kind, as_time: bool) -> Cells {
        let mut cells = Cells {
            ends: vec![0],
            ..Cells::default()
        };
        for value in &self.0 {
            let time = value.time(kind);
            let day = time.and_then(|time| time.days[0]);
            match day {
                Some(day) if as_time && Span::SUPPORTED.holds(day) => {}
                Some(day) => cells.text.extend(day.to_string().bytes()),
                None => value.write(kind, &mut cells.text),
            }
            cells.ends.push(cells.text.len());
            cells
                .times
                .extend(matches!(kind, Kind::Date | Kind::Timestamp { .. }).then_some(time));
        }
        cells
    }
}

impl Value {
    fn time(&self, kind: Kind) -> Option<Written> {
        let &Value::Integer(value) = self else {
            return None;
        };
        match kind {
            Kind::Date => Some(Written::new(Day(value as i32), Clock::Absent, Form::Typed)),
            Kind::Timestamp { per_second, utc } => {
                let clock = if utc { Clock::Utc } else { Clock::Local };
                Some(Written::since_epoch(
                    value.div_euclid(per_second),
                    clock,
                    Form::Typed,
                ))
            }
            _ => None,
        }
    }

    fn write(&self, kind: Kind, text: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        // Writing to a vector cannot fail.
        let _ = match (self, kind) {
            (Value::Null, _) => Ok(()),
            (Value::Boolean(value), _) => write!(text, "{value}"),
            (Value::Integer(value), Kind::Unsigned { bits }) => text.write_all(
                digits
                    .format(*value as u64 & u64::MAX >> (64 - bits))
                    .as_bytes(),
            ),
            (Value::Integer(value), _) => text.write_all(digits.format(*value).as_bytes()),
            (Value::Float(value, exact), _) if value.abs() >= *exact => {
                write!(text, "{value:.16e}")
            }
            (Value::Float(value, _), _) => write!(text, "{value}"),
            (Value::Bytes(bytes), Kind::Uuid) => {
                for (index, byte) in bytes.data().iter().enumerate() {
                    text.extend(matches!(index, 4 | 6 | 8 | 10).then_some(b'-'));
                    text.extend(
                        [byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[usize::from(half)]),
                    );
                }
                Ok(())
            }
            (Value::Bytes(bytes), Kind::Decimal) if bytes.len() <= 16 => {
                let negative = bytes.data().first().is_some_and(|&byte| byte >= 0x80);
                let value = bytes
                    .data()
                    .iter()
                    .fold(-i128::from(negative), |value, &byte| {
                        value << 8 | i128::from(byte)
                    });
                text.write_all(digits.format(value).as_bytes())
            }
            (Value::Bytes(bytes), _) => text.write_all(bytes.data()),
        };
    }
}

/// The cells of one column in a chunk.
#[derive(Default)]
pub struct Cells {
    text: Vec<u8>,
    ends: Vec<usize>,
    times: Vec<Option<Written>>,
}

impl Cells {
    pub fn text(&self, row: usize) -> &[u8] {
        &self.text[self.ends[row]..self.ends[row + 1]]
    }

    pub fn time(&self, row: usize) -> Option<Written> {
        *self.times.get(row)?
    }
}
