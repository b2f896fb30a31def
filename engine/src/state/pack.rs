//! Changes to small keys, encoded end to end as the catalog will hold them.
//!
//! In the map of changes a key of a few bits takes 500 bytes, and each commit copies the nodes that
//! it touches. In a pack it takes about 50, and nothing is copied.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::merge::{Record, Value};
use crate::codec::{Decoder, Encode};

pub struct Pack {
    /// Each key and then its entry, which is empty for a removal. Keys ascend.
    bytes: Vec<u8>,
    starts: Vec<usize>,
    /// The same starts, by the hash of the key.
    index: HashTable<usize>,
}

impl Pack {
    pub fn new<'a>(records: impl Iterator<Item = Record<'a>>) -> Self {
        let (mut bytes, mut starts, mut entry) = (Vec::new(), Vec::new(), Vec::new());
        for Record { key, value } in records {
            starts.push(bytes.len());
            bytes.put_bytes(key);
            bytes.put_bytes(value.encoded(&mut entry).unwrap_or_default());
        }
        bytes.shrink_to_fit();
        starts.shrink_to_fit();
        let mut index = HashTable::with_capacity(starts.len());
        let hash = |start: &usize| hash(record_at(&bytes, *start).key);
        for start in &starts {
            index.insert_unique(hash(start), *start, hash);
        }
        Self {
            bytes,
            starts,
            index,
        }
    }

    /// The memory that it takes.
    pub fn weight(&self) -> u64 {
        (self.bytes.len() + size_of_val(&*self.starts) + self.index.allocation_size()) as u64
    }

    /// `hash` is the key's [`hash`].
    #[inline]
    pub fn get(&self, key: &[u8], hash: u64) -> Option<Value<'_>> {
        let record = |start: &usize| record_at(&self.bytes, *start);
        let start = self.index.find(hash, |start| record(start).key == key)?;
        Some(record(start).value)
    }

    /// The records from the key `first` on.
    pub fn records_from<'a>(&'a self, first: &[u8]) -> impl Iterator<Item = Record<'a>> + use<'a> {
        let record = |start: &usize| record_at(&self.bytes, *start);
        let skipped = self
            .starts
            .partition_point(|start| record(start).key < first);
        self.starts[skipped..].iter().map(record)
    }
}

/// Seeded anew in each process, so that no choice of names makes a pack slow.
pub fn hash(key: &[u8]) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    HASHER.hash_one(key)
}

#[inline]
fn record_at(bytes: &[u8], start: usize) -> Record<'_> {
    let mut input = Decoder(&bytes[start..]);
    let mut field = || input.bytes().expect("`new` wrote both fields");
    let key = field();
    let value = match field() {
        [] => Value::Removed,
        entry => Value::Encoded(entry),
    };
    Record { key, value }
}
