//! A hash table from fingerprints to numbers, within a budget of bytes.
//!
//! It is far larger than the processor's caches. Unlike `HashMap` it can fetch ahead, so that the
//! misses of many look-ups overlap, and a look-up touches one place in memory instead of two.

use bitshelf::words::prefetch;

use super::zeros::Zeros;
use crate::import::ids::Fingerprint;

const LEAST_SLOTS: usize = 1024;

/// A fingerprint, of whose 128 bits the lowest 32 give way to one more than its number. A free slot
/// is zeros. No slot lies across two cache lines.
type Slot = [u8; 16];

pub struct Table {
    slots: Zeros<16>,
    count: usize,
}

/// What a slot holds of a fingerprint.
#[inline(always)]
fn kept(fingerprint: Slot) -> u128 {
    u128::from_le_bytes(fingerprint) & !u128::from(u32::MAX)
}

#[inline(always)]
fn number_in(slot: Slot) -> Option<u32> {
    (u128::from_le_bytes(slot) as u32).checked_sub(1)
}

#[inline(always)]
fn home(kept: u128, slots: usize) -> usize {
    ((u128::from(kept as u64) * slots as u128) >> 64) as usize
}

impl Table {
    pub fn new() -> Table {
        let slots = Zeros::new(LEAST_SLOTS);
        Table { slots, count: 0 }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }

    /// Asks for the memory that a later look-up of this fingerprint will most likely read.
    #[inline(always)]
    pub fn fetch(&self, fingerprint: Fingerprint) {
        let slots = &self.slots[..];
        let first = slots
            .as_ptr()
            .wrapping_add(home(kept(fingerprint.0), slots.len()));
        prefetch(first);
        prefetch(first.wrapping_add(1));
    }

    #[inline]
    pub fn get(&self, fingerprint: Fingerprint) -> Option<u32> {
        self.probe(kept(fingerprint.0)).1
    }

    /// The slot where a fingerprint is or belongs, and its number if it is there.
    #[inline]
    fn probe(&self, wanted: u128) -> (usize, Option<u32>) {
        let slots = &self.slots[..];
        let mut at = home(wanted, slots.len());
        loop {
            let number = number_in(slots[at]);
            if (kept(slots[at]) == wanted) | number.is_none() {
                return (at, number);
            }
            at = if at + 1 == slots.len() { 0 } else { at + 1 };
        }
    }

    /// Sets a number below `u32::MAX`. Returns false if there is no room.
    #[inline]
    pub fn put(&mut self, fingerprint: Fingerprint, number: u32, budget: usize) -> bool {
        if self.count * 8 >= self.slots.len() * 5 {
            self.grow(budget);
        }
        let (at, before) = self.probe(kept(fingerprint.0));
        if before.is_none() && self.count * 4 >= self.slots.len() * 3 {
            return false;
        }
        self.slots[at] = (kept(fingerprint.0) | u128::from(number + 1)).to_le_bytes();
        self.count += usize::from(before.is_none());
        true
    }

    /// Grows in steps of eight that end at the whole budget, so that the old and the new table
    /// together exceed it by little.
    fn grow(&mut self, budget: usize) {
        let (mut length, least) = (budget / size_of::<Slot>(), self.slots.len() * 3 / 2);
        while length / 8 > least {
            length /= 8;
        }
        if length > least {
            let old = std::mem::replace(&mut self.slots, Zeros::new(length));
            for slot in old.iter().filter(|slot| number_in(**slot).is_some()) {
                let (at, _) = self.probe(kept(*slot));
                self.slots[at] = *slot;
            }
        }
    }
}
