//! Users by a number of days, and stickiness, which counts their active days.

use std::ops::RangeInclusive;

use bitshelf::Expr;

use super::{Reports, Users};
use crate::Result;
use crate::store::History;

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
pub struct Distribution(Vec<u64>);

impl Distribution {
    /// From counts indexed by days, for a range of `length` days.
    pub(super) fn new(mut counts: Vec<u64>, length: usize) -> Distribution {
        counts.resize(length + 1, 0);
        Distribution(counts.split_off(1))
    }

    /// Each number of days with the users who have exactly that many.
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = (u32, u64)> + Clone {
        (1..self.0.len() as u32 + 1).zip(self.0.iter().copied())
    }

    /// The users with `days` days or more.
    pub fn at_least(&self, days: u32) -> u64 {
        self.0.iter().skip(days.saturating_sub(1) as usize).sum()
    }
}

impl Reports<'_> {
    /// Users by the number of days in the range on which they were active.
    pub fn stickiness(&self, event: &str) -> Result<Distribution> {
        let (days, length) = self.day_inputs(&self.history(event)?)?;
        let days: Vec<Expr> = days.into_iter().map(|day| self.narrow(day)).collect();
        Ok(Distribution::new(self.view.histogram(&days)?, length))
    }

    /// The users whose number of active days lies in `days`.
    pub fn stickiness_users(&self, event: &str, days: RangeInclusive<u32>) -> Result<Users> {
        let history = self.history(event)?;
        let (inputs, _) = self.day_inputs(&history)?;
        let at_least = |days: usize| Expr::at_least(days.max(1), inputs.iter().cloned());
        let mut users = at_least(*days.start() as usize);
        if (*days.end() as usize) < inputs.len() {
            users = users - at_least(*days.end() as usize + 1);
        }
        Ok(self.users(&history, users))
    }

    /// The days of the range that have users, and the length of the range.
    fn day_inputs(&self, history: &History) -> Result<(Vec<Expr>, usize)> {
        let range = self.daily_range(&[history])?;
        let days = history
            .days_in(range)?
            .iter()
            .map(|day| Expr::key(&day.key));
        Ok((days.collect(), range.days().count()))
    }
}
