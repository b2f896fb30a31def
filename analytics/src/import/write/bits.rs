//! Gathers offsets in memory until they are written.

use bitshelf::{Key, Transaction};

use super::known::Lane;
use crate::Result;

/// Offsets that queue up before they go into a bitset. Setting many at once keeps the bitset in the
/// cache, where one bit in each of many bitsets would miss it every time.
const QUEUE: usize = 16_384;

/// The numbers bound for each target.
#[derive(Default)]
pub struct Gathered {
    /// By target and lane.
    targets: Vec<[Bits; 2]>,
    bytes: usize,
}

impl Gathered {
    /// Makes room for this many targets.
    pub fn expect(&mut self, targets: usize) {
        self.targets
            .resize_with(targets.max(self.targets.len()), Default::default);
    }

    #[inline(always)]
    pub fn insert(&mut self, target: u32, lane: usize, number: u64) {
        self.targets[target as usize][lane % 2].insert(number, &mut self.bytes);
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The numbers that any target has in one lane.
    pub fn everyone(&self, lane: Lane) -> Bits {
        let mut everyone = Bits::default();
        (self.targets.iter()).for_each(|lanes| everyone.absorb(&lanes[lane as usize]));
        everyone
    }

    /// The targets that have bits, with their numbers.
    pub fn into_targets(self) -> impl Iterator<Item = (usize, [Bits; 2])> {
        let targets = self.targets.into_iter().enumerate();
        targets.filter(|(_, lanes)| !lanes.iter().all(Bits::is_empty))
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
            match word_of(words, offset) {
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

    pub fn bytes(&self) -> usize {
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
        for &offset in &other.list {
            match word_of(&mut self.words, offset) {
                Some(word) => *word |= 1 << (offset % 64),
                None => self.insert(offset, &mut 0),
            }
        }
    }

    /// An empty one for about as many offsets as `models` have, all below `end`.
    pub fn like(models: [&Bits; 2], end: u64) -> Bits {
        let size: usize = models.iter().map(|it| it.words.len() + it.list.len()).sum();
        let words = Some(end.div_ceil(64) as usize).filter(|words| *words <= 2 * size);
        Bits {
            words: vec![0; words.unwrap_or(0)],
            list: Vec::new(),
        }
    }

    /// Adds what `replace` makes of each offset of `other`.
    #[inline(always)]
    pub fn add_mapped(&mut self, other: &Bits, replace: impl Fn(u64) -> u64) {
        let offsets = ones(other.words.iter().copied()).chain(other.list.iter().copied());
        if self.words.is_empty() {
            return offsets.for_each(|offset| self.list.push(replace(offset)));
        }
        let words = &mut self.words[..];
        (offsets.map(replace))
            .for_each(|offset| words[(offset / 64) as usize] |= 1 << (offset % 64));
    }

    /// Shows `visit` each offset once and in order, some thousand at a time.
    pub fn each_ascending(mut self, mut visit: impl FnMut(&[u64]) -> Result<()>) -> Result<()> {
        self.empty_list();
        let mut offsets = Vec::with_capacity(QUEUE);
        for (words, first) in self.words.chunks(QUEUE / 64).zip((0..).step_by(QUEUE)) {
            offsets.clear();
            ones(words.iter().copied()).for_each(|position| offsets.push(first + position));
            visit(&offsets)?;
        }
        self.list.sort_unstable();
        self.list.dedup();
        self.list.chunks(QUEUE).try_for_each(visit)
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

#[inline(always)]
fn word_of(words: &mut [u64], offset: u64) -> Option<&mut u64> {
    words.get_mut(usize::try_from(offset / 64).unwrap_or(usize::MAX))
}

/// The positions of the bits that are set.
#[inline(always)]
fn ones(words: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    words.zip(0u64..).flat_map(|(mut word, index)| {
        std::iter::from_fn(move || {
            let position = (word != 0).then(|| index * 64 + u64::from(word.trailing_zeros()));
            word &= word.wrapping_sub(1);
            position
        })
    })
}
