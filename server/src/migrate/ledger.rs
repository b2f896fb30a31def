//! Remembers which keys are copies, so that a later run can tell them from the application's writes.
//!
//! Versions count up across the whole database, and a commit holds the writer lock, so the keys of
//! one commit are a range of versions. A key that is written again leaves its range.

use bitshelf::{Key, KeyInfo, Space, Transaction, View};

use super::identity::Identity;
use crate::Error;

/// The record's first byte. Rows of three little-endian `u64`s follow, oldest first.
const FORMAT: u8 = 1;

pub fn key() -> Key {
    Key::in_space(Space(128), "migrations")
}

/// The keys that one commit copied.
struct Row {
    source: Identity,
    first_version: u64,
    last_version: u64,
}

pub struct Ledger(Vec<Row>);

impl Ledger {
    pub fn load(view: &View) -> Result<Self, Error> {
        let mut format = [0];
        view.read_bytes(key(), 0, &mut format)?;
        if format[0] > FORMAT {
            return Err(Error::NewerLedger);
        }
        let mut ledger = Self(Vec::new());
        ledger.catch_up(view).map(|()| ledger)
    }

    /// Reads the rows that have been added, by this migration or by one in another process.
    pub fn catch_up(&mut self, view: &View) -> Result<(), Error> {
        let start = 1 + (self.0.len() * size_of::<[u64; 3]>()) as u64;
        let end = view.info(key())?.map_or(0, |info| info.byte_len);
        let mut rows = vec![0; end.saturating_sub(start) as usize];
        view.read_bytes(key(), start, &mut rows)?;
        let rows = rows.as_chunks().0.as_chunks().0.iter().map(|words| {
            let [source, first_version, last_version] = words.map(u64::from_le_bytes);
            Row {
                source: Identity(source),
                first_version,
                last_version,
            }
        });
        self.0.extend(rows);
        Ok(())
    }

    /// Notes that `tx` has copied `keys` from `source`.
    pub fn record(
        &mut self,
        tx: &mut Transaction,
        source: Identity,
        keys: &[Key],
    ) -> Result<(), Error> {
        let mut versions = Vec::new();
        for key in keys {
            versions.extend(tx.info(key)?.map(|info| info.version));
        }
        let (Some(&first_version), Some(&last_version)) =
            (versions.iter().min(), versions.iter().max())
        else {
            return Ok(());
        };
        let words = [source.0, first_version, last_version].map(u64::to_le_bytes);
        let end = tx.info(key())?.map_or(1, |info| info.byte_len);
        tx.write_bytes(key(), 0, &[FORMAT])?;
        tx.write_bytes(key(), end, words.as_flattened())?;
        self.catch_up(tx)
    }

    /// The source of a key that is still as it was copied.
    pub fn source_of(&self, key: &KeyInfo) -> Option<Identity> {
        let row = self.last_before(key)?;
        (key.version <= row.last_version).then_some(row.source)
    }

    /// Whether something other than a migration has written the key since the first one.
    pub fn is_newer(&self, key: &KeyInfo) -> bool {
        self.last_before(key)
            .is_some_and(|row| row.last_version < key.version)
    }

    fn last_before(&self, key: &KeyInfo) -> Option<&Row> {
        let begun = |row: &Row| row.first_version <= key.version;
        self.0[..self.0.partition_point(begun)].last()
    }
}
