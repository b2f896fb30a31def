//! What a reader of a report must know, and its table does not show.

use bitshelf::View;

use super::{Report, Request};
use crate::options::Dialect;
use crate::{Error, Reports, Result};

impl Request {
    /// Sentences to show beside the report: that dropped days shortened its range, or that some of
    /// its events have no times.
    pub fn notes(&self, view: &View, dialect: Dialect) -> Result<Vec<String>> {
        self.notes_on(Reports::new(view)?, dialect)
    }

    pub(super) fn notes_on(&self, all: Reports, dialect: Dialect) -> Result<Vec<String>> {
        let events = match &self.report {
            Report::Stickiness(days) | Report::Streaks(days) => std::slice::from_ref(&days.event),
            Report::Paths { event, .. } => std::slice::from_ref(event),
            Report::Funnel { funnel, .. } => &funnel.steps,
            Report::Compare { funnel, .. } if funnel.steps.len() > 1 => &funnel.steps,
            _ => return Ok(Vec::new()),
        };
        let reports = self.narrow(all)?;
        let range = reports.shortened_range(events)?.map(|(first, last)| {
            format!("This covers {first} to {last}, since earlier days are no longer kept.")
        });
        Ok(range
            .into_iter()
            .chain(self.note_on_times(&reports, dialect)?)
            .collect())
    }

    fn note_on_times(&self, reports: &Reports, dialect: Dialect) -> Result<Option<String>> {
        const ANY_ORDER: &str = "steps on one day count in any order";
        match &self.report {
            Report::Funnel {
                days_to_convert: true,
                order: crate::StepOrder::SameDayOrLater,
                ..
            } => Ok(Some(format!("This is counted by days, so {ANY_ORDER}."))),
            Report::Funnel { funnel, .. } | Report::Compare { funnel, .. } => {
                match reports.check_times(&funnel.steps, funnel.window) {
                    Err(error @ Error::NoTimes { .. }) if funnel.window.days().is_some() => {
                        let advice = error.advice(dialect).unwrap_or_default();
                        Ok(Some(format!(
                            "This is counted by days, so {ANY_ORDER}: {error} ({advice})."
                        )))
                    }
                    checked => checked.map(|()| None),
                }
            }
            Report::Paths { event, options, .. } => {
                let events = reports.events_without_times(event, options)?;
                let note = || format!("Events without times are left out: {events:?}.");
                Ok((!events.is_empty()).then(note))
            }
            _ => Ok(None),
        }
    }
}
