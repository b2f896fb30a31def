//! Cohorts, and how many of each came back.

mod scan;
mod totals;

use std::sync::Arc;

use bitshelf::Expr;
use jiff::civil::Date;

use super::frame::{Frame, Lookback, Slot};
use super::part::Part;
use super::selection::Selection;
use super::{Reports, Users, check_limit};
use crate::calendar::Span;
use crate::{Decimal, Error, Result};

/// The most cells of a triangle that is returned whole.
const MOST_CELLS: usize = 10_000_000;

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
    /// The only offsets that are wanted, if not all. A [`Cohort`] still has a cell for each offset up
    /// to the largest of them, and a table leaves out the others.
    pub offsets: Vec<u32>,
    /// Makes each cell's total the running one, from offset 0.
    pub cumulative: bool,
}

impl RetentionOptions {
    /// Whether [`offsets`](Self::offsets) has this one, or is empty.
    pub fn wants(&self, offset: usize) -> bool {
        self.offsets.is_empty() || self.offsets.iter().any(|it| *it as usize == offset)
    }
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
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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
    /// Whether the range has all of this period and of the cohort's, and both have ended within the
    /// days that were loaded.
    pub complete: bool,
    /// The cohort's total in this period, or up to it, if the reports are [`summing`](Reports::summing).
    pub total: Option<Decimal>,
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

/// What a retention report reads.
struct Question<'a> {
    /// The events that form cohorts.
    joining: Arc<Selection>,
    /// The events that count as coming back.
    returning: Arc<Selection>,
    frame: Frame,
    options: &'a RetentionOptions,
}

impl Question<'_> {
    fn events(&self) -> [&Selection; 2] {
        [&self.joining, &self.returning]
    }
}

impl Reports<'_> {
    /// For each cohort of `event`, the users who came back in each later period. The triangle may
    /// have 10 million cells; [`for_each_cohort`](Self::for_each_cohort) has no limit.
    pub fn retention(&self, event: &str, options: &RetentionOptions) -> Result<Retention> {
        let (mut cohorts, mut cells) = (Vec::new(), 0);
        self.for_each_cohort(event, options, |cohort| {
            cells += cohort.cells.len();
            cohorts.push(cohort);
            check_limit("the number of cells in a triangle", cells, MOST_CELLS)
        })?;
        Ok(Retention { cohorts })
    }

    /// Calls `visit` with each row of [`retention`](Self::retention) in turn, in bounded memory.
    pub fn for_each_cohort<E: From<Error>>(
        &self,
        event: &str,
        options: &RetentionOptions,
        mut visit: impl FnMut(Cohort) -> Result<(), E>,
    ) -> Result<(), E> {
        let largest = options.offsets.iter().copied().max();
        let options = &RetentionOptions {
            periods: options.periods.into_iter().chain(largest).min(),
            ..options.clone()
        };
        let question = self.retention_question(event, options)?;
        let Some(measure) = &self.summing else {
            return scan::cohorts(self, &question, visit);
        };
        let mut totals = totals::CohortTotals::new(self, &question, measure)?;
        scan::cohorts(self, &question, |mut cohort| {
            totals.add_to(&mut cohort)?;
            let mut so_far = 0;
            let totals = cohort
                .cells
                .iter_mut()
                .filter_map(|cell| cell.total.as_mut());
            for total in totals.filter(|_| options.cumulative) {
                so_far += total.units();
                *total = Decimal::new(so_far, total.places());
            }
            visit(cohort)
        })
    }

    /// The cohort of the period that holds `cohort`; with an offset, those of it who came back then.
    pub fn retention_users(
        &self,
        event: &str,
        options: &RetentionOptions,
        cohort: Date,
        offset: Option<u32>,
    ) -> Result<Users> {
        let question = self.retention_question(event, options)?;
        let (index, slots) = question.frame.find(cohort)?;
        let end = question.frame.range.last;
        let back_in = offset.map(|offset| match slots[index..].get(offset as usize) {
            Some(slot) if options.unbounded => Ok(Span::new(slot.days.first, end)),
            Some(slot) => Ok(slot.days),
            None => Err(Error::Invalid(format!(
                "{} {offset} of that cohort lies after {end}, the range's end",
                self.by.noun()
            ))),
        });
        let back_in = back_in.transpose()?;
        self.users(&question.events(), |part| {
            let mut members = self.joiners(&question, part, &slots, index)?;
            if options.cohort == CohortRule::First {
                let before = Span::before(slots[index].days.first);
                members = members - part.of(&question.joining).users(before)?;
            }
            Ok(match back_in {
                Some(days) => members & part.of(&question.returning).users(days)?,
                None => members,
            })
        })
    }

    /// Those who have the cohorts' event in the period with this index. In a split by a property,
    /// only those whose first row has its value: their first in the period, or where only
    /// first-timers join, in all periods.
    fn joiners(
        &self,
        question: &Question,
        part: &Part,
        slots: &[Slot],
        index: usize,
    ) -> Result<Expr> {
        let users = part.of(&question.joining).users(slots[index].days)?;
        let periods = match question.options.cohort {
            CohortRule::First => slots,
            CohortRule::Any => &slots[index..=index],
        };
        let entrants = self.entrants(
            part,
            &question.joining,
            periods.iter().map(|slot| slot.days),
        )?;
        Ok(entrants
            .into_iter()
            .fold(users, |users, entrants| users & entrants))
    }

    fn retention_question<'o>(
        &self,
        event: &str,
        options: &'o RetentionOptions,
    ) -> Result<Question<'o>> {
        // A split chooses who joins a cohort, and filters no rows: see `joiners`.
        let joining = self.unsplit().select(event)?;
        let returning = self
            .unsplit()
            .select(options.returning.as_deref().unwrap_or(event))?;
        let back = match options.cohort {
            CohortRule::First => Lookback::Everyone,
            CohortRule::Any => Lookback::Days(0),
        };
        let frame = self.frame(&[&joining, &returning], self.by, back)?;
        Ok(Question {
            joining,
            returning,
            frame,
            options,
        })
    }
}
