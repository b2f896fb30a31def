//! Makes days and seconds of a time's numbers; `jiff` decides which dates exist.

use std::sync::LazyLock;

use jiff::civil::{Date, date};

use crate::calendar::Day;

#[inline(always)]
pub(super) fn day(year: i32, month: i32, day: i32) -> Option<Day> {
    /// The first day of each month from January 2000, the years of nearly every log.
    static MONTH_STARTS: LazyLock<[Day; 1024]> = LazyLock::new(|| {
        std::array::from_fn(|index| {
            date(2000 + (index / 12) as i16, (index % 12) as i8 + 1, 1).into()
        })
    });
    if (2000..2085).contains(&year) && (1..=12).contains(&month) && day > 0 {
        let starts = &MONTH_STARTS[((year - 2000) * 12 + month - 1) as usize..];
        return Some(starts[0] + (day - 1)).filter(|&day| day < starts[1]);
    }
    let (year, month, day) = (year as i16, month.try_into().ok()?, day.try_into().ok()?);
    Date::new(year, month, day).ok().map(Day::from)
}

#[inline]
pub(super) fn second_of_day(hour: i32, minute: i32, second: i32) -> Option<i32> {
    // A leap second stays in its minute.
    (hour < 24 && minute < 60 && second <= 60).then(|| (hour * 60 + minute) * 60 + second.min(59))
}
