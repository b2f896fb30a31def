//! Gives each mapped id a number as soon as it appears, and asks the dictionary later.
//!
//! The dictionary is many times faster with large batches, and rows need not wait for it: their
//! bits are gathered by number, and renumbered when they are written. In a database without ids
//! the numbers are the offsets already.

use bitshelf::Transaction;

use super::bits::Bits;
use super::ids::Ids;
use super::known::Known;
use crate::Result;

/// About what an id costs while the dictionary works on it.
const ALLOTTING_BYTES: usize = 72;

pub(super) struct Roster {
    /// The offset of each number that the dictionary has been asked about.
    offsets: Vec<u32>,
    /// Whether some number is not its own offset.
    renumbers: bool,
    /// The ids with the numbers after those.
    waiting: Ids,
    budget: usize,
}

impl Roster {
    pub fn new(budget: usize) -> Roster {
        Roster {
            offsets: Vec::new(),
            renumbers: false,
            waiting: Ids::default(),
            budget: budget.min(1 << 27),
        }
    }

    /// The number of each id. One that `known` has no room for gets another each time.
    pub fn enrol(&mut self, ids: &Ids, known: &mut Known) -> Vec<u32> {
        // Some have become known while they were queued, and the rest are now in the cache.
        let mut numbers = known.recall(ids);
        for (row, number) in numbers.iter_mut().enumerate() {
            *number = number.checked_sub(1).unwrap_or_else(|| {
                let next = (self.offsets.len() + self.waiting.values.len()) as u32;
                let number = known.number(ids, row, next);
                if number == next {
                    self.waiting.push_from(ids, row);
                }
                number
            });
        }
        numbers
    }

    pub fn is_full(&self) -> bool {
        self.waiting.values.len() * ALLOTTING_BYTES + self.waiting.text_bytes() > self.budget
    }

    /// Gets every number its offset.
    pub fn settle(&mut self, tx: &mut Transaction) -> Result<()> {
        if !self.waiting.values.is_empty() {
            let (first, offsets) = (self.offsets.len() as u64, tx.allot(&self.waiting.names())?);
            self.renumbers |= !offsets
                .iter()
                .copied()
                .eq(first..first + offsets.len() as u64);
            // The dictionary holds no more than 2^32 ids.
            self.offsets
                .extend(offsets.iter().map(|&offset| offset as u32));
            self.waiting.clear();
        }
        Ok(())
    }

    /// Turns settled numbers into their offsets.
    pub fn renumber(&self, bits: Bits) -> Bits {
        match self.renumbers {
            true => bits.map(|number| self.offsets[number as usize].into()),
            false => bits,
        }
    }

    /// Starts again from 0. Every number must be settled, and no longer in use.
    pub fn clear(&mut self) {
        self.offsets.clear();
        self.renumbers = false;
    }
}
