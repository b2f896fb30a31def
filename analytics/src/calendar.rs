//! Days as numbers, and the periods that group them.

use std::fmt;
use std::ops::{Add, Sub};

use jiff::SignedDuration;
use jiff::civil::{Date, Weekday, date};
use serde::{Deserialize, Serialize};

pub(crate) const SECONDS_PER_DAY: i64 = 86_400;
const EPOCH: Date = date(1970, 1, 1);

/// A calendar day, counted from 1970-01-01.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Date", into = "Date")]
pub(crate) struct Day(pub i32);

impl Day {
    /// The day that holds a second counted from the epoch's midnight.
    #[inline]
    pub fn of_second(second: i64) -> Day {
        let day = second.div_euclid(SECONDS_PER_DAY);
        Day(day.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
    }

    #[inline]
    pub fn first_second(self) -> i64 {
        i64::from(self.0) * SECONDS_PER_DAY
    }

    pub fn date(self) -> Date {
        EPOCH.saturating_add(SignedDuration::from_secs(self.first_second()))
    }
}

impl From<Date> for Day {
    #[inline]
    fn from(date: Date) -> Day {
        Day((date.duration_since(EPOCH).as_secs() / SECONDS_PER_DAY) as i32)
    }
}

impl From<Day> for Date {
    fn from(day: Day) -> Date {
        day.date()
    }
}

impl Add<i32> for Day {
    type Output = Day;
    fn add(self, days: i32) -> Day {
        Day(self.0.saturating_add(days))
    }
}

impl Sub<i32> for Day {
    type Output = Day;
    fn sub(self, days: i32) -> Day {
        Day(self.0.saturating_sub(days))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.date().fmt(f)
    }
}

/// Consecutive days, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Span {
    pub first: Day,
    pub last: Day,
}

impl Span {
    /// The years 1900 to 2199. A day outside them is a misread number, not an event.
    pub const SUPPORTED: Span = Span::new(Day(-25_567), Day(84_005));

    pub const fn new(first: Day, last: Day) -> Span {
        Span { first, last }
    }

    pub fn day(day: Day) -> Span {
        Span::new(day, day)
    }

    pub fn before(day: Day) -> Span {
        Span::new(Day(i32::MIN), day - 1)
    }

    /// The `length` days that hold `day`, when such blocks are laid end to end from `origin`.
    pub fn block(day: Day, origin: Day, length: i32) -> Span {
        let first = day - (day.0 - origin.0).rem_euclid(length);
        Span::new(first, first + (length - 1))
    }

    #[inline]
    pub fn holds(self, day: Day) -> bool {
        self.first <= day && day <= self.last
    }

    pub fn contains(self, other: Span) -> bool {
        self.first <= other.first && other.last <= self.last
    }

    pub fn overlap(self, other: Span) -> Option<Span> {
        let both = Span::new(self.first.max(other.first), self.last.min(other.last));
        (both.first <= both.last).then_some(both)
    }

    /// The shortest span that contains both.
    pub fn hull(self, other: Span) -> Span {
        Span::new(self.first.min(other.first), self.last.max(other.last))
    }

    /// The number of its days.
    pub fn length(self) -> usize {
        self.last.0.abs_diff(self.first.0) as usize + 1
    }

    pub fn days(self) -> impl DoubleEndedIterator<Item = Day> {
        (self.first.0..=self.last.0).map(Day)
    }
}

/// 1970-01-05.
pub(crate) const A_MONDAY: Day = Day(4);

/// How a report groups days.
///
/// ```
/// use bitshelf_analytics::{Period, jiff::civil::Weekday};
///
/// assert_eq!(Period::WEEK, Period::Week(Weekday::Monday));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Period {
    /// Each day by itself.
    #[default]
    Day,
    /// Weeks that start on this day.
    Week(Weekday),
    /// Calendar months.
    Month,
    /// The report's whole range as one period.
    Total,
}

impl Period {
    /// Weeks that start on Monday.
    pub const WEEK: Period = Period::Week(Weekday::Monday);

    /// The whole period that holds `day`, in a report on `range`.
    pub(crate) fn around(self, day: Day, range: Span) -> Span {
        match self {
            Period::Day => Span::day(day),
            Period::Week(start) => {
                Span::block(day, A_MONDAY + start.to_monday_zero_offset().into(), 7)
            }
            Period::Month => {
                let date = day.date();
                Span::new(date.first_of_month().into(), date.last_of_month().into())
            }
            Period::Total => Span::block(day, range.first, range.last.0 - range.first.0 + 1),
        }
    }

    /// `day`, `week`, `month` or `period`.
    pub fn noun(self) -> &'static str {
        match self {
            Period::Day => "day",
            Period::Week(_) => "week",
            Period::Month => "month",
            Period::Total => "period",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_name_the_days_they_claim() {
        assert_eq!(Span::SUPPORTED.first.date(), date(1900, 1, 1));
        assert_eq!(Span::SUPPORTED.last.date(), date(2199, 12, 31));
        assert_eq!(A_MONDAY.date().weekday(), Weekday::Monday);
    }
}
