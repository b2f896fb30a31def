//! Changes to small keys, encoded end to end as the catalog will hold them.
//!
//! In the map of changes a key of a few bits takes 500 bytes, and each commit copies the nodes that
//! it touches. In a pack it takes about 50, and nothing is copied.

use super::merge::{Record, Value};
use crate::codec::Encode;
use crate::records::Records;

/// The entry of a removal is empty.
pub struct Pack(Records);

impl Pack {
    /// The records must ascend, and take less than 4 GiB.
    pub fn new<'a>(records: impl Iterator<Item = Record<'a>>) -> Self {
        let (mut bytes, mut entry) = (Vec::new(), Vec::new());
        for Record { key, value } in records {
            bytes.put_bytes(key);
            bytes.put_bytes(value.encoded(&mut entry).unwrap_or_default());
        }
        Self(Records::decode(bytes).expect("a pack is small and in order"))
    }

    /// The memory that it takes.
    pub fn weight(&self) -> u64 {
        self.0.weight() as u64
    }

    #[inline]
    pub fn get(&self, key: &[u8], hash: u64) -> Option<Value<'_>> {
        self.0.get(key, hash).map(value)
    }

    /// The records from the key `first` on.
    pub fn records_from<'a>(&'a self, first: &[u8]) -> impl Iterator<Item = Record<'a>> + use<'a> {
        (self.0.seek(0, |key| key < first)..self.0.len()).map(|index| {
            let (key, entry) = self.0.fields(index);
            Record {
                key,
                value: value(entry),
            }
        })
    }
}

fn value(entry: &[u8]) -> Value<'_> {
    match entry {
        [] => Value::Removed,
        entry => Value::Encoded(entry),
    }
}
