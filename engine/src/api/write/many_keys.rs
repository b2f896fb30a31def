//! Clearing offsets in every key that matches a pattern.

use std::ops::RangeBounds;
use std::sync::Arc;

use crate::base::bounds;
use crate::bitmap::entry::Entry;
use crate::bitmap::page::page_of;
use crate::bitmap::sorted;
use crate::{Key, KeyKind, Result, Space, Transaction, Values, View};

/// Keys that are listed at a time. A listing pins the state that it began with, so a long one would
/// keep in memory what the transaction has since staged.
const KEYS_PER_STEP: usize = 1024;

impl Transaction<'_> {
    /// Clears offsets in every bitmap that matches `pattern`, takes away their values in every such key
    /// of values, and returns how many bits and values went. Hashes and keys that are declared to hold
    /// counters are passed over, and only the keys that change are written.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set_many("tag:beach", &[1, 2, 3])?;
    /// db.set_many("tag:dog", &[3, 4])?;
    /// assert_eq!(db.transaction(|tx| tx.clear_in(bitshelf::Space::MAIN, "tag:*", &[3]))?, 2);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn clear_in(
        &mut self,
        space: Space,
        pattern: impl AsRef<[u8]>,
        offsets: &[u64],
    ) -> Result<u64> {
        let offsets = sorted::distinct(offsets);
        self.in_each_key(space, pattern.as_ref(), |tx, entry| {
            let (held, key, kind) = (tx.held_by(&entry, &offsets)?, entry.key.clone(), entry.kind);
            match kind {
                _ if held.is_empty() => Ok(0),
                KeyKind::Values => tx.clear_values(key, &held),
                _ => tx.clear_many(key, &held),
            }
        })
    }

    /// [`clear_in`](Self::clear_in) for a range of any size.
    pub fn clear_range_in(
        &mut self,
        space: Space,
        pattern: impl AsRef<[u8]>,
        range: impl RangeBounds<u64>,
    ) -> Result<u64> {
        let Some((first, last)) = bounds(range) else {
            return Ok(0);
        };
        self.in_each_key(space, pattern.as_ref(), |tx, entry| {
            let (key, mut cleared) = (&entry.key, 0);
            if entry.kind == KeyKind::Values {
                let mut held = tx.iter_range(Values::from(key).within(..), first..=last)?;
                while let Some(offsets) = held.next_batch()? {
                    cleared += tx.clear_values(key, offsets)?;
                }
            } else if entry.count_between(&tx.state.settled, first, last)? > 0 {
                cleared = tx.clear_range(key, first..=last)?;
            }
            Ok(cleared)
        })
    }

    /// Adds up what `change` returns for each matching key whose offsets stand for single things.
    fn in_each_key(
        &mut self,
        space: Space,
        pattern: &[u8],
        mut change: impl FnMut(&mut Self, Arc<Entry>) -> Result<u64>,
    ) -> Result<u64> {
        Key::in_space(space, "").writable()?;
        self.as_one_call(|tx| {
            let (mut keys, mut total) = (tx.keys(space, pattern), 0);
            loop {
                let entries = std::iter::from_fn(move || keys.next_entry().transpose());
                let entries: Vec<_> = entries.take(KEYS_PER_STEP).collect::<Result<_>>()?;
                let Some(last) = entries.last().map(|entry| entry.key.clone()) else {
                    return Ok(total);
                };
                for entry in entries {
                    let has_counters = entry.per_user.is_some_and(|held| held.bits() > 1);
                    if matches!(entry.kind, KeyKind::Bitmap | KeyKind::Values) && !has_counters {
                        total += change(tx, entry)?;
                    }
                }
                keys = tx.keys(space, pattern).after(last.name());
            }
        })
    }
}

impl View {
    /// Those of some ascending offsets that the entry has. It reads only the chunks that could hold one.
    pub(crate) fn held_by(&self, entry: &Entry, offsets: &[u64]) -> Result<Vec<u64>> {
        let (mut held, Some((first, last))) = (Vec::new(), offsets.first().zip(offsets.last()))
        else {
            return Ok(Vec::new());
        };
        for slot in &entry.slots()[entry.slots_within(page_of(*first), page_of(*last))] {
            let later = &offsets[offsets.partition_point(|it| page_of(*it) < slot.first)..];
            let within = &later[..later.partition_point(|it| page_of(*it) <= slot.last)];
            if !within.is_empty() {
                let (base, mut each) = (entry.base(&self.state.settled, slot)?, within.iter());
                slot.contains_each(&base, within, |is_held| {
                    held.extend(each.next().filter(|_| is_held));
                });
            }
        }
        Ok(held)
    }
}
