//! Distinct users in each period.

use jiff::civil::Date;

use super::frame::{Lookback, Slot};
use super::part::add_up;
use super::selection::Selection;
use super::{Reports, Users};
use crate::calendar::{Period, Span};
use crate::{Error, Result};

/// The users of one period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Active {
    /// The period's first day in the calendar.
    pub period: Date,
    /// Distinct users on its days inside the range.
    pub users: u64,
    /// Whether the range has all of the period, and it has ended within the days that were loaded.
    pub complete: bool,
    /// Whether it is complete, and does not start before the first day with data.
    pub whole: bool,
}

impl Reports<'_> {
    /// Distinct users in the whole range. Roll-ups let it read a few bitmaps for any range.
    ///
    /// ```
    /// # use bitshelf_analytics::{Reports, jiff::civil::date};
    /// # let dir = tempfile::tempdir()?;
    /// # let db = bitshelf::Db::open(dir.path())?;
    /// db.set_many("login:2025-01-01", &[1, 2])?;
    /// db.set_many("login:2025-01-09", &[2, 3])?;
    /// let snapshot = db.snapshot()?;
    /// let january = Reports::new(&snapshot)?.from(date(2025, 1, 1)).to(date(2025, 1, 31));
    /// assert_eq!(january.distinct_users("login")?, 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn distinct_users(&self, event: &str) -> Result<u64> {
        self.active_users(event, None)?.count(self.view)
    }

    /// Distinct users in each period, zeros included.
    pub fn active(&self, event: &str) -> Result<Vec<Active>> {
        self.count_active(event, self.by, 0)
    }

    /// For each day of the range, distinct users in the `days` days that end with it.
    pub fn rolling_active(&self, event: &str, days: u32) -> Result<Vec<Active>> {
        self.count_active(event, Period::Day, days_before(days)?)
    }

    /// The users of the period that holds `period`, or of the whole range.
    pub fn active_users(&self, event: &str, period: Option<Date>) -> Result<Users> {
        let events = self.select(event)?;
        let by = period.map_or(Period::Total, |_| self.by);
        let frame = self.frame(&[&events], by, Lookback::Days(0))?;
        let days = match period {
            Some(date) => frame.find(date).map(|(index, slots)| slots[index].days)?,
            None => frame.range,
        };
        self.users(&[&events], |part| part.of(&events).users(days))
    }

    /// The users of the `days` days that end with `last`, or with the range.
    pub fn rolling_users(&self, event: &str, days: u32, last: Option<Date>) -> Result<Users> {
        let events = self.select(event)?;
        let frame = self.clone().to(last.or(self.to)).daily_frame(&[&events])?;
        let window = Span::new(frame.range.last - days_before(days)?, frame.range.last);
        self.users(&[&events], |part| part.of(&events).users(window))
    }

    /// Distinct users of `events` in `days`, whatever the range.
    pub(super) fn count_in(&self, events: &Selection, days: Span) -> Result<u64> {
        let parts = self.parts(&[events])?.into_iter();
        parts
            .map(|part| part.count(self.view, part.of(events).users(days)?))
            .sum()
    }

    fn count_active(&self, event: &str, by: Period, before: i32) -> Result<Vec<Active>> {
        let events = self.select(event)?;
        let slots = self.frame(&[&events], by, Lookback::Days(before))?.slots();
        let counts = add_up(self.parts(&[&events])?, slots.len(), |part| {
            let count = |slot: &Slot| {
                let days = Span::new(slot.days.first - before, slot.days.last);
                part.count(self.view, part.of(&events).users(days)?)
            };
            slots.iter().map(count).collect()
        })?;
        let rows = slots.iter().zip(counts).map(|(slot, users)| Active {
            period: slot.start.date(),
            users,
            complete: slot.complete,
            whole: slot.is_whole(),
        });
        Ok(rows.collect())
    }
}

fn days_before(window: u32) -> Result<i32> {
    match window {
        0 => Err(Error::Invalid("a window is at least one day long".into())),
        days => Ok((days - 1).min(1 << 20) as i32),
    }
}
