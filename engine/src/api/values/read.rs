//! Reading values: by offset, in order, and summed up.

use super::Mean;
use crate::base::error::check_limit;
use crate::bitmap::sorted;
use crate::query::Plan;
use crate::query::values::End;
use crate::{Error, Expr, Key, KeyKind, Membership, Result, Values, View};

/// The most items of [`View::top_values`]. Each thread keeps as many in memory.
const MAX_TOP: u64 = 1_000_000;

impl View {
    /// The value of an offset, if it has one.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.set_value("balance", 7, -250))?;
    /// let view = db.snapshot()?;
    /// assert_eq!(view.value("balance", 7)?, Some(-250));
    /// assert_eq!(view.values_at("balance", &[8, 7])?, [None, Some(-250)]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn value(&self, key: impl Into<Key>, offset: u64) -> Result<Option<i64>> {
        Ok(self.values_at(key, &[offset])?[0])
    }

    /// [`value`](Self::value) for many offsets, in the order asked, much faster.
    pub fn values_at(&self, key: impl Into<Key>, offsets: &[u64]) -> Result<Vec<Option<i64>>> {
        let Some(entry) = self.entry_of(&key.into(), KeyKind::Values)? else {
            return Ok(vec![None; offsets.len()]);
        };
        if offsets.is_sorted() {
            return entry.values_at(&self.state.settled, offsets);
        }
        let order = sorted::order(offsets, |offset| *offset);
        let ascending: Vec<_> = order.iter().map(|index| offsets[*index]).collect();
        let mut found = vec![None; offsets.len()];
        for (index, value) in order
            .iter()
            .zip(entry.values_at(&self.state.settled, &ascending)?)
        {
            found[*index] = value;
        }
        Ok(found)
    }

    /// The sum, which is 0 if there are no values. It cannot overflow. See [`Values`].
    pub fn sum_values(&self, values: impl Into<Values>) -> Result<i128> {
        self.plan_values(values)?.sum_values()
    }

    /// The mean, if there are values. See [`Mean`].
    pub fn mean_value(&self, values: impl Into<Values>) -> Result<Option<Mean>> {
        let values = values.into();
        let (count, sum) = (self.count(values.within(..))?, self.sum_values(values)?);
        Ok((count > 0).then_some(Mean { sum, count }))
    }

    /// The lowest value. Like the calls below, it refuses a total of several keys that is no `i64`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.set_values("score", &[(1, 40), (2, -5), (3, 40), (4, 12)]))?;
    /// let view = db.snapshot()?;
    /// assert_eq!((view.min_value("score")?, view.max_value("score")?), (Some(-5), Some(40)));
    /// assert_eq!(view.quantile("score", 0.5)?, Some(12));
    /// assert_eq!(view.top_values("score", 3)?, [(1, 40), (3, 40), (4, 12)]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn min_value(&self, values: impl Into<Values>) -> Result<Option<i64>> {
        let lowest = self.plan_values(values)?.leading_values(End::Lowest, 1)?;
        Ok(lowest.first().map(|(_, value)| *value))
    }

    /// The highest value. See [`min_value`](Self::min_value).
    pub fn max_value(&self, values: impl Into<Values>) -> Result<Option<i64>> {
        Ok(self.top_values(values, 1)?.first().map(|(_, value)| *value))
    }

    /// The `n` offsets with the highest values, up to a million, and those values. Of equal
    /// values, the lower offset comes first. See [`min_value`](Self::min_value).
    pub fn top_values(&self, values: impl Into<Values>, n: usize) -> Result<Vec<(u64, i64)>> {
        check_limit("the number of top values", n, MAX_TOP)?;
        let plan = self.plan_values(values)?;
        match n {
            0 => Ok(Vec::new()),
            n => plan.leading_values(End::Highest, n),
        }
    }

    /// The lowest value that has at least `share`, from 0 to 1, of all values at or below it. See
    /// [`min_value`](Self::min_value).
    pub fn quantile(&self, values: impl Into<Values>, share: f64) -> Result<Option<i64>> {
        if !(0.0..=1.0).contains(&share) {
            return Err(Error::invalid(format!(
                "a quantile is from 0 to 1, not {share}"
            )));
        }
        let plan = self.plan_values(values)?;
        let (count @ 1.., low, high) = plan.survey_values()? else {
            return Ok(None);
        };
        // In floating point, 0.07 times 100 is a little over 7, but 7 divided by 100 is 0.07.
        let near = ((share * count as f64) as u64).saturating_sub(1).max(1);
        let needed = (near..count).find(|needed| *needed as f64 / count as f64 >= share);
        let rank = needed.unwrap_or(count) - 1;
        plan.select_value(rank, (low, high)).map(Some)
    }

    /// Shows `visit` all offsets that have a value, ascending, and their values, some at a time.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.set_values("score", &[(9, 1), (2, 5)]))?;
    /// db.snapshot()?.for_each_value("score", |offsets, values| {
    ///     assert_eq!((offsets, values), (&[2, 9][..], &[5, 1][..]));
    ///     Ok::<_, bitshelf::Error>(())
    /// })?;
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn for_each_value<E: From<Error>>(
        &self,
        values: impl Into<Values>,
        visit: impl FnMut(&[u64], &[i64]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.plan_values(values)?.list_values(visit)
    }

    /// For each of `values`, its sum in each of `groups`, all in one pass. To narrow the offsets,
    /// narrow the groups: [`Values::only`] is refused here.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4])] { db.set_many(day, users)?; }
    /// use bitshelf::Membership;
    /// db.transaction(|tx| tx.set_values("spent", &[(1, 5), (2, 10), (4, 20)]))?;
    /// let (view, days) = (db.snapshot()?, ["mon".into(), "tue".into()]); // {1, 2, 3}, {2, 3, 4}
    /// assert_eq!(view.sums_by_group(&["spent".into()], &days, Membership::Every)?, [[15, 30]]);
    /// assert_eq!(view.sums_by_group(&["spent".into()], &days, Membership::First)?, [[15, 20]]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn sums_by_group(
        &self,
        values: &[Values],
        groups: &[Expr],
        membership: Membership,
    ) -> Result<Vec<Vec<i128>>> {
        if values.iter().any(|values| values.filter.is_some()) {
            return Err(Error::invalid("sums by group take values without a filter"));
        }
        Plan::of_values(self, values, groups)?.sums_by_group(values.len(), membership)
    }

    pub(super) fn plan_values(&self, values: impl Into<Values>) -> Result<Plan> {
        Plan::of_values(self, &[values.into()], &[])
    }
}
