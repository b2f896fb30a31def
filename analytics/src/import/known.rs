//! Remembers the number that each mapped id was given.
//!
//! Both tables are far larger than the processor's caches. Lookups therefore run over many ids in
//! loops without branches, whose cache misses overlap.

use foldhash::quality::RandomState;

use super::ids::Ids;
use super::text_table::TextTable;
use super::zeros::Zeros;

/// The numbers of the ids seen so far, as many as fit into a budget.
pub(super) struct Known {
    /// One more than the number of each id that is a small integer, or 0.
    integers: Zeros<4>,
    highest_integer: usize,
    texts: TextTable,
    budget: usize,
}

impl Known {
    pub fn new(budget: usize, hasher: RandomState) -> Known {
        Known {
            integers: Zeros::new((budget / 4).clamp(1, 100_000_000)),
            highest_integer: 0,
            budget,
            texts: TextTable::new(hasher),
        }
    }

    /// Integers below this are looked up by their value.
    pub fn integers_end(&self) -> u64 {
        self.integers.len() as u64
    }

    /// Whether some id found no room.
    pub fn is_full(&self) -> bool {
        self.texts.is_full()
    }

    /// For each id, one more than its number, or 0 if it has none.
    pub fn recall(&self, ids: &Ids) -> Vec<u32> {
        let integers = &self.integers[..];
        let integer = |&value: &u64| integers.get(usize::try_from(value).ok()?).copied();
        let found = ids
            .values
            .iter()
            .map(|value| integer(value).map_or(0, u32::from_le_bytes));
        let mut found: Vec<u32> = found.collect();
        self.texts
            .recall(ids, |text, number| found[text.row as usize] = number + 1);
        found
    }

    /// The number of a row's id. If it has none, that is `next`.
    #[inline]
    pub fn number(&mut self, ids: &Ids, row: usize, next: u32) -> u32 {
        if let Some(text) = ids.text_of(ids.values[row]) {
            // Texts keep half the budget even where a few scattered integers have touched it all.
            let budget = self.budget.saturating_sub(self.highest_integer * 2);
            return self.texts.get_or_insert(ids, text, next, budget);
        }
        self.highest_integer = self.highest_integer.max(ids.values[row] as usize);
        let slot = &mut self.integers[ids.values[row] as usize];
        let number = u32::from_le_bytes(*slot).checked_sub(1).unwrap_or(next);
        *slot = (number + 1).to_le_bytes();
        number
    }
}
