//! The grammar of written times.
//!
//! A list of `strptime` formats would need every date form times every clock form, and an import
//! reads a time for each row.

use super::cursor::Cursor;
use super::parts::{day, second_of_day};
use super::{Clock, Form, Written};
use crate::calendar::Day;
use crate::id::{Reason, integer};

pub(super) const NO_SUCH_DATE: Reason = "is not a date that exists";
pub(crate) const UNKNOWN: Reason = "is not a date or time in a known form";
const UNKNOWN_ZONE: Reason = "ends in something other than UTC, Z or an offset such as +01:00";
const SERIAL: Reason = "looks like a spreadsheet's day number: format the column as a date";

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

pub(crate) fn parse(text: &[u8]) -> Result<Written, Reason> {
    Cursor(text).time()
}

/// The number of a name, or of its first three or more letters, from 1.
fn position_in(names: &[&str], word: &[u8]) -> Option<i32> {
    let begins = |name: &&str| {
        let start = name.as_bytes().get(..word.len());
        word.len() >= 3 && start.is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    names.iter().position(begins).map(|index| index as i32 + 1)
}

impl<'a> Cursor<'a> {
    fn time(mut self) -> Result<Written, Reason> {
        let mut ahead = self;
        let digits = ahead.take(u8::is_ascii_digit);
        let compact = matches!(digits.len(), 8 | 12 | 14) && self.compact_date().is_some();
        if digits.len() > 4 && !compact {
            let fraction = ahead.fraction();
            return ahead
                .0
                .is_empty()
                .then(|| epoch(digits, fraction))
                .ok_or(UNKNOWN)?;
        }
        let (days, form) = match self.compact_date() {
            Some(day) => {
                self.0 = &self.0[8..];
                ([Some(day); 2], Form::Compact)
            }
            None => self.date().ok_or(UNKNOWN)?,
        };
        if days == [None; 2] {
            return Err(NO_SUCH_DATE);
        }
        let rest = self.0.len();
        self.take(|byte| b" ,:_Tt".contains(byte));
        self.spaces();
        if self.0.len() == rest && rest > 0 && !compact {
            return Err(UNKNOWN);
        }
        self.word(&["at "]);
        let (clock, micros) = if self.0.is_empty() {
            (Clock::Absent, 0)
        } else {
            let (second, micros) = self.clock().ok_or(UNKNOWN)?;
            (self.zone(second).ok_or(UNKNOWN_ZONE)?, micros)
        };
        Ok(Written {
            days,
            clock,
            micros,
            form,
        })
    }

    /// Peeks at `20250217`.
    fn compact_date(mut self) -> Option<Day> {
        let year = self
            .number(4, 4)
            .filter(|year| (1900..2200).contains(year))?;
        day(year, self.number(2, 2)?, self.number(2, 2)?)
    }

    fn date(&mut self) -> Option<([Option<Day>; 2], Form)> {
        let mut ahead = *self;
        if position_in(&WEEKDAYS, ahead.take(u8::is_ascii_alphabetic)).is_some() {
            ahead.gap();
            *self = ahead;
        }
        let one = |year, month, of_month, form| Some(([day(year, month, of_month); 2], form));
        if let Some(month) = self.month_name() {
            let of_month = self.day_of_month()?;
            self.gap();
            return one(self.year()?, month, of_month, Form::MonthName);
        }
        let mut ahead = *self;
        if let Some(year) = ahead.number(4, 4) {
            *self = ahead;
            let mut form = match self.gap() {
                b"-" => Form::Iso,
                b"" => return None,
                _ => Form::YearFirst,
            };
            let month = match self.month_name() {
                Some(month) => {
                    form = Form::MonthName;
                    month
                }
                None => self.number(1, 2).filter(|_| !self.gap().is_empty())?,
            };
            return one(year, month, self.number(1, 2)?, form);
        }
        let first = self.day_of_month()?;
        let separator = self.gap();
        if let Some(month) = self.month_name() {
            return one(self.year()?, month, first, Form::MonthName);
        }
        let second = self.number(1, 2)?;
        if separator.is_empty() || self.gap() != separator {
            return None;
        }
        // `25-02-17` may as well start with its year.
        let year = match separator {
            b"-" => self.number(4, 4)?,
            _ => self.year()?,
        };
        let days = [day(year, second, first), day(year, first, second)];
        Some((days, Form::YearLast))
    }

    fn month_name(&mut self) -> Option<i32> {
        let mut ahead = *self;
        let month = position_in(&MONTHS, ahead.take(u8::is_ascii_alphabetic))?;
        ahead.gap();
        *self = ahead;
        Some(month)
    }

    fn day_of_month(&mut self) -> Option<i32> {
        let day = self.number(1, 2)?;
        self.word(&["st", "nd", "rd", "th"]);
        Some(day)
    }

    /// Two digits are a year from 1969 to 2068, as in POSIX.
    fn year(&mut self) -> Option<i32> {
        let digits = self.take(u8::is_ascii_digit);
        match (digits.len(), integer(digits)? as i32) {
            (4, year) => Some(year),
            // In `Feb 17 09:30` the year is missing.
            _ if self.0.starts_with(b":") => None,
            (2, year @ 69..) => Some(1900 + year),
            (2, year) => Some(2000 + year),
            _ => None,
        }
    }

    /// `9:30`, `09:30:15.250`, `093015` or `9 PM`, as a second of the day and its microseconds.
    fn clock(&mut self) -> Option<(i32, u32)> {
        let mut hour = self.number(1, 2)?;
        let mut part = || {
            self.word(&[":"]);
            self.number(2, 2)
        };
        let (minute, second) = (part(), part());
        let micros = self.fraction();
        self.spaces();
        let afternoon = self.word(&["pm", "p.m."]);
        if afternoon || self.word(&["am", "a.m."]) {
            hour = (hour <= 12).then_some(hour % 12 + i32::from(afternoon) * 12)?;
        }
        Some((
            second_of_day(hour, minute.unwrap_or(0), second.unwrap_or(0))?,
            micros,
        ))
    }

    fn zone(&mut self, second: i32) -> Option<Clock> {
        self.spaces();
        if self.0.is_empty() {
            return Some(Clock::Local(second));
        }
        let utc = self.word(&["utc", "gmt", "z"]);
        self.spaces();
        let west = self.word(&["-", "\u{2212}"]);
        if !west && !self.word(&["+"]) {
            let ended = self.0.is_empty() || self.0.starts_with(b"[");
            return (utc && ended).then_some(Clock::Utc(second));
        }
        let hours = self.number(1, 2)?;
        self.word(&[":"]);
        let offset = second_of_day(hours, self.number(2, 2).unwrap_or(0), 0)?;
        // After an offset, a name such as ` CET`, ` (CET)` or `[Europe/Paris]` adds nothing.
        let ended = matches!(self.0, [] | [b'[', ..] | [b' ', b'(' | b'A'..=b'Z', ..]);
        ended.then_some(Clock::Utc(second + if west { offset } else { -offset }))
    }

    /// What stands between the parts of a date.
    fn gap(&mut self) -> &'a [u8] {
        self.take(|byte| matches!(byte, b' ' | b'-' | b'/' | b'.' | b','))
    }
}

/// The number of digits tells the unit, for any time from 1973 on. `fraction` is in millionths of
/// that unit.
fn epoch(digits: &[u8], fraction: u32) -> Result<Written, Reason> {
    let (per_second, form) = match digits.len() {
        5 => return Err(SERIAL),
        8 => return Err(NO_SUCH_DATE),
        9 | 10 => (1, Form::Seconds),
        12 | 13 => (1_000, Form::Milliseconds),
        15 | 16 => (1_000_000, Form::Microseconds),
        18 | 19 => (1_000_000_000, Form::Nanoseconds),
        _ => return Err(UNKNOWN),
    };
    let millionths = u128::from(integer(digits).ok_or(UNKNOWN)?) * 1_000_000 + u128::from(fraction);
    Ok(Written::since_epoch(
        (millionths / per_second) as i64,
        Clock::Utc,
        form,
    ))
}
