//! One version of the whole database: a checkpoint, and the entries changed since.
//!
//! A state is cheap to clone, and a clone shares everything until it is changed. That is all a
//! snapshot is, and all that rolling a transaction back takes.

mod changes;
mod entries;
mod merge;
mod pack;
mod settled;
mod visit;

use std::sync::{Arc, OnceLock};

use bitshelf_wal::Position;

use changes::Changes;
pub use entries::Entries;
pub use merge::Row;
pub use settled::{Frozen, Settled};

use crate::base::BlobId;
use crate::base::time::Millis;
use crate::bitmap::entry::{Base, Entry, Slot};
use crate::catalog::{Checkpoint, KEYS_TOGETHER, Notes};
use crate::{Key, Result};

#[derive(Clone)]
pub struct State {
    pub settled: Settled,
    pub changed: Changes,
    pub backlog: Backlog,
    /// The last version given to a key.
    pub version: u64,
    /// The version at which a key was last removed or given an expiry, and the same for the changes
    /// that this handle did not make itself.
    pub removed_at: u64,
    pub removed_elsewhere_at: u64,
    pub notes: Notes,
    /// The end of the last log record that this state includes.
    pub log_position: Position,
    /// Orders the states of one process.
    pub sequence: u64,
}

/// What has piled up since the last checkpoint began.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    pub log_bytes: u64,
    /// About how long replay would take.
    pub replay_nanos: u64,
    /// The bytes of the stored keys that have been removed.
    pub removed_bytes: u64,
    /// The bytes of the keys that have been removed or given an expiry, and the earliest time from
    /// which a checkpoint could free some of them.
    pub released_bytes: u64,
    pub released_from: Option<Millis>,
}

impl Backlog {
    fn release(&mut self, entry: &Entry, from: Millis) {
        self.released_bytes += entry.bytes();
        self.released_from = Some(self.released_from.map_or(from, |other| other.min(from)));
    }
}

impl State {
    pub fn new(checkpoint: Checkpoint) -> Self {
        Self {
            version: checkpoint.root.version,
            removed_at: checkpoint.root.removed_at,
            removed_elsewhere_at: checkpoint.root.removed_at,
            notes: checkpoint.root.notes,
            log_position: checkpoint.root.log_position,
            settled: Settled::new(Arc::new(checkpoint)),
            changed: Changes::default(),
            backlog: Backlog::default(),
            sequence: 0,
        }
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty() || self.backlog.log_bytes > 0
    }

    /// The memory held outside the cache.
    pub fn unwritten_bytes(&self) -> u64 {
        let frozen = self.settled.frozen.as_ref();
        self.changed.weight() + frozen.map_or(0, |frozen| frozen.memory_bytes)
    }

    /// About the most disk that checkpoints will take to write all that is unwritten.
    #[inline]
    pub fn unwritten_disk_bytes(&self) -> u64 {
        let frozen = self.settled.frozen.as_ref();
        self.changed.disk_bytes(&self.settled.checkpoint.root)
            + frozen.map_or(0, |frozen| frozen.disk_bytes)
    }

    /// The key's entry, expired or not.
    #[inline]
    pub fn entry(&self, key: &Key) -> Result<Option<Arc<Entry>>> {
        match self.changed.get(key) {
            Some(entry) => Ok(entry),
            None => self.settled.entry(key),
        }
    }

    /// The same for each of `keys`, which among very many is sooner than one by one.
    pub fn entries_of(&self, keys: &[Key]) -> impl Iterator<Item = Result<Option<Arc<Entry>>>> {
        let Settled { checkpoint, frozen } = &self.settled;
        let located = keys
            .chunks(KEYS_TOGETHER)
            .flat_map(|keys| checkpoint.locate(keys));
        keys.iter().zip(located).map(move |(key, located)| {
            let changed = (self.changed.get(key)).or_else(|| frozen.as_ref()?.changed.get(key));
            changed.map_or_else(|| checkpoint.located_entry(key, located), Ok)
        })
    }

    pub fn insert(&mut self, entry: Arc<Entry>) {
        if let Some(expiry) = entry.expires_at {
            self.backlog.release(&entry, expiry);
        }
        self.changed.put(entry.key.clone(), Some(entry));
    }

    /// Returns the entry that the key had, expired or not.
    pub fn remove(&mut self, key: &Key) -> Result<Option<Arc<Entry>>> {
        let settled = self.settled.entry(key)?;
        let is_stored = settled.is_some();
        if let Some(stored) = &settled {
            self.backlog.removed_bytes += stored.bytes();
            self.backlog.release(stored, 0);
        }
        let entry = self.changed.get(key).unwrap_or(settled);
        match entry {
            Some(_) if is_stored => self.changed.put(key.clone(), None),
            Some(_) => self.changed.remove_new(key),
            None => {}
        }
        Ok(entry)
    }

    /// Changes the key's entry in place. One that is missing, or that `is_live` rejects, starts empty.
    pub fn edit<T>(
        &mut self,
        key: &Key,
        is_live: impl Fn(&Entry) -> bool,
        edit: impl FnOnce(&mut Entry, &Settled) -> T,
    ) -> Result<T> {
        let edit = |place: &mut Option<Arc<Entry>>| {
            place.take_if(|entry| !is_live(entry));
            let entry = place.get_or_insert_with(|| Arc::new(Entry::new(key.clone())));
            edit(Arc::make_mut(entry), &self.settled)
        };
        self.changed.edit(key, edit).or_else(|edit| {
            let packed = self.changed.get_packed(key);
            let mut entry = packed.map_or_else(|| self.settled.entry(key), Ok)?;
            let outcome = edit(&mut entry);
            self.changed.put(key.clone(), entry);
            Ok(outcome)
        })
    }

    /// Freezes the changes for a checkpoint to write, and returns them with what they rest on.
    ///
    /// Each unwritten chunk gets its blob id here. Later writes then build on ids alone, and need
    /// no adjusting when the checkpoint is done.
    pub fn seal(&mut self, next_blob: &mut BlobId) -> (Settled, Arc<Frozen>) {
        assert!(self.settled.frozen.is_none(), "one checkpoint at a time");
        let mut changed = std::mem::take(&mut self.changed);
        let (first_blob, mut chunks) = (*next_blob, Vec::new());
        let memory_bytes = changed.weight();
        let disk_bytes = changed.disk_bytes(&self.settled.checkpoint.root);
        self.backlog = Backlog::default();
        let unwritten = changed
            .unpacked()
            .filter(|entry| entry.has_unwritten_chunks());
        for entry in unwritten.cloned().collect::<Vec<_>>() {
            let mut with_blob = |slot: &Slot| {
                if slot.blob().is_some() {
                    return slot.clone();
                }
                let base = Base::Blob(first_blob + chunks.len() as u64);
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
            changed.put(entry.key.clone(), Some(Arc::new(sealed)));
        }
        *next_blob += chunks.len() as u64;
        let frozen = Arc::new(Frozen {
            changed,
            first_blob,
            chunks,
            version: self.version,
            removed_at: self.removed_at,
            notes: self.notes,
            memory_bytes,
            disk_bytes,
            written: OnceLock::new(),
        });
        let base = self.settled.clone();
        self.settled.frozen = Some(frozen.clone());
        (base, frozen)
    }

    /// Swaps the frozen changes for the checkpoint that holds them, if it is done.
    pub fn thaw(&mut self) {
        if let Some(checkpoint) = self
            .settled
            .frozen
            .as_ref()
            .and_then(|frozen| frozen.written.get())
        {
            self.settled = Settled::new(checkpoint.clone());
        }
    }
}
