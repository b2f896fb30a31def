//! Takes one key of a source to a key of this database.
//!
//! Bits can be added any number of times, and values cannot. So a source's values are also kept
//! apart, as its *share* of the key, and the next merge adds only the difference. A share is
//! declared like any key of users, so forgetting and joining keep it in step.

use bitshelf::{Key, Transaction, Values, View};

use super::users::Translation;
use crate::Result;
use crate::store::details::{Series, total_too_large};
use crate::store::{Settings, keys};

pub struct Carrier<'a> {
    pub source: &'a View,
    pub settings: &'a Settings,
    pub translation: &'a Translation,
    /// The number under which the source's shares are kept.
    pub origin: usize,
    /// Every user that is carried is added to this key too.
    pub segment: Option<Key>,
    /// The rows that are written at a time.
    pub batch_len: usize,
    /// How many keys have been carried.
    pub keys: u64,
}

/// How the values of a key are carried.
pub struct Amounts {
    /// Where the source's share is kept, if it can be merged again.
    pub share: Option<Key>,
    /// What they are multiplied by, to have this database's decimal places.
    pub factor: i64,
}

impl Carrier<'_> {
    /// Returns whether any bit was new.
    pub fn bits(&mut self, tx: &mut Transaction, from: &Key, to: &Key) -> Result<bool> {
        self.settings.declare(tx, to)?;
        let mut added = 0;
        self.for_each_batch(from, |this, offsets| {
            this.translation.apply(tx, offsets, |offset| offset)?;
            added += tx.set_many(to, offsets)?;
            this.note_users(tx, to, || offsets.clone())
        })?;
        Ok(added > 0)
    }

    /// Adds the bits of a key at the same offsets.
    pub fn raw_bits(&mut self, tx: &mut Transaction, key: &Key) -> Result<()> {
        self.for_each_batch(key, |_, offsets| Ok(tx.set_many(key, offsets).map(drop)?))
    }

    /// Returns whether any value changed.
    pub fn values(&mut self, tx: &mut Transaction, key: &Key, amounts: &Amounts) -> Result<bool> {
        let Some(share) = &amounts.share else {
            return self.add(tx, key, &[key], amounts.factor).map(|()| true);
        };
        if tx.info(share)?.is_none() {
            return self
                .add(tx, key, &[key, share], amounts.factor)
                .map(|()| true);
        }
        let present = keys::hidden("scratch:", "share");
        self.add(tx, key, &[&present], amounts.factor)?;
        let has_changed = self.add_difference(tx, key, [share, &present])?;
        match has_changed {
            true => tx.rename(present, share)?,
            false => tx.delete(present)?,
        };
        // Its name may be a user's data, and forgetting deletes only the keys that it empties.
        if tx.count(Values::keys([share]).within(..))? == 0 {
            tx.delete(share)?;
        }
        Ok(has_changed)
    }

    /// Adds the values of the source's `key` to each of `targets`.
    fn add(
        &mut self,
        tx: &mut Transaction,
        key: &Key,
        targets: &[&Key],
        factor: i64,
    ) -> Result<()> {
        self.keys += 1;
        let mut write = |rows: &mut Vec<(u64, i64)>| {
            tx.check_cancelled()?;
            self.translation.apply(tx, rows, |(offset, _)| offset)?;
            for target in targets {
                Series::add(tx, self.settings, (target, true), rows)?;
            }
            self.note_users(tx, key, || rows.drain(..).map(|(user, _)| user).collect())?;
            rows.clear();
            Ok(())
        };
        let mut rows = Vec::new();
        self.source.for_each_value(key, |offsets, values| {
            for (offset, value) in offsets.iter().zip(values) {
                rows.push((
                    *offset,
                    value.checked_mul(factor).ok_or_else(total_too_large)?,
                ));
            }
            if rows.len() >= self.batch_len {
                write(&mut rows)
            } else {
                Ok(())
            }
        })?;
        write(&mut rows)
    }

    /// A user who has left the share keeps a value, of 0 if no one else has given any, since they
    /// keep their bits too.
    fn add_difference(&self, tx: &mut Transaction, key: &Key, shares: [&Key; 2]) -> Result<bool> {
        let (mut next, mut has_changed) = (Some(0), false);
        while let Some(first) = next {
            let users = tx.iter_range(Values::keys(shares).within(..), first..)?;
            let users: Vec<u64> = users.take(self.batch_len).collect::<Result<_, _>>()?;
            next = users.last().and_then(|last| last.checked_add(1));
            let [before, now] = shares.map(|share| tx.values_at(share, &users));
            let mut rows = Vec::new();
            for (user, (before, now)) in users.iter().zip(before?.into_iter().zip(now?)) {
                if before == now {
                    continue;
                }
                let difference = now.unwrap_or(0).checked_sub(before.unwrap_or(0));
                rows.push((*user, difference.ok_or_else(total_too_large)?));
            }
            if !rows.is_empty() {
                Series::add(tx, self.settings, (key, true), &rows)?;
                has_changed = true;
            }
        }
        Ok(has_changed)
    }

    fn for_each_batch(
        &mut self,
        key: &Key,
        mut write: impl FnMut(&Self, &mut Vec<u64>) -> Result<()>,
    ) -> Result<()> {
        self.keys += 1;
        let (mut offsets, mut batch) = (self.source.iter(key)?, Vec::new());
        while let Some(more) = offsets.next_batch()? {
            batch.extend_from_slice(more);
            if batch.len() >= self.batch_len {
                write(self, &mut batch)?;
                batch.clear();
            }
        }
        write(self, &mut batch)
    }

    /// The users of an event's details are in its days too.
    fn note_users(
        &self,
        tx: &mut Transaction,
        key: &Key,
        users: impl FnOnce() -> Vec<u64>,
    ) -> Result<()> {
        if let Some(segment) = self.segment.as_ref().filter(|_| !Series::owns(key)) {
            tx.set_many(segment, &users())?;
        }
        Ok(())
    }
}
