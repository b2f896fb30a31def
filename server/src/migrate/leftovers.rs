//! Finds the copies of keys that the source has deleted since an earlier run.

use std::collections::HashSet;

use bitshelf::{Key, Space, View};
use xxhash_rust::xxh3::xxh3_64;

use super::ledger::Ledger;

pub struct Leftovers {
    source: u64,
    /// Hashes of the source's names; a collision only spares a key. A first run needs none.
    seen: Option<HashSet<u64>>,
}

impl Leftovers {
    pub fn new(ledger: &Ledger, source: u64) -> Self {
        let seen = ledger.has_copied_from(source).then(HashSet::new);
        Self { source, seen }
    }

    /// Notes that the source has a string of this name.
    pub fn see(&mut self, name: &[u8]) {
        if let Some(seen) = &mut self.seen {
            seen.insert(xxh3_64(name));
        }
    }

    /// The untouched copies, among the matches of `glob`, that a whole scan did not see.
    pub fn find(
        &self,
        view: &View,
        ledger: &Ledger,
        space: Space,
        glob: &[u8],
    ) -> bitshelf::Result<Vec<Key>> {
        let mut found = Vec::new();
        let Some(seen) = &self.seen else {
            return Ok(found);
        };
        for entry in view.keys(space, glob) {
            let (key, info) = entry?;
            if ledger.source_of(&info) == Some(self.source) && !seen.contains(&xxh3_64(key.name()))
            {
                found.push(key);
            }
        }
        Ok(found)
    }
}
