//! A key's entry: what is known about it, and the slot list of its chunks.

mod encoding;
mod per_user;
mod read;
mod slot;
mod slot_list;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

pub use encoding::Due;
pub use per_user::{IdMode, PerUser};
pub use read::bytes_from_words;
pub use slot::{Base, Recipe, Slot};

use self::slot_list::SlotList;
use crate::base::threads;
use crate::base::time::Millis;
use crate::bitmap::ChunkSource;
use crate::bitmap::chunk::Chunk;
use crate::bitmap::page::{Change, page_of};
use crate::bitmap::rows::{RowChunk, Schema};
use crate::{Error, Key, KeyKind, Result};

/// A key whose one chunk is at most this large lives in the catalog itself.
const INLINE_BYTES: usize = 512;
/// Up to this many offsets are written one by one.
const FEW_OFFSETS: usize = 8;
/// About what an entry takes in a map and its allocations, apart from its name and slots.
const OVERHEAD_BYTES: usize = 448;

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Key,
    pub kind: KeyKind,
    /// The length that Redis would report: clearing a bit does not shorten it.
    pub byte_len: u64,
    pub expires_at: Option<Millis>,
    pub version: u64,
    pub modified: Millis,
    /// What it holds for each user, if that has been declared.
    pub per_user: Option<PerUser>,
    /// In a key of values, whether a value has been set, and not only added to.
    pub is_assigned: bool,
    /// In a key of rows, the types of its columns.
    pub schema: Schema,
    /// In a key of rows, whether a row without a time has been added since it was last empty.
    pub may_lack_times: bool,
    slot_list: SlotList,
}

/// An entry is its slot list, with a name and settings.
impl Deref for Entry {
    type Target = SlotList;

    fn deref(&self) -> &SlotList {
        &self.slot_list
    }
}

impl DerefMut for Entry {
    fn deref_mut(&mut self) -> &mut SlotList {
        &mut self.slot_list
    }
}

impl Entry {
    pub fn new(key: Key) -> Self {
        Self {
            key,
            kind: KeyKind::Bitmap,
            byte_len: 0,
            expires_at: None,
            version: 0,
            modified: 0,
            per_user: None,
            is_assigned: false,
            schema: Schema::default(),
            may_lack_times: false,
            slot_list: SlotList::default(),
        }
    }

    /// What a lookup of `key` found, or else an entry with no bits.
    pub fn or_empty(found: Option<Arc<Self>>, key: &Key) -> Arc<Self> {
        found.unwrap_or_else(|| Arc::new(Self::new(key.clone())))
    }

    /// The same settings under `key`, with no bits.
    pub fn without_chunks(&self, key: Key) -> Self {
        Self {
            key,
            schema: self.schema.clone(),
            slot_list: SlotList::default(),
            ..*self
        }
    }

    /// The memory that it holds outside the cache.
    pub fn weight(&self) -> u64 {
        let own = OVERHEAD_BYTES + self.key.bytes().len() + self.slot_count() * size_of::<Slot>();
        own as u64 + self.unwritten()
    }

    #[inline]
    pub fn check_kind(&self, wanted: KeyKind) -> Result<()> {
        if self.kind == wanted {
            return Ok(());
        }
        let (key, found) = (self.key.clone(), self.kind);
        Err(Error::WrongKind { key, found, wanted })
    }

    /// Refuses to have its bits read or written, unless it is a bitmap, or a hash taken `raw`.
    #[inline]
    pub fn check_bits(&self, raw: bool) -> Result<()> {
        match self.kind {
            KeyKind::Hash if raw => Ok(()),
            _ => self.check_kind(KeyKind::Bitmap),
        }
    }

    /// Whether it is a set of mapped ids.
    pub fn is_mapped(&self) -> bool {
        self.per_user == Some(PerUser::MAPPED_BIT)
    }

    pub fn is_live(&self, now: Millis) -> bool {
        self.expires_at.is_none_or(|expiry| now < expiry)
    }

    pub fn is_inline(&self) -> bool {
        let is_small =
            |slot: &Slot| slot.in_memory().is_some() && slot.bytes as usize <= INLINE_BYTES;
        self.slot_count() == 1 && self.slot(0).is_some_and(is_small)
    }

    pub fn has_no_blobs(&self) -> bool {
        self.slot_count() == 0 || self.is_inline()
    }

    /// Whether a checkpoint has chunks of it to write.
    pub fn has_unwritten_chunks(&self) -> bool {
        self.unwritten() > 0 && !self.is_inline()
    }

    /// The contents of one of its slots. Damage is reported as this key's.
    #[inline]
    pub fn chunk(&self, source: &impl ChunkSource, slot: &Slot) -> Result<Arc<Chunk>> {
        source.chunk(slot).map_err(|error| error.in_key(&self.key))
    }

    /// Like [`chunk`](Self::chunk), without the slot's flips.
    #[inline]
    pub fn base(&self, source: &impl ChunkSource, slot: &Slot) -> Result<Arc<Chunk>> {
        source.base(slot).map_err(|error| error.in_key(&self.key))
    }

    /// The contents of one slot of a key of rows.
    pub fn rows(&self, source: &impl ChunkSource, slot: &Slot) -> Result<RowChunk> {
        match &*self.base(source, slot)? {
            Chunk::Rows(rows) => Ok(rows.clone()),
            _ => Err(Error::damaged("", "a key of rows holds another chunk").in_key(&self.key)),
        }
    }

    /// Appends new chunks to a key of rows.
    pub fn add_rows(&mut self, chunks: &[RowChunk]) {
        self.may_lack_times &= self.count() > 0;
        self.may_lack_times |= chunks.iter().any(RowChunk::lacks_times);
        self.append(chunks.iter().map(|chunk| Chunk::Rows(chunk.clone()).into()));
    }

    /// Whether its values add up when two users are joined.
    pub fn adds_up(&self) -> bool {
        self.kind == KeyKind::Values && !self.is_assigned
    }

    pub fn lengthen_for(&mut self, offset: u64) {
        self.byte_len = self.byte_len.max(offset / 8 + 1);
    }

    /// Leaves no trace of some ascending offsets that have been cleared, neither in its length nor
    /// in the bounds of its slots.
    pub fn close_up(&mut self, source: &impl ChunkSource, cleared: &[u64]) -> Result<()> {
        let was_cleared = |page| {
            cleared
                .binary_search_by_key(&page, |it| page_of(*it))
                .is_ok()
        };
        for index in 0..self.slot_count() {
            let slot = &self.slots()[index];
            if was_cleared(slot.first) || was_cleared(slot.last) {
                let rebuilt = self.chunk(source, slot)?;
                self.replace(index..index + 1, [rebuilt.into()]);
            }
        }
        let last = self.slots().last().map(|slot| self.chunk(source, slot));
        let last = last.transpose()?.and_then(|chunk| chunk.last());
        self.byte_len = last.map_or(0, |last| last / 8 + 1);
        Ok(())
    }

    /// Applies `change` to ascending offsets, on up to `threads`, and returns how many bits changed.
    pub fn change(
        &mut self,
        source: &impl ChunkSource,
        mut offsets: &[u64],
        change: Change,
        threads: usize,
    ) -> Result<u64> {
        let mut changed = 0;
        while offsets.len() <= FEW_OFFSETS
            && let [offset, rest @ ..] = offsets
            && let Some(was_changed) = self.change_in_place(source, *offset, change)?
        {
            (changed, offsets) = (changed + u64::from(was_changed), rest);
        }
        if !offsets.is_empty() {
            changed += self.change_by_copy(source, offsets, change, threads)?;
        }
        Ok(changed)
    }

    /// Returns whether the bit changed, or `None` if its slot has to be rebuilt.
    fn change_in_place(
        &mut self,
        source: &impl ChunkSource,
        offset: u64,
        change: Change,
    ) -> Result<Option<bool>> {
        let index = self.slot_from(page_of(offset));
        let Some(slot) = self
            .slot(index)
            .filter(|slot| slot.first <= page_of(offset))
        else {
            return Ok(None);
        };
        let was_set = match &slot.base {
            Base::Memory(base) => slot.contains(base, offset),
            _ => slot.contains(&*self.base(source, slot)?, offset),
        };
        if change.apply(was_set) == was_set {
            return Ok(Some(false));
        }
        Ok(self
            .update(index, |slot| slot.flip(offset, was_set))
            .then_some(true))
    }

    fn change_by_copy(
        &mut self,
        source: &impl ChunkSource,
        offsets: &[u64],
        change: Change,
        threads: usize,
    ) -> Result<u64> {
        let groups = self.by_slot(offsets);
        let edits = threads::map(&groups, threads, |(index, offsets)| {
            Slot::edit(self.slot(*index), source, offsets, change)
        })
        .map_err(|error| error.in_key(&self.key))?;

        // From the back, since an edit may change the number of slots.
        let mut changed = 0;
        for ((index, _), edit) in groups.iter().zip(edits).rev() {
            if edit.changed > 0 {
                changed += edit.changed;
                self.patch(*index, edit.slots);
            }
        }
        Ok(changed)
    }
}
