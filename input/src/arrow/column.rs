//! Turns an Arrow array into a typed column.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, TimeUnit};

use crate::batch::{Column, Dictionary, Place, Text, Values};
use crate::cell::write_decimal;

/// A dictionary with more entries than this, such as one of users, is read row by row.
const MOST_ENTRIES: usize = 1 << 14;
/// The places of a batch's cells are 32 bits wide.
const MOST_TEXT_BYTES: usize = 256 << 20;

/// The dictionaries that were met, which the slices of a record batch share.
#[derive(Default)]
pub struct Dictionaries(Vec<(ArrayRef, Arc<Dictionary>)>);

/// Marks the rows in which `array` has no value. `nulls` stays empty while there are none.
pub fn add_nulls(nulls: &mut Vec<bool>, array: &ArrayRef) {
    if let Some(valid) = array.logical_nulls().filter(|it| it.null_count() > 0) {
        nulls.resize(array.len(), false);
        for (null, is_valid) in nulls.iter_mut().zip(&valid) {
            *null |= !is_valid;
        }
    }
}

/// The column, or else what the array holds instead.
pub fn read(
    array: &ArrayRef,
    mut nulls: Vec<bool>,
    text: &mut Text,
    dictionaries: &mut Dictionaries,
) -> Result<Column, String> {
    let values = match array.as_any_dictionary_opt() {
        None => convert(array, 0..array.len(), &nulls, text)?,
        Some(coded) if coded.values().is_empty() => Values::Same(Place::default()),
        Some(coded) if coded.values().len() <= MOST_ENTRIES && is_text(coded.values()) => {
            let codes = coded.normalized_keys().into_iter().map(|code| code as i32);
            Values::Coded(codes.collect(), dictionaries.of(coded.values())?)
        }
        Some(coded) => {
            let rows = coded.normalized_keys();
            convert(coded.values(), rows.iter().copied(), &nulls, text)?
        }
    };
    // pandas has no other way to say that a number is missing.
    if let Values::Floats(floats, _) = &values
        && floats.iter().any(|float| float.is_nan())
    {
        nulls.resize(floats.len(), false);
        nulls
            .iter_mut()
            .zip(floats)
            .for_each(|(null, float)| *null |= float.is_nan());
    }
    Ok(Column {
        values,
        nulls,
        is_binary: is_binary(array.data_type()),
    })
}

impl Dictionaries {
    fn of(&mut self, entries: &ArrayRef) -> Result<Arc<Dictionary>, String> {
        if let Some((_, known)) = self.0.iter().find(|(array, _)| Arc::ptr_eq(array, entries)) {
            return Ok(known.clone());
        }
        let mut text = Text::default();
        let places = texts(entries, 0..entries.len(), &[], &mut text)?;
        let dictionary = Arc::new(Dictionary {
            text,
            entries: places,
        });
        self.0.push((entries.clone(), dictionary.clone()));
        Ok(dictionary)
    }
}

fn is_text(array: &ArrayRef) -> bool {
    use DataType::*;
    matches!(array.data_type(), Utf8 | LargeUtf8 | Utf8View)
}

fn is_binary(kind: &DataType) -> bool {
    use DataType::{Binary, BinaryView, FixedSizeBinary, LargeBinary};
    match kind {
        DataType::Dictionary(_, entries) => is_binary(entries),
        _ => matches!(kind, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)),
    }
}

/// The values in some `rows` of an array.
fn convert(
    array: &ArrayRef,
    rows: impl Iterator<Item = usize> + Clone,
    nulls: &[bool],
    text: &mut Text,
) -> Result<Values, String> {
    macro_rules! each {
        ($type:ty, $convert:expr) => {{
            let all = array.as_primitive::<$type>().values();
            Vec::from_iter(rows.clone().map(|row| all[row]).map($convert))
        }};
    }
    let exact = |digits: u32| 2f64.powi(digits as i32);
    let mut spelled = |units: Vec<i128>, scale: i8| {
        let cell = |(row, units): (usize, i128)| match nulls.get(row) {
            Some(true) => Place::default(),
            _ => {
                text.make(|out| write_decimal(itoa::Buffer::new().format(units), scale.into(), out))
            }
        };
        Values::Text(units.into_iter().enumerate().map(cell).collect())
    };
    Ok(match *array.data_type() {
        DataType::Null => Values::Same(Place::default()),
        DataType::Int8 => Values::Integers(each!(Int8Type, i64::from)),
        DataType::Int16 => Values::Integers(each!(Int16Type, i64::from)),
        DataType::Int32 => Values::Integers(each!(Int32Type, i64::from)),
        DataType::Int64 => Values::Integers(each!(Int64Type, i64::from)),
        DataType::UInt8 => Values::Integers(each!(UInt8Type, i64::from)),
        DataType::UInt16 => Values::Integers(each!(UInt16Type, i64::from)),
        DataType::UInt32 => Values::Integers(each!(UInt32Type, i64::from)),
        DataType::UInt64 => match each!(UInt64Type, u64::cast_signed) {
            signed if signed.iter().all(|&number| number >= 0) => Values::Integers(signed),
            _ => spelled(each!(UInt64Type, i128::from), 0),
        },
        DataType::Float32 => {
            Values::Floats(each!(Float32Type, f64::from), exact(f32::MANTISSA_DIGITS))
        }
        DataType::Float64 => {
            Values::Floats(each!(Float64Type, f64::from), exact(f64::MANTISSA_DIGITS))
        }
        DataType::Decimal32(_, scale) => spelled(each!(Decimal32Type, i128::from), scale),
        DataType::Decimal64(_, scale) => spelled(each!(Decimal64Type, i128::from), scale),
        DataType::Decimal128(_, scale) => spelled(each!(Decimal128Type, i128::from), scale),
        DataType::Decimal256(_, scale) => {
            let all = array.as_primitive::<Decimal256Type>();
            let cell = |(at, row)| match nulls.get(at) {
                Some(true) => Place::default(),
                _ => text.make(|out| write_decimal(&all.value(row).to_string(), scale.into(), out)),
            };
            Values::Text(rows.enumerate().map(cell).collect())
        }
        DataType::Date32 => Values::Dates(each!(Date32Type, i32::from)),
        DataType::Date64 => Values::Dates(each!(Date64Type, |millis: i64| {
            let day = millis.div_euclid(86_400_000);
            day.try_into().unwrap_or(i32::MAX)
        })),
        DataType::Timestamp(unit, ref zone) => Values::Times {
            utc: zone.as_ref().is_some_and(|zone| !zone.is_empty()),
            micros: match unit {
                TimeUnit::Second => {
                    each!(TimestampSecondType, |it: i64| it.saturating_mul(1_000_000))
                }
                TimeUnit::Millisecond => {
                    each!(TimestampMillisecondType, |it: i64| it.saturating_mul(1000))
                }
                TimeUnit::Microsecond => each!(TimestampMicrosecondType, i64::from),
                TimeUnit::Nanosecond => {
                    each!(TimestampNanosecondType, |it: i64| it.div_euclid(1000))
                }
            },
        },
        _ => Values::Text(texts(array, rows, nulls, text)?),
    })
}

fn texts(
    array: &ArrayRef,
    rows: impl Iterator<Item = usize>,
    nulls: &[bool],
    text: &mut Text,
) -> Result<Vec<Place>, String> {
    let mut bytes = 0;
    let mut add = |cell: &[u8]| {
        bytes += cell.len();
        text.add(if bytes > MOST_TEXT_BYTES { &[] } else { cell })
    };
    macro_rules! each {
        ($array:expr, $bytes:expr) => {{
            let all = $array;
            Vec::from_iter(rows.enumerate().map(|(at, row)| match nulls.get(at) {
                Some(true) => Place::default(),
                _ => add($bytes(all.value(row))),
            }))
        }};
    }
    let word = |flag: bool| if flag { &b"true"[..] } else { b"false" };
    let places = match array.data_type() {
        DataType::Utf8 => each!(array.as_string::<i32>(), str::as_bytes),
        DataType::LargeUtf8 => each!(array.as_string::<i64>(), str::as_bytes),
        DataType::Utf8View => each!(array.as_string_view(), str::as_bytes),
        DataType::Binary => each!(array.as_binary::<i32>(), AsRef::as_ref),
        DataType::LargeBinary => each!(array.as_binary::<i64>(), AsRef::as_ref),
        DataType::BinaryView => each!(array.as_binary_view(), AsRef::as_ref),
        DataType::FixedSizeBinary(_) => each!(array.as_fixed_size_binary(), AsRef::as_ref),
        DataType::Boolean => each!(array.as_boolean(), word),
        other if other.is_nested() => return Err("lists".into()),
        DataType::Time32(_) | DataType::Time64(_) => {
            return Err("times of day without dates".into());
        }
        other => return Err(format!("the type {other}, which an import cannot read")),
    };
    match bytes > MOST_TEXT_BYTES {
        true => Err("cells far longer than any id, name or time".into()),
        false => Ok(places),
    }
}

/// Spells the 16 bytes of each cell as a UUID, as it would stand in any other kind of file.
pub fn spell_uuids(column: &mut Column, text: &mut Text) {
    if let Values::Text(places) = &mut column.values {
        for place in places {
            let Ok(bytes) = text.get(*place).try_into() else {
                continue;
            };
            let mut digits = format!("{:032x}", u128::from_be_bytes(bytes));
            [20, 16, 12, 8]
                .into_iter()
                .for_each(|at| digits.insert(at, '-'));
            *place = text.add(digits.as_bytes());
        }
        column.is_binary = false;
    }
}
