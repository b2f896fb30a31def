//! Users by a number of days, and stickiness, which counts their active days.

use std::ops::RangeInclusive;

use bitshelf::Expr;

use super::frame::Frame;
use super::part::{Part, add_up};
use super::selection::Selection;
use super::{Reports, Users};
use crate::Result;
use crate::calendar::Span;

/// How many users have each number of days, from one day to the length of the range.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.set_many("login:2025-01-01", &[1, 2, 3])?;
/// db.set_many("login:2025-01-03", &[3])?;
/// let snapshot = db.snapshot()?;
/// let days = bitshelf_analytics::Reports::new(&snapshot)?.stickiness("login")?;
/// assert_eq!(days.rows().collect::<Vec<_>>(), [(1, 2), (2, 1), (3, 0)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Distribution {
    users: Vec<u64>,
    capped: bool,
}

impl Distribution {
    /// From counts indexed by days, from none to all of the range.
    pub(super) fn new(mut counts: Vec<u64>, frame: &Frame) -> Distribution {
        Distribution {
            users: counts.split_off(1),
            capped: frame.is_shortened,
        }
    }

    /// Each number of days with the users who have exactly that many.
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = (u32, u64)> + Clone {
        (1..self.users.len() as u32 + 1).zip(self.users.iter().copied())
    }

    /// The users with `days` days or more.
    pub fn at_least(&self, days: u32) -> u64 {
        self.users
            .iter()
            .skip(days.saturating_sub(1) as usize)
            .sum()
    }

    /// Whether the range starts late because earlier days were dropped. Over all days, each user's
    /// number is then at least the one given here.
    pub fn is_capped(&self) -> bool {
        self.capped
    }
}

impl Reports<'_> {
    /// Users by the number of days in the range on which they were active.
    pub fn stickiness(&self, event: &str) -> Result<Distribution> {
        let events = self.select(event)?;
        let frame = self.daily_frame(&[&events])?;
        let counts = add_up(self.parts(&[&events])?, frame.range.length() + 1, |part| {
            self.histogram(&part, day_inputs(&part, &events, frame.range)?)
        })?;
        Ok(Distribution::new(counts, &frame))
    }

    /// The users whose number of active days lies in `days`.
    pub fn stickiness_users(&self, event: &str, days: RangeInclusive<u32>) -> Result<Users> {
        let events = self.select(event)?;
        let range = self.range_for_days(&events, *days.start())?;
        self.users(&[&events], |part| {
            let inputs = day_inputs(part, &events, range)?;
            let at_least = |days: usize| Expr::at_least(days.max(1), &inputs);
            let users = at_least(*days.start() as usize);
            Ok(match *days.end() as usize {
                most if most < inputs.len() => users - at_least(most + 1),
                _ => users,
            })
        })
    }

    /// The range in which to look for users with `days` days. If too few days are left for anyone
    /// to have as many, "nobody" would be a wrong answer.
    pub(super) fn range_for_days(&self, events: &Selection, days: u32) -> Result<Span> {
        let frame = self.daily_frame(&[events])?;
        let dropped = events.histories().find(|event| !event.lost.is_empty());
        match dropped {
            Some(event) if frame.is_shortened && days as usize > frame.range.length() => {
                Err(event.dropped())
            }
            _ => Ok(frame.range),
        }
    }

    /// At each index, the users of the audience who are in that many of `days`.
    fn histogram(&self, part: &Part, days: Vec<Expr>) -> Result<Vec<u64>> {
        self.view.check_cancelled()?;
        let narrowed = Vec::from_iter(days.into_iter().map(|day| part.narrow(day)));
        Ok(self.view.histogram(&narrowed)?)
    }
}

fn day_inputs(part: &Part, events: &Selection, range: Span) -> Result<Vec<Expr>> {
    let days = part.of(events).days_in(range)?.into_iter();
    Ok(days.map(|(_, users)| users).collect())
}
