//! A hash table from fingerprints to numbers, within a budget of bytes.
//!
//! It is far larger than the processor's caches. Unlike `HashMap` it can fetch ahead, so that the
//! misses of many look-ups overlap, and a look-up touches one place in memory instead of two.

use super::zeros::Zeros;
use crate::import::ids::Fingerprint;

/// Fingerprints fetched together: few enough that they are still cached when they are looked up.
pub const STRIDE: usize = 128;
const LEAST_SLOTS: usize = 1024;

/// A fingerprint, then one more than its number. A free slot is zeros.
type Slot = [u8; 20];

pub struct Table {
    slots: Zeros<20>,
    count: usize,
}

#[inline(always)]
fn split(slot: &Slot) -> (Fingerprint, Option<u32>) {
    let [fingerprint @ .., a, b, c, d] = *slot;
    let number = u32::from_le_bytes([a, b, c, d]).checked_sub(1);
    (Fingerprint(fingerprint), number)
}

#[inline(always)]
fn home(fingerprint: Fingerprint, slots: usize) -> usize {
    ((u128::from(fingerprint.hash()) * slots as u128) >> 64) as usize
}

impl Table {
    pub fn new() -> Table {
        let slots = Zeros::new(LEAST_SLOTS);
        Table { slots, count: 0 }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }

    /// Brings the slots of up to [`STRIDE`] fingerprints into the cache. No branch depends on what
    /// is read, so the processor has all the reads under way at once.
    #[inline]
    pub fn fetch(&self, fingerprints: impl Iterator<Item = Fingerprint>) {
        let (slots, mut touched) = (&self.slots[..], 0);
        for fingerprint in fingerprints {
            let at = home(fingerprint, slots.len());
            touched ^= slots[at][0] ^ slots[(at + 2).min(slots.len() - 1)][19];
        }
        std::hint::black_box(touched);
    }

    #[inline]
    pub fn get(&self, fingerprint: Fingerprint) -> Option<u32> {
        self.probe(fingerprint).1
    }

    /// The slot where a fingerprint is or belongs, and its number if it is there.
    #[inline]
    fn probe(&self, fingerprint: Fingerprint) -> (usize, Option<u32>) {
        let slots = &self.slots[..];
        let mut at = home(fingerprint, slots.len());
        loop {
            let (held, number) = split(&slots[at]);
            if held == fingerprint || number.is_none() {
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
        let (at, before) = self.probe(fingerprint);
        if before.is_none() && self.count * 4 >= self.slots.len() * 3 {
            return false;
        }
        self.slots[at][..16].copy_from_slice(&fingerprint.0);
        self.slots[at][16..].copy_from_slice(&(number + 1).to_le_bytes());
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
            for slot in old.iter().filter(|slot| split(slot).1.is_some()) {
                let (at, _) = self.probe(split(slot).0);
                self.slots[at] = *slot;
            }
        }
    }
}
