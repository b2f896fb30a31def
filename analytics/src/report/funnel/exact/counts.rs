//! Adds up how far the users of a crowd got, in groups.

use std::ops::RangeInclusive;

use bitshelf::{Expr, Result, Values};
use parking_lot::Mutex;

use super::ExactStep;
use super::course::{Course, NEVER, Progress};
use crate::calendar::Day;
use crate::report::funnel::Durations;
use crate::report::timeline::{Crowd, Roster};
use crate::time::MICROS_PER_SECOND;

/// Puts users into groups by the period in which they entered, and within a split first by their value.
pub struct Groups<'a> {
    /// The first day of each period.
    pub starts: &'a [Day],
    /// For each user the index of their value, and the number of values.
    pub values: Option<(&'a Values, usize)>,
}

/// One step of one group, for the users of a span.
#[derive(Clone, Default)]
struct Tally {
    users: u64,
    open: u64,
    /// For each of the users, except at the first step.
    seconds: Vec<u64>,
}

impl Groups<'_> {
    /// The steps of each group, one group after another. Their events are left empty.
    pub fn count(&self, course: &Course, crowd: &Crowd) -> Result<Vec<ExactStep>> {
        let len = self.values.map_or(1, |(_, count)| count) * self.starts.len() * course.steps;
        let period_of = |day| self.starts.partition_point(|start| *start <= day).max(1) - 1;
        let periods = Vec::from_iter(course.timeline.days().map(period_of));
        let sums = Mutex::new(Vec::new());
        let count = |span: &RangeInclusive<u64>| {
            let mut tallies = vec![Tally::default(); len];
            crowd.rosters(span.clone(), |roster| {
                let progress = course.run(roster)?;
                let mut firsts = self.value_indices(crowd, roster)?;
                for (first, day) in firsts.iter_mut().zip(&progress.entry_days) {
                    *first = (*first * self.starts.len() + periods[*day as usize]) * course.steps;
                }
                tally(&progress, &firsts, &mut tallies);
                Ok(())
            })?;
            let steps = tallies.into_iter().zip((0..course.steps).cycle());
            add_in_pairs(
                &sums,
                steps.map(|(tally, step)| tally.finish(step)).collect(),
            );
            Ok(())
        };
        crowd.view.map_in_parallel(&crowd.spans, count)?;
        let mut total = vec![ExactStep::default(); len];
        (sums.into_inner().iter().flatten()).for_each(|sum| add(&mut total, sum));
        Ok(total)
    }

    /// By place, the index of the user's value.
    fn value_indices(&self, crowd: &Crowd, Roster { users, .. }: &Roster) -> Result<Vec<usize>> {
        let mut indices = vec![0; users.len()];
        let Some((values, _)) = self.values else {
            return Ok(indices);
        };
        let (own, mut place) = (Expr::range(users[0]..=users[users.len() - 1]), 0);
        (crowd.view).for_each_value(values.clone().only(own), |offsets, values| {
            for (offset, value) in offsets.iter().zip(values) {
                if users.get(place) == Some(offset) {
                    (indices[place], place) = (*value as usize, place + 1);
                }
            }
            Ok::<_, bitshelf::Error>(())
        })?;
        Ok(indices)
    }
}

impl Tally {
    fn finish(mut self, step: usize) -> ExactStep {
        ExactStep {
            durations: match step {
                0 => Durations::instant(self.users),
                _ => Durations::of(&mut self.seconds),
            },
            users: self.users,
            open: self.open,
            event: String::new(),
        }
    }
}

/// Adds the counts of other users to `totals`.
pub fn add(totals: &mut [ExactStep], others: &[ExactStep]) {
    for (total, other) in totals
        .iter_mut()
        .zip(others)
        .filter(|it| it.1.users + it.1.open > 0)
    {
        (total.users, total.open) = (total.users + other.users, total.open + other.open);
        total.durations += &other.durations;
    }
}

/// `sums[n]` may hold the sum of 2ⁿ spans. Adding only equals keeps long lists of durations from being
/// copied for each span.
fn add_in_pairs(sums: &Mutex<Vec<Option<Vec<ExactStep>>>>, mut sum: Vec<ExactStep>) {
    for level in 0.. {
        let mut sums = sums.lock();
        if sums.len() == level {
            sums.push(None);
        }
        let Some(other) = sums[level].take() else {
            return sums[level] = Some(sum);
        };
        drop(sums);
        add(&mut sum, &other);
    }
}

/// Adds a roster's users to the tallies. `firsts` has, by place, that of the first step of their group.
fn tally(progress: &Progress, firsts: &[usize], tallies: &mut [Tally]) {
    for same in firsts.chunk_by(usize::eq) {
        tallies[same[0]].users += same.len() as u64;
    }
    let mut takers = vec![0; firsts.len()];
    for (step, took) in progress.took.iter().enumerate().skip(1) {
        // Who goes on cannot be predicted, so this loop has no branch on it.
        let mut len = 0;
        for (place, took) in took.iter().enumerate() {
            takers[len] = place;
            len += usize::from(*took != NEVER);
        }
        let in_time = progress.in_time.iter().enumerate();
        for (place, _) in in_time.filter(|(_, steps)| usize::from(**steps) >= step) {
            tallies[firsts[place] + step].open += u64::from(took[place] == NEVER);
        }
        for place in &takers[..len] {
            let tally = &mut tallies[firsts[*place] + step];
            tally.users += 1;
            tally
                .seconds
                .push(took[*place] as u64 / MICROS_PER_SECOND as u64);
        }
    }
}
