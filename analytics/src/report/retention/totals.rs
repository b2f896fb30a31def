//! What each cohort added up to in each later period.

use bitshelf::{Expr, Membership};

use super::{CohortRule, Question};
use crate::calendar::Span;
use crate::report::Reports;
use crate::report::frame::Slot;
use crate::report::part::Part;
use crate::store::rows::{Measured, amount};
use crate::{Decimal, Measure, Result};

/// The most sums that one pass over the values takes. Each thread holds them all.
const MOST_SUMS: usize = 1 << 18;

/// Gives the totals of one cohort after another, and works out many at a time.
pub(super) struct CohortTotals<'a> {
    reports: &'a Reports<'a>,
    question: &'a Question<'a>,
    parts: Vec<(Part, Measured<'a>)>,
    places: u8,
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
        let measure_part = |part: Part| {
            let events = &question.returning;
            let measured = reports.measured(events, part.of(events), measure)?;
            Ok((part, measured))
        };
        let parts = reports
            .parts(&question.events())?
            .into_iter()
            .map(measure_part);
        Ok(Self {
            parts: parts.collect::<Result<_>>()?,
            places: amount::places_of_measure(reports.view, measure)?,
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
            cell.total = Some(Decimal::new(sums[place + 1], self.places));
        }
        Ok(())
    }

    fn pass(&mut self, first: usize) -> Result<()> {
        let (later, options) = (&self.slots[first..], self.question.options);
        let cohorts = &later[..later.len().min((MOST_SUMS / later.len()).max(1))];
        let periods = options
            .periods
            .map_or(later.len(), |offset| cohorts.len() + offset as usize);
        let later = &later[..periods.min(later.len())];
        let mut sums = vec![vec![0; cohorts.len() + 1]; later.len()];
        for (part, measured) in &self.parts {
            let values = later.iter().map(|slot| measured.over(slot.days));
            let values = values.collect::<Result<Vec<_>>>()?;
            let joining = part.of(&self.question.joining);
            let (earlier, membership) = match options.cohort {
                CohortRule::First => (
                    joining.users(Span::before(later[0].days.first))?,
                    Membership::First,
                ),
                CohortRule::Any => (Expr::empty(), Membership::Every),
            };
            let mut groups = vec![earlier];
            for index in first..first + cohorts.len() {
                let joiners = (self.reports).joiners(self.question, part, &self.slots, index)?;
                groups.push(part.narrow(joiners));
            }
            let own = (self.reports.view).sums_by_group(&values, &groups, membership)?;
            let both = sums.iter_mut().flatten().zip(own.into_iter().flatten());
            both.for_each(|(sum, own)| *sum += own);
        }
        (self.first, self.sums) = (first, sums);
        Ok(())
    }
}
