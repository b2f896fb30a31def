//! Intersection counts of many bitsets with many others.
//!
//! The matrix is worked out in *tiles* of a few rows by a few columns, whose sums fit in registers.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::bits::LINE_WORDS;
use super::simd::{has_avx512, prefetch, vectorized};

/// A tile loads `2 * TILE` vectors for `TILE * TILE` counts, so memory is not the limit.
const TILE: usize = 4;
/// Inputs are taken this many words at a time, so that a tile's rows stay in the first-level cache
/// while all the columns go by.
const SLICE_WORDS: usize = 512;

/// Adds to `totals[r * columns.len() + c]` the number of bits that row `r` and column `c` share.
///
/// ```
/// let mut totals = [0; 2];
/// bitshelf::words::intersections(&[&[0b0111; 8]], &[&[0b0110; 8], &[0b1000; 8]], &mut totals);
/// assert_eq!(totals, [16, 0]);
/// ```
///
/// # Panics
///
/// Unless all inputs have one length, a multiple of 8, and `totals` has room for every pair.
pub fn intersections(rows: &[&[u64]], columns: &[&[u64]], totals: &mut [u64]) {
    let add = |row: usize, column: usize, count| totals[row * columns.len() + column] += count;
    each_intersection(rows, columns, add);
}

/// Reports the count of each row with each column. A count may come in parts, to be added up.
pub fn each_intersection(rows: &[&[u64]], columns: &[&[u64]], add: impl FnMut(usize, usize, u64)) {
    tiles(rows, columns, false, add);
}

/// Reports, in parts, the count of each pair of inputs with `row <= column`. What it reports of
/// other pairs means nothing.
pub fn pairwise(inputs: &[&[u64]], add: impl FnMut(usize, usize, u64)) {
    tiles(inputs, inputs, true, add);
}

/// About how fast one pair is counted.
pub fn words_per_nano() -> usize {
    if has_avx512() { 24 } else { 8 }
}

fn tiles(
    rows: &[&[u64]],
    columns: &[&[u64]],
    upper_half: bool,
    mut add: impl FnMut(usize, usize, u64),
) {
    let len = rows.first().map_or(0, |row| row.len());
    assert!(len.is_multiple_of(8));
    assert!(rows.is_empty() || rows.iter().chain(columns).all(|input| input.len() == len));
    #[cfg(target_arch = "x86_64")]
    if let fearless_simd::Level::Avx2(avx2) = super::simd::level()
        && rows.len().min(columns.len()) >= super::nibbles::TILE_ROWS
    {
        return super::nibbles::tiles(avx2, rows, columns, upper_half, add);
    }
    for first in (0..len).step_by(SLICE_WORDS) {
        let words = first..len.min(first + SLICE_WORDS);
        // Each tile fetches one input's next slice, so that memory and arithmetic overlap.
        let mut to_fetch = columns.iter().chain(rows).cycle();
        for (top, rows) in (0..).step_by(TILE).zip(rows.chunks(TILE)) {
            let start = if upper_half { top } else { 0 };
            for (left, columns) in (start..).step_by(TILE).zip(columns[start..].chunks(TILE)) {
                let ahead = to_fetch.next().unwrap_or(&rows[0])[words.end..].as_ptr();
                let tile = Tile {
                    rows,
                    columns,
                    words: words.clone(),
                    ahead,
                };
                let add = |row, column, count| add(top + row, left + column, count);
                match (rows.len(), columns.len()) {
                    (1, 1) => tile.count::<1, 1, false>(add),
                    (1, _) => tile.count::<1, TILE, false>(add),
                    (_, 1 | 2) => tile.count::<TILE, 2, false>(add),
                    _ if upper_half && top == left => tile.count::<TILE, TILE, true>(add),
                    _ => tile.count::<TILE, TILE, false>(add),
                }
            }
        }
    }
}

struct Tile<'a> {
    rows: &'a [&'a [u64]],
    columns: &'a [&'a [u64]],
    words: Range<usize>,
    ahead: *const u64,
}

impl Tile<'_> {
    fn count<const R: usize, const C: usize, const UPPER_HALF: bool>(
        &self,
        mut add: impl FnMut(usize, usize, u64),
    ) {
        let counts = vectorized!(simd => self.count_with::<_, R, C, UPPER_HALF>(simd));
        for (row, counts) in counts.iter().enumerate().take(self.rows.len()) {
            for (column, count) in counts.iter().enumerate().take(self.columns.len()) {
                add(row, column, *count);
            }
        }
    }

    #[inline(always)]
    fn count_with<S: Simd, const R: usize, const C: usize, const UPPER_HALF: bool>(
        &self,
        simd: S,
    ) -> [[u64; C]; R] {
        let (rows, columns) = (self.slices::<R>(self.rows), self.slices::<C>(self.columns));
        let (width, zero) = (S::u64s::LEN, S::u64s::splat(simd, 0));
        let mut sums = [[zero; C]; R];
        for line in 0..self.words.len() / LINE_WORDS {
            prefetch(self.ahead.wrapping_add(line * LINE_WORDS));
            for at in (0..LINE_WORDS / width).map(|part| part * width) {
                let mut loaded = [zero; C];
                for (vector, column) in loaded.iter_mut().zip(columns) {
                    *vector = S::u64s::from_slice(simd, &column[line][at..at + width]);
                }
                for (index, (sums, row)) in sums.iter_mut().zip(rows).enumerate() {
                    let row = S::u64s::from_slice(simd, &row[line][at..at + width]);
                    for column in if UPPER_HALF { index } else { 0 }..C {
                        sums[column] += (row & loaded[column]).count_ones();
                    }
                }
            }
        }
        let mut counts = [[0; C]; R];
        for (count, sum) in counts
            .as_flattened_mut()
            .iter_mut()
            .zip(sums.as_flattened())
        {
            *count = sum.reduce_sum();
        }
        counts
    }

    /// Where the matrix ends inside a tile, the last input fills the places that are left.
    #[inline(always)]
    fn slices<'a, const N: usize>(&self, inputs: &[&'a [u64]]) -> [&'a [[u64; LINE_WORDS]]; N] {
        let mut slices = [&[][..]; N];
        for (index, slice) in slices.iter_mut().enumerate() {
            let input = &inputs[index.min(inputs.len() - 1)][self.words.start..];
            *slice = &input.as_chunks().0[..self.words.len() / LINE_WORDS];
        }
        slices
    }
}
