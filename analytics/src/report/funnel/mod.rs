//! Users who did one event after another.

mod plan;
mod walk;

use std::sync::Arc;

use bitshelf::{Expr, words};

use super::part::{Part, add_up};
use super::selection::Selection;
use super::users::Set;
use super::{Reports, Users};
use crate::calendar::{Day, Span};
use crate::{Error, Result};
use plan::Plan;
use walk::{Outcome, Walk};

const MOST_STEPS: usize = 64;

/// The users who reached one step. Days cannot order the events within them, so it is counted in
/// two ways.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.set_many("signup:2025-01-01", &[1, 2, 3])?;
/// db.set_many("order:2025-01-01", &[1])?;
/// db.set_many("order:2025-01-05", &[2])?;
/// let snapshot = db.snapshot()?;
/// let steps = bitshelf_analytics::Reports::new(&snapshot)?.funnel(&["signup", "order"], 7)?;
/// assert_eq!((steps[1].same_day_or_later, steps[1].later_day), (2, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunnelStep {
    /// The step's event.
    pub event: String,
    /// Users, when a step may share a day with the one before.
    pub same_day_or_later: u64,
    /// Users, when each step needs a later day.
    pub later_day: u64,
    /// Users who reached the step before but not yet this one, and whose window has not closed.
    /// Steps may share a day.
    pub open: u64,
}

/// One of the two readings of a [`FunnelStep`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepOrder {
    /// A step may share a day with the one before.
    SameDayOrLater,
    /// Each step needs a later day.
    LaterDay,
}

/// The days on which users enter a funnel. See [`Reports::entry`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Entry {
    /// Their first day of the first step in the range.
    #[default]
    First,
    /// Each such day. A user's best attempt counts.
    Any,
}

/// A funnel whose events and range are settled.
struct Funnel {
    steps: Vec<Arc<Selection>>,
    range: Span,
    window: i32,
    settled: Day,
}

impl Funnel {
    fn events(&self) -> Vec<&Selection> {
        self.steps.iter().map(Arc::as_ref).collect()
    }

    /// The scan of its first `steps` in one part.
    fn plan(&self, part: &Part, steps: usize) -> Result<(Plan, Vec<Expr>)> {
        let steps: Vec<_> = self.steps[..steps]
            .iter()
            .map(|step| part.of(step))
            .collect();
        Plan::new(&steps, self.range, self.window, self.settled)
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

/// The counters of one step: both readings, and those who are open.
const COUNTERS: usize = 3;

impl Reports<'_> {
    /// The users who reached each step. They enter on a day of the first step in the range, as
    /// [`entry`](Self::entry) says, and have `window` more days for the others, even past the
    /// range's end.
    pub fn funnel(&self, steps: &[impl AsRef<str>], window: u32) -> Result<Vec<FunnelStep>> {
        let funnel = self.settle_funnel(steps, window)?;
        let (length, entry) = (steps.len() * COUNTERS, self.entry);
        let counts = add_up(self.parts(&funnel.events())?, length, |part| {
            let (ref plan, inputs) = funnel.plan(&part, funnel.steps.len())?;
            part.tally(
                self.view,
                inputs,
                length,
                |counts, outcome: &mut Outcome, block, counted| {
                    let counts = counts.as_chunks_mut::<COUNTERS>().0;
                    let order = StepOrder::SameDayOrLater;
                    let walk = Walk {
                        plan,
                        block,
                        order,
                        entry,
                    };
                    walk.run(counted, outcome);
                    for (before, [same_day, _, open]) in counts.iter_mut().enumerate() {
                        let reached = outcome.reached.row(before + 1);
                        *same_day += words::count(reached);
                        let waiting = outcome.in_time.row(before).iter().zip(reached);
                        let waiting =
                            waiting.map(|(ready, done)| u64::from((ready & !done).count_ones()));
                        *open += if before > 0 { waiting.sum() } else { 0 };
                    }
                    let order = StepOrder::LaterDay;
                    Walk { order, ..walk }.run(counted, outcome);
                    for (before, [_, later_day, _]) in counts.iter_mut().enumerate() {
                        *later_day += words::count(outcome.reached.row(before + 1));
                    }
                },
            )
        })?;
        let rows = funnel.steps.iter().zip(counts.as_chunks().0);
        let rows = rows.map(|(step, &[same_day_or_later, later_day, open])| FunnelStep {
            event: step.text.clone(),
            same_day_or_later,
            later_day,
            open,
        });
        Ok(rows.collect())
    }

    /// The users who reached `step`, counted from 1.
    pub fn funnel_users(
        &self,
        steps: &[impl AsRef<str>],
        window: u32,
        step: usize,
        order: StepOrder,
    ) -> Result<Users> {
        let funnel = self.settle_funnel(steps, window)?;
        funnel.check_step(step, 1)?;
        self.pick_from_funnel(&funnel, step, order, move |outcome, word| {
            outcome.reached.row(step)[word]
        })
    }

    /// The users who stopped, and whose window has closed: those who reached the step before `step`
    /// but not that one, or without a `step`, all who entered and did not finish.
    pub fn funnel_dropouts(
        &self,
        steps: &[impl AsRef<str>],
        window: u32,
        step: Option<usize>,
        order: StepOrder,
    ) -> Result<Users> {
        let funnel = self.settle_funnel(steps, window)?;
        let missed = step.unwrap_or(steps.len());
        funnel.check_step(missed, 2)?;
        let taken = step.map_or(1, |step| step - 1);
        self.pick_from_funnel(&funnel, missed, order, move |outcome, word| {
            let Outcome {
                reached, in_time, ..
            } = outcome;
            reached.row(taken)[word] & !(reached.row(missed)[word] | in_time.row(taken)[word])
        })
    }

    /// At each index, the users who needed that many days from the first step to `step`. With
    /// [`Entry::Any`] their quickest attempt counts. It runs to the end of the window or of the data.
    pub fn days_to_convert(
        &self,
        steps: &[impl AsRef<str>],
        window: u32,
        step: usize,
        order: StepOrder,
    ) -> Result<Vec<u64>> {
        let funnel = self.settle_funnel(steps, window)?;
        funnel.check_step(step, 1)?;
        let spans = funnel.steps.iter().flat_map(|step| step.histories());
        let data = spans
            .filter_map(|event| self.span_of(event))
            .fold(funnel.range, Span::hull);
        let longest = Span::new(funnel.range.first, data.last).length();
        let (length, entry) = (longest.min(funnel.window as usize + 1), self.entry);
        add_up(self.parts(&funnel.events())?, length, |part| {
            let (ref plan, inputs) = funnel.plan(&part, step)?;
            part.tally(
                self.view,
                inputs,
                length,
                |counts, outcome, block, counted| {
                    let walk = Walk {
                        plan,
                        block,
                        order,
                        entry,
                    };
                    walk.durations(counted, outcome, |days| counts[days] += 1);
                },
            )
        })
    }

    /// These reports, with the range cut to the days whose entrants have had their whole window.
    pub(super) fn with_closed_windows(
        self,
        steps: &[impl AsRef<str>],
        window: u32,
    ) -> Result<Self> {
        let Funnel {
            range,
            settled,
            window,
            ..
        } = self.settle_funnel(steps, window)?;
        let last = range.last.min(settled - window);
        if last < range.first {
            let problem = format!(
                "nobody who entered from {} on has had {window} days yet",
                range.first
            );
            return Err(Error::Invalid(problem));
        }
        Ok(self.from(range.first.date()).to(last.date()))
    }

    /// The users whom `pick` marks, word by word, in the outcome of the first `steps`.
    fn pick_from_funnel(
        &self,
        funnel: &Funnel,
        steps: usize,
        order: StepOrder,
        pick: impl Fn(&Outcome, usize) -> u64 + Copy + Send + Sync + 'static,
    ) -> Result<Users> {
        let entry = self.entry;
        self.users(&funnel.events(), |part| {
            let (plan, inputs) = funnel.plan(part, steps)?;
            Ok(Set::picked(inputs, move |block, found| {
                let (mut outcome, plan) = (Outcome::default(), &plan);
                found.fill(!0);
                Walk {
                    plan,
                    block,
                    order,
                    entry,
                }
                .run(found, &mut outcome);
                for (index, word) in found.iter_mut().enumerate() {
                    *word = pick(&outcome, index);
                }
            }))
        })
    }

    fn settle_funnel(&self, steps: &[impl AsRef<str>], window: u32) -> Result<Funnel> {
        if !(1..=MOST_STEPS).contains(&steps.len()) {
            let problem = format!("a funnel has 1 to {MOST_STEPS} steps");
            return Err(Error::Invalid(problem));
        }
        let steps = steps.iter().map(|step| self.select(step.as_ref()));
        let steps = steps.collect::<Result<Vec<_>>>()?;
        let events: Vec<&Selection> = steps.iter().map(Arc::as_ref).collect();
        let (range, window) = (self.daily_frame(&events)?.range, window.min(1 << 20) as i32);
        Ok(Funnel {
            settled: self.settled(&events, range.last + window)?,
            steps,
            range,
            window,
        })
    }
}
