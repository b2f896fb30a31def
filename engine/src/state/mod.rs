//! One version of the whole database: a checkpoint, and the entries changed since.
//!
//! A state is cheap to clone, and a clone shares everything until it is changed. That is all a
//! snapshot is, and all that rolling a transaction back takes.

mod entries;
mod stored;

use std::sync::{Arc, OnceLock};

use bitshelf_wal::Position;

pub use entries::Entries;
pub use stored::{Frozen, Stored};

use crate::entry::{Base, Entry, Slot};
use crate::store::{BlobId, Checkpoint};
use crate::{Key, Result};

/// Entries by key. `None` hides an entry of the layers below.
pub type Changes = imbl::OrdMap<Key, Option<Arc<Entry>>>;

#[derive(Clone)]
pub struct State {
    pub stored: Stored,
    changed: Changes,
    pub backlog: Backlog,
    /// The last version given to a key.
    pub version: u64,
    /// The end of the last log record that this state includes.
    pub log_position: Position,
    /// Orders the states of one process.
    pub serial: u64,
}

/// What has piled up since the last checkpoint began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    pub memory_bytes: u64,
    pub log_bytes: u64,
    /// About how long replay would take.
    pub replay_nanos: u64,
}

impl State {
    pub fn new(checkpoint: Checkpoint) -> Self {
        Self {
            version: checkpoint.root.version,
            log_position: checkpoint.root.log_position,
            stored: Stored::new(Arc::new(checkpoint)),
            changed: Changes::new(),
            backlog: Backlog::default(),
            serial: 0,
        }
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty() || self.backlog.log_bytes > 0
    }

    /// The memory held outside the cache.
    pub fn unwritten_bytes(&self) -> u64 {
        self.backlog.memory_bytes
            + self
                .stored
                .frozen
                .as_ref()
                .map_or(0, |frozen| frozen.memory_bytes)
    }

    /// The key's entry, expired or not.
    pub fn entry(&self, key: &Key) -> Result<Option<Arc<Entry>>> {
        match self.changed.get(key) {
            Some(entry) => Ok(entry.clone()),
            None => self.stored.entry(key),
        }
    }

    pub fn insert(&mut self, entry: Arc<Entry>) {
        self.put(entry.key.clone(), Some(entry));
    }

    pub fn remove(&mut self, key: &Key) -> Result<()> {
        if self.stored.entry(key)?.is_some() {
            self.put(key.clone(), None);
        } else if let Some(old) = self.changed.remove(key) {
            self.backlog.memory_bytes -= weight(key.bytes().len(), &old);
        }
        Ok(())
    }

    fn put(&mut self, key: Key, entry: Option<Arc<Entry>>) {
        let len = key.bytes().len();
        self.backlog.memory_bytes += weight(len, &entry);
        if let Some(old) = self.changed.insert(key, entry) {
            self.backlog.memory_bytes -= weight(len, &old);
        }
    }

    /// Changes the key's entry in place. One that is missing, or that `is_live` rejects, starts empty.
    pub fn edit<T>(
        &mut self,
        key: &Key,
        is_live: impl Fn(&Entry) -> bool,
        edit: impl FnOnce(&mut Entry, &Stored) -> T,
    ) -> Result<T> {
        let found = match self.changed.get_mut(key) {
            Some(Some(entry)) if is_live(entry) => {
                let entry = Arc::make_mut(entry);
                self.backlog.memory_bytes -= entry.weight();
                let outcome = edit(entry, &self.stored);
                self.backlog.memory_bytes += entry.weight();
                return Ok(outcome);
            }
            Some(_) => None,
            None => self.stored.entry(key)?.filter(|entry| is_live(entry)),
        };
        let mut entry = found.unwrap_or_else(|| Arc::new(Entry::new(key.clone())));
        let outcome = edit(Arc::make_mut(&mut entry), &self.stored);
        self.insert(entry);
        Ok(outcome)
    }

    /// Freezes the changes for a checkpoint to write, and returns them with what they rest on.
    ///
    /// Each unwritten chunk gets its blob id here. Later writes then build on ids alone, and need
    /// no adjusting when the checkpoint is done.
    pub fn seal(&mut self, next_blob: &mut BlobId) -> (Stored, Arc<Frozen>) {
        assert!(self.stored.frozen.is_none(), "one checkpoint at a time");
        let mut changed = std::mem::take(&mut self.changed);
        let (first_blob, mut chunks) = (*next_blob, Vec::new());
        let unwritten = changed
            .values()
            .flatten()
            .filter(|entry| entry.has_unwritten_chunks());
        for entry in unwritten.cloned().collect::<Vec<_>>() {
            let mut with_blob = |slot: &Slot| {
                if slot.blob().is_some() {
                    return slot.clone();
                }
                let base = Base::Stored(first_blob + chunks.len() as u64);
                chunks.push(slot.clone());
                Slot {
                    base,
                    flips: None,
                    ..*slot
                }
            };
            let mut sealed = Entry::clone(&entry);
            sealed.replace(
                0..entry.slots().len(),
                entry.slots().iter().map(&mut with_blob),
            );
            changed.insert(entry.key.clone(), Some(Arc::new(sealed)));
        }
        *next_blob += chunks.len() as u64;
        let frozen = Arc::new(Frozen {
            changed,
            first_blob,
            chunks,
            version: self.version,
            memory_bytes: std::mem::take(&mut self.backlog).memory_bytes,
            written: OnceLock::new(),
        });
        let base = self.stored.clone();
        self.stored.frozen = Some(frozen.clone());
        (base, frozen)
    }

    /// Swaps the frozen changes for the checkpoint that holds them, if it is done.
    pub fn thaw(&mut self) {
        if let Some(checkpoint) = self
            .stored
            .frozen
            .as_ref()
            .and_then(|frozen| frozen.written.get())
        {
            self.stored = Stored::new(checkpoint.clone());
        }
    }
}

fn weight(key_len: usize, entry: &Option<Arc<Entry>>) -> u64 {
    let removal = size_of::<Key>() * 2 + key_len;
    entry
        .as_ref()
        .map_or(removal as u64, |entry| entry.weight())
}
