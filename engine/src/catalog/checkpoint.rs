//! Reading one checkpoint, through the cache.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use smallvec::SmallVec;

use super::recent::Recent;
use super::root::FIRST_BLOB;
use super::{Root, Section};
use crate::base::BlobId;
use crate::base::codec::Decoded;
use crate::bitmap::chunk::Chunk;
use crate::bitmap::entry::Entry;
use crate::blobs::{Blobs, ID_END, Weighed};
use crate::catalog::rows;
use crate::{Error, Key, Result};

/// A catalog of fewer sections stays in the processor's caches.
const SECTIONS_NEAR_PROCESSOR: usize = 128;

pub type Loan = crate::blobs::Loan<Cached>;
pub type Cache = crate::blobs::Cache<Cached>;

#[derive(Clone)]
pub enum Cached {
    Chunk(Arc<Chunk>),
    /// A section and its weight, which takes too long to work out each time.
    Section(Arc<Section>, usize),
}

impl Weighed for Cached {
    fn weight(&self) -> usize {
        match self {
            Self::Chunk(chunk) => chunk.bytes(),
            Self::Section(_, weight) => *weight,
        }
    }
}

/// Recent entries take at most this fraction of the budget, out of the part that the cache leaves.
const RECENT_SHARE: u64 = 32;

pub struct Checkpoint {
    pub root: Root,
    pub blobs: Blobs,
    pub cache: Arc<Cache>,
    /// Present while this is the private work of a transaction too large for memory.
    pub(super) staging: Option<Staging>,
    recent: Recent,
    /// The index of a section that is known to be sound.
    last_checked: AtomicUsize,
}

#[derive(Clone)]
pub struct Staging {
    /// The first blob that the root on disk does not reach.
    pub first_blob: BlobId,
    /// Earlier blobs, which can go once the transaction commits.
    pub replaced: Vec<BlobId>,
}

impl Checkpoint {
    /// The one that `blobs` hold.
    pub fn read(blobs: Blobs, cache: Arc<Cache>) -> Result<Self> {
        Ok(Self::new(Root::read(&blobs)?, blobs, cache, None))
    }

    pub fn new(root: Root, blobs: Blobs, cache: Arc<Cache>, staging: Option<Staging>) -> Self {
        Self {
            recent: Recent::new(cache.budget() / RECENT_SHARE),
            last_checked: usize::MAX.into(),
            root,
            blobs,
            cache,
            staging,
        }
    }

    /// The index of the section that would hold `key`. The first also takes the keys before it.
    pub fn section_for(&self, key: &Key) -> usize {
        let sections = &self.root.sections;
        let begun = sections.partition_point(|section| section.first_key <= *key);
        begun.saturating_sub(1)
    }

    /// Checks that the section which would hold `key` can be read.
    pub fn check_section_for(&self, key: &Key) -> Result<()> {
        let index = self.section_for(key);
        if index < self.root.sections.len() && self.last_checked.load(Relaxed) != index {
            self.section(index).map_err(|error| error.in_key(key))?;
            self.last_checked.store(index, Relaxed);
        }
        Ok(())
    }

    pub fn entry(&self, key: &Key) -> Result<Option<Arc<Entry>>> {
        let hash = rows::hash(key.bytes());
        self.recent.get_or(key, hash, || self.search(key, hash))
    }

    #[inline(never)]
    fn search(&self, key: &Key, hash: u64) -> Result<Option<Arc<Entry>>> {
        if self
            .root
            .sections
            .first()
            .is_none_or(|first| *key < first.first_key)
        {
            return Ok(None);
        }
        let index = self.section_for(key);
        let section = self.section(index).map_err(|error| error.in_key(key))?;
        section
            .get(key.bytes(), hash)
            .map(|entry| {
                self.checked(
                    self.root.sections[index].id,
                    section.entry((key.bytes(), entry)),
                )
            })
            .transpose()
    }

    /// Takes each step of a search for many keys before the next, so that their waits for memory
    /// overlap. It reads nothing from the file.
    pub fn prefetch(&self, mut keys: impl Iterator<Item = Key>) {
        const GROUP: usize = 32;
        if self.root.sections.len() < SECTIONS_NEAR_PROCESSOR {
            return;
        }
        loop {
            let keys: SmallVec<[_; GROUP]> = keys.by_ref().take(GROUP).collect();
            let id = |key| self.root.sections[self.section_for(key)].id;
            let ids: SmallVec<[_; GROUP]> = keys.iter().map(id).collect();
            let sections: SmallVec<[_; GROUP]> =
                ids.iter().map(|id| self.cache.peek(*id)).collect();
            for (section, key) in sections.iter().zip(&keys) {
                if let Some(Cached::Section(section, _)) = section {
                    section.prefetch(key.bytes());
                }
            }
            if keys.len() < GROUP {
                return;
            }
        }
    }

    /// The section at `index` in the root.
    pub fn section(&self, index: usize) -> Result<Arc<Section>> {
        let id = self.root.sections[index].id;
        if let Some(Cached::Section(section, _)) = self.cache.get(id) {
            return Ok(section);
        }
        let section = Arc::new(self.read_section(index)?);
        self.cache_section(id, section.clone());
        Ok(section)
    }

    #[inline]
    pub fn cached_chunk(&self, id: BlobId) -> Option<Arc<Chunk>> {
        match self.cache.get(id)? {
            Cached::Chunk(chunk) => Some(chunk),
            Cached::Section(..) => None,
        }
    }

    pub(super) fn cache_section(&self, id: BlobId, section: Arc<Section>) {
        let weight = section.weight();
        self.cache.insert(id, Cached::Section(section, weight));
    }

    pub fn cache_chunk(&self, id: BlobId, chunk: Arc<Chunk>) {
        self.cache.insert(id, Cached::Chunk(chunk));
    }

    pub fn entries(&self, index: usize) -> Result<Vec<Arc<Entry>>> {
        self.checked(self.root.sections[index].id, self.section(index)?.entries())
    }

    pub fn read_section(&self, index: usize) -> Result<Section> {
        let (own, next) = (
            &self.root.sections[index],
            self.root.sections.get(index + 1),
        );
        let section = self
            .blobs
            .get(own.id)
            .and_then(|bytes| self.checked(own.id, Section::decode(bytes)));
        section.map_err(|error| {
            let end = next.map_or("the last".to_owned(), |next| {
                format!("before {}", next.first_key)
            });
            error.losing(&format!("the keys from {} to {end}", own.first_key))
        })
    }

    /// Every blob that the file holds for this checkpoint, the root aside.
    pub fn blob_ids(&self) -> Result<Vec<BlobId>> {
        self.blobs.ids(FIRST_BLOB..self.root.next_blob)
    }

    /// Whether the file holds blobs that no commit has made its own.
    pub fn has_staged_blobs(&self) -> Result<bool> {
        let staged = self.blobs.fingerprints(self.root.next_blob..ID_END, 1)?;
        Ok(!staged.is_empty())
    }

    pub fn check_reaches(&self, serial: u64) -> Result<()> {
        let own = self.root.serial;
        if own >= serial {
            return Ok(());
        }
        let detail =
            format!("it is out of date: it holds checkpoint {own}, and the log tells of {serial}");
        Err(Error::damaged(self.blobs.file().path(), detail))
    }

    /// Whether what is cached for this checkpoint holds for the `later` one too. It does not if the
    /// cache has seen blobs that were never committed, since another process can use their ids again.
    pub fn can_share_cache_with(&self, later: &Root) -> bool {
        self.root.database_id == later.database_id
            && self.root.numbering == later.numbering
            && self.root.serial <= later.serial
            && self.cache.highest_id() < self.root.next_blob
    }

    pub fn read_chunk(&self, id: BlobId) -> Result<Chunk> {
        self.checked(id, Chunk::decode(&self.blobs.get(id)?))
    }

    /// Turns a failure to decode blob `id` into damage.
    pub fn checked<T>(&self, id: BlobId, decoded: Decoded<T>) -> Result<T> {
        decoded.map_err(|_| self.blobs.damaged(id, "is malformed"))
    }
}
