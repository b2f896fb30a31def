//! Gives each mapped id a number as soon as it appears, and asks the dictionary later.
//!
//! The dictionary is many times faster with large batches, and rows need not wait for it: their
//! bits are gathered by number, and renumbered when they are written. In a database without ids
//! the numbers are the offsets already.

use bitshelf::Transaction;

use super::bits::Bits;
use super::known::Known;
use crate::Result;
use crate::identity::Spellings;
use crate::import::ids::Ids;

/// About what an id costs while the dictionary works on it.
const ALLOTTING_BYTES: usize = 80;

pub struct Roster {
    /// How many numbers the dictionary has been asked about.
    settled: usize,
    /// The offset of each of those, or nothing while every number is its own offset.
    offsets: Vec<u32>,
    /// The ids with the numbers after those.
    waiting: Ids,
    spellings: Spellings,
    budget: usize,
}

impl Roster {
    pub fn new(budget: usize, spellings: Spellings) -> Roster {
        Roster {
            settled: 0,
            offsets: Vec::new(),
            waiting: Ids::default(),
            spellings,
            budget: budget.min(1 << 27),
        }
    }

    /// The number of each id. One that `known` has no room for gets another each time.
    pub fn enrol(&mut self, ids: &Ids, known: &mut Known) -> Vec<u32> {
        known.overhead = size_of_val(&self.offsets[..]);
        // Some have become known while they were queued, and the rest are now in the cache.
        let mut numbers = known.recall(ids);
        for (number, &code) in numbers.iter_mut().zip(&ids.codes) {
            *number = number.checked_sub(1).unwrap_or_else(|| {
                let next = (self.settled + self.waiting.len()) as u32;
                let number = known.number(ids, code, next);
                if number == next {
                    self.waiting.push_from(ids, code);
                }
                number
            });
        }
        numbers
    }

    pub fn is_full(&self) -> bool {
        self.waiting.len() * ALLOTTING_BYTES + self.waiting.bytes() > self.budget
    }

    /// Gets every number its offset.
    pub fn settle(&mut self, tx: &mut Transaction) -> Result<()> {
        let (waiting, mut digits) = (std::mem::take(&mut self.waiting), Vec::new());
        let offsets = self.spellings.allot(tx, waiting.spell(&mut digits))?;
        let numbers = self.settled as u64..(self.settled + offsets.len()) as u64;
        if !self.offsets.is_empty() || !numbers.eq(offsets.iter().copied()) {
            // The dictionary holds no more than 2^32 ids.
            self.offsets
                .extend(self.offsets.len() as u32..self.settled as u32);
            self.offsets
                .extend(offsets.iter().map(|&offset| offset as u32));
        }
        self.settled += offsets.len();
        Ok(())
    }

    /// The offset of a settled number.
    #[inline]
    pub fn offset(&self, number: u64) -> u64 {
        match &self.offsets[..] {
            [] => number,
            offsets => offsets[number as usize].into(),
        }
    }

    /// Turns settled numbers into their offsets.
    pub fn renumber(&self, bits: Bits) -> Bits {
        match &self.offsets[..] {
            [] => bits,
            offsets => bits.map(|number| offsets[number as usize].into()),
        }
    }

    /// Starts again from 0. Every number must be settled, and no longer in use.
    pub fn clear(&mut self) {
        self.offsets = Vec::new();
        self.settled = 0;
    }
}
