//! Offsets on their way from a caller's array into a key.

use bitshelf::{Key, Result, Transaction};

/// With fewer, sorting them is about as quick.
const FEWEST_DENSE: usize = 1 << 16;
/// The most that the offsets of a bitset lie apart on average.
const WIDEST_GAP: u64 = 32;

/// Offsets in any order, which may repeat. Those that lie close together are kept as a bitset, which
/// is far smaller than a copy of them and needs no sorting.
#[derive(Default)]
pub struct Members {
    /// Those that are not dense.
    pub scattered: Vec<u64>,
    /// The number of each bitset's first word, and its words.
    bitsets: Vec<(u64, Vec<u64>)>,
    highest_dense: Option<u64>,
}

impl Members {
    /// Adds `numbers` if they are all offsets and lie close together, and says whether it did.
    pub fn add_if_dense<N: Copy + Ord + Into<i128>>(&mut self, numbers: &[N]) -> bool {
        if numbers.len() < FEWEST_DENSE {
            return false;
        }
        let widen = |(low, high): (N, N), &number: &N| (low.min(number), high.max(number));
        let (low, high) = numbers.iter().fold((numbers[0], numbers[0]), widen);
        let (Ok(low), Ok(high)) = (u64::try_from(low.into()), u64::try_from(high.into())) else {
            return false;
        };
        if (high - low) / numbers.len() as u64 >= WIDEST_GAP {
            return false;
        }
        let first = low / 64;
        let mut words = vec![0u64; (high / 64 - first) as usize + 1];
        for offset in numbers.iter().map(|&number| number.into() as u64) {
            words[(offset / 64 - first) as usize] |= 1 << (offset % 64);
        }
        self.bitsets.push((first, words));
        self.highest_dense = self.highest_dense.max(Some(high));
        true
    }

    /// Sets them all, and returns how many were clear.
    pub fn set(mut self, tx: &mut Transaction, key: &Key) -> Result<u64> {
        // A refusal has to come before the first of several writes.
        if let Some(highest) = self.highest_dense {
            tx.check_set(key, highest)?;
        }
        // The engine sorts a copy unless each offset is higher than the last.
        self.scattered.dedup();
        let mut changed = tx.set_many(key, &self.scattered)?;
        for (first, words) in &self.bitsets {
            changed += tx.set_words(key, *first, words)?;
        }
        Ok(changed)
    }
}
