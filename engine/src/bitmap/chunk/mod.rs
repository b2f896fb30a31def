//! Chunks: the runs of neighbouring pages that are cached, stored and copied on write.
//!
//! A page alone is a poor unit for all three. redb would round each 8 KiB bitset up to 16 KiB, and
//! scattered 64-bit ids would each take an entry of their own.

mod builder;
mod encoding;
mod pages;
mod pairs;
mod passage;
mod piece;

use std::sync::Arc;

pub use builder::Builder;
pub use pages::Pages;
pub use passage::{MAX_PASSAGE_BYTES, Passage};
pub use piece::Piece;

use crate::bitmap::page::{Change, Page, PageBuf, by_page, first_offset, last_offset, page_of};
use crate::bitmap::rows::RowChunk;
use crate::bitmap::sorted;
use crate::bitmap::values::ValueChunk;

/// The size in memory that chunks are cut to.
pub const TARGET_BYTES: usize = 64 << 10;
/// The size at which a chunk that writes have grown is split.
pub const SPLIT_BYTES: usize = TARGET_BYTES * 3 / 2;
/// Below this size, moving or copying a chunk costs next to nothing.
pub const SMALL_BYTES: usize = 1024;
/// If pages would hold fewer offsets than this on average, a list is quicker and about as small.
const SCATTERED: u64 = 6;
/// A chunk of up to this many offsets, such as a month of one user's days, is a list however close they are.
const FEW_OFFSETS: usize = 32;

#[derive(Debug)]
pub enum Chunk {
    /// Ascending offsets, when they are few, or pages would hold only a few each.
    List(Vec<u64>),
    Paged(Pages),
    /// Part of a key of values. Taken as a set of offsets, it is those that have a value.
    Values(Arc<ValueChunk>),
    /// Part of a key of rows. Taken as a set of offsets, it is those that have a row.
    Rows(RowChunk),
}

impl Chunk {
    pub const EMPTY: Self = Self::List(Vec::new());

    /// One chunk of ascending offsets, however large.
    pub fn of_offsets(offsets: &[u64]) -> Self {
        let mut builder = Builder::with_limit(usize::MAX);
        builder.push(Piece::List(offsets));
        builder.finish().pop().unwrap_or(Self::EMPTY)
    }

    /// Its number of offsets, or of rows.
    pub fn count(&self) -> u64 {
        match self {
            Self::List(list) => list.len() as u64,
            Self::Paged(pages) => pages.count(),
            Self::Values(values) => values.members().count(),
            Self::Rows(rows) => rows.len() as u64,
        }
    }

    /// The first and last page number. The chunk must not be empty.
    pub fn span(&self) -> (u64, u64) {
        match self {
            Self::List(list) => (page_of(list[0]), page_of(list[list.len() - 1])),
            Self::Paged(pages) => (pages.number(0), pages.number(pages.len() - 1)),
            Self::Values(values) => values.members().span(),
            Self::Rows(rows) => rows.members().span(),
        }
    }

    pub fn last(&self) -> Option<u64> {
        self.pieces().next_back()?.0.last()
    }

    /// How many offsets lie from `first` to `last`.
    pub fn count_between(&self, first: u64, last: u64) -> u64 {
        let count = |index: usize| match self {
            Self::Paged(pages)
                if first <= first_offset(pages.number(index))
                    && last_offset(pages.number(index)) <= last =>
            {
                pages.count_of(index).into()
            }
            _ => self.piece(index).count_between(first, last),
        };
        self.pieces_within(first, last).map(count).sum()
    }

    /// The memory that its contents take.
    pub fn bytes(&self) -> usize {
        match self {
            Self::List(list) => size_of_val(list.as_slice()),
            Self::Paged(pages) => pages.bytes(),
            Self::Values(values) => values.bytes(),
            Self::Rows(rows) => rows.bytes(),
        }
    }

    pub fn piece(&self, index: usize) -> Piece<'_> {
        match self {
            Self::List(list) => Piece::List(list),
            Self::Paged(pages) => Piece::Page(pages.number(index), pages.page(index)),
            Self::Values(values) => values.members().piece(index),
            Self::Rows(rows) => rows.members().piece(index),
        }
    }

    /// The pieces in order, each with its count.
    pub fn pieces(&self) -> impl DoubleEndedIterator<Item = (Piece<'_>, u64)> {
        let offsets: &Self = match self {
            Self::Values(values) => values.members(),
            Self::Rows(rows) => rows.members(),
            plain => plain,
        };
        let len = match offsets {
            Self::Paged(pages) => pages.len(),
            _ => 1,
        };
        (0..len).map(move |index| match offsets {
            Self::Paged(pages) => (
                Piece::Page(pages.number(index), pages.page(index)),
                pages.count_of(index).into(),
            ),
            list => (list.piece(index), list.count()),
        })
    }

    #[inline]
    pub fn contains(&self, offset: u64) -> bool {
        match self {
            Self::List(list) => list.get(sorted::search(list, offset)) == Some(&offset),
            Self::Paged(pages) => pages
                .find(page_of(offset))
                .is_some_and(|page| page.contains(offset as u16)),
            Self::Values(values) => values.members().contains(offset),
            Self::Rows(rows) => rows.members().contains(offset),
        }
    }

    /// Tells `found` whether it holds each of some ascending offsets, in turn.
    #[inline]
    pub fn contains_each(&self, offsets: &[u64], mut found: impl FnMut(bool)) {
        match self {
            Self::List(list) => sorted::search_each(list, offsets, |offset, index| {
                found(list.get(index) == Some(&offset))
            }),
            _ => offsets
                .iter()
                .for_each(|offset| found(self.contains(*offset))),
        }
    }

    /// The indices of the pieces that can hold offsets from `first` to `last`.
    pub fn pieces_within(&self, first: u64, last: u64) -> std::ops::Range<usize> {
        match self {
            Self::List(_) => 0..1,
            Self::Paged(pages) => pages.position(page_of(first))..pages.position(page_of(last) + 1),
            Self::Values(values) => values.members().pieces_within(first, last),
            Self::Rows(rows) => rows.members().pieces_within(first, last),
        }
    }

    /// Copies words of one page, from its word `first` on, into `out`, which must be zero.
    pub fn read_words(&self, number: u64, first: usize, out: &mut [u64]) {
        match self {
            Self::List(list) => {
                let base = first_offset(number) + first as u64 * 64;
                for offset in &list[list.partition_point(|offset| *offset < base)..] {
                    if (offset - base) / 64 >= out.len() as u64 {
                        break;
                    }
                    out[((offset - base) / 64) as usize] |= 1 << (offset % 64);
                }
            }
            Self::Paged(pages) => {
                if let Some(page) = pages.find(number) {
                    page.read_words(first, out);
                }
            }
            Self::Values(values) => values.members().read_words(number, first, out),
            Self::Rows(rows) => rows.members().read_words(number, first, out),
        }
    }

    /// A copy of as many of its pages from `first` on as fit in `bytes`, but at least one, and the
    /// number of the page that comes after those.
    pub fn excerpt(&self, first: u64, bytes: usize) -> (Self, Option<u64>) {
        match self {
            Self::List(list) => {
                let list = &list[list.partition_point(|offset| page_of(*offset) < first)..];
                let Some(cut) = list.get(bytes / size_of::<u64>()) else {
                    return (Self::List(list.to_vec()), None);
                };
                let border = page_of(*cut).max(page_of(list[0]) + 1);
                let (taken, rest) = list.split_at(list.partition_point(|it| page_of(*it) < border));
                (
                    Self::List(taken.to_vec()),
                    rest.first().copied().map(page_of),
                )
            }
            Self::Paged(pages) => {
                let (start, mut taken) = (pages.position(first), 0);
                let end = (start..pages.len()).find(|index| {
                    taken += pages.bytes_of(*index);
                    taken > bytes && *index > start
                });
                let mut builder = Builder::with_limit(usize::MAX);
                builder.copy_pages(pages, start..end.unwrap_or(pages.len()));
                let excerpt = builder.finish().pop().unwrap_or(Self::EMPTY);
                (excerpt, end.map(|end| pages.number(end)))
            }
            Self::Values(values) => values.members().excerpt(first, bytes),
            Self::Rows(rows) => rows.members().excerpt(first, bytes),
        }
    }

    /// Flips one bit if that is quick and leaves the chunk in a good form, and says whether it did.
    pub fn flip(&mut self, offset: u64) -> bool {
        match self {
            Self::List(list) if *list != [offset] && list.len() < FEW_OFFSETS => {
                sorted::flip(list, offset);
                true
            }
            Self::List(_) | Self::Values(_) | Self::Rows(_) => false,
            Self::Paged(pages) => pages.flip(page_of(offset), offset as u16),
        }
    }

    /// A copy with `change` applied to the ascending `offsets`, split if it has grown too large.
    pub fn edited(&self, offsets: &[u64], change: Change) -> Vec<Self> {
        let growth = if change == Change::Clear {
            0
        } else {
            offsets.len()
        };
        let limit = match self.bytes() {
            _ if growth > SPLIT_BYTES / 8 => TARGET_BYTES,
            ..=SPLIT_BYTES => SPLIT_BYTES * 2,
            bytes => (bytes + growth * size_of::<u64>()).div_ceil(bytes.div_ceil(TARGET_BYTES)),
        };
        self.edit_into(Builder::with_limit(limit), offsets, change)
    }

    /// A copy with a slot's flips applied, as one chunk.
    pub fn flipped(&self, offsets: &[u64]) -> Self {
        if let Self::Values(values) = self {
            return values.flipped(offsets);
        }
        let mut chunks = self.edit_into(Builder::with_limit(usize::MAX), offsets, Change::Flip);
        chunks.pop().unwrap_or(Self::EMPTY)
    }

    fn edit_into(&self, mut builder: Builder, offsets: &[u64], change: Change) -> Vec<Self> {
        let pages = match self {
            Self::List(list) => {
                builder.push(Piece::List(&sorted::edit(list, offsets, change)));
                return builder.finish();
            }
            Self::Paged(pages) => pages,
            Self::Values(values) => return values.members().edit_into(builder, offsets, change),
            Self::Rows(rows) => return rows.members().edit_into(builder, offsets, change),
        };
        builder.expect(pages, offsets.len());
        let (mut buf, mut next) = (PageBuf::default(), 0);
        for (number, offsets) in by_page(offsets) {
            let index = pages.seek(next, number);
            builder.copy_pages(pages, next..index);
            let exists = index < pages.len() && pages.number(index) == number;
            let page = if exists {
                pages.page(index)
            } else {
                Page::EMPTY
            };
            builder.push(Piece::Page(number, buf.edit(page, offsets, change)));
            next = index + usize::from(exists);
        }
        builder.copy_pages(pages, next..pages.len());
        builder.finish()
    }
}
