//! Advisory locks on bytes, kept in memory.

use std::ops::RangeInclusive;

use super::Lock;

/// The byte-range locks of one file, for a file system that has none of its own. Each belongs to a
/// handle, which is any number that the caller picks.
#[derive(Clone, Debug, Default)]
pub struct LockTable(Vec<(u64, RangeInclusive<u64>, Lock)>);

impl LockTable {
    /// Takes a lock, in place of the handle's own on the same bytes; `false` if another is in the way.
    pub fn try_take(&mut self, handle: u64, bytes: RangeInclusive<u64>, lock: Lock) -> bool {
        let is_free = !self.prevents(handle, &bytes, lock);
        if is_free {
            (self.0).retain(|(holder, held, _)| *holder != handle || *held != bytes);
            self.0.push((handle, bytes, lock));
        }
        is_free
    }

    /// Releases the locks of the handle that lie within `bytes`.
    pub fn release(&mut self, handle: u64, bytes: RangeInclusive<u64>) {
        self.0.retain(|(holder, held, _)| {
            *holder != handle || held.start() < bytes.start() || held.end() > bytes.end()
        });
    }

    /// Whether another handle has a lock on any of `bytes`.
    pub fn are_held(&self, handle: u64, bytes: RangeInclusive<u64>) -> bool {
        self.prevents(handle, &bytes, Lock::Exclusive)
    }

    fn prevents(&self, handle: u64, bytes: &RangeInclusive<u64>, wanted: Lock) -> bool {
        self.0.iter().any(|(holder, held, lock)| {
            let overlaps = held.start() <= bytes.end() && bytes.start() <= held.end();
            *holder != handle && overlaps && [*lock, wanted].contains(&Lock::Exclusive)
        })
    }
}
