//! Turns an Arrow array into a typed column.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, GenericByteArray, new_empty_array};
use arrow_schema::{DataType, TimeUnit};

use super::pandas;
use crate::{Column, Dictionary, Place, Text, Values};

/// A dictionary with more entries than this, such as one of users, is read row by row.
const MOST_ENTRIES: usize = 1 << 14;
/// The places of a batch's cells are 32 bits wide.
const MOST_TEXT_BYTES: usize = 1 << 30;
const TOO_LONG: &str = "cells far longer than any id, name or time";

/// The dictionary that a column had last. The next rows usually share it.
pub type LastDictionary = Option<(ArrayRef, Arc<Dictionary>)>;

/// Marks the rows in which `array` has no value. `nulls` stays empty while there are none.
pub fn add_nulls(nulls: &mut Vec<bool>, array: &ArrayRef) {
    if let Some(valid) = array.logical_nulls().filter(|it| it.null_count() > 0) {
        nulls.resize(array.len(), false);
        for (null, is_valid) in nulls.iter_mut().zip(&valid) {
            *null |= !is_valid;
        }
    }
}

/// Fails with what a column of this type holds, unless it can be read.
pub fn check(kind: &DataType) -> Result<(), String> {
    match kind {
        DataType::Dictionary(_, entries) => check(entries),
        _ if kind.is_nested() && !pandas::is_interval(kind) => Err("lists".into()),
        _ => convert(&new_empty_array(kind), &[], &mut Text::default()).map(drop),
    }
}

/// The column, or else what the array holds instead.
pub fn read(
    array: &ArrayRef,
    mut nulls: Vec<bool>,
    text: &mut Text,
    last: &mut LastDictionary,
) -> Result<Column, String> {
    let values = match array.as_any_dictionary_opt() {
        None => convert(array, &nulls, text)?,
        Some(coded) if coded.values().is_empty() => Values::Same(Place::default()),
        Some(coded) if coded.values().len() <= MOST_ENTRIES && is_text(coded.values()) => {
            // The code of a row without a value may be anything.
            let most = coded.values().len() as i32 - 1;
            let codes = match coded.keys().as_primitive_opt::<Int32Type>() {
                Some(codes) => codes.values().iter().map(|&it| it.clamp(0, most)).collect(),
                None => coded
                    .normalized_keys()
                    .into_iter()
                    .map(|it| it as i32)
                    .collect(),
            };
            Values::Coded(codes, dictionary(coded.values(), last)?)
        }
        Some(coded) => {
            let plain = arrow_select::take::take(coded.values(), coded.keys(), None);
            return read(&plain.map_err(|_| TOO_LONG)?, nulls, text, last);
        }
    };
    // pandas has no other way to say that a number is missing.
    if let Values::Floats(floats, _) = &values
        && floats.iter().any(|float| float.is_nan())
    {
        nulls.resize(floats.len(), false);
        for (null, float) in nulls.iter_mut().zip(floats) {
            *null |= float.is_nan();
        }
    }
    let is_spelled_number = array.data_type().is_numeric() && matches!(values, Values::Text(_));
    Ok(Column {
        values,
        nulls,
        numbers: vec![true; if is_spelled_number { array.len() } else { 0 }],
        is_binary: is_binary(array.data_type()),
    })
}

fn dictionary(entries: &ArrayRef, last: &mut LastDictionary) -> Result<Arc<Dictionary>, String> {
    if let Some((array, known)) = last
        && array.to_data().ptr_eq(&entries.to_data())
    {
        return Ok(known.clone());
    }
    let mut text = Text::default();
    let dictionary = Arc::new(Dictionary {
        entries: texts(entries, &[], &mut text)?,
        text,
    });
    *last = Some((entries.clone(), dictionary.clone()));
    Ok(dictionary)
}

fn is_text(array: &ArrayRef) -> bool {
    use DataType::*;
    matches!(array.data_type(), Utf8 | LargeUtf8 | Utf8View) || is_binary(array.data_type())
}

fn is_binary(kind: &DataType) -> bool {
    use DataType::{Binary, BinaryView, FixedSizeBinary, LargeBinary};
    match kind {
        DataType::Dictionary(_, entries) => is_binary(entries),
        _ => matches!(kind, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)),
    }
}

fn convert(array: &ArrayRef, nulls: &[bool], text: &mut Text) -> Result<Values, String> {
    macro_rules! each {
        ($type:ty, $convert:expr) => {
            Vec::from_iter(
                array
                    .as_primitive::<$type>()
                    .values()
                    .iter()
                    .copied()
                    .map($convert),
            )
        };
    }
    let exact = |digits: u32| 2f64.powi(digits as i32);
    let mut digits = itoa::Buffer::new();
    macro_rules! decimals {
        ($type:ty, $scale:expr, |$units:ident| $spelled:expr) => {{
            let all = array.as_primitive::<$type>().values().iter().enumerate();
            Values::Text(Vec::from_iter(all.map(
                |(row, &$units)| match nulls.get(row) {
                    Some(true) => Place::default(),
                    _ => text.make(|out| write_decimal($spelled, $scale, out)),
                },
            )))
        }};
    }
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
            _ => decimals!(UInt64Type, 0, |it| digits.format(it)),
        },
        DataType::Float32 => {
            Values::Floats(each!(Float32Type, f64::from), exact(f32::MANTISSA_DIGITS))
        }
        DataType::Float64 => {
            Values::Floats(each!(Float64Type, f64::from), exact(f64::MANTISSA_DIGITS))
        }
        DataType::Decimal32(_, scale) => decimals!(Decimal32Type, scale, |it| digits.format(it)),
        DataType::Decimal64(_, scale) => decimals!(Decimal64Type, scale, |it| digits.format(it)),
        DataType::Decimal128(_, scale) => decimals!(Decimal128Type, scale, |it| digits.format(it)),
        DataType::Decimal256(_, scale) => decimals!(Decimal256Type, scale, |it| &it.to_string()),
        DataType::Date32 => Values::Dates(each!(Date32Type, i32::from)),
        DataType::Date64 => Values::Dates(each!(Date64Type, |millis| {
            millis.div_euclid(86_400_000).try_into().unwrap_or(i32::MAX)
        })),
        DataType::Timestamp(unit, ref zone) => Values::Times {
            utc: zone.as_ref().is_some_and(|zone| !zone.is_empty()),
            micros: match unit {
                TimeUnit::Second => each!(TimestampSecondType, |it| it.saturating_mul(1_000_000)),
                TimeUnit::Millisecond => {
                    each!(TimestampMillisecondType, |it| it.saturating_mul(1000))
                }
                TimeUnit::Microsecond => each!(TimestampMicrosecondType, i64::from),
                TimeUnit::Nanosecond => each!(TimestampNanosecondType, |it| it.div_euclid(1000)),
            },
        },
        DataType::Time32(TimeUnit::Second) => clocks(
            each!(Time32SecondType, |it| i64::from(it) * 1_000_000),
            nulls,
            text,
        ),
        DataType::Time32(_) => clocks(
            each!(Time32MillisecondType, |it| i64::from(it) * 1000),
            nulls,
            text,
        ),
        DataType::Time64(TimeUnit::Microsecond) => {
            clocks(each!(Time64MicrosecondType, i64::from), nulls, text)
        }
        DataType::Time64(_) => clocks(each!(Time64NanosecondType, |it| it / 1000), nulls, text),
        _ => Values::Text(texts(array, nulls, text)?),
    })
}

/// Spells times of day, which are given in microseconds.
fn clocks(micros: Vec<i64>, nulls: &[bool], text: &mut Text) -> Values {
    let spell = |(row, micros)| match nulls.get(row) {
        Some(true) => Place::default(),
        _ => text.make(|out| crate::batch::write_clock(micros, out)),
    };
    Values::Text(micros.into_iter().enumerate().map(spell).collect())
}

fn texts(array: &ArrayRef, nulls: &[bool], text: &mut Text) -> Result<Vec<Place>, String> {
    let mut one_by_one = |cells: &mut dyn Iterator<Item = Option<&[u8]>>| {
        let add = |cell: Option<&[u8]>| match cell.unwrap_or_default() {
            cell if text.len() + cell.len() > MOST_TEXT_BYTES => Err(TOO_LONG),
            cell => Ok(text.add(cell)),
        };
        cells.map(add).collect::<Result<Vec<_>, _>>()
    };
    let word = |flag: bool| if flag { &b"true"[..] } else { b"false" };
    let mut places = match array.data_type() {
        DataType::Utf8 => end_to_end(array.as_string::<i32>(), text)?,
        DataType::LargeUtf8 => end_to_end(array.as_string::<i64>(), text)?,
        DataType::Binary => end_to_end(array.as_binary::<i32>(), text)?,
        DataType::LargeBinary => end_to_end(array.as_binary::<i64>(), text)?,
        DataType::Utf8View => one_by_one(
            &mut array
                .as_string_view()
                .iter()
                .map(|it| it.map(str::as_bytes)),
        )?,
        DataType::BinaryView => one_by_one(&mut array.as_binary_view().iter())?,
        DataType::FixedSizeBinary(_) => one_by_one(&mut array.as_fixed_size_binary().iter())?,
        DataType::Boolean => one_by_one(&mut array.as_boolean().iter().map(|it| it.map(word)))?,
        other if pandas::is_interval(other) => pandas::intervals(array.as_struct(), nulls, text)?,
        other => return Err(format!("the type {other}, which an import cannot read")),
    };
    for (place, _) in places
        .iter_mut()
        .zip(nulls)
        .filter(|(_, is_null)| **is_null)
    {
        *place = Place::default();
    }
    Ok(places)
}

/// Copies all cells of an array at once.
fn end_to_end<T: ByteArrayType<Offset: Into<i64>>>(
    array: &GenericByteArray<T>,
    text: &mut Text,
) -> Result<Vec<Place>, &'static str> {
    let ends = array.value_offsets();
    let [first, last] = [ends[0], ends[array.len()]].map(|end| end.into() as usize);
    if text.len() + (last - first) > MOST_TEXT_BYTES {
        return Err(TOO_LONG);
    }
    let start = text.add(&array.value_data()[first..last]).start as usize;
    let moved = |end: T::Offset| end.into() as usize - first + start;
    Ok(ends
        .windows(2)
        .map(|pair| (moved(pair[0])..moved(pair[1])).into())
        .collect())
}

/// Writes the integer `units` with its point moved left by `scale` places. A whole number gets no
/// point, so that it is the same id as that integer.
fn write_decimal(units: &str, scale: i8, out: &mut Vec<u8>) {
    let (digits, places) = (units.trim_start_matches('-'), scale.max(0) as usize);
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
    let (zeros, fraction) = (places - fraction.len(), fraction.trim_end_matches('0'));
    out.extend(units.starts_with('-').then_some(b'-'));
    out.extend(if whole.is_empty() { "0" } else { whole }.as_bytes());
    if scale < 0 && digits != "0" {
        out.extend(std::iter::repeat_n(b'0', scale.unsigned_abs().into()));
    } else if !fraction.is_empty() {
        out.push(b'.');
        out.extend(std::iter::repeat_n(b'0', zeros).chain(fraction.bytes()));
    }
}

/// Spells the 16 bytes of each cell as a UUID, as it would stand in any other kind of file.
pub fn spell_uuids(column: &mut Column, text: &mut Text) {
    let Values::Text(places) = &mut column.values else {
        return;
    };
    for place in places {
        if let Ok(bytes) = <[u8; 16]>::try_from(text.get(*place)) {
            *place = text.make(|out| {
                for (index, byte) in bytes.into_iter().enumerate() {
                    out.extend(matches!(index, 4 | 6 | 8 | 10).then_some(b'-'));
                    out.extend(
                        [byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[half as usize]),
                    );
                }
            });
        }
    }
    column.is_binary = false;
}
