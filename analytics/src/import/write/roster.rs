//! Gives each mapped id a number as soon as it appears, and asks the dictionary later.
//!
//! The dictionary is many times faster with large batches, and rows need not wait for it: their
//! bits are gathered by number, and renumbered when they are written.

use bitshelf::Transaction;

use super::bits::Bits;
use super::known::{Known, Lane};
use super::zeros::Zeros;
use crate::Result;
use crate::import::ids::Ids;

/// About what an id costs while the dictionary works on it.
const ALLOTTING_BYTES: usize = 80;

pub struct Roster {
    /// For each small integer id that has been asked about, one more than its offset.
    small: Zeros<4>,
    /// How many places the dictionary has been asked about.
    settled: usize,
    /// The offset of each of those, or nothing while every place is its own offset.
    offsets: Vec<u32>,
    /// The ids in the places after those.
    waiting: Ids,
    /// No offset so far is as high as this.
    end: u64,
    budget: usize,
}

impl Roster {
    pub fn new(known: &Known, budget: usize) -> Roster {
        Roster {
            small: Zeros::new(known.room_for_small()),
            settled: 0,
            offsets: Vec::new(),
            waiting: Ids::default(),
            end: 0,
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
                let next = Lane::Roster.number((self.settled + self.waiting.len()) as u32);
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

    /// Gets every place its offset.
    pub fn settle(&mut self, tx: &mut Transaction) -> Result<()> {
        let (waiting, mut digits) = (std::mem::take(&mut self.waiting), Vec::new());
        let offsets = tx.allot(&waiting.spell(&mut digits))?;
        let places = self.settled as u64..(self.settled + offsets.len()) as u64;
        if !self.offsets.is_empty() || !places.eq(offsets.iter().copied()) {
            // The dictionary holds no more than 2^32 ids.
            self.offsets
                .extend(self.offsets.len() as u32..self.settled as u32);
            self.offsets
                .extend(offsets.iter().map(|&offset| offset as u32));
        }
        self.settled += offsets.len();
        self.note_end(&offsets);
        Ok(())
    }

    /// Gets these small integer ids their offsets. New ones get them in their own order, which the
    /// dictionary stores best, and which keeps neighbours together in every bitmap.
    pub fn settle_small(&mut self, tx: &mut Transaction, ids: Bits) -> Result<()> {
        let (mut batch, most) = (Vec::new(), (self.budget / ALLOTTING_BYTES).max(1024));
        ids.each_ascending(|ids| {
            let small = &self.small[..];
            batch.extend(ids.iter().filter(|id| small[**id as usize] == [0; 4]));
            match batch.len() >= most {
                true => self.allot_small(tx, &mut batch),
                false => Ok(()),
            }
        })?;
        self.allot_small(tx, &mut batch)
    }

    fn allot_small(&mut self, tx: &mut Transaction, ids: &mut Vec<u64>) -> Result<()> {
        let (offsets, small) = (tx.allot_numbers(ids)?, &mut self.small[..]);
        for (id, offset) in ids.drain(..).zip(&offsets) {
            small[id as usize] = (*offset as u32).wrapping_add(1).to_le_bytes();
        }
        self.note_end(&offsets);
        Ok(())
    }

    fn note_end(&mut self, offsets: &[u64]) {
        self.end = (offsets.iter()).fold(self.end, |end, offset| end.max(offset + 1));
    }

    /// Replaces the settled number in the first word of each row with its offset.
    pub fn renumber_rows(&self, rows: &mut [[u8; 4]], width: usize) {
        let small = &self.small[..];
        for word in rows.iter_mut().step_by(width) {
            let number = u32::from_le_bytes(*word);
            let offset = match (number & 1 == Lane::Own as u32, number >> 1) {
                (true, id) => small_offset(small, id.into()),
                (false, place) => self.offset(place.into()),
            };
            *word = (offset as u32).to_le_bytes();
        }
    }

    /// The offsets of the settled numbers of both lanes.
    pub fn renumber(&self, [own, places]: [Bits; 2]) -> Bits {
        if own.is_empty() && self.offsets.is_empty() {
            return places;
        }
        let (mut offsets, small) = (Bits::like([&own, &places], self.end), &self.small[..]);
        offsets.add_mapped(&own, |id| small_offset(small, id));
        offsets.add_mapped(&places, |place| self.offset(place));
        offsets
    }

    #[inline(always)]
    fn offset(&self, place: u64) -> u64 {
        (self.offsets.get(place as usize)).map_or(place, |offset| (*offset).into())
    }

    /// Starts the places again from 0. Each must be settled, and no longer in use.
    pub fn clear(&mut self) {
        self.offsets = Vec::new();
        self.settled = 0;
    }
}

#[inline(always)]
fn small_offset(small: &[[u8; 4]], id: u64) -> u64 {
    u32::from_le_bytes(small[id as usize])
        .wrapping_sub(1)
        .into()
}
