//! A bit for each row of a chunk.

use std::ops::{BitAndAssign, BitOrAssign, Range, SubAssign};

use crate::base::codec::{Decoded, Decoder, ensure};
use crate::bitmap::page::bits::{self, LINE_WORDS};
use crate::bitmap::values::{BLOCK_ITEMS, Line};

/// A choice among the rows of one [`RowChunk`](crate::RowChunk), which has an example. Masks of the
/// same chunk combine with `&=`, `|=` and `-=`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowMask(Vec<u64>);

impl RowMask {
    /// A mask that holds none of `len` rows.
    pub(super) fn none(len: usize) -> Self {
        // Masks come and go with each chunk, and aligned memory is slow to allocate.
        Self(vec![0; len.div_ceil(BLOCK_ITEMS) * LINE_WORDS])
    }

    pub(super) fn of_range(len: usize, rows: Range<usize>) -> Self {
        let mut mask = Self::none(len);
        mask.insert(rows);
        mask
    }

    /// A mask with a row for each item, which it holds if the item `passes`.
    #[inline]
    pub(super) fn of_items<T: Copy>(items: &[T], mut passes: impl FnMut(T) -> bool) -> Self {
        let mut mask = Self::none(items.len());
        for (word, items) in mask.0.iter_mut().zip(items.chunks(64)) {
            let each = items.iter().enumerate();
            *word = each.fold(0, |word, (bit, item)| {
                word | u64::from(passes(*item)) << bit
            });
        }
        mask
    }

    /// The number of rows that it holds.
    pub fn count(&self) -> u64 {
        bits::count(&self.0)
    }

    /// Whether it holds no row.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|word| *word == 0)
    }

    /// Takes every row out.
    pub fn clear(&mut self) {
        self.0.fill(0);
    }

    pub(super) fn insert(&mut self, rows: Range<usize>) {
        if rows.is_empty() {
            return;
        }
        let (first, last) = (rows.start / 64, (rows.end - 1) / 64);
        let (from, up_to) = (
            u64::MAX << (rows.start % 64),
            u64::MAX >> (63 - (rows.end - 1) % 64),
        );
        if first == last {
            return self.0[first] |= from & up_to;
        }
        self.0[first] |= from;
        self.0[first + 1..last].fill(u64::MAX);
        self.0[last] |= up_to;
    }

    pub(super) fn contains(&self, row: usize) -> bool {
        self.0[row / 64] >> (row % 64) & 1 == 1
    }

    /// The rows from its first to its last.
    pub(super) fn hull(&self) -> Option<Range<usize>> {
        let first = self.0.iter().position(|word| *word != 0)?;
        let last = self.0.iter().rposition(|word| *word != 0)?;
        let start = first * 64 + self.0[first].trailing_zeros() as usize;
        Some(start..last * 64 + 64 - self.0[last].leading_zeros() as usize)
    }

    /// Shows `keeps` each of its rows in order, and takes out those that it rejects.
    #[inline]
    pub(super) fn retain(&mut self, mut keeps: impl FnMut(usize) -> bool) {
        for (index, word) in self.0.iter_mut().enumerate() {
            let mut rest = *word;
            while rest != 0 {
                let bit = rest.trailing_zeros();
                *word ^= u64::from(!keeps(index * 64 + bit as usize)) << bit;
                rest &= rest - 1;
            }
        }
    }

    pub(super) fn words(&self) -> &[u64] {
        &self.0
    }

    pub(super) fn lines(&self) -> &[Line] {
        self.0.as_chunks().0
    }

    pub(super) fn lines_mut(&mut self) -> &mut [Line] {
        self.0.as_chunks_mut().0
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(self.words())
    }

    pub(super) fn encode(&self, len: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(&bytemuck::cast_slice(&self.0)[..len.div_ceil(8)]);
    }

    pub(super) fn decode(input: &mut Decoder<'_>, len: usize) -> Decoded<Self> {
        let (bytes, mut mask) = (input.take(len.div_ceil(8))?, Self::none(len));
        bytemuck::cast_slice_mut(&mut mask.0)[..bytes.len()].copy_from_slice(bytes);
        ensure(mask.hull().is_none_or(|rows| rows.end <= len)).map(|()| mask)
    }

    #[inline]
    fn combine(&mut self, other: &Self, combine: impl Fn(u64, u64) -> u64) {
        for (word, other) in self.0.iter_mut().zip(other.words()) {
            *word = combine(*word, *other);
        }
    }
}

impl BitAndAssign<&Self> for RowMask {
    fn bitand_assign(&mut self, other: &Self) {
        self.combine(other, |own, other| own & other);
    }
}

impl BitOrAssign<&Self> for RowMask {
    fn bitor_assign(&mut self, other: &Self) {
        self.combine(other, |own, other| own | other);
    }
}

impl SubAssign<&Self> for RowMask {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, |own, other| own & !other);
    }
}
