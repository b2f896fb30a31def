//! Offsets on their way from a caller's array into a key.
//!
//! Copying millions of offsets and sorting the copy takes longer than storing them, mostly for the
//! fresh memory. Those that lie close together are gathered in smaller forms, which need no sorting.

use bitshelf::{Key, Transaction};
use bitshelf_analytics::Result;

use crate::checked::before_offsets;

/// With fewer, sorting them is about as quick.
const FEWEST: usize = 1 << 16;
/// The most that offsets lie apart on average, to be kept as one bitset and to be kept in buckets.
const BITSET_GAP: u64 = 32;
const BUCKETS_GAP: u64 = 256;
/// The offsets that a bucket covers. Its bitset stays in a core's cache.
const BUCKET: u64 = 1 << 21;

/// Offsets in any order, which may repeat.
#[derive(Default)]
pub struct Members {
    /// Those that are not dense.
    pub scattered: Vec<u64>,
    /// Each part with the offset from which it counts.
    dense: Vec<(u64, Dense)>,
    highest_dense: Option<u64>,
}

enum Dense {
    Bitset(Vec<u64>),
    /// Distances of less than [`BUCKET`].
    Bucket(Vec<u32>),
}

impl Members {
    /// Adds `numbers` if they are all offsets and lie close together, and says whether it did.
    pub fn add_if_dense<N: Copy + Ord + Into<i128>>(&mut self, numbers: &[N]) -> bool {
        if numbers.len() < FEWEST {
            return false;
        }
        let widen = |(low, high): (N, N), &number: &N| (low.min(number), high.max(number));
        let (low, high) = numbers.iter().fold((numbers[0], numbers[0]), widen);
        let (Ok(low), Ok(high)) = (u64::try_from(low.into()), u64::try_from(high.into())) else {
            return false;
        };
        let first = low / 64 * 64;
        let distances = numbers.iter().map(|&number| number.into() as u64 - first);
        match (high - first) / numbers.len() as u64 {
            ..BITSET_GAP => {
                let mut words = vec![0; ((high - first) / 64) as usize + 1];
                distances.for_each(|distance| mark(&mut words, distance));
                self.dense.push((first, Dense::Bitset(words)));
            }
            BITSET_GAP..BUCKETS_GAP if !numbers.is_sorted() => {
                let count = (high - first) / BUCKET + 1;
                let room = numbers.len() / count as usize * 9 / 8;
                let mut buckets = Vec::from_iter((0..count).map(|_| Vec::with_capacity(room)));
                distances.for_each(|it| buckets[(it / BUCKET) as usize].push((it % BUCKET) as u32));
                let placed = |(at, bucket)| (first + at * BUCKET, Dense::Bucket(bucket));
                self.dense.extend((0..count).zip(buckets).map(placed));
            }
            _ => return false,
        }
        self.highest_dense = self.highest_dense.max(Some(high));
        true
    }

    /// Sets them all, and returns how many were clear.
    pub fn set(mut self, tx: &mut Transaction, key: &Key) -> Result<u64> {
        let highest = || {
            self.scattered
                .iter()
                .copied()
                .chain(self.highest_dense)
                .max()
        };
        before_offsets(tx, key, highest)?;
        // The engine sorts a copy unless each offset is higher than the last.
        self.scattered.dedup();
        let mut changed = tx.set_many(key, &self.scattered)?;
        let (mut words, mut offsets) = (Vec::new(), Vec::new());
        for (first, part) in self.dense {
            changed += match part {
                Dense::Bitset(words) => tx.set_words(key, first / 64, &words)?,
                Dense::Bucket(distances) => {
                    words.resize(BUCKET as usize / 64, 0);
                    distances
                        .into_iter()
                        .for_each(|it| mark(&mut words, it.into()));
                    drain(&mut words, first, &mut offsets);
                    tx.set_many(key, &offsets)?
                }
            };
        }
        Ok(changed)
    }
}

#[inline]
fn mark(words: &mut [u64], bit: u64) {
    words[(bit / 64) as usize] |= 1 << (bit % 64);
}

/// Lists the bits of `words`, counting from `first`, and clears them.
fn drain(words: &mut [u64], first: u64, offsets: &mut Vec<u64>) {
    offsets.clear();
    for (at, word) in (0u64..).zip(words) {
        while *word != 0 {
            offsets.push(first + at * 64 + u64::from(word.trailing_zeros()));
            *word &= *word - 1;
        }
    }
}
