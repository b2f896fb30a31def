//! A block of the catalog: neighbouring keys, each followed by its encoded entry.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::hints::Hints;
use crate::Key;
use crate::codec::{Decoded, Decoder, ensure};
use crate::entry::Entry;

/// An inline entry shorter than this is decoded on each use: kept, it would take ten times the memory.
const WORTH_KEEPING: usize = 40;

#[derive(Debug, Default)]
pub struct Block {
    bytes: Vec<u8>,
    records: Vec<Record>,
    hints: Hints,
}

#[derive(Debug)]
struct Record {
    key: Range<u32>,
    entry: Range<u32>,
    decoded: OnceLock<Arc<Entry>>,
}

impl Block {
    pub fn decode(bytes: Vec<u8>) -> Decoded<Self> {
        let (mut input, mut records) = (Decoder(&bytes), Vec::new());
        let next_field = |input: &mut Decoder<'_>| {
            let len = input.bytes()?.len();
            let end = bytes.len() - input.0.len();
            ensure(len > 0).map(|()| (end - len) as u32..end as u32)
        };
        while !input.is_done() {
            let (key, entry) = (next_field(&mut input)?, next_field(&mut input)?);
            records.push(Record {
                key,
                entry,
                decoded: OnceLock::new(),
            });
        }
        records.shrink_to_fit();
        let mut block = Self {
            bytes,
            records,
            ..Self::default()
        };
        block.hints = Hints::new(block.len(), |index| block.key(index));
        ensure((1..block.len()).all(|index| block.key(index - 1) < block.key(index)))
            .map(|()| block)
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// The memory it takes once every entry has been used.
    pub fn weight(&self) -> usize {
        let kept = self
            .records
            .iter()
            .filter(|record| self.is_worth_keeping(record));
        let decoded: usize = kept.map(|record| 448 + record.entry.len() * 6).sum();
        self.bytes.len() + size_of_val(&*self.records) + self.hints.bytes() + decoded
    }

    pub fn key(&self, index: usize) -> &[u8] {
        self.field(&self.records[index].key)
    }

    pub fn encoded_entry(&self, index: usize) -> &[u8] {
        self.field(&self.records[index].entry)
    }

    /// The index of `key`, or else where it would go.
    pub fn search(&self, key: &[u8]) -> Result<usize, usize> {
        let alike = self.hints.alike(key);
        self.records[alike.clone()]
            .binary_search_by(|record| self.field(&record.key).cmp(key))
            .map(|index| alike.start + index)
            .map_err(|index| alike.start + index)
    }

    /// The index after the keys from `index` on that start with `prefix`.
    pub fn end_of_prefix(&self, index: usize, prefix: &[u8]) -> usize {
        let has_prefix = |record: &Record| self.field(&record.key).starts_with(prefix);
        match &self.records[index..] {
            [.., last] if has_prefix(last) => self.len(),
            later => index + later.partition_point(has_prefix),
        }
    }

    pub fn entry(&self, index: usize) -> Decoded<Arc<Entry>> {
        let record = &self.records[index];
        if let Some(entry) = record.decoded.get() {
            return Ok(entry.clone());
        }
        let entry = Arc::new(Entry::decode(
            Key::decode(self.key(index))?,
            self.encoded_entry(index),
        )?);
        if self.is_worth_keeping(record) {
            record.decoded.get_or_init(|| entry.clone());
        }
        Ok(entry)
    }

    pub fn entries(&self) -> Decoded<Vec<Arc<Entry>>> {
        (0..self.len()).map(|index| self.entry(index)).collect()
    }

    fn is_worth_keeping(&self, record: &Record) -> bool {
        record.entry.len() >= WORTH_KEEPING || !Entry::is_encoded_inline(self.field(&record.entry))
    }

    fn field(&self, range: &Range<u32>) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }
}
