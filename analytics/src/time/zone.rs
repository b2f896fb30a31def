//! The database's time zone.

use jiff::civil::DateTime;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};

use super::Clock;
use crate::calendar::{Day, Span};
use crate::id::Reason;
use crate::{Error, Result};

pub(crate) const OUT_OF_RANGE: Reason = "is outside the years 1900 to 2199";

#[derive(Clone, Debug)]
pub(crate) struct Zone {
    name: String,
    rules: TimeZone,
    /// Spares each row a search of the rules, in zones whose offset never changes.
    fixed_offset: Option<i64>,
}

impl Zone {
    /// Finds a zone by its IANA name or as an offset such as `+05:30`.
    pub fn named(name: &str) -> Result<Zone> {
        let rules = if name.eq_ignore_ascii_case("UTC") {
            TimeZone::UTC
        } else if name.starts_with(['+', '-']) {
            let parser = jiff::fmt::temporal::DateTimeParser::new();
            parser.parse_time_zone(name).map_err(|_| unknown(name))?
        } else {
            // The system's rules are the more recent, but it may lack some zones, or all.
            let found = TimeZone::get(name).or_else(|_| TimeZoneDatabase::bundled().get(name));
            found.map_err(|_| unknown(name))?
        };
        Ok(Zone {
            name: rules.iana_name().unwrap_or(name).to_owned(),
            fixed_offset: rules.to_fixed_offset().ok().map(|o| o.seconds().into()),
            rules,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn rules(&self) -> &TimeZone {
        &self.rules
    }

    /// The day in this zone at a second since the epoch.
    #[inline]
    pub fn day_at(&self, second: i64) -> Day {
        Day::of_second(second + self.offset_at(second))
    }

    /// What this zone's clock shows at a second since the epoch, as seconds since its own 1970.
    pub fn local_second(&self, second: i64) -> i64 {
        second + self.offset_at(second)
    }

    /// The day in this zone of a written date and clock.
    #[inline]
    pub fn day(&self, date: Day, clock: Clock) -> Result<Day, Reason> {
        let day = match clock {
            Clock::Utc(second) => self.day_at(date.first_second() + i64::from(second)),
            Clock::Absent | Clock::Local(_) => date,
        };
        Span::SUPPORTED
            .holds(day)
            .then_some(day)
            .ok_or(OUT_OF_RANGE)
    }

    /// The second since the epoch of a written date and clock. A bare date has none, and a local
    /// time that a clock change repeats is its first occurrence.
    pub fn second(&self, date: Day, clock: Clock) -> Option<i64> {
        match clock {
            Clock::Absent => None,
            Clock::Utc(second) => Some(date.first_second() + i64::from(second)),
            Clock::Local(second) => {
                let instant = self.rules.to_timestamp(datetime(date, second));
                Some(instant.ok()?.as_second())
            }
        }
    }

    /// The start of the bucket of `width` seconds that holds `second`, aligned to the local clock.
    pub fn bucket(&self, second: i64, width: i64) -> i64 {
        second - (second + self.offset_at(second)).rem_euclid(width)
    }

    #[inline]
    fn offset_at(&self, second: i64) -> i64 {
        self.fixed_offset.unwrap_or_else(|| {
            let instant = Timestamp::from_second(second).unwrap_or_default();
            self.rules.to_offset(instant).seconds().into()
        })
    }
}

pub(super) fn datetime(day: Day, second: i32) -> DateTime {
    DateTime::from(day.date()).saturating_add(SignedDuration::from_secs(second.into()))
}

fn unknown(name: &str) -> Error {
    Error::Invalid(format!(
        "unknown time zone {name:?}; use a name such as Europe/Paris or an offset such as +05:30"
    ))
}
