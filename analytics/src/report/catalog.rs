//! What there is to report on.

use std::collections::BTreeSet;

use jiff::civil::Date;

use super::Reports;
use super::frame::Lookback;
use crate::calendar::{Period, Span};
use crate::store::History;
use crate::{Error, Policy, Result};

/// One event in the database.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.set_many("login:2025-01-01", &[1, 2])?;
/// let snapshot = db.snapshot()?;
/// let events = bitshelf_analytics::Reports::new(&snapshot)?.events()?;
/// assert_eq!((events[0].name.as_str(), events[0].users), ("login", 2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EventSummary {
    /// The event's name.
    pub name: String,
    /// Its first day with users in the range, dropped days included.
    pub first_day: Date,
    /// Its last such day.
    pub last_day: Date,
    /// The days with users that are still stored one by one.
    pub days: usize,
    /// Distinct users in the range.
    pub users: u64,
    /// The sum of the users of those days, before any narrowing.
    pub(crate) user_days: u64,
    /// What it keeps.
    pub policy: Policy,
}

impl Reports<'_> {
    /// The events with data in the range, sorted by name.
    pub fn events(&self) -> Result<Vec<EventSummary>> {
        let all = Span::SUPPORTED;
        let range = Span::new(
            self.from.map_or(all.first, Into::into),
            self.to.map_or(all.last, Into::into),
        );
        let mut events = Vec::new();
        for name in self.all_events()? {
            let history = History::load(self.view, &name)?;
            let kept = history.days.iter().filter(|day| range.holds(day.day));
            let elsewhere = self.days_elsewhere(&name).filter(|day| range.holds(*day));
            let days = BTreeSet::from_iter(kept.clone().map(|day| day.day).chain(elsewhere));
            let dropped = history
                .record
                .archive
                .span()
                .and_then(|span| span.overlap(range));
            let spans = days.iter().copied().map(Span::day).chain(dropped);
            if let Some(span) = spans.reduce(Span::hull) {
                events.push(EventSummary {
                    first_day: span.first.date(),
                    last_day: span.last.date(),
                    user_days: kept.map(|day| day.info.count).sum(),
                    days: days.len(),
                    users: self.count_in(&*self.select(&name)?, range)?,
                    policy: history.record.policy,
                    name,
                });
            }
        }
        Ok(events)
    }

    /// The first and the last day of a report on these events.
    pub fn range(&self, events: &[impl AsRef<str>]) -> Result<(Date, Date)> {
        let spans = events.iter().map(|event| {
            let events = self.select(event.as_ref())?;
            Ok(self
                .frame(&[&events], Period::Total, Lookback::Days(0))?
                .range)
        });
        let range = spans
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .reduce(Span::hull);
        let range = range.ok_or_else(|| Error::Invalid("a report needs an event".into()))?;
        Ok((range.first.date(), range.last.date()))
    }
}
