//! Gathers offsets in memory until they are written.

use bitshelf::{Key, Transaction};

use crate::Result;
use crate::import::details;

/// Offsets that queue up before they go into a bitset. Setting many at once keeps the bitset in the
/// cache, where one bit in each of many bitsets would miss it every time.
const QUEUE: usize = 16_384;

/// The offsets bound for each target.
#[derive(Default)]
pub struct Gathered {
    /// By target number.
    pub targets: Vec<Bits>,
    pub details: details::Gathered,
    bytes: usize,
}

impl Gathered {
    /// Makes room for this many targets.
    pub fn expect(&mut self, targets: usize) {
        self.targets
            .resize_with(targets.max(self.targets.len()), Bits::default);
    }

    #[inline(always)]
    pub fn insert(&mut self, target: u32, offset: u64) {
        self.targets[target as usize].insert(offset, &mut self.bytes);
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.details.bytes()
    }
}

/// A list of offsets, which is emptied into a plain bitset once they are dense enough.
#[derive(Default)]
pub struct Bits {
    words: Vec<u64>,
    list: Vec<u64>,
}

impl Bits {
    /// Adds an offset, and to `bytes` any memory that this takes.
    #[inline(always)]
    fn insert(&mut self, offset: u64, bytes: &mut usize) {
        if self.list.len() == self.list.capacity() {
            let before = self.bytes();
            self.make_room();
            *bytes = (*bytes + self.bytes()).saturating_sub(before);
        }
        self.list.push(offset);
    }

    #[inline(never)]
    fn make_room(&mut self) {
        self.empty_list();
        // A queue longer than a quarter of its bitset would be mostly a waste of memory.
        let queue = (self.words.len() / 4).clamp(4, QUEUE);
        self.list.shrink_to(queue);
        self.list.reserve_exact(self.list.len().max(queue));
    }

    /// Moves what it can into the bitset, widening that if it takes little more memory.
    fn empty_list(&mut self) {
        let (words, mut needed) = (&mut self.words[..], 0);
        let (list, mut left) = (&mut self.list[..], 0);
        for index in 0..list.len() {
            let offset = list[index];
            match words.get_mut(usize::try_from(offset / 64).unwrap_or(usize::MAX)) {
                Some(word) => *word |= 1 << (offset % 64),
                None => {
                    needed = needed.max(offset / 64 + 1);
                    (list[left], left) = (offset, left + 1);
                }
            }
        }
        self.list.truncate(left);
        if needed > 0 && needed <= (self.words.len() + self.list.len() * 2) as u64 {
            // Mapped offsets keep rising as new users appear.
            let length = needed as usize * 9 / 8;
            self.words.reserve_exact(length - self.words.len());
            self.words.resize(length, 0);
            self.empty_list();
        }
    }

    fn bytes(&self) -> usize {
        (self.words.capacity() + self.list.capacity()) * 8
    }

    /// Adds the offsets of `other`.
    pub fn absorb(&mut self, other: &Bits) {
        self.words
            .resize(self.words.len().max(other.words.len()), 0);
        self.words
            .iter_mut()
            .zip(&other.words)
            .for_each(|(word, other)| *word |= other);
        other
            .list
            .iter()
            .for_each(|&offset| self.insert(offset, &mut 0));
    }

    /// The same with each offset replaced.
    pub fn map(self, replace: impl Fn(u64) -> u64) -> Bits {
        let mut mapped = Bits::default();
        for (mut word, first) in self.words.into_iter().zip((0..).step_by(64)) {
            while word != 0 {
                mapped.insert(replace(first + u64::from(word.trailing_zeros())), &mut 0);
                word &= word - 1;
            }
        }
        for offset in self.list {
            mapped.insert(replace(offset), &mut 0);
        }
        mapped
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty() && self.list.is_empty()
    }

    pub fn write(mut self, tx: &mut Transaction, key: &Key) -> Result<()> {
        self.empty_list();
        if let Some(first) = self.words.iter().position(|&word| word != 0) {
            tx.set_words(key, first as u64, &self.words[first..])?;
        }
        if !self.list.is_empty() {
            tx.set_many(key, &self.list)?;
        }
        Ok(())
    }
}
