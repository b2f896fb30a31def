//! Gathers offsets in memory until they are written.

use bitshelf::{Key, Transaction};

use super::targets::NO_TARGET;
use crate::Result;

/// The offsets bound for each target.
#[derive(Default)]
pub(super) struct Gathered {
    /// By target number.
    pub targets: Vec<Bits>,
    pub everyone: Bits,
    bytes: usize,
}

impl Gathered {
    /// Makes room for this many targets.
    pub fn expect(&mut self, targets: usize) {
        self.targets.resize_with(targets, Bits::default);
    }

    #[inline]
    pub fn insert(&mut self, targets: &[u32], offset: u64) {
        for &target in targets.iter().filter(|&&target| target != NO_TARGET) {
            self.targets[target as usize].insert(offset, &mut self.bytes);
        }
        self.everyone.insert(offset, &mut self.bytes);
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// A plain bitset for the low offsets, as far up as they are dense, and a list for the rest.
#[derive(Default)]
pub(super) struct Bits {
    words: Vec<u64>,
    rest: Vec<u64>,
}

impl Bits {
    /// Adds an offset, and to `bytes` any memory that this takes.
    #[inline]
    fn insert(&mut self, offset: u64, bytes: &mut usize) {
        match usize::try_from(offset / 64)
            .ok()
            .and_then(|word| self.words.get_mut(word))
        {
            Some(word) => *word |= 1 << (offset % 64),
            None => {
                self.rest.push(offset);
                if self.rest.len() >= self.rest.capacity() {
                    self.make_room(bytes);
                }
            }
        }
    }

    /// Widens the bitset if that takes little more memory than a longer list.
    #[cold]
    fn make_room(&mut self, bytes: &mut usize) {
        let before = self.bytes();
        let words = self.rest.iter().max().map_or(0, |last| last / 64 + 1);
        if words <= (self.words.len() + self.rest.len() * 4) as u64 {
            // Mapped offsets keep rising as new users appear.
            let words = words as usize * 5 / 4;
            self.words.reserve_exact(words - self.words.len());
            self.words.resize(words, 0);
            for offset in std::mem::take(&mut self.rest) {
                self.words[(offset / 64) as usize] |= 1 << (offset % 64);
            }
        }
        self.rest.reserve_exact(self.rest.len().max(16));
        *bytes = (*bytes + self.bytes()).saturating_sub(before);
    }

    fn bytes(&self) -> usize {
        (self.words.capacity() + self.rest.capacity()) * 8
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty() && self.rest.is_empty()
    }

    pub fn write(self, tx: &mut Transaction, key: &Key) -> Result<()> {
        if let Some(last) = self.words.iter().rposition(|&word| word != 0) {
            tx.set_words(key, 0, &self.words[..=last])?;
        }
        if !self.rest.is_empty() {
            tx.set_many(key, &self.rest)?;
        }
        Ok(())
    }
}
