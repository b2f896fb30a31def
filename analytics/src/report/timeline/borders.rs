//! Which days a stretch of time reaches, in a zone whose days are not all 24 hours long.

use std::time::Duration;

use jiff::Timestamp;

use crate::calendar::{Day, Span};
use crate::time::Zone;

impl Zone {
    /// The first microsecond of a day, counted from 1970.
    pub(in crate::report) fn start_of(&self, day: Day) -> i64 {
        self.first_instant(day).as_microsecond()
    }

    /// The last day that is at most `time` after some moment of `day`.
    pub(in crate::report) fn day_after(&self, day: Day, time: Duration) -> Day {
        let end = self.first_instant(day + 1) - Duration::from_micros(1);
        (end.checked_add(time)).map_or(Span::SUPPORTED.last, |end| self.day_of(end))
    }

    /// The first day that is at most `time` before some moment of `day`.
    pub(in crate::report) fn day_before(&self, day: Day, time: Duration) -> Day {
        let start = self.first_instant(day).checked_sub(time);
        start.map_or(Span::SUPPORTED.first, |start| self.day_of(start))
    }

    fn first_instant(&self, day: Day) -> Timestamp {
        let date = day
            .clamp(Span::SUPPORTED.first, Span::SUPPORTED.last + 1)
            .date();
        let start = self.rules().to_timestamp(date.into());
        start.expect("every supported day has a start")
    }

    fn day_of(&self, instant: Timestamp) -> Day {
        self.rules().to_datetime(instant).date().into()
    }
}
