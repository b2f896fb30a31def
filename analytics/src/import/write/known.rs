//! Remembers the number that each mapped id was given, for as many ids as fit into a budget.
//!
//! A small integer needs no remembering, since it is its own number. The lowest bit of a number
//! says which of the two it is, its [`Lane`].

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::table::Table;
use crate::import::ids::Ids;

/// With this much memory, numbers and their lane still fit into 32 bits.
const MOST_BYTES: u64 = 1 << 32;

/// How many ids ahead of its look-ups the table fetches.
const AHEAD: usize = 16;

/// Where a number comes from. The bits of each lane are gathered apart, so that both stay dense.
#[derive(Clone, Copy)]
pub enum Lane {
    /// The id itself.
    Own,
    /// Its place in the roster.
    Roster,
}

impl Lane {
    #[inline(always)]
    pub fn number(self, within: u32) -> u32 {
        within << 1 | self as u32
    }
}

pub struct Known {
    /// The integers below this are small. The first ids decide whether any are: scattered over a
    /// wide range, a few would take all the memory of the roster's table of offsets.
    small_end: OnceLock<u64>,
    highest_small: AtomicU32,
    others: Table,
    seed: u64,
    budget: usize,
    /// What the numbers take elsewhere, which counts against the budget too.
    pub overhead: usize,
    is_full: bool,
}

impl Known {
    pub fn new(budget: usize, seed: u64) -> Known {
        Known {
            small_end: OnceLock::new(),
            highest_small: AtomicU32::new(0),
            others: Table::new(),
            seed,
            budget: (budget as u64).clamp(64 << 10, MOST_BYTES) as usize,
            overhead: 0,
            is_full: false,
        }
    }

    /// Forgets the ids of the roster.
    pub fn clear(&mut self) {
        (self.others, self.overhead, self.is_full) = (Table::new(), 0, false);
    }

    pub fn bytes(&self) -> usize {
        self.small_bytes() + self.others.bytes() + self.overhead
    }

    /// What the offsets of the small integers will take.
    fn small_bytes(&self) -> usize {
        self.highest_small.load(Relaxed) as usize * size_of::<u32>()
    }

    /// No small integer is as high as this.
    pub fn room_for_small(&self) -> usize {
        self.budget / size_of::<u32>() / 8 * 7
    }

    /// Whether further ids may find no room.
    pub fn is_full(&self) -> bool {
        self.is_full || self.bytes() > self.budget + self.budget / 8
    }

    /// For each id, one more than its number, or 0 if it has none.
    pub fn recall(&self, ids: &Ids) -> Vec<u32> {
        if ids.len() == 0 {
            return Vec::new();
        }
        let small_end = *self.small_end.get_or_init(|| {
            let room = self.room_for_small() as u64;
            let mut integers = ids.codes.iter().filter(|&&code| ids.text(code).is_none());
            if integers.all(|&code| code < room) {
                room
            } else {
                0
            }
        });
        let own = |&code: &u64| match code < small_end {
            true => Lane::Own.number(code as u32) + 1,
            false => 0,
        };
        let mut found: Vec<u32> = ids.codes.iter().map(own).collect();
        let (lowest, highest) = (found.iter()).fold((u32::MAX, 0), |(lowest, highest), &it| {
            (lowest.min(it), highest.max(it))
        });
        self.highest_small.fetch_max(highest / 2, Relaxed);
        if lowest > 0 {
            return found;
        }
        let fingerprint = |row: usize| ids.fingerprint(ids.codes[row], self.seed);
        for ahead in 0..found.len() + AHEAD {
            if found.get(ahead) == Some(&0) {
                self.others.fetch(fingerprint(ahead));
            }
            if let Some(row) = ahead.checked_sub(AHEAD).filter(|row| found[*row] == 0) {
                found[row] = self
                    .others
                    .get(fingerprint(row))
                    .map_or(0, |number| number + 1);
            }
        }
        found
    }

    /// The number of one of `ids` that is no small integer. If it has none, that is `next`.
    #[inline]
    pub fn number(&mut self, ids: &Ids, code: u64, next: u32) -> u32 {
        let fingerprint = ids.fingerprint(code, self.seed);
        self.others.get(fingerprint).unwrap_or_else(|| {
            let budget = self.budget.saturating_sub(self.small_bytes());
            self.is_full |= !self.others.put(fingerprint, next, budget);
            next
        })
    }
}
