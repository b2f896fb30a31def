//! What a database keeps from one import to the next.

use std::hash::{BuildHasher, RandomState};

use bitshelf::{Key, Transaction, View};
use serde::{Deserialize, Serialize};

use super::layout::Kinds;
use crate::Result;
use crate::store::{keys, record};

#[derive(Serialize, Deserialize)]
pub(super) struct Memory {
    /// Seeds the fingerprints of ids, and so the digests of files.
    pub seed: u64,
    pub loads: u64,
    pub kinds: Kinds,
    /// The offset of the first id that was new in the last load, unless anything else has been
    /// written since.
    #[serde(default)]
    pub first_of_last_load: Option<u64>,
    /// Whether an export was loaded that keeps anonymous ids in the column of users.
    #[serde(default)]
    has_bare_anonymous_ids: bool,
}

fn key() -> Key {
    keys::hidden("imports", "")
}

impl Memory {
    /// It must come before any write of the transaction.
    pub fn load(tx: &Transaction) -> Result<Memory> {
        if let Some(mut memory) = record::read_json::<Memory>(tx, &key())? {
            let is_last_write = tx.info(key())?.is_some_and(|it| it.version == tx.version());
            memory.first_of_last_load.take_if(|_| !is_last_write);
            return Ok(memory);
        }
        Ok(Memory {
            seed: RandomState::new().hash_one(()),
            loads: 0,
            kinds: Kinds::default(),
            first_of_last_load: None,
            has_bare_anonymous_ids: false,
        })
    }

    /// It must be the last write of the transaction.
    pub fn save(mut self, tx: &mut Transaction) -> Result<()> {
        self.has_bare_anonymous_ids = self.has_bare_anonymous_ids();
        record::write_json(tx, &key(), &self)
    }

    fn has_bare_anonymous_ids(&self) -> bool {
        self.has_bare_anonymous_ids || self.kinds.presets().any(|it| it.has_bare_anonymous_ids)
    }
}

/// Whether the dictionary may hold anonymous ids without their prefix, as a vendor spelled them.
pub(crate) fn has_bare_anonymous_ids(view: &View) -> Result<bool> {
    let memory = record::read_json::<Memory>(view, &key())?;
    Ok(memory.is_some_and(|memory| memory.has_bare_anonymous_ids()))
}
