//! Remembers the number that each mapped id was given, for as many ids as fit into a budget.

use super::table::{STRIDE, Table};
use super::zeros::Zeros;
use crate::import::ids::Ids;

pub struct Known {
    /// For each small integer id, one more than its number, or 0. The first ids decide whether
    /// there are such: scattered over a wide range, a few would take all the memory.
    integers: Option<Zeros<4>>,
    highest_integer: usize,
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
            integers: None,
            highest_integer: 0,
            others: Table::new(),
            seed,
            budget: budget.max(64 << 10),
            overhead: 0,
            is_full: false,
        }
    }

    pub fn emptied(&self) -> Known {
        Known::new(self.budget, self.seed)
    }

    pub fn bytes(&self) -> usize {
        self.highest_integer * 4 + self.others.bytes() + self.overhead
    }

    /// Whether further ids may find no room.
    pub fn is_full(&self) -> bool {
        self.is_full || self.bytes() > self.budget + self.budget / 8
    }

    /// For each id, one more than its number, or 0 if it has none.
    pub fn recall(&self, ids: &Ids) -> Vec<u32> {
        let integers = self.integers.as_deref().unwrap_or_default();
        let is_small = |code: u64| code < integers.len() as u64;
        // Without a branch on what is read, the cache misses overlap.
        let small = |&code: &u64| match is_small(code) {
            true => u32::from_le_bytes(integers[code as usize]),
            false => 0,
        };
        let mut found: Vec<u32> = ids.codes.iter().map(small).collect();
        if ids
            .codes
            .iter()
            .fold(true, |all, &code| all & is_small(code))
        {
            return found;
        }
        let mut others = Vec::with_capacity(STRIDE);
        for (codes, found) in ids.codes.chunks(STRIDE).zip(found.chunks_mut(STRIDE)) {
            let codes = codes
                .iter()
                .enumerate()
                .filter(|(_, code)| !is_small(**code));
            others.clear();
            others.extend(codes.map(|(row, &code)| (row, ids.fingerprint(code, self.seed))));
            self.others
                .fetch(others.iter().map(|(_, fingerprint)| *fingerprint));
            for &(row, fingerprint) in &others {
                found[row] = self.others.get(fingerprint).map_or(0, |number| number + 1);
            }
        }
        found
    }

    /// The number of one of `ids`. If it has none, that is `next`.
    #[inline]
    pub fn number(&mut self, ids: &Ids, code: u64, next: u32) -> u32 {
        let integers = self.integers.get_or_insert_with(|| {
            let room = self.budget / 4 / 8 * 7;
            let mut integers = ids.codes.iter().filter(|&&code| ids.text(code).is_none());
            let are_small = integers.all(|&code| code < room as u64);
            Zeros::new(if are_small { room } else { 1 })
        });
        if let Some(slot) = usize::try_from(code)
            .ok()
            .and_then(|at| integers.get_mut(at))
        {
            let number = u32::from_le_bytes(*slot).checked_sub(1).unwrap_or(next);
            *slot = (number + 1).to_le_bytes();
            self.highest_integer = self.highest_integer.max(code as usize);
            return number;
        }
        let fingerprint = ids.fingerprint(code, self.seed);
        self.others.get(fingerprint).unwrap_or_else(|| {
            let budget = self.budget.saturating_sub(self.highest_integer * 4);
            self.is_full |= !self.others.put(fingerprint, next, budget);
            next
        })
    }
}
