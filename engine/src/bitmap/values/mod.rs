//! Chunks of a key of values: which offsets have a number, and those numbers.
//!
//! The offsets, its *members*, are an ordinary chunk. The numbers are a [`Column`] in the order of
//! the members, so an offset without a value costs nothing. A member with its value is an
//! *item*, and items are numbered in that order.

mod choice;
mod column;
mod edit;
mod ranks;
#[cfg(test)]
mod tests;
mod totals;

use std::ops::Range;
use std::sync::Arc;

pub use choice::Choice;
pub use column::{BLOCK_ITEMS, Column, Line};
pub use edit::ValueEdits;
pub use totals::Totals;

use super::chunk::{Chunk, Piece};
use super::page::page_of;
use super::sorted::{self, gallop};
use crate::base::codec::{Decoded, Decoder, Encode, ensure};

/// The items that chunks are cut to. With usual values, that is about the size of other chunks.
const TARGET_ITEMS: usize = 1 << 14;
/// Finding one item costs about as much as unpacking this many.
const ITEMS_PER_LOOKUP: usize = 64;

/// An offset and its new value, or `None` to take its value away.
type ValueEdit = (u64, Option<i64>);

#[derive(Debug)]
pub struct ValueChunk {
    members: Arc<Chunk>,
    column: Column,
    /// The item at which each piece of `members` starts.
    first_items: Vec<u32>,
}

/// Some members, and where their values are.
#[derive(Clone, Debug)]
pub struct Items<'a> {
    pub members: Piece<'a>,
    pub column: &'a Column,
    pub range: Range<usize>,
}

impl ValueChunk {
    fn new(members: Chunk, column: Column) -> Self {
        let first_items = members.pieces().scan(0, |item, (_, count)| {
            Some(std::mem::replace(item, *item + count as u32))
        });
        Self {
            first_items: first_items.collect(),
            members: Arc::new(members),
            column,
        }
    }

    /// One chunk of ascending offsets and their values.
    pub fn of(offsets: &[u64], values: &[i64]) -> Chunk {
        let members = Chunk::of_offsets(offsets);
        Chunk::Values(Arc::new(Self::new(members, Column::of(values))))
    }

    /// Cuts items, at page borders, into those of chunks of about equal size.
    pub fn parts<'a>(
        mut offsets: &'a [u64],
        mut values: &'a [i64],
    ) -> impl Iterator<Item = (&'a [u64], &'a [i64])> {
        std::iter::from_fn(move || {
            let share = offsets.len() / (offsets.len() / TARGET_ITEMS).max(1);
            let last_page = page_of(offsets[share.checked_sub(1)?]);
            let len = offsets.partition_point(|offset| page_of(*offset) <= last_page);
            offsets.split_off(..len).zip(values.split_off(..len))
        })
    }

    pub fn members(&self) -> &Arc<Chunk> {
        &self.members
    }

    pub fn column(&self) -> &Column {
        &self.column
    }

    /// The items of a piece of [`members`](Self::members).
    pub fn items_of(&self, piece: usize) -> Range<usize> {
        let end = self.first_items.get(piece + 1);
        self.first_items[piece] as usize..end.map_or(self.column.len(), |end| *end as usize)
    }

    pub fn bytes(&self) -> usize {
        self.members.bytes() + self.column.bytes() + size_of_val(&*self.first_items)
    }

    fn get(&self, offset: u64) -> Option<i64> {
        if !self.members.contains(offset) {
            return None;
        }
        let piece = self.members.pieces_within(offset, offset).start;
        let up_to = self.members.piece(piece).count_between(0, offset) as usize;
        Some(self.column.get(self.items_of(piece).start + up_to - 1))
    }

    /// Appends the value of each of some ascending offsets.
    fn get_each(&self, offsets: &[u64], out: &mut Vec<Option<i64>>) {
        if offsets.len() * ITEMS_PER_LOOKUP <= self.column.len() {
            return out.extend(offsets.iter().map(|offset| self.get(*offset)));
        }
        let (members, values) = self.unpack();
        let mut later = &members[..];
        out.extend(offsets.iter().map(|offset| {
            later = sorted::skip_below(later, *offset);
            (later.first() == Some(offset)).then(|| values[members.len() - later.len()])
        }));
    }

    fn unpack(&self) -> (Vec<u64>, Vec<i64>) {
        let (mut offsets, mut values) = (Vec::with_capacity(self.column.len()), Vec::new());
        for (piece, _) in self.members.pieces() {
            piece.append_between(0, u64::MAX, &mut offsets);
        }
        self.column.append(0..offsets.len(), &mut values);
        (offsets, values)
    }

    /// `members` encodes the chunk of members.
    pub fn encode(&self, members: impl FnOnce(&Chunk, &mut Vec<u8>), out: &mut Vec<u8>) {
        let mut encoded = Vec::new();
        members(&self.members, &mut encoded);
        out.put_bytes(&encoded);
        self.column.encode(out);
    }

    /// `members` decodes the chunk of members.
    pub fn decode(bytes: &[u8], members: impl FnOnce(&[u8]) -> Decoded<Chunk>) -> Decoded<Self> {
        let mut input = Decoder(bytes);
        let members = members(input.bytes()?)?;
        ensure(members.count() <= u32::MAX.into())?;
        let column = Column::decode(&mut input, members.count() as usize)?;
        ensure(input.is_done()).map(|()| Self::new(members, column))
    }
}

/// Ascending offsets and their values, with ascending `edits` made, and how many of those changed
/// something.
fn merge(
    (offsets, values): (&[u64], &[i64]),
    edits: impl ExactSizeIterator<Item = ValueEdit>,
) -> (Vec<u64>, Vec<i64>, u64) {
    let most = offsets.len() + edits.len();
    let (mut new_offsets, mut new_values) = (Vec::with_capacity(most), Vec::with_capacity(most));
    let (mut item, mut changed) = (0, 0);
    for (offset, value) in edits {
        let passed = item + gallop(&offsets[item..], |held| *held < offset);
        if passed > item {
            new_offsets.extend_from_slice(&offsets[item..passed]);
            new_values.extend_from_slice(&values[item..passed]);
        }
        let old = (offsets.get(passed) == Some(&offset)).then(|| values[passed]);
        item = passed + usize::from(old.is_some());
        changed += u64::from(old != value);
        if let Some(value) = value {
            new_offsets.push(offset);
            new_values.push(value);
        }
    }
    new_offsets.extend_from_slice(&offsets[item..]);
    new_values.extend_from_slice(&values[item..]);
    (new_offsets, new_values, changed)
}
