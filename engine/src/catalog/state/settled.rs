//! The layers that no write changes: a checkpoint, and the changes that the next one is writing.

use std::sync::{Arc, OnceLock};

use super::Changes;
use crate::base::BlobId;
use crate::bitmap::ChunkSource;
use crate::bitmap::chunk::Chunk;
use crate::bitmap::entry::{Entry, Slot};
use crate::catalog::checkpoint::Cached;
use crate::catalog::{Checkpoint, Notes};
use crate::{Key, Result};

#[derive(Clone)]
pub struct Settled {
    pub checkpoint: Arc<Checkpoint>,
    pub frozen: Option<Arc<Frozen>>,
}

pub struct Frozen {
    pub changed: Changes,
    /// What the blobs from `first_blob` on will hold.
    pub(super) first_blob: BlobId,
    pub(super) chunks: Vec<Slot>,
    pub version: u64,
    pub removed_at: u64,
    pub notes: Notes,
    pub(super) memory_bytes: u64,
    pub(super) disk_bytes: u64,
    /// The finished checkpoint, left here for whoever next holds the head.
    pub written: OnceLock<Arc<Checkpoint>>,
}

impl Frozen {
    pub fn chunks(&self) -> impl Iterator<Item = (BlobId, &Slot)> {
        (self.first_blob..).zip(&self.chunks)
    }
}

impl Settled {
    pub fn new(checkpoint: Arc<Checkpoint>) -> Self {
        Self {
            checkpoint,
            frozen: None,
        }
    }

    #[inline]
    pub fn entry(&self, key: &Key) -> Result<Option<Arc<Entry>>> {
        match self
            .frozen
            .as_ref()
            .and_then(|frozen| frozen.changed.get(key))
        {
            Some(entry) => Ok(entry),
            None => self.checkpoint.entry(key),
        }
    }

    /// The slot that blob `id` will be written from, if it is not on disk yet.
    pub fn frozen_slot(&self, id: BlobId) -> Option<&Slot> {
        let frozen = self.frozen.as_ref()?;
        frozen
            .chunks
            .get(usize::try_from(id.checked_sub(frozen.first_blob)?).ok()?)
    }

    /// Loads a chunk for a scan, which goes through a key in order. The first scans of a chunk take
    /// it out of the cache when they are done with it, so that the next chunk reuses its memory. New
    /// memory takes as long to get from the system as the chunk takes to read twice.
    pub fn load_for_scan(&self, id: BlobId, is_done: bool) -> Result<Arc<Chunk>> {
        const SCANS_BEFORE_KEEPING: u8 = 2;
        let cache = &self.checkpoint.cache;
        let (chunk, scans) = match cache.get(id) {
            Some(Cached::Chunk(chunk)) => return Ok(chunk),
            Some(Cached::InScan(chunk, _)) if !is_done => return Ok(chunk),
            Some(Cached::InScan(chunk, scans)) => (chunk, scans),
            Some(Cached::Scanned(SCANS_BEFORE_KEEPING..)) => return self.load_uncached(id),
            Some(Cached::Scanned(scans)) => (self.read(id)?, scans),
            Some(Cached::Outline(_) | Cached::Section(..)) | None => (self.read(id)?, 0),
        };
        match is_done {
            true => cache.insert(id, Cached::Scanned(scans + 1)),
            false => cache.insert(id, Cached::InScan(chunk.clone(), scans)),
        }
        Ok(chunk)
    }

    #[cold]
    fn load_uncached(&self, id: BlobId) -> Result<Arc<Chunk>> {
        let chunk = self.read(id)?;
        self.checkpoint.cache_chunk(id, chunk.clone());
        Ok(chunk)
    }

    fn read(&self, id: BlobId) -> Result<Arc<Chunk>> {
        match self.frozen_slot(id) {
            Some(slot) => self.chunk(slot),
            None => self.checkpoint.read_chunk(id).map(Arc::new),
        }
    }
}

impl ChunkSource for Settled {
    #[inline]
    fn load(&self, id: BlobId) -> Result<Arc<Chunk>> {
        let cached = self.checkpoint.cached_chunk(id);
        cached.map_or_else(|| self.load_uncached(id), Ok)
    }
}
