//! Reading one checkpoint, through the cache.

use std::sync::Arc;

use bitshelf_wal::Contents;
use smallvec::SmallVec;

use super::blobs::Blobs;
use super::cache::Cached;
use super::recent::Recent;
use super::root::FIRST_BLOB;
use super::{BlobId, Block, Cache, PageFile, Root};
use crate::chunk::Chunk;
use crate::codec::Decoded;
use crate::entry::Entry;
use crate::sorted::gallop;
use crate::write::Record;
use crate::{Error, Key, Result, records};

/// A catalog of fewer blocks stays in the processor's caches.
const BLOCKS_NEAR_PROCESSOR: usize = 128;

pub struct Checkpoint {
    pub root: Root,
    pub blobs: Blobs,
    pub cache: Arc<Cache>,
    /// Present while this is the private work of a transaction too large for memory.
    pub(super) staging: Option<Staging>,
    recent: Recent,
    /// Of the first keys of the root's blocks. Side by side, they are searched in few cache lines.
    heads: Vec<u128>,
}

#[derive(Clone)]
pub(super) struct Staging {
    /// The first blob that the root on disk does not reach.
    pub first_blob: BlobId,
    /// Earlier blobs, which can go once the transaction commits.
    pub replaced: Vec<BlobId>,
}

impl Checkpoint {
    /// The latest in `file`.
    pub fn read(file: &Arc<PageFile>, cache: Arc<Cache>) -> Result<Self> {
        let blobs = file.read()?;
        let root = Root::read(&blobs)?;
        Ok(Self::new(root, blobs, cache, None))
    }

    pub(super) fn new(
        root: Root,
        blobs: Blobs,
        cache: Arc<Cache>,
        staging: Option<Staging>,
    ) -> Self {
        Self {
            heads: root
                .blocks
                .iter()
                .map(|block| block.first_key.head())
                .collect(),
            recent: Recent::new(),
            root,
            blobs,
            cache,
            staging,
        }
    }

    /// The index of the block that would hold `key`. The first also takes the keys before it.
    pub fn block_for(&self, key: &Key) -> usize {
        let head = key.head();
        let lower = self.heads.partition_point(|other| *other < head);
        let alike = gallop(&self.heads[lower..], |other| *other == head);
        let begun =
            self.root.blocks[lower..][..alike].partition_point(|block| block.first_key <= *key);
        (lower + begun).saturating_sub(1)
    }

    /// Checks that the block which would hold `key` can be read.
    pub fn check_block_for(&self, key: &Key) -> Result<()> {
        if !self.root.blocks.is_empty() {
            self.block(self.block_for(key))
                .map_err(|error| error.in_key(key))?;
        }
        Ok(())
    }

    pub fn entry(&self, key: &Key) -> Result<Option<Arc<Entry>>> {
        let hash = records::hash(key.bytes());
        self.recent.get_or(key, hash, || self.search(key, hash))
    }

    fn search(&self, key: &Key, hash: u64) -> Result<Option<Arc<Entry>>> {
        if self
            .root
            .blocks
            .first()
            .is_none_or(|first| *key < first.first_key)
        {
            return Ok(None);
        }
        let index = self.block_for(key);
        let block = self.block(index).map_err(|error| error.in_key(key))?;
        block
            .get(key.bytes(), hash)
            .map(|entry| {
                self.checked(
                    self.root.blocks[index].id,
                    block.entry((key.bytes(), entry)),
                )
            })
            .transpose()
    }

    /// Takes each step of a search for many keys before the next, so that their waits for memory
    /// overlap. It reads nothing from the file.
    pub fn prefetch(&self, mut keys: impl Iterator<Item = Key>) {
        const GROUP: usize = 32;
        if self.root.blocks.len() < BLOCKS_NEAR_PROCESSOR {
            return;
        }
        loop {
            let keys: SmallVec<[_; GROUP]> = keys.by_ref().take(GROUP).collect();
            let id = |key| self.root.blocks[self.block_for(key)].id;
            let ids: SmallVec<[_; GROUP]> = keys.iter().map(id).collect();
            let blocks: SmallVec<[_; GROUP]> = ids.iter().map(|id| self.cache.peek(*id)).collect();
            for (block, key) in blocks.iter().zip(&keys) {
                if let Some(Cached::Block(block, _)) = block {
                    block.prefetch(key.bytes());
                }
            }
            if keys.len() < GROUP {
                return;
            }
        }
    }

    /// The block at `index` in the root.
    pub fn block(&self, index: usize) -> Result<Arc<Block>> {
        let id = self.root.blocks[index].id;
        if let Some(Cached::Block(block, _)) = self.cache.get(id) {
            return Ok(block);
        }
        let block = Arc::new(self.read_block(index)?);
        self.cache_block(id, block.clone());
        Ok(block)
    }

    #[inline]
    pub fn cached_chunk(&self, id: BlobId) -> Option<Arc<Chunk>> {
        match self.cache.get(id)? {
            Cached::Chunk(chunk) => Some(chunk),
            Cached::Block(..) => None,
        }
    }

    pub(super) fn cache_block(&self, id: BlobId, block: Arc<Block>) {
        let weight = block.weight();
        self.cache.insert(id, Cached::Block(block, weight));
    }

    pub fn cache_chunk(&self, id: BlobId, chunk: Arc<Chunk>) {
        self.cache.insert(id, Cached::Chunk(chunk));
    }

    pub fn entries(&self, index: usize) -> Result<Vec<Arc<Entry>>> {
        self.checked(self.root.blocks[index].id, self.block(index)?.entries())
    }

    pub fn read_block(&self, index: usize) -> Result<Block> {
        let (own, next) = (&self.root.blocks[index], self.root.blocks.get(index + 1));
        let block = self
            .blobs
            .get(own.id)
            .and_then(|bytes| self.checked(own.id, Block::decode(bytes)));
        block.map_err(|error| {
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

    /// Checks that the log is whole from here on, and relies on no later checkpoint.
    pub fn check_continues_into(&self, log: &Contents) -> Result<()> {
        log.records
            .iter()
            .try_for_each(|record| match Record::decode(&record.payload) {
                Ok(Record::Checkpoint(serial)) => self.check_reaches(serial),
                _ => Ok(()),
            })?;
        let mut fault = log.fault.clone().map(Error::from);
        // A page file put back from an earlier day points to a segment that is long gone.
        if let Some(Error::Damaged { detail, .. }) = &mut fault
            && log.end == self.root.log_position
        {
            *detail += &format!(" (or else {} is out of date)", super::PAGE_FILE);
        }
        fault.map_or(Ok(()), Err)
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

    /// Whether blob ids mean the same in both.
    pub fn is_ancestor_of(&self, later: &Self) -> bool {
        self.root.database_id == later.root.database_id && self.root.serial <= later.root.serial
    }

    pub fn read_chunk(&self, id: BlobId) -> Result<Chunk> {
        self.checked(id, Chunk::decode(&self.blobs.get(id)?))
    }

    /// Turns a failure to decode blob `id` into damage.
    pub fn checked<T>(&self, id: BlobId, decoded: Decoded<T>) -> Result<T> {
        decoded.map_err(|_| self.blobs.damaged(id, "is malformed"))
    }
}
