//! The first entries looked up in a checkpoint, found again by hash and without a lock. On small
//! bitmaps, searching the catalog would cost more than the query.

use std::sync::{Arc, OnceLock};

use crate::bitmap::entry::Entry;
use crate::{Key, Result};

const PLACES: usize = 1024;
/// The places that one key may take.
const WAYS: usize = 4;
/// So that all together hold at most 16 MiB outside the cache.
const MAX_ENTRY_BYTES: u64 = 16 << 10;

pub struct Recent(Box<[Place]>);

/// An entry and the hash of its key.
type Place = OnceLock<(u64, Arc<Entry>)>;

impl Recent {
    pub fn new() -> Self {
        Self((0..PLACES + WAYS).map(|_| OnceLock::new()).collect())
    }

    #[inline]
    pub fn get_or(
        &self,
        key: &Key,
        hash: u64,
        search: impl FnOnce() -> Result<Option<Arc<Entry>>>,
    ) -> Result<Option<Arc<Entry>>> {
        let places = &self.0[hash as usize % PLACES..][..WAYS];
        if let Some((_, entry)) = places
            .iter()
            .map_while(OnceLock::get)
            .find(|(held, entry)| *held == hash && entry.key == *key)
        {
            return Ok(Some(entry.clone()));
        }
        let found = search()?;
        if let Some(entry) = found
            .as_ref()
            .filter(|entry| entry.weight() <= MAX_ENTRY_BYTES)
            && let Some(place) = places.iter().find(|place| place.get().is_none())
        {
            place.get_or_init(|| (hash, entry.clone()));
        }
        Ok(found)
    }
}
