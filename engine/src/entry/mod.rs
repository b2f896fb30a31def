//! A key's entry: what is known about it, and the directory of its chunks.

mod encoding;
mod slot;

use std::ops::Range;

use smallvec::SmallVec;

pub use encoding::Due;
pub use slot::{Base, Slot};

use crate::options::Millis;
use crate::page::{Change, page_of};
use crate::sorted::gallop;
use crate::state::Stored;
use crate::{Key, Result, threads};

/// A key whose one chunk is at most this large lives in the catalog itself.
const INLINE_BYTES: usize = 512;
/// About what an entry takes in a map and its allocations, apart from its name and slots.
const OVERHEAD_BYTES: usize = 320;

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Key,
    /// The length that Redis would report: clearing a bit does not shorten it.
    pub byte_len: u64,
    pub expires_at: Option<Millis>,
    pub version: u64,
    pub modified: Millis,
    pub uses_ids: bool,
    /// Ascending, without overlap, none empty.
    slots: Vec<Slot>,
    count: u64,
    bytes: u64,
    unwritten: u64,
}

impl Entry {
    pub fn new(key: Key) -> Self {
        Self {
            key,
            byte_len: 0,
            expires_at: None,
            version: 0,
            modified: 0,
            uses_ids: false,
            slots: Vec::new(),
            count: 0,
            bytes: 0,
            unwritten: 0,
        }
    }

    /// The same settings under `key`, with no bits.
    pub fn without_chunks(&self, key: Key) -> Self {
        Self {
            key,
            slots: Vec::new(),
            count: 0,
            bytes: 0,
            unwritten: 0,
            ..*self
        }
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// About the memory that all its chunks take once loaded.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The memory that it holds outside the cache.
    pub fn weight(&self) -> u64 {
        let own = OVERHEAD_BYTES + self.key.bytes().len() + size_of_val(self.slots());
        own as u64 + self.unwritten
    }

    pub fn is_live(&self, now: Millis) -> bool {
        self.expires_at.is_none_or(|expiry| now < expiry)
    }

    pub fn is_inline(&self) -> bool {
        matches!(self.slots(), [only] if only.in_memory().is_some() && only.bytes as usize <= INLINE_BYTES)
    }

    /// Whether a checkpoint has chunks of it to write.
    pub fn has_unwritten_chunks(&self) -> bool {
        self.unwritten > 0 && !self.is_inline()
    }

    /// The index of the first slot that ends at `page` or later.
    #[inline]
    pub fn slot_from(&self, page: u64) -> usize {
        self.slots.partition_point(|slot| slot.last < page)
    }

    /// The indices of the slots that overlap these pages.
    pub fn slots_within(&self, first: u64, last: u64) -> Range<usize> {
        self.slot_from(first)..self.slots.partition_point(|slot| slot.first <= last)
    }

    pub fn replace(&mut self, indices: Range<usize>, slots: impl IntoIterator<Item = Slot>) {
        let (start, kept) = (indices.start, self.slots.len() - indices.len());
        for old in self.slots.splice(indices, slots) {
            self.count -= old.count;
            self.bytes -= u64::from(old.bytes);
            self.unwritten -= old.unwritten();
        }
        for new in &self.slots[start..][..self.slots.len() - kept] {
            self.count += new.count;
            self.bytes += u64::from(new.bytes);
            self.unwritten += new.unwritten();
        }
    }

    pub fn lengthen_for(&mut self, offset: u64) {
        self.byte_len = self.byte_len.max(offset / 8 + 1);
    }

    /// Applies `change` to ascending offsets, on up to `threads`, and returns how many bits changed.
    pub fn change(
        &mut self,
        stored: &Stored,
        offsets: &[u64],
        change: Change,
        threads: usize,
    ) -> Result<u64> {
        let edit = |edits: &mut SmallVec<[_; 1]>, (index, offsets): &(usize, &[u64])| {
            edits.push((
                *index,
                Slot::edit(self.slots.get(*index), stored, offsets, change)?,
            ));
            Ok(())
        };
        let mut edits = SmallVec::new();
        match &self.by_slot(offsets)[..] {
            [only] => edit(&mut edits, only),
            groups => threads::share_out(groups, threads, SmallVec::new, edit)
                .map(|done| edits.extend(done.into_iter().flatten())),
        }
        .map_err(|error| error.in_key(&self.key))?;

        // From the back, since an edit may change the number of slots.
        edits.sort_unstable_by_key(|(index, _)| *index);
        let mut changed = 0;
        for (index, edit) in edits.into_iter().rev().filter(|(_, edit)| edit.changed > 0) {
            changed += edit.changed;
            self.replace(index..self.slots.len().min(index + 1), edit.slots);
        }
        Ok(changed)
    }

    /// A slot takes the offsets up to the next slot, and the first also takes those before it.
    fn by_slot<'a>(&self, mut offsets: &'a [u64]) -> SmallVec<[(usize, &'a [u64]); 1]> {
        let (mut groups, mut next) = (SmallVec::new(), 1.min(self.slots.len()));
        while let Some(first) = offsets.first() {
            next += gallop(&self.slots[next..], |slot| slot.first <= page_of(*first));
            let border = self.slots.get(next).map_or(u64::MAX, |slot| slot.first);
            let (group, rest) =
                offsets.split_at(gallop(offsets, |offset| page_of(*offset) < border));
            groups.push((next.saturating_sub(1), group));
            offsets = rest;
        }
        groups
    }
}
