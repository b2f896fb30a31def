//! `SCAN` cursors. Clients need a number, and a sorted scan resumes from a name, so the server
//! remembers which name each number stands for.
//!
//! A forgotten cursor restarts its scan. That repeats keys, which `SCAN` allows, and misses none.

use std::collections::BTreeMap;

const UNUSED_BYTES: usize = 2 * 1024 * 1024;
const USED_BYTES: usize = 512 * 1024;
const ENTRY_OVERHEAD_BYTES: usize = 64;

pub struct Cursors {
    next: u64,
    unused: Names,
    /// Kept apart, so that a fast scan does not push out the cursor of a slow one. Kept at all
    /// because a client that lost a reply asks again.
    used: Names,
}

impl Default for Cursors {
    /// Numbers start at random, so that an earlier run's are unknown, and fit a JavaScript number.
    fn default() -> Self {
        Self {
            next: fastrand::u64(1 << 40..1 << 52),
            unused: Names::default(),
            used: Names::default(),
        }
    }
}

impl Cursors {
    pub fn issue(&mut self, last_name: &[u8]) -> u64 {
        self.next += 1;
        self.unused.insert(self.next, last_name, UNUSED_BYTES);
        self.next
    }

    /// The name after which the scan goes on.
    pub fn resume(&mut self, cursor: u64) -> Option<Vec<u8>> {
        let name = (self.unused.remove(cursor)).or_else(|| self.used.remove(cursor))?;
        self.used.insert(cursor, &name, USED_BYTES);
        Some(name)
    }
}

#[derive(Default)]
struct Names {
    by_cursor: BTreeMap<u64, Vec<u8>>,
    bytes: usize,
}

impl Names {
    fn insert(&mut self, cursor: u64, name: &[u8], budget: usize) {
        self.bytes += name.len() + ENTRY_OVERHEAD_BYTES;
        self.by_cursor.insert(cursor, name.to_vec());
        while self.bytes > budget
            && let Some(&oldest) = self.by_cursor.keys().next()
        {
            self.remove(oldest);
        }
    }

    fn remove(&mut self, cursor: u64) -> Option<Vec<u8>> {
        let name = self.by_cursor.remove(&cursor)?;
        self.bytes -= name.len() + ENTRY_OVERHEAD_BYTES;
        Some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_scan_outlives_a_fast_one_but_memory_is_bounded() {
        let mut cursors = Cursors::default();
        let (slow, abandoned) = (cursors.issue(b"slow"), cursors.issue(b"abandoned"));
        for _ in 0..20_000 {
            let fast = cursors.issue(&[0; 1000]);
            cursors.resume(fast);
        }
        assert_eq!(cursors.resume(slow).unwrap(), b"slow");
        assert_eq!(cursors.resume(slow).unwrap(), b"slow");
        for _ in 0..20_000 {
            cursors.issue(&[0; 1000]);
        }
        assert_eq!(cursors.resume(abandoned), None);
    }
}
