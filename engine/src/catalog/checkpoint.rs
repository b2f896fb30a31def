//! Reading one checkpoint, through the cache.

use std::hint::select_unpredictable;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use smallvec::{SmallVec, smallvec};

use super::outline::Outline;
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

/// The keys that are searched for side by side.
pub const KEYS_TOGETHER: usize = 32;

/// The section that would hold a key, if it is in the cache.
#[derive(Clone)]
pub struct Located(Option<(BlobId, Arc<Section>)>);

pub type Loan = crate::blobs::Loan<Cached>;
pub type Cache = crate::blobs::Cache<Cached>;

#[derive(Clone)]
pub enum Cached {
    Chunk(Arc<Chunk>),
    /// Stands in for a chunk of which only passages are read.
    Outline(Arc<Outline>),
    /// A chunk that a scan has not finished with, and how many scans have finished with it before.
    InScan(Arc<Chunk>, u8),
    /// The trace of a chunk that this many scans have finished with.
    Scanned(u8),
    /// A section and its weight, which takes too long to work out each time.
    Section(Arc<Section>, usize),
}

impl Weighed for Cached {
    fn weight(&self) -> usize {
        match self {
            Self::Chunk(chunk) | Self::InScan(chunk, _) => chunk.bytes(),
            Self::Outline(outline) => outline.weight(),
            Self::Scanned(_) => 0,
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
    /// Those of each section's first key. They are far quicker to search than the root.
    leading_bytes: Box<[u128]>,
    /// The index of a section that is known to be sound.
    last_checked: AtomicUsize,
}

#[derive(Clone)]
pub struct Staging {
    /// The checkpoint that the root on disk stands for.
    pub committed: Arc<Checkpoint>,
    /// Blobs of that one, which can go once the transaction commits.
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
            leading_bytes: (root.sections.iter())
                .map(|it| it.first_key.leading_bytes())
                .collect(),
            root,
            blobs,
            cache,
            staging,
        }
    }

    /// The index of the section that would hold `key`. The first also takes the keys before it.
    pub fn section_for(&self, key: &Key) -> usize {
        let leading = key.leading_bytes();
        let begun = (self.leading_bytes).partition_point(|first| *first <= leading);
        self.last_begun(key, begun)
    }

    /// [`section_for`](Self::section_for) each of a few keys. A binary search waits at every step,
    /// so each step is taken for all of them before the next.
    fn sections_for(&self, keys: &[Key]) -> impl Iterator<Item = usize> {
        let mut searches: SmallVec<[_; KEYS_TOGETHER]> =
            keys.iter().map(|key| (key.leading_bytes(), 0)).collect();
        let mut len = self.leading_bytes.len();
        while len > 1 {
            let half = len / 2;
            for (leading, at) in &mut searches {
                let has_begun = self.leading_bytes[*at + half] <= *leading;
                *at = select_unpredictable(has_begun, *at + half, *at);
            }
            len -= half;
        }
        (keys.iter().zip(searches)).map(|(key, (_, at))| self.last_begun(key, at + 1))
    }

    /// Finishes a search, given the number of sections that may begin at `key` or before it.
    fn last_begun(&self, key: &Key, mut begun: usize) -> usize {
        if self.leading_bytes[..begun].last() == Some(&key.leading_bytes()) {
            begun = self.root.sections[..begun].partition_point(|it| it.first_key <= *key);
        }
        begun.saturating_sub(1)
    }

    /// Checks that the section which would hold `key` can be read.
    pub fn check_section_for(&self, key: &Key) -> Result<()> {
        let index = self.section_for(key);
        if index < self.root.sections.len() && self.last_checked.load(Relaxed) != index {
            if self.cache.peek(self.root.sections[index].id).is_none() {
                self.section(index).map_err(|error| error.in_key(key))?;
            }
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
        self.entry_in((self.root.sections[index].id, &section), key, hash)
    }

    fn entry_in(
        &self,
        (id, section): (BlobId, &Section),
        key: &Key,
        hash: u64,
    ) -> Result<Option<Arc<Entry>>> {
        let found = section.get(key.bytes(), hash);
        let decoded = found.map(|entry| self.checked(id, section.entry((key.bytes(), entry))));
        decoded.transpose()
    }

    /// Takes each step of a search for many keys before the next, so that their waits for memory
    /// overlap. It reads nothing from the file.
    pub fn prefetch(&self, mut keys: impl Iterator<Item = Key>) {
        while self.root.sections.len() >= SECTIONS_NEAR_PROCESSOR {
            let keys: SmallVec<[_; KEYS_TOGETHER]> = keys.by_ref().take(KEYS_TOGETHER).collect();
            if self.locate(&keys).len() < KEYS_TOGETHER {
                return;
            }
        }
    }

    /// Like [`prefetch`](Self::prefetch) for a few keys, and returns how far each search has come.
    pub fn locate(&self, keys: &[Key]) -> SmallVec<[Located; KEYS_TOGETHER]> {
        if self.root.sections.len() < SECTIONS_NEAR_PROCESSOR {
            return smallvec![Located(None); keys.len()];
        }
        let id = |index: usize| self.root.sections[index].id;
        let ids: SmallVec<[_; KEYS_TOGETHER]> = self.sections_for(keys).map(id).collect();
        let cached = |id: &BlobId| match self.cache.get(*id) {
            Some(Cached::Section(section, _)) => Located(Some((*id, section))),
            _ => Located(None),
        };
        let located: SmallVec<[_; KEYS_TOGETHER]> = ids.iter().map(cached).collect();
        for (Located(found), key) in located.iter().zip(keys) {
            found
                .iter()
                .for_each(|(_, section)| section.prefetch(key.bytes()));
        }
        located
    }

    /// Finishes a search that [`locate`](Self::locate) has begun.
    pub fn located_entry(&self, key: &Key, located: Located) -> Result<Option<Arc<Entry>>> {
        match located.0 {
            Some((id, section)) => self.entry_in((id, &section), key, rows::hash(key.bytes())),
            None => self.entry(key),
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
            Cached::Chunk(chunk) | Cached::InScan(chunk, _) => Some(chunk),
            Cached::Outline(_) | Cached::Scanned(_) | Cached::Section(..) => None,
        }
    }

    /// Whether a chunk is in the cache. Asking does not count as using it.
    pub fn holds_chunk(&self, id: BlobId) -> bool {
        matches!(
            self.cache.peek(id),
            Some(Cached::Chunk(_) | Cached::InScan(..))
        )
    }

    pub(super) fn cache_section(&self, id: BlobId, section: Arc<Section>) {
        let weight = section.weight();
        self.cache.insert(id, Cached::Section(section, weight));
    }

    pub fn cache_chunk(&self, id: BlobId, chunk: Arc<Chunk>) {
        self.cache.insert(id, Cached::Chunk(chunk));
    }

    pub fn empty_caches(&self) {
        self.recent.clear();
        self.cache.clear();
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
