//! Changes to small keys, encoded end to end as the catalog will hold them.
//!
//! In the map of changes a key of a few bits takes 500 bytes, and each commit copies the nodes that
//! it touches. In a pack it takes about 50, and nothing is copied.

use super::merge::{Body, Row};
use crate::base::codec::Encode;
use crate::catalog::rows::Rows;

/// The entry of a removal is empty.
pub struct Pack(Rows);

impl Pack {
    /// The rows must ascend, and take less than 4 GiB.
    pub fn new<'a>(rows: impl Iterator<Item = Row<'a>>) -> Self {
        let (mut bytes, mut entry) = (Vec::new(), Vec::new());
        for Row { key, body } in rows {
            bytes.put_bytes(key);
            bytes.put_bytes(body.encoded(&mut entry).unwrap_or_default());
        }
        Self(Rows::decode(bytes).expect("a pack is small and in order"))
    }

    /// The memory that it takes.
    pub fn weight(&self) -> u64 {
        self.0.weight() as u64
    }

    #[inline]
    pub fn get(&self, key: &[u8], hash: u64) -> Option<Body<'_>> {
        self.0.get(key, hash).map(body)
    }

    /// The rows from the key `first` on.
    pub fn rows_from<'a>(&'a self, first: &[u8]) -> impl Iterator<Item = Row<'a>> + use<'a> {
        (self.0.seek(0, |key| key < first)..self.0.len()).map(|index| {
            let (key, entry) = self.0.fields(index);
            Row {
                key,
                body: body(entry),
            }
        })
    }
}

fn body(entry: &[u8]) -> Body<'_> {
    match entry {
        [] => Body::Removed,
        entry => Body::Encoded(entry),
    }
}
