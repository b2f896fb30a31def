//! Merges inputs into one as they are found, where walking them side by side would cost too much.
//!
//! The walker holds every input and looks at each on every page. A million keys of a few bits would
//! take half a gigabyte, and a million steps a page.

use std::ops::RangeInclusive;

use crate::base::error::check_limit;
use crate::bitmap::chunk::Chunk;
use crate::bitmap::entry::Entry;
use crate::bitmap::page::Change;
use crate::bitmap::sorted;
use crate::bitmap::values::ValueEdits;
use crate::catalog::Settled;
use crate::{Key, KeyKind, Result};

/// Offsets that are gathered before they are merged in, if memory allows. Sorting and merging them
/// takes a few copies.
const OFFSETS_PER_STEP: RangeInclusive<u64> = 1 << 14..=1 << 18;
const ALLOWANCE_PER_OFFSET: u64 = 128;
/// Pooling goes offset by offset, so this many take about a minute.
const MAX_OFFSETS: u64 = 1 << 32;

pub struct Pool {
    /// The union of the inputs, or as a key of values, how many of them hold each offset.
    merged: Entry,
    gathered: Vec<u64>,
    offsets_per_step: usize,
    offsets: u64,
    pub inputs: u64,
}

impl Pool {
    /// A pool that makes the union, or that `counts` how many inputs hold each offset.
    pub fn new(counts: bool, allowance: u64) -> Self {
        let (least, most) = OFFSETS_PER_STEP.into_inner();
        let mut merged = Entry::new(Key::new(""));
        if counts {
            merged.kind = KeyKind::Values;
        }
        Self {
            merged,
            gathered: Vec::with_capacity(128),
            offsets_per_step: (allowance / ALLOWANCE_PER_OFFSET).clamp(least, most) as usize,
            offsets: 0,
            inputs: 0,
        }
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> u64 {
        self.merged.weight()
    }

    #[inline]
    pub fn take(&mut self, settled: &Settled, entry: &Entry) -> Result<()> {
        (self.inputs, self.offsets) = (self.inputs + 1, self.offsets + entry.count());
        check_limit(
            "the number of bits in so many inputs",
            self.offsets,
            MAX_OFFSETS,
        )?;
        self.merged.byte_len = self.merged.byte_len.max(entry.byte_len);
        for slot in entry.slots() {
            match slot.in_memory() {
                Some(chunk) => self.gather(settled, chunk)?,
                None => self.gather(settled, &*entry.chunk(settled, slot)?)?,
            }
        }
        Ok(())
    }

    #[inline]
    fn gather(&mut self, settled: &Settled, chunk: &Chunk) -> Result<()> {
        // Most inputs of a pool are a few offsets, for which anything more would be most of the work.
        if let Chunk::List(list) = chunk
            && self.gathered.len() + list.len() < self.offsets_per_step
        {
            self.gathered.extend_from_slice(list);
            return Ok(());
        }
        for (piece, _) in chunk.pieces() {
            piece.append_between(0, u64::MAX, &mut self.gathered);
            if self.gathered.len() >= self.offsets_per_step {
                self.merge(settled)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, settled: &Settled) -> Result<Entry> {
        self.merge(settled).map(|()| self.merged)
    }

    fn merge(&mut self, settled: &Settled) -> Result<()> {
        if self.merged.kind == KeyKind::Values {
            sorted::sort(&mut self.gathered);
            let repeats = self.gathered.chunk_by(u64::eq);
            let amounts: Vec<_> = repeats.map(|same| (same[0], same.len() as i64)).collect();
            let (offsets, counts) = self.merged.values_plus(settled, &amounts)?;
            let edits = ValueEdits {
                offsets: &offsets,
                values: Some(&counts),
            };
            self.merged.edit_values(settled, edits, 1)?;
        } else {
            let offsets = sorted::distinct(&self.gathered);
            self.merged.change(settled, &offsets, Change::Set, 1)?;
        }
        self.gathered.clear();
        Ok(())
    }
}
