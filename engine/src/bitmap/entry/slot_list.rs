//! A key's slots in order, with their totals.

use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::Slot;
use crate::bitmap::page::{first_offset, last_offset, page_of};
use crate::bitmap::sorted::{self, gallop};

/// Below this many slots, copying them all is as cheap as keeping patches.
const WORTH_PATCHING: usize = 16;

/// Slots that are not empty. They ascend and do not overlap, except in a key of rows, where they are
/// in order of age and cannot be searched by page.
///
/// Every commit clones the slot list it changes, and a large key has thousands of slots. So clones
/// share them, and a few changed slots are kept aside as patches until there are enough to pay for
/// a copy.
#[derive(Debug, Default)]
pub struct SlotList {
    shared: Shared,
    /// Each replaces the shared slot at its index, and has the same pages.
    patches: Vec<(usize, Slot)>,
    /// The slots with the patches applied, once a reader has asked for all of them.
    patched: OnceLock<Vec<Slot>>,
    totals: Totals,
}

/// Most keys have one slot. Copying it is quicker than sharing it, so only longer lists are shared.
#[derive(Clone, Debug, Default)]
enum Shared {
    #[default]
    None,
    One(Slot),
    Many(Arc<Vec<Slot>>),
}

impl Deref for Shared {
    type Target = [Slot];

    #[inline]
    fn deref(&self) -> &[Slot] {
        match self {
            Self::None => &[],
            Self::One(slot) => std::slice::from_ref(slot),
            Self::Many(slots) => slots,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    count: u64,
    bytes: u64,
    unwritten: u64,
    to_write: u64,
}

impl Totals {
    fn add(&mut self, slot: &Slot) {
        self.count += slot.count;
        self.bytes += u64::from(slot.bytes);
        self.unwritten += slot.unwritten();
        self.to_write += slot.blob().map_or(slot.bytes.into(), |_| 0);
    }

    fn remove(&mut self, slot: &Slot) {
        self.count -= slot.count;
        self.bytes -= u64::from(slot.bytes);
        self.unwritten -= slot.unwritten();
        self.to_write -= slot.blob().map_or(slot.bytes.into(), |_| 0);
    }
}

impl Clone for SlotList {
    fn clone(&self) -> Self {
        let (shared, patches) = (self.shared.clone(), self.patches.clone());
        Self {
            shared,
            patches,
            patched: OnceLock::new(),
            totals: self.totals,
        }
    }
}

impl From<Vec<Slot>> for SlotList {
    fn from(mut slots: Vec<Slot>) -> Self {
        let mut list = Self::default();
        slots.iter().for_each(|slot| list.totals.add(slot));
        list.shared = if slots.len() <= 1 {
            slots.pop().map_or(Shared::None, Shared::One)
        } else {
            Shared::Many(Arc::new(slots))
        };
        list
    }
}

impl SlotList {
    pub fn slot_count(&self) -> usize {
        self.shared.len()
    }

    pub fn count(&self) -> u64 {
        self.totals.count
    }

    /// About the memory that all chunks take once loaded.
    pub fn bytes(&self) -> u64 {
        self.totals.bytes
    }

    /// About what a checkpoint will write of its chunks: a flip has the whole chunk written again.
    pub fn bytes_to_write(&self) -> u64 {
        self.totals.to_write
    }

    /// The memory of the chunks and flips that no checkpoint has.
    pub fn unwritten(&self) -> u64 {
        self.totals.unwritten
    }

    #[inline]
    pub fn slots(&self) -> &[Slot] {
        if self.patches.is_empty() {
            return &self.shared;
        }
        self.patched.get_or_init(|| {
            let mut slots = self.shared.to_vec();
            for (index, slot) in &self.patches {
                slots[*index] = slot.clone();
            }
            slots
        })
    }

    /// One slot, without applying the patches to all.
    #[inline]
    pub fn slot(&self, index: usize) -> Option<&Slot> {
        let patch = self.patches.iter().find(|(patched, _)| *patched == index);
        patch.map(|(_, slot)| slot).or(self.shared.get(index))
    }

    /// The index of the first slot that ends at `page` or later.
    #[inline]
    pub fn slot_from(&self, page: u64) -> usize {
        const NEAR: usize = 2;
        let slots = &*self.shared;
        let pages = || (slots[0].first, slots[slots.len() - 1].last);
        let guess = || sorted::guess(slots.len(), pages(), page);
        sorted::search_near(slots, NEAR, guess, |slot| slot.last < page)
    }

    /// The indices of the slots that overlap these pages.
    pub fn slots_within(&self, first: u64, last: u64) -> Range<usize> {
        self.slot_from(first)..self.shared.partition_point(|slot| slot.first <= last)
    }

    /// The indices of the slots whose pages lie wholly within these offsets.
    pub fn slots_covered(&self, first: u64, last: u64) -> Range<usize> {
        let start = (self.shared).partition_point(|slot| first_offset(slot.first) < first);
        let end = (self.shared).partition_point(|slot| last_offset(slot.last) <= last);
        start..end.max(start)
    }

    /// Groups ascending offsets by the index of the slot that a write puts them in. A slot takes
    /// the offsets up to the next, and the first also takes those before it.
    pub fn by_slot<'a>(&self, mut offsets: &'a [u64]) -> SmallVec<[(usize, &'a [u64]); 1]> {
        let (mut groups, mut next) = (SmallVec::new(), 1.min(self.shared.len()));
        while let Some(first) = offsets.first() {
            next += gallop(&self.shared[next..], |slot| slot.first <= page_of(*first));
            let border = self.shared.get(next).map_or(u64::MAX, |slot| slot.first);
            let (group, rest) =
                offsets.split_at(gallop(offsets, |offset| page_of(*offset) < border));
            groups.push((next.saturating_sub(1), group));
            offsets = rest;
        }
        groups
    }

    pub fn replace(&mut self, indices: Range<usize>, new: impl IntoIterator<Item = Slot>) {
        let (mut totals, mut new) = (self.totals, new.into_iter().peekable());
        let old = &self.own_slots()[indices.clone()];
        old.iter().for_each(|old| totals.remove(old));
        let first = new.next();
        if indices.len() == self.shared.len() && new.peek().is_none() {
            first.iter().for_each(|new| totals.add(new));
            self.shared = first.map_or(Shared::None, Shared::One);
        } else {
            let mut slots = match std::mem::take(&mut self.shared) {
                Shared::Many(slots) => slots,
                few => Arc::new(few.to_vec()),
            };
            let new = first.into_iter().chain(new).inspect(|new| totals.add(new));
            Arc::make_mut(&mut slots).splice(indices, new);
            self.shared = Shared::Many(slots);
        }
        self.totals = totals;
    }

    pub fn append(&mut self, new: impl IntoIterator<Item = Slot>) {
        self.replace(self.slot_count()..self.slot_count(), new);
    }

    /// Replaces the slot at `index`, if there is one, without copying the others if it can.
    pub fn patch(&mut self, index: usize, mut new: SmallVec<[Slot; 1]>) {
        match (self.shared.get(index), &mut new[..]) {
            (Some(old), [new]) if old.span() == new.span() => {
                self.update(index, |slot| std::mem::swap(slot, new));
            }
            _ => self.replace(index..self.shared.len().min(index + 1), new),
        }
    }

    /// Changes the slot at `index`, but not its pages.
    pub fn update<T>(&mut self, index: usize, update: impl FnOnce(&mut Slot) -> T) -> T {
        let (len, mut totals) = (self.shared.len(), self.totals);
        self.patched.take();
        let mut patch = self.patches.iter().position(|(at, _)| *at == index);
        if patch.is_none()
            && matches!(&self.shared, Shared::Many(slots) if Arc::strong_count(slots) > 1)
            && len >= WORTH_PATCHING
            && self.patches.len() < len.isqrt()
        {
            patch = Some(self.patches.len());
            self.patches.push((index, self.shared[index].clone()));
        }
        let slot = match patch {
            Some(patch) => &mut self.patches[patch].1,
            None => &mut self.own_slots()[index],
        };
        totals.remove(slot);
        let outcome = update(slot);
        totals.add(slot);
        self.totals = totals;
        outcome
    }

    /// The slots, shared with no clone and with the patches applied.
    fn own_slots(&mut self) -> &mut [Slot] {
        self.patched.take();
        let slots = match &mut self.shared {
            Shared::None => &mut [],
            Shared::One(slot) => std::slice::from_mut(slot),
            Shared::Many(slots) => Arc::make_mut(slots).as_mut_slice(),
        };
        while let Some((index, slot)) = self.patches.pop() {
            slots[index] = slot;
        }
        slots
    }
}
