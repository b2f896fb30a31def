//! Users who did one event after another.
//!
//! Each step takes the earliest day that fits, so one walk over the days moves every user along.

use std::collections::BTreeMap;

use bitshelf::{Block, Expr, words};
use roaring::RoaringTreemap;

use super::users::collect;
use super::{Reports, Users, sum};
use crate::calendar::{Day, Span};
use crate::store::History;
use crate::{Error, Result};

const MOST_STEPS: usize = 64;

/// The users who reached one step. Days cannot order the events within them, so the true number
/// lies between the two.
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
}

/// One of the two readings of a [`FunnelStep`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepOrder {
    /// A step may share a day with the one before.
    SameDayOrLater,
    /// Each step needs a later day.
    LaterDay,
}

struct Plan {
    inputs: Vec<Expr>,
    /// For each day with users, oldest first, the input of each step on that day.
    days: Vec<(Day, Vec<Option<usize>>)>,
    /// For each step, the nearest earlier step with the same event.
    repeats: Vec<Option<usize>>,
    window: i32,
    filter: Option<usize>,
}

impl Reports<'_> {
    /// The users who reached each step. They enter on their first day of the first step in the
    /// range, and have `window` more days for the others, even past the range's end.
    pub fn funnel(&self, steps: &[impl AsRef<str>], window: u32) -> Result<Vec<FunnelStep>> {
        let (plan, _) = self.plan_funnel(steps, window)?;
        let length = steps.len() * 2;
        let init = || (vec![0; length], Vec::new());
        let threads = self
            .view
            .scan(&plan.inputs, init, |(counts, scratch), block| {
                let orders = [StepOrder::SameDayOrLater, StepOrder::LaterDay];
                for (order, counts) in orders.into_iter().zip(counts.chunks_mut(length / 2)) {
                    let reached = plan.walk(block, order, scratch).chunks(block.words());
                    counts
                        .iter_mut()
                        .zip(reached)
                        .for_each(|(n, users)| *n += words::count(users));
                }
            })?;
        let counts = sum(threads.into_iter().map(|(counts, _)| counts), length);
        let step = |(index, event): (usize, &_)| FunnelStep {
            event: AsRef::<str>::as_ref(event).to_owned(),
            same_day_or_later: counts[index],
            later_day: counts[steps.len() + index],
        };
        Ok(steps.iter().enumerate().map(step).collect())
    }

    /// The users who reached `step`, counted from 1.
    pub fn funnel_users(
        &self,
        steps: &[impl AsRef<str>],
        window: u32,
        step: usize,
        order: StepOrder,
    ) -> Result<Users> {
        if !(1..=steps.len()).contains(&step) {
            let problem = format!("there is no step {step} in a funnel of {}", steps.len());
            return Err(Error::Invalid(problem));
        }
        let (plan, entry) = self.plan_funnel(steps, window)?;
        let init = || (RoaringTreemap::new(), Vec::new());
        let threads = self
            .view
            .scan(&plan.inputs, init, |(found, scratch), block| {
                let (reached, width) = (plan.walk(block, order, scratch), block.words());
                collect(found, block, 0, &reached[(step - 1) * width..][..width]);
            })?;
        Ok(Users::found(
            &entry,
            threads.into_iter().map(|(found, _)| found),
        ))
    }

    fn plan_funnel(&self, steps: &[impl AsRef<str>], window: u32) -> Result<(Plan, History)> {
        if !(1..=MOST_STEPS).contains(&steps.len()) {
            return Err(Error::Invalid(format!(
                "a funnel has 1 to {MOST_STEPS} steps"
            )));
        }
        let histories = steps.iter().map(|step| self.history(step.as_ref()));
        let mut histories = histories.collect::<Result<Vec<_>>>()?;
        let range = self.daily_range(&histories.iter().collect::<Vec<_>>())?;
        let window = window.min(1 << 20) as i32;

        let mut inputs = Vec::new();
        let mut days = BTreeMap::new();
        for (step, history) in histories.iter().enumerate() {
            let last = if step == 0 {
                range.last
            } else {
                range.last + window
            };
            for day in history.days_in(Span::new(range.first, last))? {
                let of_day = days
                    .entry(day.day)
                    .or_insert_with(|| vec![None; steps.len()]);
                of_day[step] = Some(inputs.len());
                inputs.push(Expr::key(&day.key));
            }
        }
        let filter = self.filter.as_ref().map(|_| inputs.len());
        inputs.extend(self.filter.clone());
        let repeat = |step: usize| {
            histories[..step]
                .iter()
                .rposition(|h| h.event == histories[step].event)
        };
        let plan = Plan {
            days: days.into_iter().collect(),
            repeats: (0..steps.len()).map(repeat).collect(),
            inputs,
            window,
            filter,
        };
        Ok((plan, histories.swap_remove(0)))
    }
}

impl Plan {
    /// Returns the users of the block who reached each step, one row of words after another.
    fn walk<'a>(&self, block: &Block, order: StepOrder, scratch: &'a mut Vec<u64>) -> &'a [u64] {
        let (steps, width) = (self.repeats.len(), block.words());
        scratch.clear();
        scratch.resize((2 * steps + 3) * width, 0);
        // Row 0 of `reached` is everyone, who has reached "no step"; row 0 of `today` is nobody.
        let (out, rest) = scratch.split_at_mut(width);
        let (reached, today) = rest.split_at_mut((steps + 1) * width);
        match self.filter {
            Some(filter) => reached[..width].copy_from_slice(block.input(filter)),
            None => reached[..width].fill(!0),
        }

        let mut entries = self.days.iter().peekable();
        for (day, inputs) in &self.days {
            while let Some((_, old)) = entries.next_if(|(entry, _)| *entry + self.window < *day) {
                let entered = old[0].map_or(&[][..], |input| block.input(input));
                out.iter_mut()
                    .zip(entered)
                    .for_each(|(out, user)| *out |= user);
            }
            for (step, &input) in inputs.iter().enumerate() {
                let (earlier, moved) = today.split_at_mut((step + 1) * width);
                let moved = &mut moved[..width];
                let Some(input) = input.filter(|&input| !block.is_empty(input)) else {
                    moved.fill(0);
                    continue;
                };
                // Those who took this earlier step today cannot take the present one as well.
                let rival = match order {
                    StepOrder::LaterDay => step,
                    StepOrder::SameDayOrLater => self.repeats[step].map_or(0, |same| same + 1),
                };
                let busy = &earlier[rival * width..][..width];
                let (ready, done) = reached[step * width..].split_at_mut(width);
                let (done, active) = (&mut done[..width], &block.input(input)[..width]);
                for i in 0..width {
                    moved[i] = active[i] & ready[i] & !(done[i] | busy[i] | out[i]);
                    done[i] |= moved[i];
                }
            }
        }
        &reached[width..]
    }
}
