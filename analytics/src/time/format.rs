//! Times in a `strftime` format that the caller gives.

use jiff::fmt::strtime::BrokenDownTime;

use super::{Clock, Form, Written, second_of_day};
use crate::id::Reason;
use crate::{Error, Result};

const MISFIT: Reason = "is not a date in the format that was given for such files";

pub(crate) fn with_format(format: &str, text: &[u8]) -> Result<Written, Reason> {
    let parts = BrokenDownTime::parse(format, text).map_err(|_| MISFIT)?;
    if parts.timestamp().is_some() || parts.offset().is_some() || parts.iana_time_zone().is_some() {
        let zoned = || parts.to_zoned_datetime().map(|zoned| zoned.timestamp());
        let instant = parts
            .to_timestamp()
            .or_else(|_| zoned())
            .map_err(|_| MISFIT)?;
        return Ok(Written::since_epoch(
            instant.as_microsecond(),
            Clock::Utc,
            Form::Given,
        ));
    }
    let local = parts.to_datetime().map_err(|_| MISFIT)?;
    let clock = match parts.hour() {
        // A literal `Z` matches only times in UTC.
        Some(_) if format.ends_with('Z') => Clock::Utc(second_of_day(local)),
        Some(_) => Clock::Local(second_of_day(local)),
        None => Clock::Absent,
    };
    Ok(Written {
        micros: local.subsec_nanosecond() as u32 / 1000,
        ..Written::new(local.date().into(), clock, Form::Given)
    })
}

/// Refuses a format that cannot read back a date that it has written.
pub(crate) fn check_format(format: &str) -> Result<()> {
    let sample = jiff::civil::date(2025, 2, 17).at(9, 30, 0, 0);
    let sample = sample.to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let written = sample.and_then(|sample| jiff::fmt::strtime::format(format, &sample));
    let problem = match written {
        Ok(text) if with_format(format, text.as_bytes()).is_ok() => return Ok(()),
        Ok(_) => "it must give a year, a month and a day, and any zone as %z or %Q".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::Invalid(format!(
        "the time format {format:?} cannot be used: {problem}"
    )))
}
