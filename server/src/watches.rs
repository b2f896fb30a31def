//! `WATCH`. A key's version shows changes from anywhere: expiry, the embedding program and other
//! processes. It cannot show a missing key that came and went. So clients' writes are counted too,
//! and a missing key counts as changed once another process may have removed any key.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bitshelf::{Key, View};
use parking_lot::Mutex;

use crate::commands::{Failure, Outcome};
use crate::memory::{Lease, Need};

const ENTRY_OVERHEAD_BYTES: usize = 256;

/// The keys that any client watches.
#[derive(Default)]
pub struct Watches {
    keys: Mutex<HashMap<Key, Watched>>,
    /// Spares writers the lock while nobody watches.
    count: AtomicUsize,
}

#[derive(Default)]
struct Watched {
    watchers: usize,
    writes: u64,
}

impl Watches {
    pub fn note_write(&self, key: &Key) {
        if self.count.load(SeqCst) > 0
            && let Some(watched) = self.keys.lock().get_mut(key)
        {
            watched.writes += 1;
        }
    }
}

/// The keys that one client watches, and how each stood when it began to.
pub struct WatchList<'a> {
    all: &'a Watches,
    seen: HashMap<Key, Seen>,
    lease: Lease,
}

struct Seen {
    version: Option<u64>,
    database_version: u64,
    writes: u64,
}

impl<'a> WatchList<'a> {
    pub fn new(all: &'a Watches, lease: Lease) -> Self {
        Self {
            all,
            seen: HashMap::new(),
            lease,
        }
    }

    pub fn add(&mut self, key: Key, view: &View) -> Outcome {
        if self.seen.contains_key(&key) {
            return Ok(());
        }
        let version = view.info(&key)?.map(|info| info.version);
        let bytes = self.lease.bytes() + 2 * key.name().len() + ENTRY_OVERHEAD_BYTES;
        if !self.lease.resize(bytes, Need::Required) {
            return Err(Failure::out_of_memory("these watched keys"));
        }
        let mut keys = self.all.keys.lock();
        let watched = keys.entry(key.clone()).or_default();
        watched.watchers += 1;
        let writes = watched.writes;
        self.all.count.store(keys.len(), SeqCst);
        let database_version = view.version();
        self.seen.insert(
            key,
            Seen {
                version,
                database_version,
                writes,
            },
        );
        Ok(())
    }

    pub fn is_intact(&self, view: &View) -> bitshelf::Result<bool> {
        for (key, seen) in &self.seen {
            let version = view.info(key)?.map(|info| info.version);
            let writes = self.all.keys.lock()[key].writes;
            let may_have_been =
                version.is_none() && view.may_have_lost_keys_since(seen.database_version);
            if (seen.version, seen.writes) != (version, writes) || may_have_been {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn clear(&mut self) {
        for key in std::mem::take(&mut self.seen).into_keys() {
            let mut keys = self.all.keys.lock();
            if let Entry::Occupied(mut watched) = keys.entry(key) {
                watched.get_mut().watchers -= 1;
                if watched.get().watchers == 0 {
                    watched.remove();
                }
            }
            self.all.count.store(keys.len(), SeqCst);
        }
        self.lease.release();
    }
}

impl Drop for WatchList<'_> {
    fn drop(&mut self) {
        self.clear();
    }
}
