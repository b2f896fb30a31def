//! Sets aside the rows of users that memory has no room for, in parts that share no user.
//!
//! Read back a part at a time, each user takes the dictionary's time once, and not once for every
//! row. The rows lie in a scratch key, so the engine moves them to disk and clears up after a crash.

use std::hash::BuildHasher;
use std::ops::Range;

use bitshelf::{Key, Transaction, View};
use foldhash::quality::FixedState;

use super::tally::Coded;
use super::targets::Targets;
use crate::Result;

const PARTS: usize = 16;
/// The engine appends soonest at the start of a page.
const PAGE_BYTES: u64 = 8192;

/// A row is its targets, the length of its id and the id. Length 0 stands for a small integer.
pub(super) struct Spill {
    key: Key,
    len: u64,
    block_bytes: usize,
    /// Seeds the hash, so that a part which is still too large is cut another way.
    round: u64,
    filling: [(Part, Vec<u8>); PARTS],
    finished: Vec<Part>,
}

/// Where its blocks of rows lie in the key.
type Part = Vec<Range<u64>>;

impl Spill {
    pub fn new(key: Key, memory: usize) -> Spill {
        Spill {
            key,
            len: 0,
            block_bytes: (memory / PARTS).clamp(4 << 10, 512 << 10),
            round: 0,
            filling: Default::default(),
            finished: Vec::new(),
        }
    }

    pub fn add(&mut self, tx: &mut Transaction, rows: &Coded, per_row: usize) -> Result<()> {
        let hasher = FixedState::with_seed(self.round);
        for (&value, targets) in rows
            .ids
            .values
            .iter()
            .zip(rows.targets.chunks_exact(per_row))
        {
            let integer = (value as u32).to_le_bytes();
            let text = rows.ids.text_of(value).map(|text| rows.ids.bytes(text));
            let id = text.unwrap_or(&integer);
            let part = hasher.hash_one(id) as usize % PARTS;
            let block = &mut self.filling[part].1;
            targets
                .iter()
                .for_each(|target| block.extend(target.to_le_bytes()));
            block.extend((text.map_or(0, <[u8]>::len) as u16).to_le_bytes());
            block.extend(id);
            if block.len() >= self.block_bytes {
                self.write_block(tx, part)?;
            }
        }
        Ok(())
    }

    fn write_block(&mut self, tx: &mut Transaction, part: usize) -> Result<()> {
        let (part, block) = &mut self.filling[part];
        if !block.is_empty() {
            let start = self.len.next_multiple_of(PAGE_BYTES);
            tx.write_bytes(&self.key, start, block)?;
            self.len = start + block.len() as u64;
            part.push(start..self.len);
            block.clear();
        }
        Ok(())
    }

    /// Takes out a part. Rows added from now on go to new ones. After the last, the key is gone.
    pub fn next_part(&mut self, tx: &mut Transaction) -> Result<Option<Part>> {
        for part in 0..PARTS {
            self.write_block(tx, part)?;
            let part = std::mem::take(&mut self.filling[part].0);
            self.finished.extend((!part.is_empty()).then_some(part));
        }
        self.round += 1;
        if self.finished.is_empty() {
            tx.delete(&self.key)?;
        }
        Ok(self.finished.pop())
    }

    pub fn read(&self, view: &View, block: Range<u64>, targets: &Targets) -> Result<Coded> {
        let mut bytes = vec![0; (block.end - block.start) as usize];
        view.read_bytes(&self.key, block.start, &mut bytes)?;
        let (mut rest, mut rows) = (&bytes[..], Coded::default());
        let mut take = |len: usize| rest.split_off(..len);
        let word = |bytes: &[u8]| {
            bytes
                .iter()
                .rfold(0, |word, byte| word << 8 | u32::from(*byte))
        };
        while let Some(row) = take(targets.per_row * 4 + 2) {
            let (numbers, len) = row.as_chunks();
            rows.targets
                .extend(numbers.iter().copied().map(u32::from_le_bytes));
            match word(len) as usize {
                0 => rows
                    .ids
                    .push_number(word(take(4).unwrap_or_default()).into()),
                len => rows
                    .ids
                    .push_text(take(len).unwrap_or_default(), &targets.hasher),
            }
        }
        Ok(rows)
    }
}
