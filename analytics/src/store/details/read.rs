//! The fewest keys of a series that answer for a range of days.

use std::collections::BTreeMap;

use bitshelf::{Key, View};

use super::{Days, Details, Family, Part, Series};
use crate::calendar::{Day, Period, Span};
use crate::store::History;
use crate::{Error, Measure, Result};

/// One series in one view. Which days there are is up to the event's own history.
pub(crate) struct Reader {
    pub family: Family,
    pub values: Vec<String>,
    series: Series,
    /// The keys that exist, with their numbers of users.
    keys: BTreeMap<Key, u64>,
    gaps: Days,
    rollups: Vec<Span>,
    archive_is_stale: bool,
}

impl Details {
    /// A series of the event whose history this is. It is an error if the family is not kept.
    pub fn reader(
        &self,
        view: &View,
        history: &History,
        family: Family,
        values: Vec<String>,
    ) -> Result<Reader> {
        let gaps = self
            .gaps(&family)
            .ok_or_else(|| not_kept(&self.event, &family, None))?;
        let series = Series::new(&self.event, &family, &values);
        let keys = series.keys(view, "")?.into_iter();
        let mut reader = Reader {
            keys: keys.map(|(key, info)| (key, info.count)).collect(),
            gaps: gaps.clone(),
            rollups: self.exact_rollups(history).collect(),
            archive_is_stale: self.archive_is_stale,
            family,
            values,
            series,
        };
        // A bit that was set in a day's key directly has no count.
        if reader.family
            == (Family {
                measure: Some(Measure::Count),
                property: Vec::new(),
            })
        {
            for day in &history.days {
                if reader.day(day.day).1 != day.info.count {
                    reader.gaps.put(day.day, true);
                }
            }
        }
        Ok(reader)
    }
}

/// `last` is the last of the days that lack it, if others have it.
pub(crate) fn not_kept(event: &str, family: &Family, last: Option<Day>) -> Error {
    Error::NotKept {
        event: event.to_owned(),
        property: Some(family.property.join("+")).filter(|property| !property.is_empty()),
        measure: family.measure.clone(),
        last: last.map(Into::into),
    }
}

impl Reader {
    pub fn series(&self) -> &Series {
        &self.series
    }

    /// A day's key, which may be missing, and its number of users.
    pub fn day(&self, day: Day) -> (Key, u64) {
        let key = self.series.key(Part::Day(day));
        let users = self.keys.get(&key).copied().unwrap_or(0);
        (key, users)
    }

    /// Refuses a span in which the event has rows that the series may lack.
    pub fn check(&self, history: &History, span: Span) -> Result<()> {
        let last_day = |gap| {
            let kept = history.kept_in(gap).last().map(|day| day.day);
            kept.max(history.lost.last_in(gap))
        };
        let last_in = |span| self.gaps.within(span).rev().find_map(last_day);
        match last_in(span) {
            // A report asks period by period, and its reader wants to know from when all is well.
            Some(_) => Err(not_kept(
                &history.event,
                &self.family,
                last_in(Span::SUPPORTED),
            )),
            None => Ok(()),
        }
    }

    /// Keys that hold exactly the rows of `span`. Those of a measure hold each row once.
    pub fn cover(&self, history: &History, span: Span) -> Result<Vec<Key>> {
        self.check(history, span)?;
        let mut parts = Vec::new();
        if history.lost.last_in(span).is_some() {
            parts = self
                .archived(history, span)
                .ok_or_else(|| history.dropped())?;
        }
        let exists = |part: &Part| self.keys.contains_key(&self.series.key(*part));
        let mut rollups = self.rollups.clone();
        rollups.retain(|month| span.contains(*month) && exists(&Part::RollUp(*month)));
        let days = history.kept_in(span).iter().map(|day| day.day);
        let days = days.filter(|day| !rollups.iter().any(|month| month.holds(*day)));
        parts.extend(
            days.map(Part::Day)
                .chain(rollups.iter().copied().map(Part::RollUp)),
        );
        let keys = parts.into_iter().map(|part| self.series.key(part));
        Ok(keys.filter(|key| self.keys.contains_key(key)).collect())
    }

    /// The parts that hold exactly the dropped days in `wanted`, if there are such.
    fn archived(&self, history: &History, wanted: Span) -> Option<Vec<Part>> {
        let (archive, adds_up) = (&history.record.archive, self.series.is_measure);
        if adds_up && self.archive_is_stale {
            return None;
        }
        let mut parts = Vec::new();
        if let Some(merged) = archive.merged.filter(|span| span.overlap(wanted).is_some()) {
            parts.push(wanted.contains(merged).then_some(Part::Merged)?);
        }
        let Some(totals) = archive.totals else {
            return Some(parts);
        };
        let tile = |periods: &[Period]| {
            let (mut tiles, mut rest) = (Vec::new(), totals.overlap(wanted));
            while let Some(Span { first, last }) = rest {
                let (part, held) = periods.iter().find_map(|period| {
                    let whole = period.around(first, Span::SUPPORTED);
                    let held = whole.overlap(totals)?;
                    let fits = wanted.contains(held) && (held.first == first || !adds_up);
                    fits.then_some((Part::Archived(*period, whole.first), held))
                })?;
                tiles.push(part);
                rest = (held.last < last).then(|| Span::new(held.last + 1, last));
            }
            Some(tiles)
        };
        parts.extend(tile(&[Period::Month, Period::WEEK]).or_else(|| tile(&[Period::WEEK]))?);
        Some(parts)
    }
}
