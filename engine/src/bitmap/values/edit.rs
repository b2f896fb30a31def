//! Reading and writing the values of an entry by offset.
//!
//! As with bits, small writes gather in a slot's list of flips until a new chunk is worth building.
//! Here a flip is three words: an offset, whether it has a value, and that value.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::{TARGET_ITEMS, ValueChunk, ValueEdit, merge};
use crate::base::threads;
use crate::bitmap::ChunkSource;
use crate::bitmap::chunk::Chunk;
use crate::bitmap::entry::{Entry, Slot};
use crate::bitmap::page::page_of;
use crate::{Error, Result};

/// A slot holds at most one flip for this many items of its chunk.
const ITEMS_PER_FLIP: usize = 16;
/// Each commit copies the flips of the slots that it changes.
const MAX_FLIPS: usize = 512;

type Flip = [u64; 3];

/// Ascending offsets, and a value for each, or else none for any.
#[derive(Clone, Copy)]
pub struct ValueEdits<'a> {
    pub offsets: &'a [u64],
    pub values: Option<&'a [i64]>,
}

impl<'a> ValueEdits<'a> {
    /// Takes off the first `len`.
    pub fn take(&mut self, len: usize) -> Self {
        let len = len.min(self.offsets.len());
        Self {
            offsets: self.offsets.split_off(..len).unwrap_or_default(),
            values: (self.values.as_mut()).and_then(|values| values.split_off(..len)),
        }
    }

    fn iter(self) -> impl ExactSizeIterator<Item = ValueEdit> + 'a {
        let each = self.offsets.iter().enumerate();
        each.map(move |(index, offset)| (*offset, self.values.map(|values| values[index])))
    }
}

fn to_flip((offset, value): ValueEdit) -> Flip {
    [offset, value.is_some().into(), value.unwrap_or(0) as u64]
}

fn from_flip(&[offset, has_value, value]: &Flip) -> ValueEdit {
    (offset, (has_value == 1).then_some(value as i64))
}

impl ValueChunk {
    /// A copy with a slot's flips applied, as one chunk.
    pub fn flipped(&self, flips: &[u64]) -> Chunk {
        let (offsets, values) = self.unpack_flipped(flips);
        Self::of(&offsets, &values)
    }

    fn unpack_flipped(&self, flips: &[u64]) -> (Vec<u64>, Vec<i64>) {
        let (offsets, values) = self.unpack();
        if flips.is_empty() {
            return (offsets, values);
        }
        let edits = flips.as_chunks().0.iter().map(from_flip);
        let (offsets, values, _) = merge((&offsets, &values), edits);
        (offsets, values)
    }
}

impl Entry {
    /// The value of each of some ascending offsets.
    pub fn values_at(
        &self,
        source: &impl ChunkSource,
        offsets: &[u64],
    ) -> Result<Vec<Option<i64>>> {
        let mut found = Vec::with_capacity(offsets.len());
        for (index, offsets) in self.by_slot(offsets) {
            match self.slot(index) {
                Some(slot) => {
                    append_values(slot, &*self.values(source, slot)?, offsets, &mut found)
                }
                None => found.resize(found.len() + offsets.len(), None),
            }
        }
        Ok(found)
    }

    /// The offsets of `amounts`, which ascend but may repeat, and what their values would be with
    /// those amounts added. A result that is no `i64` is refused.
    pub fn values_plus(
        &self,
        source: &impl ChunkSource,
        amounts: &[(u64, i64)],
    ) -> Result<(Vec<u64>, Vec<i64>)> {
        let last_page = self.slots().last().map(|slot| slot.last);
        let are_new = amounts.first().map(|(offset, _)| page_of(*offset)) > last_page;
        if are_new && amounts.is_sorted_by(|a, b| a.0 < b.0) {
            let offsets = amounts.iter().map(|(offset, _)| *offset).collect();
            return Ok((offsets, amounts.iter().map(|(_, amount)| *amount).collect()));
        }
        let each = || amounts.chunk_by(|a, b| a.0 == b.0);
        let offsets: Vec<_> = each().map(|same| same[0].0).collect();
        let mut values = Vec::with_capacity(offsets.len());
        for (same, old) in each().zip(self.values_at(source, &offsets)?) {
            let amount: i128 = same.iter().map(|(_, amount)| i128::from(*amount)).sum();
            let (offset, sum) = (same[0].0, i128::from(old.unwrap_or(0)) + amount);
            values.push(i64::try_from(sum).map_err(|_| {
                Error::invalid(format!(
                    "the value of offset {offset} in {} would be {sum}, which does not fit in 64 bits",
                    self.key
                ))
            })?);
        }
        Ok((offsets, values))
    }

    /// Makes `edits`, on up to `threads`, and returns how many of them changed something.
    pub fn edit_values(
        &mut self,
        source: &impl ChunkSource,
        mut edits: ValueEdits<'_>,
        threads: usize,
    ) -> Result<u64> {
        let (last_page, mut appended) = (self.slots().last().map(|slot| slot.last), edits);
        let within = (edits.offsets).partition_point(|offset| Some(page_of(*offset)) <= last_page);
        // Enough items for chunks of their own need not be merged with the last one.
        let stand_alone = edits.offsets.len() - within >= TARGET_ITEMS;
        edits = appended.take(if stand_alone { within } else { usize::MAX });

        let groups = self.by_slot(edits.offsets).into_iter();
        let groups: Vec<_> = groups
            .map(|(index, offsets)| (index, edits.take(offsets.len())))
            .collect();
        let edited = threads::map(&groups, threads, |(index, edits)| {
            Ok(match (self.slot(*index), edits.values) {
                (Some(slot), _) => edit_slot(slot, &*self.values(source, slot)?, *edits),
                (None, Some(values)) => (slots_of(edits.offsets, values), values.len() as u64),
                (None, None) => (SmallVec::new(), 0),
            })
        })?;
        // From the back, since an edit may change the number of slots.
        let mut total = 0;
        for ((index, _), (slots, changed)) in groups.iter().zip(edited).rev() {
            if changed > 0 {
                total += changed;
                self.patch(*index, slots);
            }
        }
        if let Some(values) = appended.values.filter(|values| !values.is_empty()) {
            let parts = Vec::from_iter(ValueChunk::parts(appended.offsets, values));
            let build = |(offsets, values): &(&[u64], &[i64])| {
                Ok(Slot::from(ValueChunk::of(offsets, values)))
            };
            let (slots, end) = (threads::map(&parts, threads, build)?, self.slot_count());
            self.replace(end..end, slots);
            total += values.len() as u64;
        }
        Ok(total)
    }

    /// Bounds on its values and on 0, which need not be tight.
    pub fn value_bounds(&self, source: &impl ChunkSource) -> Result<(i64, i64)> {
        let (mut lowest, mut highest) = (0, 0);
        for slot in self.slots() {
            let column = &self.values(source, slot)?.column;
            let (low, high) = column.bounds(0..column.len());
            let flips = slot.flips().as_chunks().0.iter();
            for value in flips
                .filter_map(|flip| from_flip(flip).1)
                .chain([low, high])
            {
                (lowest, highest) = (value.min(lowest), value.max(highest));
            }
        }
        Ok((lowest, highest))
    }

    /// One slot's chunk, without its flips.
    fn values(&self, source: &impl ChunkSource, slot: &Slot) -> Result<Arc<ValueChunk>> {
        match &*self.base(source, slot)? {
            Chunk::Values(values) => Ok(values.clone()),
            _ => Err(Error::damaged("", "a key of values holds a chunk of bits").in_key(&self.key)),
        }
    }
}

fn append_values(slot: &Slot, base: &ValueChunk, offsets: &[u64], out: &mut Vec<Option<i64>>) {
    let (start, flips) = (out.len(), slot.flips().as_chunks().0);
    base.get_each(offsets, out);
    for (value, offset) in out[start..].iter_mut().zip(offsets) {
        if let Ok(index) = flips.binary_search_by_key(offset, |flip: &Flip| flip[0]) {
            *value = from_flip(&flips[index]).1;
        }
    }
}

fn slots_of(offsets: &[u64], values: &[i64]) -> SmallVec<[Slot; 1]> {
    let parts = ValueChunk::parts(offsets, values);
    parts
        .map(|(offsets, values)| ValueChunk::of(offsets, values).into())
        .collect()
}

/// What replaces `slot`, and how many edits changed something.
fn edit_slot(slot: &Slot, base: &ValueChunk, edits: ValueEdits<'_>) -> (SmallVec<[Slot; 1]>, u64) {
    let flips: &[Flip] = slot.flips().as_chunks().0;
    if flips.len() + edits.offsets.len() > MAX_FLIPS.min(base.column.len() / ITEMS_PER_FLIP) {
        let (offsets, values) = base.unpack_flipped(slot.flips());
        let (offsets, values, changed) = merge((&offsets, &values), edits.iter());
        return (slots_of(&offsets, &values), changed);
    }
    let mut old = Vec::new();
    append_values(slot, base, edits.offsets, &mut old);
    let (mut edited, mut flips, mut changed) = (slot.clone(), flips.to_vec(), 0);
    for ((offset, value), old) in edits.iter().zip(old).filter(|(new, old)| new.1 != *old) {
        match flips.binary_search_by_key(&offset, |flip| flip[0]) {
            Ok(index) => flips[index] = to_flip((offset, value)),
            Err(index) => flips.insert(index, to_flip((offset, value))),
        }
        // There are too few flips to take every value away.
        edited.count = edited.count + u64::from(value.is_some()) - u64::from(old.is_some());
        edited.first = edited.first.min(page_of(offset));
        edited.last = edited.last.max(page_of(offset));
        changed += 1;
    }
    (edited.cold, edited.flips) = (false, Some(Arc::new(flips.into_flattened())));
    (smallvec![edited], changed)
}
