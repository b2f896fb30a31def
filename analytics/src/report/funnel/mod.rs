//! Users who did one event after another.
//!
//! This module settles who enters a funnel and until when. `exact` then counts it from the times of
//! rows, and `days` from the day bitmaps alone.

mod days;
mod durations;
mod exact;
mod plan;
mod walk;
mod window;

use std::sync::Arc;

use jiff::civil::Date;

pub use days::{FunnelStep, StepOrder};
pub use durations::Durations;
pub use exact::ExactStep;
pub(super) use exact::SplitFunnels;
pub use window::Window;

use super::Reports;
use super::frame::Slot;
use super::part::{Audience, Part};
use super::selection::Selection;
use crate::calendar::{Day, Span};
use crate::{Error, Result};

const MOST_STEPS: usize = 64;

/// When users enter a funnel. See [`Reports::entry`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Entry {
    /// The first time that they take the first step in the range.
    #[default]
    First,
    /// Each such time. A user's best attempt counts.
    Any,
}

/// The funnel of those who entered in one period. Its steps are [`ExactStep`]s or [`FunnelStep`]s.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunnelPeriod<S> {
    /// The period's first day.
    pub period: Date,
    /// Whether the range holds the whole period, and all who entered in it have had their window.
    pub complete: bool,
    /// One for each step.
    pub steps: Vec<S>,
}

/// A funnel whose events and days are settled.
#[derive(Clone)]
struct Funnel {
    steps: Vec<Arc<Selection>>,
    window: Window,
    /// The report's range, and the days of it whose entrants are counted.
    whole: Span,
    range: Span,
    /// The periods of those days.
    periods: Arc<[Slot]>,
    /// The last day that their windows can reach.
    last_day: Day,
    /// The last day that has both ended and been loaded, unless no window reaches that far.
    settled: Day,
}

impl Funnel {
    fn events(&self) -> Vec<&Selection> {
        self.steps.iter().map(Arc::as_ref).collect()
    }

    /// The days on which the step with this index can be taken.
    fn days_of_step(&self, index: usize) -> Span {
        match index {
            0 => self.range,
            _ => Span::new(self.range.first, self.last_day),
        }
    }

    /// The step that dropouts took, and the one that they missed. Without a `step`, those are the
    /// first and the last.
    fn taken_and_missed(&self, step: Option<usize>) -> Result<(usize, usize)> {
        let missed = step.unwrap_or(self.steps.len());
        self.check_step(missed, 2)?;
        Ok((step.map_or(1, |step| step - 1), missed))
    }

    fn check_step(&self, step: usize, least: usize) -> Result<()> {
        if (least..=self.steps.len()).contains(&step) {
            return Ok(());
        }
        Err(Error::Invalid(match step {
            1 => "nobody drops out before step 1".into(),
            _ => format!(
                "there is no step {step} in a funnel of {}",
                self.steps.len()
            ),
        }))
    }
}

impl Reports<'_> {
    fn settle_funnel(&self, steps: &[impl AsRef<str>], window: Window) -> Result<Funnel> {
        if !(1..=MOST_STEPS).contains(&steps.len()) {
            let problem = format!("a funnel has 1 to {MOST_STEPS} steps");
            return Err(Error::Invalid(problem));
        }
        // A split filters no later step. It chooses the rows that start attempts, or with one attempt
        // for each user it chooses users: see `admitted`.
        let unsplit = self.unsplit();
        let select = |(index, step): (usize, &str)| match (index, self.entry) {
            (0, Entry::Any) => self.select(step),
            _ => unsplit.select(step),
        };
        let steps = steps.iter().map(AsRef::as_ref).enumerate().map(select);
        let steps = steps.collect::<Result<Vec<_>>>()?;
        let events: Vec<&Selection> = steps.iter().map(Arc::as_ref).collect();
        let mut frame = self.daily_frame(&events)?;
        frame.by = self.by;
        let (periods, range) = match self.entering_in.map(|date| frame.find(date)).transpose()? {
            Some((index, slots)) => (vec![slots[index]], slots[index].days),
            None => (frame.slots(), frame.range),
        };
        let last_day = window.last_day(range.last, &self.settings().zone);
        Ok(Funnel {
            settled: self.settled(&events, last_day)?,
            periods: periods.into(),
            whole: frame.range,
            range,
            steps,
            window,
            last_day,
        })
    }

    /// The same funnel, for those who enter on some of its days.
    fn entering(&self, funnel: &Funnel, range: Span) -> Funnel {
        Funnel {
            last_day: funnel.window.last_day(range.last, &self.settings().zone),
            range,
            ..funnel.clone()
        }
    }

    /// Which of the users who take the first step on the funnel's days enter it.
    fn admitted(&self, funnel: &Funnel, part: &Part) -> Result<Audience> {
        if self.entry == Entry::Any {
            return Ok(Audience::default());
        }
        let (first, earlier) = (
            &funnel.steps[0],
            Span::before(funnel.range.first).overlap(funnel.whole),
        );
        Ok(Audience {
            only: self.entrants(part, first, [funnel.whole])?,
            except: earlier.map(|days| part.of(first).users(days)).transpose()?,
        })
    }

    /// Whether all who entered on `day` have had their whole window.
    fn has_closed(&self, funnel: &Funnel, day: Day) -> bool {
        funnel.window.last_day(day, &self.settings().zone) <= funnel.settled
    }

    /// Has `count` count the entrants of each of the funnel's periods in turn.
    fn trend<S>(
        &self,
        funnel: &Funnel,
        mut count: impl FnMut(&Funnel) -> Result<Vec<S>>,
    ) -> Result<Vec<FunnelPeriod<S>>> {
        let period = |slot: &Slot| {
            Ok(FunnelPeriod {
                period: slot.start.date(),
                complete: slot.is_whole() && self.has_closed(funnel, slot.days.last),
                steps: count(&self.entering(funnel, slot.days))?,
            })
        };
        funnel.periods.iter().map(period).collect()
    }
}
