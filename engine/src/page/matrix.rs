//! Intersection counts of many bitsets with many others, a tile of registers at a time.

use fearless_simd::prelude::*;

use super::simd::vectorized;

/// A tile loads `2 * TILE` vectors for `TILE * TILE` counts, so memory is not the limit.
const TILE: usize = 4;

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

/// Reports the count of each row with each column.
pub fn each_intersection(rows: &[&[u64]], columns: &[&[u64]], add: impl FnMut(usize, usize, u64)) {
    tiles(rows, columns, false, add);
}

/// Reports the count of each pair of inputs with `row <= column`, and of a few others.
pub fn pairwise(inputs: &[&[u64]], add: impl FnMut(usize, usize, u64)) {
    tiles(inputs, inputs, true, add);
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
    for (top, rows) in (0..).step_by(TILE).zip(rows.chunks(TILE)) {
        let start = if upper_half { top } else { 0 };
        for (left, columns) in (start..).step_by(TILE).zip(columns[start..].chunks(TILE)) {
            let mut add = |row, column, count| add(top + row, left + column, count);
            match (rows.len(), columns.len()) {
                (1, 1) => tile::<1, 1>(rows, columns, &mut add),
                (1, _) => tile::<1, TILE>(rows, columns, &mut add),
                (_, 1 | 2) => tile::<TILE, 2>(rows, columns, &mut add),
                _ => tile::<TILE, TILE>(rows, columns, &mut add),
            }
        }
    }
}

fn tile<const R: usize, const C: usize>(
    rows: &[&[u64]],
    columns: &[&[u64]],
    add: &mut impl FnMut(usize, usize, u64),
) {
    // A tile at the edge repeats its last input.
    let padded_rows: [_; R] = std::array::from_fn(|row| rows[row.min(rows.len() - 1)]);
    let padded_columns: [_; C] = std::array::from_fn(|at| columns[at.min(columns.len() - 1)]);
    let counts = vectorized!(simd => count_tile(simd, padded_rows, padded_columns));
    for (row, counts) in counts.iter().enumerate().take(rows.len()) {
        for (column, count) in counts.iter().enumerate().take(columns.len()) {
            add(row, column, *count);
        }
    }
}

#[inline(always)]
fn count_tile<S: Simd, const R: usize, const C: usize>(
    simd: S,
    mut rows: [&[u64]; R],
    mut columns: [&[u64]; C],
) -> [[u64; C]; R] {
    let (len, width) = (rows[0].len(), S::u64s::LEN);
    // With one known length, the loop needs one bounds check.
    for input in &mut rows {
        *input = &input[..len];
    }
    for input in &mut columns {
        *input = &input[..len];
    }
    let zero = S::u64s::splat(simd, 0);
    let mut sums = [[zero; C]; R];
    for at in (0..len / width).map(|step| step * width) {
        let mut loaded = [zero; C];
        for (vector, column) in loaded.iter_mut().zip(columns) {
            *vector = S::u64s::from_slice(simd, &column[at..at + width]);
        }
        for (sums, row) in sums.iter_mut().zip(rows) {
            let row = S::u64s::from_slice(simd, &row[at..at + width]);
            for (sum, column) in sums.iter_mut().zip(loaded) {
                *sum += (row & column).count_ones();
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
