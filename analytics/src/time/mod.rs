//! Times as people write them, and their place in the database's calendar.

mod cursor;
mod format;
mod iso;
mod offsets;
mod parse;
mod parts;
mod zone;

use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};

use crate::calendar::{Day, SECONDS_PER_DAY};
use crate::{Error, Result, id};

pub(crate) use format::{check_format, with_format};
pub(crate) use iso::{plain_epoch, plain_iso};
pub(crate) use offsets::Offsets;
pub(crate) use parse::{UNKNOWN, parse};
pub(crate) use zone::{OUT_OF_RANGE, Zone};

pub(crate) const MICROS_PER_SECOND: i64 = 1_000_000;

/// When an event happened. It parses from every form that an import reads.
///
/// ```
/// use bitshelf_analytics::{Time, jiff::civil::date};
///
/// assert_eq!("17 Feb 2025".parse::<Time>()?, Time::Day(date(2025, 2, 17)));
/// assert!("01/02/2025".parse::<Time>().is_err());
/// # Ok::<(), bitshelf_analytics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    /// The moment of the call, by the database's clock.
    Now,
    /// A moment, to be converted to the database's zone.
    Instant(Timestamp),
    /// What a clock in the database's zone showed.
    Local(DateTime),
    /// A day in the database's zone.
    Day(Date),
}

/// Whether `01/02/2025` is in February or in January.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// Day, month, year.
    DayFirst,
    /// Month, day, year.
    MonthFirst,
}

/// A time as it was written, not yet converted to any zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Written {
    /// The date under each [`DateOrder`], if it is valid there. At least one is.
    pub days: [Option<Day>; 2],
    pub clock: Clock,
    /// The fraction of the clock's second. Digits past the sixth are dropped.
    pub micros: u32,
    pub form: Form,
}

/// What follows a date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clock {
    Absent,
    /// Seconds after the date's midnight in a zone that the time does not name.
    Local(i32),
    /// Seconds after the date's midnight in UTC; an offset may push them outside the day.
    Utc(i32),
}

/// How a date was spelled, for the summary of an import.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Iso,
    YearFirst,
    Compact,
    YearLast,
    MonthName,
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
    Typed,
    Given,
}

impl Form {
    pub fn is_epoch(self) -> bool {
        use Form::*;
        matches!(self, Seconds | Milliseconds | Microseconds | Nanoseconds)
    }

    /// Describes each form whose bit, `1 << form`, is in `forms`.
    pub fn describe(forms: u16, order: Option<DateOrder>) -> Vec<&'static str> {
        let names = [
            "ISO 8601",
            "year/month/day",
            "YYYYMMDD",
            match order {
                Some(DateOrder::MonthFirst) => "month/day/year",
                _ => "day/month/year",
            },
            "month names",
            "epoch seconds",
            "epoch milliseconds",
            "epoch microseconds",
            "epoch nanoseconds",
            "Parquet dates",
            "the given format",
        ];
        let used = (0..names.len()).filter(|form| forms >> form & 1 == 1);
        used.map(|form| names[form]).collect()
    }
}

impl Written {
    #[inline]
    pub fn new(day: Day, clock: Clock, form: Form) -> Written {
        let days = [Some(day); 2];
        Written {
            days,
            clock,
            micros: 0,
            form,
        }
    }

    /// Microseconds since 1970, on the clock that `clock` makes of their time of day.
    #[inline]
    pub fn since_epoch(micros: i64, clock: fn(i32) -> Clock, form: Form) -> Written {
        let second = micros.div_euclid(MICROS_PER_SECOND);
        let of_day = second.rem_euclid(SECONDS_PER_DAY) as i32;
        Written {
            micros: micros.rem_euclid(MICROS_PER_SECOND) as u32,
            ..Written::new(Day::of_second(second), clock(of_day), form)
        }
    }
}

impl Time {
    /// The microseconds past its second.
    pub(crate) fn fraction(self, now: Timestamp) -> i64 {
        match self {
            Time::Now => Time::Instant(now).fraction(now),
            Time::Instant(instant) => instant.as_microsecond().rem_euclid(MICROS_PER_SECOND),
            Time::Local(local) => (local.subsec_nanosecond() / 1000).into(),
            Time::Day(_) => 0,
        }
    }

    pub(crate) fn written(self, now: Timestamp) -> (Day, Clock) {
        match self {
            Time::Now => Time::Instant(now).written(now),
            Time::Instant(instant) => {
                let utc = jiff::tz::Offset::UTC.to_datetime(instant);
                (utc.date().into(), Clock::Utc(second_of_day(utc)))
            }
            Time::Local(local) => (local.date().into(), Clock::Local(second_of_day(local))),
            Time::Day(date) => (date.into(), Clock::Absent),
        }
    }
}

fn second_of_day(time: DateTime) -> i32 {
    (i32::from(time.hour()) * 60 + i32::from(time.minute())) * 60 + i32::from(time.second())
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Time> {
        let invalid = |reason| Error::Invalid(format!("{text:?} {reason}"));
        let written = parse(id::trim(text.as_bytes())).map_err(invalid)?;
        let day = match written.days {
            [Some(a), Some(b)] if a != b => {
                return Err(Error::Invalid(format!("{text:?} could be {a} or {b}")));
            }
            [a, b] => a.or(b).ok_or_else(|| invalid(parse::NO_SUCH_DATE))?,
        };
        let fraction = jiff::SignedDuration::from_micros(written.micros.into());
        Ok(match written.clock {
            Clock::Absent => Time::Day(day.date()),
            Clock::Local(second) => Time::Local(zone::datetime(day, second) + fraction),
            Clock::Utc(second) => Time::Instant(
                Timestamp::from_second(day.first_second() + i64::from(second))
                    .map_err(|_| invalid(zone::OUT_OF_RANGE))?
                    + fraction,
            ),
        })
    }
}
