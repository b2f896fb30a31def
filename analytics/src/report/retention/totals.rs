//! What each cohort added up to in each later period.

use bitshelf::{Expr, Membership};

use super::{CohortRule, Question};
use crate::calendar::Span;
use crate::report::Reports;
use crate::report::frame::Slot;
use crate::report::part::Audience;
use crate::report::totals::Measured;
use crate::{Decimal, Measure, Result};

/// The most sums that one pass over the values takes. Each thread holds them all.
const MOST_SUMS: usize = 1 << 18;

/// Gives the totals of one cohort after another, and works out many at a time.
pub(super) struct CohortTotals<'a> {
    reports: &'a Reports<'a>,
    question: &'a Question<'a>,
    measured: Measured<'a>,
    audience: Audience,
    slots: Vec<Slot>,
    /// The first cohort of the last pass. Its sums are by period from there on, and then by cohort.
    first: usize,
    sums: Vec<Vec<i128>>,
}

impl<'a> CohortTotals<'a> {
    pub fn new(
        reports: &'a Reports<'a>,
        question: &'a Question<'a>,
        measure: &Measure,
    ) -> Result<Self> {
        Ok(Self {
            audience: reports.audience_of(&question.events())?,
            measured: reports.measured(&question.returning, measure)?,
            slots: question.frame.slots(),
            first: 0,
            sums: Vec::new(),
            reports,
            question,
        })
    }

    /// Fills in the totals of a cohort that is later than those before.
    pub fn add_to(&mut self, cohort: &mut super::Cohort) -> Result<()> {
        let index = self
            .slots
            .partition_point(|slot| slot.start < cohort.period.into());
        // The first sum of each period is that of the users who were seen earlier.
        if index + 1 >= self.first + self.sums.first().map_or(0, Vec::len) {
            self.pass(index)?;
        }
        let place = index - self.first;
        for (cell, sums) in cohort.cells.iter_mut().zip(&self.sums[place..]) {
            cell.total = Some(Decimal::new(sums[place + 1], self.measured.places));
        }
        Ok(())
    }

    fn pass(&mut self, first: usize) -> Result<()> {
        let (later, options) = (&self.slots[first..], self.question.options);
        let cohorts = &later[..later.len().min((MOST_SUMS / later.len()).max(1))];
        let periods = options
            .periods
            .map_or(later.len(), |offset| cohorts.len() + offset as usize);
        let values = later
            .iter()
            .take(periods)
            .map(|slot| self.measured.over(slot.days));
        let values = values.collect::<Result<Vec<_>>>()?;

        let joining = self.question.joining.in_shard(&None);
        let (earlier, membership) = match options.cohort {
            CohortRule::First => (
                joining.users(Span::before(later[0].days.first))?,
                Membership::First,
            ),
            CohortRule::Any => (Expr::empty(), Membership::Every),
        };
        let mut groups = vec![earlier];
        for slot in cohorts {
            groups.push(self.audience.narrow(joining.users(slot.days)?));
        }
        self.sums = self
            .reports
            .view
            .sums_by_group(&values, &groups, membership)?;
        self.first = first;
        Ok(())
    }
}
