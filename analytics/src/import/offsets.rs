//! Remembers the offsets of mapped ids, so that the dictionary is seldom asked about one twice.
//!
//! Both tables are far larger than the processor's caches. Lookups therefore run over many ids in
//! loops without branches, whose cache misses overlap.

use foldhash::quality::RandomState;

use super::ids::Ids;
use super::text_table::TextTable;
use super::zeros::Zeros;

/// The offsets of the ids seen so far, as many as fit into a budget.
pub(super) struct Offsets {
    /// One more than the offset of each small number, or 0.
    numbers: Zeros<4>,
    texts: TextTable,
}

impl Offsets {
    pub fn new(budget: usize, hasher: RandomState) -> Offsets {
        Offsets {
            numbers: Zeros::new((budget / 16).clamp(1, 100_000_000)),
            texts: TextTable::new(budget, hasher),
        }
    }

    /// Numbers below this are looked up by their value.
    pub fn numbers_end(&self) -> u64 {
        self.numbers.len() as u64
    }

    /// For each id, one more than its offset, or 0 if that is not remembered.
    pub fn recall(&self, ids: &Ids) -> Vec<u32> {
        let numbers = &self.numbers[..];
        let number = |&value: &u64| numbers.get(usize::try_from(value).ok()?).copied();
        let found = ids
            .values
            .iter()
            .map(|value| number(value).map_or(0, u32::from_le_bytes));
        let mut found: Vec<u32> = found.collect();
        self.texts
            .recall(ids, |text, offset| found[text.row as usize] = offset + 1);
        found
    }

    pub fn remember(&mut self, ids: &Ids, offsets: &[u64]) {
        let numbers = &mut self.numbers[..];
        for (&value, &offset) in ids.values.iter().zip(offsets) {
            if let Some(slot) = usize::try_from(value)
                .ok()
                .and_then(|at| numbers.get_mut(at))
            {
                *slot = u32::try_from(offset + 1).unwrap_or(0).to_le_bytes();
            }
        }
        self.texts.remember(ids, offsets);
    }
}
