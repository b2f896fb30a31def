//! The intersection counts of [`matrix`](super::matrix) for AVX2, which counts bits by looking up
//! each half of a byte in a table. Splitting the bytes once for each input, and not for each pair,
//! leaves six instructions of ten.

use std::arch::x86_64::*;

use bytemuck::cast;
use fearless_simd::Avx2;

use super::simd::prefetch;

/// A tile is two pairs of rows by a pair of columns. Its sums and inputs fill the 16 registers.
pub const TILE_ROWS: usize = 4;
/// Inputs are taken this many words at a time, so that a tile's rows stay in the first-level cache
/// while all the columns go by.
const SLICE_WORDS: usize = 256;
/// Each step adds up to 8 to a byte of the sums.
const STEPS_PER_SUM: usize = 22;

/// Four words of a pair of inputs: the low nibbles of each, and then the high ones.
type Step = [[__m256i; 2]; 2];

/// See `matrix::tiles`.
pub fn tiles(
    avx2: Avx2,
    rows: &[&[u64]],
    columns: &[&[u64]],
    upper_half: bool,
    mut add: impl FnMut(usize, usize, u64),
) {
    let own_rows = if upper_half { &[] } else { rows };
    let first_row_pair = if upper_half {
        0
    } else {
        columns.len().div_ceil(2)
    };
    let pairs = || columns.chunks(2).chain(own_rows.chunks(2));
    let (len, mut room) = (rows[0].len(), Vec::new());
    for first in (0..len).step_by(SLICE_WORDS) {
        let end = len.min(first + SLICE_WORDS);
        let steps = (end - first) / 4;
        room.clear();
        room.reserve(pairs().count() * steps);
        for pair in pairs() {
            // At the edge, a pair or a tile repeats its last input.
            split(
                avx2,
                &pair[0][first..end],
                &pair[pair.len() - 1][first..end],
                &mut room,
            );
        }
        let pair = |index: usize| &room[(index * steps).min(room.len() - steps)..][..steps];
        let mut to_fetch = columns.iter().chain(own_rows).cycle();
        for top in (0..rows.len()).step_by(TILE_ROWS) {
            let start = if upper_half { top } else { 0 };
            for left in (start..columns.len()).step_by(2) {
                let counts = count(
                    avx2,
                    [0, 1].map(|half| pair(first_row_pair + top / 2 + half)),
                    pair(left / 2),
                    to_fetch.next().unwrap_or(&rows[0])[end..].as_ptr(),
                );
                for (row, counts) in (top..rows.len()).zip(counts) {
                    for (column, count) in (left..columns.len()).zip(counts) {
                        add(row, column, count);
                    }
                }
            }
        }
    }
}

fearless_simd::kernel!(
    fn split(_avx2: Avx2, a: &[u64], b: &[u64], steps: &mut Vec<Step>) {
        let low = |bytes| _mm256_and_si256(bytes, _mm256_set1_epi8(0x0f));
        let high = |bytes| low(_mm256_srli_epi16::<4>(bytes));
        let words = a.as_chunks::<4>().0.iter().zip(b.as_chunks::<4>().0);
        for (a, b) in words {
            let (a, b) = (cast(*a), cast(*b));
            steps.push([[low(a), low(b)], [high(a), high(b)]]);
        }
    }
);

fearless_simd::kernel!(
    fn count(
        _avx2: Avx2,
        rows: [&[Step]; 2],
        columns: &[Step],
        ahead: *const u64,
    ) -> [[u64; 2]; TILE_ROWS] {
        let table: __m256i = cast([[0u8, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4]; 2]);
        let (zero, mut ahead) = (_mm256_setzero_si256(), ahead);
        let mut totals = [[zero; 2]; TILE_ROWS];
        for first in (0..columns.len()).step_by(STEPS_PER_SUM) {
            let mut sums = [[zero; 2]; TILE_ROWS];
            let rows = rows[0][first..].iter().zip(&rows[1][first..]);
            for ((upper, lower), columns) in rows.zip(&columns[first..]).take(STEPS_PER_SUM) {
                prefetch(ahead);
                ahead = ahead.wrapping_add(4);
                for half in 0..2 {
                    let rows = [
                        upper[half][0],
                        upper[half][1],
                        lower[half][0],
                        lower[half][1],
                    ];
                    for (sums, row) in sums.iter_mut().zip(rows) {
                        for (sum, column) in sums.iter_mut().zip(columns[half]) {
                            let counts = _mm256_shuffle_epi8(table, _mm256_and_si256(row, column));
                            *sum = _mm256_add_epi8(*sum, counts);
                        }
                    }
                }
            }
            for (total, sum) in totals
                .as_flattened_mut()
                .iter_mut()
                .zip(sums.as_flattened())
            {
                *total = _mm256_add_epi64(*total, _mm256_sad_epu8(*sum, zero));
            }
        }
        let mut counts = [[0; 2]; TILE_ROWS];
        for (count, total) in counts
            .as_flattened_mut()
            .iter_mut()
            .zip(totals.as_flattened())
        {
            *count = cast::<_, [u64; 4]>(*total).iter().sum();
        }
        counts
    }
);
