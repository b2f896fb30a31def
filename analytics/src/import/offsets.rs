//! Remembers the offsets of mapped ids, so that the dictionary is asked about each id once.
//!
//! Both tables are far larger than the processor's caches. Lookups therefore run over many ids in
//! loops without branches, whose cache misses overlap.

use bitshelf::Transaction;

use super::ids::Ids;
use super::text_table::{STRIDE, TextTable};
use crate::Result;

/// The offsets of the ids seen so far, as many as fit into a budget.
pub(super) struct Offsets {
    /// One more than the offset of each small number, or 0. Untouched pages cost no memory.
    numbers: Vec<u32>,
    texts: TextTable,
}

/// A number's digits, or a text.
enum Name<'a> {
    Digits([u8; 8], u8),
    Text(&'a [u8]),
}

impl AsRef<[u8]> for Name<'_> {
    fn as_ref(&self) -> &[u8] {
        match self {
            Name::Digits(digits, first) => &digits[usize::from(*first)..],
            Name::Text(text) => text,
        }
    }
}

impl Name<'_> {
    fn of_number(mut number: u32) -> Self {
        let first = 7 - number.ilog10() as u8;
        let mut digits = [0; 8];
        for digit in digits.iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
        Name::Digits(digits, first)
    }
}

impl Offsets {
    pub fn new(budget: usize) -> Offsets {
        Offsets {
            numbers: vec![0; (budget / 16).min(10_000_000)],
            texts: TextTable::new(budget),
        }
    }

    /// For each id, one more than its offset, or 0 if that is not remembered.
    pub fn recall(&self, ids: &Ids) -> Vec<u32> {
        let number = |&value: &u64| self.numbers.get(usize::try_from(value).ok()?).copied();
        let mut found: Vec<u32> = ids
            .values
            .iter()
            .map(|value| number(value).unwrap_or(0))
            .collect();
        for texts in ids.texts.chunks(STRIDE) {
            self.texts.fetch(texts);
            for text in texts {
                found[text.row as usize] = self.texts.get(text.hash, ids.bytes(text)).unwrap_or(0);
            }
        }
        found
    }

    /// Asks the dictionary for the offsets of `ids`, and remembers them.
    pub fn allot(&mut self, tx: &mut Transaction, ids: &Ids) -> Result<Vec<u64>> {
        let name = |&value: &u64| match ids.text_of(value) {
            Some(text) => Name::Text(ids.bytes(text)),
            None => Name::of_number(value as u32),
        };
        let offsets = tx.allot(&ids.values.iter().map(name).collect::<Vec<_>>())?;
        let remembered = |offset: u64| u32::try_from(offset + 1).unwrap_or(0);
        for (&value, &offset) in ids.values.iter().zip(&offsets) {
            if let Some(slot) = usize::try_from(value)
                .ok()
                .and_then(|at| self.numbers.get_mut(at))
            {
                *slot = remembered(offset);
            }
        }
        for texts in ids.texts.chunks(STRIDE) {
            self.texts.fetch(texts);
            for text in texts {
                self.texts.insert(
                    text.hash,
                    ids.bytes(text),
                    remembered(offsets[text.row as usize]),
                );
            }
        }
        Ok(offsets)
    }
}
