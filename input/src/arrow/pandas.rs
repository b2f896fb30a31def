//! The types that pandas adds to Arrow: periods, and the intervals that `pd.cut` makes.

use std::io::Write;

use arrow_array::StructArray;
use arrow_schema::{DataType, Field};

use super::column;
use crate::batch::write_day;
use crate::{Column, Place, Text, Values};

/// What a column of periods counts, from the one that holds the start of 1970.
#[derive(Clone, Copy)]
pub enum Period {
    Micros(i64),
    Day,
    /// Weeks from Monday to Sunday.
    Week,
    Month,
    Quarter,
    Year,
}

impl Period {
    /// The period of a field that has one, or else what that field holds instead.
    pub fn of(field: &Field) -> Option<Result<Period, String>> {
        let metadata = field.extension_type_metadata();
        let metadata = metadata.filter(|_| field.extension_type_name() == Some("pandas.period"))?;
        let metadata: serde_json::Value = serde_json::from_str(metadata).unwrap_or_default();
        Some(Ok(match metadata["freq"].as_str().unwrap_or_default() {
            "us" | "U" => Period::Micros(1),
            "ms" | "L" => Period::Micros(1000),
            "s" | "S" => Period::Micros(1_000_000),
            "min" | "T" => Period::Micros(60_000_000),
            "h" | "H" => Period::Micros(3_600_000_000),
            "D" => Period::Day,
            "W-SUN" => Period::Week,
            "M" => Period::Month,
            "Q-DEC" => Period::Quarter,
            "Y-DEC" | "A-DEC" => Period::Year,
            other => return Some(Err(format!("pandas periods of the frequency {other:?}"))),
        }))
    }

    pub fn is_longer_than_a_day(self) -> bool {
        !matches!(self, Period::Micros(_) | Period::Day)
    }

    /// Turns a column of numbers into times, days, or the text that pandas shows.
    pub fn apply(self, column: &mut Column, text: &mut Text) {
        let Values::Integers(numbers) = &column.values else {
            return;
        };
        let numbers = numbers.iter();
        column.values = match self {
            Period::Micros(length) => Values::Times {
                micros: numbers.map(|it| it.saturating_mul(length)).collect(),
                utc: false,
            },
            Period::Day => Values::Dates(numbers.map(|&it| narrowed(it)).collect()),
            _ => Values::Text(Vec::from_iter(numbers.enumerate().map(|(row, &it)| {
                match column.is_null(row) {
                    true => Place::default(),
                    // Writing to a vector cannot fail.
                    false => text.make(|out| drop(self.spell(narrowed(it).into(), out))),
                }
            }))),
        };
    }

    fn spell(self, number: i64, out: &mut Vec<u8>) -> std::io::Result<()> {
        let year = |parts| 1970 + number.div_euclid(parts);
        match self {
            Period::Week => {
                // Week 1 starts three days before 1970.
                write_day(number * 7 - 10, out)?;
                out.push(b'/');
                write_day(number * 7 - 4, out)
            }
            Period::Month => write!(out, "{}-{:02}", year(12), number.rem_euclid(12) + 1),
            Period::Quarter => write!(out, "{}Q{}", year(4), number.rem_euclid(4) + 1),
            _ => write!(out, "{}", year(1)),
        }
    }
}

fn narrowed(number: i64) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

/// Intervals are known by their shape, since a dictionary of them loses the name of their type.
pub fn is_interval(kind: &DataType) -> bool {
    let DataType::Struct(fields) = kind else {
        return false;
    };
    fields
        .iter()
        .map(|field| field.name())
        .eq(["left", "right"])
}

/// Spells each interval as `0..10`. Which of its ends is included is lost with the type's name.
pub fn intervals(
    array: &StructArray,
    nulls: &[bool],
    text: &mut Text,
) -> Result<Vec<Place>, String> {
    let (mut ends, mut scratch) = (Text::default(), Vec::new());
    let mut read = |end| column::read(array.column(end), nulls.to_vec(), &mut ends, &mut None);
    let (left, right) = (read(0)?, read(1)?);
    let spell = |row| match nulls.get(row) {
        Some(true) => Place::default(),
        _ => text.make(|out| {
            out.extend(left.cell(&ends, row, &mut scratch));
            out.extend(b"..");
            out.extend(right.cell(&ends, row, &mut scratch));
        }),
    };
    Ok((0..array.column(0).len()).map(spell).collect())
}
