//! Converts many times of one zone, without a search of its rules for each.

use std::ops::Range;

use jiff::Timestamp;

use super::{Clock, Zone};
use crate::calendar::{Day, SECONDS_PER_DAY};

/// Remembers the stretch between two clock changes in which the last time fell.
pub(crate) struct Offsets<'a> {
    zone: &'a Zone,
    stretch: Range<i64>,
    offset: i64,
}

impl<'a> Offsets<'a> {
    pub fn new(zone: &'a Zone) -> Offsets<'a> {
        let (stretch, offset) = (0..0, 0);
        Offsets {
            zone,
            stretch,
            offset,
        }
    }

    /// What the zone's clock showed at an instant. Both count seconds since 1970.
    #[inline(always)]
    pub fn local_time(&mut self, instant: i64) -> i64 {
        if !self.stretch.contains(&instant) {
            self.move_to(instant);
        }
        instant.saturating_add(self.offset)
    }

    /// The inverse. A time that a clock change repeats is its first occurrence.
    #[inline(always)]
    pub fn instant(&mut self, local: i64) -> i64 {
        let Range { start, end } = self.stretch;
        match (start + 2 * SECONDS_PER_DAY..end - 2 * SECONDS_PER_DAY).contains(&local) {
            true => local - self.offset,
            false => self.resolve(local),
        }
    }

    #[inline(never)]
    fn resolve(&mut self, local: i64) -> i64 {
        let clock = Clock::Local(local.rem_euclid(SECONDS_PER_DAY) as i32);
        let instant = self
            .zone
            .second(Day::of_second(local), clock)
            .unwrap_or(local);
        self.local_time(instant);
        instant
    }

    #[inline(never)]
    fn move_to(&mut self, second: i64) {
        let rules = self.zone.rules();
        let at = |second| Timestamp::from_second(second).unwrap_or_default();
        let before = rules.preceding(at(second.saturating_add(1))).next();
        let after = rules.following(at(second)).next();
        let [start, end] =
            [(before, Timestamp::MIN), (after, Timestamp::MAX)].map(|(change, limit)| {
                change
                    .map_or(limit, |change| change.timestamp())
                    .as_second()
            });
        self.stretch = start..end;
        self.offset = rules.to_offset(at(second)).seconds().into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remembered_offsets_are_those_of_the_rules() {
        let mut rng = fastrand::Rng::with_seed(1);
        for name in [
            "UTC",
            "+05:30",
            "America/Los_Angeles",
            "Australia/Lord_Howe",
        ] {
            let zone = Zone::named(name).unwrap();
            let (mut offsets, mut second) = (Offsets::new(&zone), 1_740_000_000 / 1800 * 1800);
            for _ in 0..50_000 {
                second += rng.i64(-4..6) * 1800;
                let second = second - rng.i64(0..2);
                let offset = zone
                    .rules()
                    .to_offset(Timestamp::from_second(second).unwrap());
                assert_eq!(
                    offsets.local_time(second),
                    second + i64::from(offset.seconds())
                );
                let clock = Clock::Local((second % SECONDS_PER_DAY) as i32);
                let instant = zone.second(Day::of_second(second), clock);
                assert_eq!(Some(offsets.instant(second)), instant);
            }
        }
    }
}
