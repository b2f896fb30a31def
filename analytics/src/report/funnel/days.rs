//! Funnels on the day bitmaps alone, which cannot order the events of one day.

use bitshelf::{Expr, words};

use super::plan::Plan;
use super::walk::{Outcome, Walk};
use super::{Funnel, FunnelPeriod};
use crate::Result;
use crate::calendar::Span;
use crate::report::part::{Part, add_up};
use crate::report::users::Set;
use crate::report::{Reports, Users};

/// The users who reached one step. Days cannot order the events within them, so it is counted in
/// two ways. Where events keep their times, [`ExactStep`](crate::ExactStep) has the one true number.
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

/// The counters of one step: both readings, and those who are open.
const COUNTERS: usize = 3;

impl Reports<'_> {
    /// The users who reached each step. They enter on a day of the first step in the range, as
    /// [`entry`](Self::entry) says, and have `window` more days for the others, even past the
    /// range's end.
    pub fn funnel(&self, steps: &[impl AsRef<str>], window: u32) -> Result<Vec<FunnelStep>> {
        self.count_by_days(&self.settle_funnel(steps, window.into())?)
    }

    /// Like [`exact_funnel_trend`](Self::exact_funnel_trend), for a [`funnel`](Self::funnel).
    pub fn funnel_trend(
        &self,
        steps: &[impl AsRef<str>],
        window: u32,
    ) -> Result<Vec<FunnelPeriod<FunnelStep>>> {
        let funnel = self.settle_funnel(steps, window.into())?;
        self.trend(&funnel, |period| self.count_by_days(period))
    }

    pub(super) fn count_by_days(&self, funnel: &Funnel) -> Result<Vec<FunnelStep>> {
        let (length, entry) = (funnel.steps.len() * COUNTERS, self.entry);
        let counts = add_up(self.parts(&funnel.events())?, length, |part| {
            let (ref plan, inputs) = self.plan(funnel, &part, funnel.steps.len())?;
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
        let funnel = self.settle_funnel(steps, window.into())?;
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
        let funnel = self.settle_funnel(steps, window.into())?;
        let (taken, missed) = funnel.taken_and_missed(step)?;
        self.pick_from_funnel(&funnel, missed, order, move |outcome, word| {
            let Outcome {
                reached, in_time, ..
            } = outcome;
            reached.row(taken)[word] & !(reached.row(missed)[word] | in_time.row(taken)[word])
        })
    }

    /// At each index, the users who needed that many days from the first step to `step`. With
    /// [`Entry::Any`](crate::Entry::Any) their quickest attempt counts. It runs to the end of the window or of the data.
    pub fn days_to_convert(
        &self,
        steps: &[impl AsRef<str>],
        window: u32,
        step: usize,
        order: StepOrder,
    ) -> Result<Vec<u64>> {
        let funnel = self.settle_funnel(steps, window.into())?;
        funnel.check_step(step, 1)?;
        let spans = funnel.steps.iter().flat_map(|step| step.histories());
        let data = spans
            .filter_map(|event| self.span_of(event))
            .fold(funnel.range, Span::hull);
        let longest = Span::new(funnel.range.first, data.last).length();
        let (length, entry) = (longest.min((window as usize).saturating_add(1)), self.entry);
        add_up(self.parts(&funnel.events())?, length, |part| {
            let (ref plan, inputs) = self.plan(&funnel, &part, step)?;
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
            let (plan, inputs) = self.plan(funnel, part, steps)?;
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

    /// The scan of the first `steps` in one part.
    fn plan(&self, funnel: &Funnel, part: &Part, steps: usize) -> Result<(Plan, Vec<Expr>)> {
        let steps = Vec::from_iter(funnel.steps[..steps].iter().map(|step| part.of(step)));
        let window = funnel.last_day.0 - funnel.range.last.0;
        let (plan, mut inputs) = Plan::new(&steps, funnel.range, window, funnel.settled)?;
        let admitted = self.admitted(funnel, part)?;
        for input in plan.days.iter().filter_map(|day| day.entrants()) {
            inputs[input] = admitted.narrow(inputs[input].clone());
        }
        Ok((plan, inputs))
    }
}
