//! The entries of a checkpoint that are looked up most, found again by hash. On small bitmaps,
//! searching the catalog would cost more than the query.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::bitmap::entry::Entry;
use crate::{Key, Result};

const SETS: usize = 256;
/// The places in a set. A key can only be in the set that its hash picks.
const WAYS: usize = 4;
/// In a full set, only one miss in this many replaces an entry. A key that is used often soon gets
/// in, and a pass over many keys leaves most places alone.
const MISSES_PER_REPLACEMENT: u64 = 16;

pub struct Recent {
    sets: Box<[Set]>,
    /// The memory that the entries take, and the most that they may.
    bytes: AtomicU64,
    max_bytes: u64,
}

#[derive(Default)]
struct Set {
    /// The hash of the key in each place, so that a miss takes no lock.
    hashes: [AtomicU64; WAYS],
    misses: AtomicU64,
    entries: [Mutex<Option<Arc<Entry>>>; WAYS],
}

impl Recent {
    pub fn new(max_bytes: u64) -> Self {
        Self {
            sets: (0..SETS).map(|_| Set::default()).collect(),
            bytes: 0.into(),
            max_bytes,
        }
    }

    #[inline]
    pub fn get_or(
        &self,
        key: &Key,
        hash: u64,
        search: impl FnOnce() -> Result<Option<Arc<Entry>>>,
    ) -> Result<Option<Arc<Entry>>> {
        let set = &self.sets[hash as usize % SETS];
        if let Some(way) = set.way_of(hash)
            && let Some(entry) = set.entries[way].lock().as_ref().filter(|it| it.key == *key)
        {
            return Ok(Some(entry.clone()));
        }
        let found = search()?;
        found.iter().for_each(|entry| self.offer(set, hash, entry));
        Ok(found)
    }

    pub fn clear(&self) {
        for set in &self.sets {
            for (hash, place) in set.hashes.iter().zip(&set.entries) {
                let mut place = place.lock();
                if let Some(entry) = place.take() {
                    hash.store(0, Relaxed);
                    self.bytes.fetch_sub(entry.weight(), Relaxed);
                }
            }
        }
    }

    #[inline(never)]
    fn offer(&self, set: &Set, hash: u64, entry: &Arc<Entry>) {
        let misses = set.misses.load(Relaxed) + 1;
        set.misses.store(misses, Relaxed);
        let is_due = misses.is_multiple_of(MISSES_PER_REPLACEMENT);
        let victim = is_due.then_some((misses / MISSES_PER_REPLACEMENT) as usize % WAYS);
        let Some(way) = set.way_of(0).or(victim) else {
            return;
        };
        let mut place = set.entries[way].lock();
        let freed = place.as_ref().map_or(0, |old| old.weight());
        let with_entry =
            |bytes| Some(bytes - freed + entry.weight()).filter(|it| *it <= self.max_bytes);
        if self.bytes.try_update(Relaxed, Relaxed, with_entry).is_ok() {
            *place = Some(entry.clone());
            set.hashes[way].store(hash, Relaxed);
        }
    }
}

impl Set {
    /// The place whose key has this hash. That of an empty place is 0.
    #[inline]
    fn way_of(&self, hash: u64) -> Option<usize> {
        self.hashes.iter().position(|it| it.load(Relaxed) == hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks a key up, and returns whether it had to be searched for.
    fn misses(recent: &Recent, number: u64) -> bool {
        let (key, mut missed) = (Key::new(number.to_string()), false);
        let found = recent.get_or(&key, number.wrapping_mul(0x9e37_79b9_7f4a_7c15), || {
            missed = true;
            Ok(Some(Arc::new(Entry::new(key.clone()))))
        });
        assert_eq!(found.unwrap().unwrap().key, key);
        missed
    }

    #[test]
    fn a_key_in_use_gets_in_after_a_pass_over_many() {
        let recent = Recent::new(u64::MAX);
        assert!((1..50_000).all(|number| misses(&recent, number)));
        assert!((0..MISSES_PER_REPLACEMENT * 2).any(|_| !misses(&recent, 77_777)));
    }

    #[test]
    fn it_stays_within_its_bytes() {
        let recent = Recent::new(10_000);
        assert!((1..50_000).all(|number| misses(&recent, number)));
        let places = recent.sets.iter().flat_map(|set| &set.entries);
        let held: u64 = places
            .filter_map(|it| Some(it.lock().as_ref()?.weight()))
            .sum();
        assert!((5_000..=10_000).contains(&held));
    }
}
