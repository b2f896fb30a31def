//! A section of the catalog: neighbouring keys, and what is remembered of their entries.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use crate::Key;
use crate::base::codec::{Decoded, ensure};
use crate::bitmap::entry::Entry;
use crate::catalog::rows::{Fields, Rows};

/// An inline entry shorter than this is decoded on each use: kept, it would take ten times the memory.
const WORTH_KEEPING: usize = 128;

#[derive(Debug, Default)]
pub struct Section {
    rows: Rows,
    /// The indices of the entries that are kept once decoded, in order.
    kept: Vec<(usize, OnceLock<Arc<Entry>>)>,
}

impl Deref for Section {
    type Target = Rows;

    fn deref(&self) -> &Rows {
        &self.rows
    }
}

impl Section {
    pub fn decode(bytes: Vec<u8>) -> Decoded<Self> {
        let (rows, mut kept) = (Rows::decode(bytes)?, Vec::new());
        for index in 0..rows.len() {
            let (_, entry) = rows.fields(index);
            ensure(!entry.is_empty())?;
            kept.extend(is_worth_keeping(entry).then(|| (index, OnceLock::new())));
        }
        Ok(Self { rows, kept })
    }

    /// The memory it takes once every entry has been used.
    pub fn weight(&self) -> usize {
        let decoded = |(index, _): &(usize, _)| 448 + self.fields(*index).1.len() * 6;
        self.rows.weight() + self.kept.iter().map(decoded).sum::<usize>()
    }

    /// Decodes one of its own rows.
    #[inline]
    pub fn entry(&self, (key, entry): Fields<'_>) -> Decoded<Arc<Entry>> {
        let decode = || Ok(Arc::new(Entry::decode(Key::decode(key)?, entry)?));
        if !is_worth_keeping(entry) {
            return decode();
        }
        let at = self
            .kept
            .partition_point(|(index, _)| self.fields(*index).0 < key);
        let place = &self.kept[at].1;
        match place.get() {
            Some(entry) => Ok(entry.clone()),
            None => decode().map(|entry| place.get_or_init(|| entry).clone()),
        }
    }

    pub fn entries(&self) -> Decoded<Vec<Arc<Entry>>> {
        (0..self.len())
            .map(|index| self.entry(self.fields(index)))
            .collect()
    }
}

fn is_worth_keeping(entry: &[u8]) -> bool {
    entry.len() >= WORTH_KEEPING || !Entry::is_encoded_inline(entry)
}
