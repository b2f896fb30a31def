//! Writing values.

use std::borrow::Cow;
use std::mem::take;

use crate::api::write::Added;
use crate::apply::Op;
use crate::bitmap::entry::Entry;
use crate::bitmap::sorted;
use crate::query::Plan;
use crate::{Error, Key, KeyKind, Result, Transaction, Values};

/// Items that a long call gathers before it writes them.
const ITEMS_PER_STEP: usize = 1 << 17;

impl Transaction<'_> {
    /// Gives an offset a value, and returns the one that it had. A missing key is created as a key
    /// of values. The key no longer [adds up](crate::KeyInfo::adds_up).
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut tx = db.begin()?;
    /// assert_eq!(tx.set_value("balance", 7, 100)?, None);
    /// assert_eq!(tx.add_value("balance", 7, -30)?, 70);
    /// assert!(tx.add_value("balance", 7, i64::MAX).is_err());
    /// assert_eq!(tx.clear_values("balance", &[7, 8])?, 1);
    /// tx.commit()?;
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn set_value(
        &mut self,
        key: impl Into<Key>,
        offset: u64,
        value: i64,
    ) -> Result<Option<i64>> {
        let key = key.into();
        let old = self.value(&key, offset)?;
        self.set_values(key, &[(offset, value)]).map(|_| old)
    }

    /// Adds to an offset's value, which starts from 0, and returns the new one. A result that is
    /// no `i64` is refused. See [`set_value`](Self::set_value).
    pub fn add_value(&mut self, key: impl Into<Key>, offset: u64, amount: i64) -> Result<i64> {
        let key = key.into();
        let old = self.value(&key, offset)?.unwrap_or(0);
        self.add_values(key, &[(offset, amount)])
            .map(|_| old + amount)
    }

    /// Gives offsets values, in any order, and returns how many changed. Of two values for one
    /// offset, the later counts. See [`Values`].
    pub fn set_values(&mut self, key: impl Into<Key>, items: &[(u64, i64)]) -> Result<u64> {
        let key = key.into().writable()?;
        let items = by_offset(items);
        let last_of_each = items.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
        let (offsets, values): (Vec<_>, Vec<_>) = last_of_each.copied().unzip();
        self.admit(&key, Added::These(&offsets))?;
        self.run(&key, Op::SetValues(offsets.into(), values.into()))
    }

    /// Adds amounts to the values of offsets, in any order, and returns how many changed. If any
    /// result is no `i64`, the call is refused and changes nothing.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.add_values("visits", &[(7, 1), (2, 1), (7, 1)]))?;
    /// assert_eq!(db.snapshot()?.value("visits", 7)?, Some(2));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn add_values(&mut self, key: impl Into<Key>, items: &[(u64, i64)]) -> Result<u64> {
        let key = key.into().writable()?;
        let entry = Entry::or_empty(self.entry_of(&key, KeyKind::Values)?, &key);
        let (offsets, values) = entry.values_plus(&self.state.settled, &by_offset(items))?;
        // Otherwise the write would have to copy the entry.
        drop(entry);
        self.admit(&key, Added::These(&offsets))?;
        self.run(&key, Op::UpdateValues(offsets.into(), values.into()))
    }

    /// Takes away the values of offsets, in any order, and returns how many had one. The key stays,
    /// empty, when its last value goes. See [`set_value`](Self::set_value).
    pub fn clear_values(&mut self, key: impl Into<Key>, offsets: &[u64]) -> Result<u64> {
        let op = Op::ClearValues(sorted::distinct(offsets));
        self.run(&key.into().writable()?, op)
    }

    /// Makes a missing key an empty key of values, so that it can be declared or given an expiry
    /// before its first value. It refuses a key of another kind.
    pub fn create_values(&mut self, key: impl Into<Key>) -> Result<()> {
        self.create(&key.into().writable()?, KeyKind::Values)
    }

    /// Replaces `dest`, which may be an input, with `values`, and returns their number. As with
    /// [`store`](Self::store), the result has no expiry, and belongs to ids if an input does. It
    /// [adds up](crate::KeyInfo::adds_up) if all inputs do. If a total is no `i64`, the call is refused and changes nothing.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut tx = db.begin()?;
    /// tx.set_values("spent:mon", &[(1, 70), (2, 20)])?;
    /// tx.set_value("spent:tue", 1, 50)?;
    /// assert_eq!(tx.store_values("week", bitshelf::Values::glob("spent:*"))?, 2);
    /// assert_eq!(tx.value("week", 1)?, Some(120));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn store_values(&mut self, dest: impl Into<Key>, values: impl Into<Values>) -> Result<u64> {
        let (dest, plan) = (dest.into().writable()?, self.plan_values(values)?);
        plan.check_totals_fit()?;
        self.admit_whole(&dest, None)?;
        self.as_one_call(|tx| {
            tx.delete(&dest)?;
            tx.create_values(&dest)?;
            tx.declare(&dest, plan.per_user())?;
            tx.write_all(&dest, &plan, |value| value)
        })
    }

    /// Multiplies every value of a key, as for a change of unit, and returns how many changed. If
    /// any result is no `i64`, the call is refused and changes nothing.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut tx = db.begin()?;
    /// tx.set_values("price", &[(1, 7), (2, -3)])?;
    /// tx.multiply_values("price", 100)?;
    /// assert!(tx.multiply_values("price", i64::MAX).is_err());
    /// assert_eq!(tx.values_at("price", &[1, 2])?, [Some(700), Some(-300)]);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn multiply_values(&mut self, key: impl Into<Key>, factor: i64) -> Result<u64> {
        let key = key.into().writable()?;
        let mut ends = [self.min_value(&key)?, self.max_value(&key)?]
            .into_iter()
            .flatten();
        if let Some(end) = ends.find(|end| end.checked_mul(factor).is_none()) {
            return Err(Error::invalid(format!(
                "{key} holds {end}, which times {factor} does not fit in 64 bits"
            )));
        }
        let plan = self.plan_values(&key)?;
        self.as_one_call(|tx| tx.write_all(&key, &plan, |value| value * factor))
    }

    /// Writes what `map` makes of each value of `plan`, and returns how many offsets changed.
    fn write_all(&mut self, key: &Key, plan: &Plan, map: impl Fn(i64) -> i64) -> Result<u64> {
        let (mut offsets, mut values, mut changed) = (Vec::new(), Vec::new(), 0);
        let op = match plan.adds_up() {
            true => Op::UpdateValues,
            false => Op::SetValues,
        };
        plan.list_values(|more_offsets, more_values| {
            offsets.extend_from_slice(more_offsets);
            values.extend(more_values.iter().copied().map(&map));
            if offsets.len() >= ITEMS_PER_STEP {
                changed +=
                    self.run(key, op(take(&mut offsets).into(), take(&mut values).into()))?;
            }
            Ok::<_, Error>(())
        })?;
        Ok(changed + self.run(key, op(offsets.into(), values.into()))?)
    }
}

/// The items by ascending offset, equal ones in their own order.
fn by_offset(items: &[(u64, i64)]) -> Cow<'_, [(u64, i64)]> {
    if items.is_sorted_by_key(|(offset, _)| *offset) {
        return items.into();
    }
    let order = sorted::order(items, |(offset, _)| *offset);
    order.into_iter().map(|index| items[index]).collect()
}
