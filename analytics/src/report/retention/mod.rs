//! Cohorts, and how many of each came back.

mod scan;

use jiff::civil::Date;

use super::frame::{Frame, Lookback};
use super::lifecycle::first_timers;
use super::{Reports, Users};
use crate::calendar::Span;
use crate::store::History;
use crate::{Error, Result};

/// Who belongs to a period's cohort.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CohortRule {
    /// Those whose first event ever fell in the period.
    #[default]
    First,
    /// Everyone with the event in the period.
    Any,
}

/// The choices of a retention report.
#[derive(Clone, Debug, Default)]
pub struct RetentionOptions {
    /// The event that counts as coming back, if it is not the one that forms the cohorts.
    pub returning: Option<String>,
    /// Who belongs to a cohort.
    pub cohort: CohortRule,
    /// The largest offset; by default, all to the end of the range.
    pub periods: Option<u32>,
    /// Counts those who came back in a period or in any later one of the range.
    pub unbounded: bool,
}

/// A retention triangle.
///
/// ```
/// use bitshelf_analytics::{Reports, RetentionOptions};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.set_many("login:2025-01-01", &[1, 2, 3, 4])?;
/// db.set_many("login:2025-01-02", &[2, 5])?;
/// let snapshot = db.snapshot()?;
/// let retention = Reports::new(&snapshot)?.retention("login", &RetentionOptions::default())?;
/// assert_eq!(retention.cohorts[0].size, 4);
/// assert_eq!(retention.pooled(1), Some((1, 4)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// The cohorts that have users, oldest first.
    pub cohorts: Vec<Cohort>,
}

/// One row of a [`Retention`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cohort {
    /// The first day of the cohort's period.
    pub period: Date,
    /// Its users.
    pub size: u64,
    /// One cell for each offset, from 0.
    pub cells: Vec<RetentionCell>,
}

/// A cohort in one later period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RetentionCell {
    /// Those who came back.
    pub users: u64,
    /// False while the period is unfinished, or when the range ends before it does.
    pub complete: bool,
}

impl Retention {
    /// Those who came back at `offset`, and out of how many, over the cohorts complete there.
    pub fn pooled(&self, offset: usize) -> Option<(u64, u64)> {
        let cells = self.cohorts.iter().filter_map(|cohort| {
            let cell = cohort.cells.get(offset)?;
            cell.complete.then_some((cell.users, cohort.size))
        });
        cells.reduce(|a, b| (a.0 + b.0, a.1 + b.1))
    }

    /// The number of offsets in the longest row.
    pub fn width(&self) -> usize {
        self.cohorts.first().map_or(0, |cohort| cohort.cells.len())
    }
}

/// The event that forms cohorts, and the one that counts as coming back if it is another.
struct Events(History, Option<History>);

impl Events {
    fn returning(&self) -> &History {
        self.1.as_ref().unwrap_or(&self.0)
    }
}

impl Reports<'_> {
    /// For each cohort of `event`, the users who came back in each later period.
    pub fn retention(&self, event: &str, options: &RetentionOptions) -> Result<Retention> {
        let (events, frame) = self.retention_frame(event, options)?;
        let cohorts = scan::cohorts(self, &events, &frame.slots(), options)?;
        Ok(Retention { cohorts })
    }

    /// The cohort of the period that holds `cohort`; with an offset, those of it who came back then.
    pub fn retention_users(
        &self,
        event: &str,
        options: &RetentionOptions,
        cohort: Date,
        offset: Option<u32>,
    ) -> Result<Users> {
        let (events, frame) = self.retention_frame(event, options)?;
        let (index, slots) = frame.find(cohort)?;
        let mut users = match options.cohort {
            CohortRule::First => first_timers(&events.0, slots[index].days)?,
            CohortRule::Any => events.0.users(slots[index].days)?,
        };
        if let Some(offset) = offset {
            let Some(&slot) = slots[index..].get(offset as usize) else {
                let (end, noun) = (frame.range.last, self.by.noun());
                let problem =
                    format!("{noun} {offset} of that cohort lies after {end}, the range's end");
                return Err(Error::Invalid(problem));
            };
            let last = if options.unbounded {
                frame.range.last
            } else {
                slot.days.last
            };
            users = users & events.returning().users(Span::new(slot.days.first, last))?;
        }
        Ok(self.users(&events.0, users))
    }

    fn retention_frame(&self, event: &str, options: &RetentionOptions) -> Result<(Events, Frame)> {
        let other = options.returning.as_deref().filter(|&other| other != event);
        let events = Events(
            self.history(event)?,
            other.map(|e| self.history(e)).transpose()?,
        );
        let frame = self.frame(&[&events.0, events.returning()], self.by, Lookback::Days(0))?;
        Ok((events, frame))
    }
}
