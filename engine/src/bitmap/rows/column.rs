//! One column of a chunk of rows: bit slices, with a common factor, missing cells and texts.

use std::ops::RangeInclusive;

use super::texts::SortedTexts;
use super::{Cells, RowMask};
use crate::base::codec::{Decoded, Decoder, Encode, ensure};
use crate::bitmap::page::bits;
use crate::bitmap::page::simd::vectorized;
use crate::bitmap::values::{BLOCK_ITEMS, Column};

const HAS_MISSING: u8 = 1;
const HAS_TEXTS: u8 = 2;

/// Comparing the slices with this many ranges costs about as much as unpacking them.
const FEW_RANGES: usize = 12;
/// Wanted values that lie this close together are looked up in a table.
const MAX_TABLE: u64 = 1 << 16;

#[derive(Debug)]
pub(super) struct PackedColumn {
    /// Each cell divided by `factor`. A missing cell repeats a neighbour, so it widens no block.
    quotients: Column,
    /// At least 1.
    factor: i64,
    /// The rows that have a cell, unless all do.
    present: Option<RowMask>,
    /// In a column of texts, each cell is an index into these.
    texts: Option<SortedTexts>,
}

/// One column of a [`RowChunk`](crate::RowChunk), which has an example.
///
/// The value of a text is its place among [`texts`](Self::texts), so it differs from chunk to chunk.
#[derive(Clone, Copy, Debug)]
pub struct RowColumn<'a>(pub(super) &'a PackedColumn);

impl<'a> RowColumn<'a> {
    /// Whether its cells are texts, and not integers.
    pub fn is_text(&self) -> bool {
        self.0.texts.is_some()
    }

    /// The texts that its cells have, in byte order. A column of integers has none.
    pub fn texts(&self) -> impl ExactSizeIterator<Item = &'a str> + use<'a> {
        let texts = self.0.texts.as_ref().unwrap_or(SortedTexts::none());
        (0..texts.len()).map(|index| texts.get(index))
    }

    /// The value of the cells that have this text, if any has it.
    pub fn value_of(&self, text: &str) -> Option<i64> {
        Some(self.0.texts.as_ref()?.find(text)? as i64)
    }

    /// Bounds on the cells that are present, which need not be tight.
    pub fn bounds(&self) -> (i64, i64) {
        if let Some(texts) = &self.0.texts {
            return (0, texts.len() as i64 - 1);
        }
        let (low, high) = self.0.quotients.bounds(0..self.0.len());
        let factor = self.0.factor;
        (low.saturating_mul(factor), high.saturating_mul(factor))
    }

    /// Whether every row in the mask has this cell.
    pub fn is_present_in(&self, mask: &RowMask) -> bool {
        let lacks_some = |present: &RowMask| bits::has_any(mask.words(), present.words(), false);
        !self.0.present.as_ref().is_some_and(lacks_some)
    }

    /// Takes the rows that lack this cell out of the mask.
    pub fn keep_present(&self, mask: &mut RowMask) {
        if let Some(present) = &self.0.present {
            *mask &= present;
        }
    }

    /// Leaves in the mask the rows whose cells lie in the range. A missing cell never does.
    pub fn keep_within(&self, values: RangeInclusive<i64>, mask: &mut RowMask) {
        self.keep_present(mask);
        let factor = i128::from(self.0.factor);
        let low = -(-i128::from(*values.start())).div_euclid(factor);
        let high = i128::from(*values.end()).div_euclid(factor);
        (self.0.quotients).keep_within(0, &(low..=high), mask.lines_mut());
    }

    /// Leaves in the mask the rows whose cells are among some ascending values.
    pub fn keep_among(&self, values: &[i64], mask: &mut RowMask) {
        let (low, high) = self.bounds();
        let values = &values[values.partition_point(|value| *value < low)..];
        let values = &values[..values.partition_point(|value| *value <= high)];
        let ranges = || values.chunk_by(|a, b| a.abs_diff(*b) <= 1);
        match ranges().take(FEW_RANGES + 1).count() {
            0 => mask.clear(),
            1 => self.keep_within(values[0]..=values[values.len() - 1], mask),
            2..=FEW_RANGES => {
                let mut rejected = mask.clone();
                for range in ranges() {
                    let mut found = rejected.clone();
                    self.keep_within(range[0]..=range[range.len() - 1], &mut found);
                    rejected -= &found;
                }
                *mask -= &rejected;
            }
            _ => self.keep_by_lookup(values, mask),
        }
    }

    fn keep_by_lookup(&self, values: &[i64], mask: &mut RowMask) {
        let (mut cells, lowest) = (Vec::new(), values[0]);
        self.keep_present(mask);
        self.append(mask, &mut cells);
        let mut cells = cells.into_iter();
        let reach = values[values.len() - 1].abs_diff(lowest);
        if reach >= MAX_TABLE {
            let is_wanted = |cell| values.binary_search(&cell).is_ok();
            return mask.retain(|_| cells.next().is_some_and(is_wanted));
        }
        // The last place stands for every cell outside the table.
        let mut table = vec![false; reach as usize + 2];
        let place = |value: i64| (value.wrapping_sub(lowest) as u64).min(reach + 1) as usize;
        values.iter().for_each(|value| table[place(*value)] = true);
        mask.retain(|_| cells.next().is_some_and(|cell| table[place(cell)]));
    }

    /// The sum of the cells of the rows in the mask. A missing cell adds nothing.
    pub fn sum(&self, mask: &RowMask) -> i128 {
        let narrowed = self.0.present.clone().map(|mut present| {
            present &= mask;
            present
        });
        let lines = narrowed.as_ref().unwrap_or(mask).lines();
        (self.0.quotients.sum(0, lines)).wrapping_mul(self.0.factor.into())
    }

    /// Appends the cell of each row in the mask, or [`Cells::MISSING`].
    pub fn append(&self, mask: &RowMask, out: &mut Vec<i64>) {
        let (start, factor) = (out.len(), self.0.factor);
        self.0.quotients.append_chosen(0, mask.words(), out);
        if factor != 1 {
            let cells = &mut out[start..];
            vectorized!(_ => for cell in cells {
                *cell = cell.wrapping_mul(factor);
            });
        }
        let Some(present) = &self.0.present else {
            return;
        };
        let mut cells = &mut out[start..];
        for (chosen, present) in mask.words().iter().zip(present.words()) {
            let mut missing = chosen & !present;
            while missing != 0 {
                let earlier_rows = (missing - 1) & !missing;
                cells[(chosen & earlier_rows).count_ones() as usize] = Cells::MISSING;
                missing &= missing - 1;
            }
            cells = &mut cells[chosen.count_ones() as usize..];
        }
    }

    pub(super) fn sorted_texts(&self) -> Option<&'a SortedTexts> {
        self.0.texts.as_ref()
    }
}

impl PackedColumn {
    /// It overwrites `cells`, which saves a copy.
    pub fn of(cells: &mut [i64], texts: Option<SortedTexts>) -> Self {
        let present = cells.contains(&Cells::MISSING).then(|| {
            let present = RowMask::of_items(cells, |cell| cell != Cells::MISSING);
            cells.chunks_mut(BLOCK_ITEMS).for_each(fill_missing);
            present
        });
        let divisor = Divisor::common_to(cells);
        if divisor.factor != 1 {
            (cells.iter_mut()).for_each(|cell| *cell = divisor.quotient(*cell));
        }
        Self {
            quotients: Column::of(cells),
            factor: divisor.factor,
            present,
            texts,
        }
    }

    pub fn len(&self) -> usize {
        self.quotients.len()
    }

    pub fn has_missing(&self) -> bool {
        self.present.is_some()
    }

    pub fn bytes(&self) -> usize {
        let present = self.present.as_ref().map_or(0, RowMask::bytes);
        let texts = self.texts.as_ref().map_or(0, SortedTexts::bytes);
        size_of::<Self>() + self.quotients.bytes() + present + texts
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let flag = |flag: u8, holds: bool| if holds { flag } else { 0 };
        out.push(flag(HAS_MISSING, self.present.is_some()) | flag(HAS_TEXTS, self.texts.is_some()));
        out.put_number(self.factor as u64);
        (self.present.iter()).for_each(|present| present.encode(self.len(), out));
        self.texts.iter().for_each(|texts| texts.encode(out));
        self.quotients.encode(out);
    }

    pub fn decode(input: &mut Decoder<'_>, len: usize) -> Decoded<Self> {
        let (flags, factor) = (input.byte()?, input.number_to(i64::MAX as u64)? as i64);
        ensure(flags <= HAS_MISSING | HAS_TEXTS && factor >= 1)?;
        let present = (flags & HAS_MISSING != 0).then(|| RowMask::decode(input, len));
        let present = present.transpose()?;
        let texts = (flags & HAS_TEXTS != 0).then(|| SortedTexts::decode(input));
        let column = Self {
            texts: texts.transpose()?,
            quotients: Column::decode(input, len)?,
            factor,
            present,
        };
        if let Some(texts) = &column.texts {
            // Readers use the cells as indices.
            let (mut valid, last) = (RowMask::of_range(len, 0..len), texts.len() as i128 - 1);
            (column.quotients).keep_within(0, &(0..=last), valid.lines_mut());
            ensure(factor == 1 && valid.count() == len as u64)?;
        }
        Ok(column)
    }
}

fn fill_missing(block: &mut [i64]) {
    let is_present = |cell: &i64| *cell != Cells::MISSING;
    let neighbour = block.iter().copied().find(is_present).unwrap_or(0);
    for cell in block {
        *cell = if is_present(cell) { *cell } else { neighbour };
    }
}

/// Divides multiples of a factor by a multiplication, which is several times quicker.
#[derive(Clone, Copy)]
struct Divisor {
    factor: i64,
    /// The inverse, modulo 2⁶⁴, of the factor without its trailing zeros.
    inverse: i64,
}

impl Divisor {
    fn new(factor: i64) -> Self {
        let odd = factor >> factor.trailing_zeros();
        // An odd number is its own inverse in 3 bits, and each step of Newton's doubles them.
        let inverse = (0..5).fold(odd, |inverse, _| {
            inverse.wrapping_mul(2i64.wrapping_sub(odd.wrapping_mul(inverse)))
        });
        Self { factor, inverse }
    }

    /// The greatest common divisor. No value may be `i64::MIN`.
    fn common_to(values: &[i64]) -> Self {
        let first = values.iter().find(|value| **value != 0);
        let mut divisor = Self::new(first.map_or(1, |first| first.abs()));
        for value in values {
            if divisor.factor == 1 {
                break;
            }
            if divisor.quotient(*value).checked_mul(divisor.factor) != Some(*value) {
                let (mut a, mut b) = (divisor.factor, value.abs());
                while b != 0 {
                    (a, b) = (b, a % b);
                }
                divisor = Self::new(a);
            }
        }
        divisor
    }

    #[inline]
    fn quotient(self, multiple: i64) -> i64 {
        (multiple >> self.factor.trailing_zeros()).wrapping_mul(self.inverse)
    }
}
