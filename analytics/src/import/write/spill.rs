//! Sets aside what memory has no room for, in parts that share no id.
//!
//! Read back a part at a time, each id takes the dictionary's time once, and not once for every
//! row. The records lie in a scratch key, so the engine moves them to disk and clears up after a crash.

use std::ops::Range;

use bitshelf::{Key, Transaction, View};

use crate::Result;
use crate::import::ids::mix;
use crate::import::records::Records;

const PARTS: usize = 16;
/// The engine appends soonest at the start of a page.
const PAGE_BYTES: u64 = 8192;

pub struct Spill {
    key: Key,
    len: u64,
    block_bytes: usize,
    /// Seeds the hash, so that a part which is still too large is cut another way.
    round: u64,
    filling: [(Part, Records); PARTS],
    finished: Vec<Part>,
}

/// Where its blocks of records lie in the key.
type Part = Vec<Range<u64>>;

impl Spill {
    pub fn new(key: Key, memory: usize) -> Spill {
        Spill {
            key,
            len: 0,
            block_bytes: (memory / PARTS).clamp(4 << 10, 256 << 10),
            round: 0,
            filling: Default::default(),
            finished: Vec::new(),
        }
    }

    /// Adds the record that `write` appends. Those with one `id` stay together, and in order.
    #[inline]
    pub fn add(
        &mut self,
        tx: &mut Transaction,
        id: u64,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let part = mix(mix(id, 0), self.round) as usize % PARTS;
        self.filling[part].1.push(write);
        match self.filling[part].1.bytes() >= self.block_bytes {
            true => self.write_block(tx, part),
            false => Ok(()),
        }
    }

    fn write_block(&mut self, tx: &mut Transaction, part: usize) -> Result<()> {
        let (part, Records(block)) = &mut self.filling[part];
        if !block.is_empty() {
            let start = self.len.next_multiple_of(PAGE_BYTES);
            tx.write_bytes(&self.key, start, block)?;
            self.len = start + block.len() as u64;
            part.push(start..self.len);
            block.clear();
        }
        Ok(())
    }

    /// Takes out a part. Records added from now on go to new ones. After the last, the key is gone.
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

    pub fn read(&self, view: &View, block: Range<u64>) -> Result<Records> {
        view.check_cancelled()?;
        let mut bytes = vec![0; (block.end - block.start) as usize];
        view.read_bytes(&self.key, block.start, &mut bytes)?;
        Ok(Records(bytes))
    }
}
