//! Kernels over one bitset. Bit `b` of word `w` is position `64 * w + b`.

use std::ops::{BitAndAssign, BitOrAssign, BitXorAssign, Not};

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use super::positions::append_positions;
use super::simd::vectorized;
use super::{Change, Run};

pub const LINE_WORDS: usize = 8;

/// The words, in whole lines, up to and including position `last`.
pub fn extent_for(last: u16) -> usize {
    (usize::from(last) / 64 + 1).next_multiple_of(LINE_WORDS)
}

/// Drops the lines of zeros at the end.
pub fn trim(words: &[u64]) -> &[u64] {
    let lines = words.as_chunks::<LINE_WORDS>().0;
    let used = lines
        .iter()
        .rposition(|line| line.iter().fold(0, |any, word| any | word) != 0);
    &words[..used.map_or(0, |line| (line + 1) * LINE_WORDS)]
}

/// Converts between this bit order and Redis's, where a byte starts with its top bit.
pub fn reverse_each_byte(words: &mut [u64]) {
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(words);
    vectorized!(_ => for byte in bytes {
        *byte = byte.reverse_bits();
    });
}

#[inline]
pub fn contains(words: &[u64], position: u16) -> bool {
    let word = words.get(usize::from(position) / 64).unwrap_or(&0);
    word >> (position % 64) & 1 == 1
}

/// Applies `change` to the bits of `mask`.
#[inline(always)]
pub fn paint_word<W>(word: &mut W, mask: W, change: Change)
where
    W: BitOrAssign + BitAndAssign + BitXorAssign + Not<Output = W>,
{
    match change {
        Change::Set => *word |= mask,
        Change::Clear => *word &= !mask,
        Change::Flip => *word ^= mask,
    }
}

/// Counts the set bits.
///
/// ```
/// assert_eq!(bitshelf::words::count(&[0b1011, u64::MAX]), 67);
/// ```
pub fn count(words: &[u64]) -> u64 {
    vectorized!(simd => count_with(simd, words))
}

#[inline(always)]
fn count_with<S: Simd>(simd: S, words: &[u64]) -> u64 {
    let (lines, rest) = words.as_chunks::<LINE_WORDS>();
    let mut sums = u64x8::splat(simd, 0);
    for line in lines {
        sums += u64x8::load_array_ref(simd, line).count_ones();
    }
    sums.reduce_sum()
        + rest
            .iter()
            .map(|word| u64::from(word.count_ones()))
            .sum::<u64>()
}

/// The number of runs, or at least `enough` of them. Most bitsets show that many early on.
pub fn count_runs(words: &[u64], enough: usize) -> usize {
    const STRETCH: usize = 16 * LINE_WORDS;
    let Some(first) = words.first() else { return 0 };
    let starts =
        |before: u64, word: u64| u64::from((word & !(word << 1 | before >> 63)).count_ones());
    let mut runs = starts(0, *first);
    vectorized!(_ => for (before, words) in words.chunks(STRETCH).zip(words[1..].chunks(STRETCH)) {
        runs += before.iter().zip(words).map(|(before, word)| starts(*before, *word)).sum::<u64>();
        if runs >= enough as u64 {
            break;
        }
    });
    runs as usize
}

/// Whether `words` has a bit whose presence in `other` equals `wanted`.
#[inline]
pub fn has_any(words: &[u64], other: &[u64], wanted: bool) -> bool {
    let inverter = if wanted { 0 } else { u64::MAX };
    let mut others = other.as_chunks::<LINE_WORDS>().0.iter();
    words.as_chunks::<LINE_WORDS>().0.iter().any(|line| {
        let pairs = line.iter().zip(others.next().unwrap_or(&[0; LINE_WORDS]));
        pairs.fold(0, |any, (own, other)| any | own & (other ^ inverter)) != 0
    })
}

/// The words that `range` touches, and how many of their bits lie before it and after it.
#[inline]
fn cut(words: &[u64], range: Run) -> (&[u64], usize, usize) {
    let (first, last) = (usize::from(range.first), usize::from(range.last));
    let word = |position: usize| words.get(position / 64).copied().unwrap_or(0);
    let before = word(first) & !(u64::MAX << (first % 64));
    let after = word(last) >> (last % 64) >> 1;
    let touched = &words[words.len().min(first / 64)..words.len().min(last / 64 + 1)];
    (
        touched,
        before.count_ones() as usize,
        after.count_ones() as usize,
    )
}

pub fn count_between(words: &[u64], range: Run) -> u32 {
    let (words, before, after) = cut(words, range);
    count(words) as u32 - (before + after) as u32
}

pub fn first_from(words: &[u64], position: u16) -> Option<u16> {
    let start = usize::from(position) / 64;
    let (first, later) = words.get(start..)?.split_first()?;
    let (index, word) = match first & (u64::MAX << (position % 64)) {
        0 => (start + 1..)
            .zip(later.iter().copied())
            .find(|(_, word)| *word != 0)?,
        word => (start, word),
    };
    Some((index * 64) as u16 + word.trailing_zeros() as u16)
}

pub fn last(words: &[u64]) -> Option<u16> {
    let index = words.iter().rposition(|word| *word != 0)?;
    Some((index * 64) as u16 + words[index].ilog2() as u16)
}

/// How many bits in a row are set, from `position` on.
pub fn ones_from(words: &[u64], position: u16) -> u32 {
    let Some([first, later @ ..]) = words.get(usize::from(position) / 64..) else {
        return 0;
    };
    let ones = (first >> (position % 64)).trailing_ones();
    if ones < 64 - u32::from(position % 64) {
        return ones;
    }
    let full = later.iter().take_while(|word| **word == u64::MAX).count();
    ones + full as u32 * 64 + later.get(full).map_or(0, |word| word.trailing_ones())
}

pub fn select(words: &[u64], mut n: u32) -> Option<u16> {
    // Counting many words at once is quick, so long stretches that end before the wanted bit are
    // skipped first, then shorter ones, and at last single words.
    let mut index = 0;
    vectorized!(simd => for stretch in [16 * LINE_WORDS, 2 * LINE_WORDS, 1] {
        while let Some(next) = words.get(index..index + stretch)
            && let Some(rest) = n.checked_sub(count_with(simd, next) as u32)
        {
            (index, n) = (index + stretch, rest);
        }
    });
    let word = (0..n).fold(*words.get(index)?, |word, _| word & (word - 1));
    Some((index * 64) as u16 + word.trailing_zeros() as u16)
}

#[inline]
pub fn append_between<T: Copy + Default>(
    words: &[u64],
    range: Run,
    out: &mut Vec<T>,
    widen: impl Fn(u16) -> T + Copy,
) {
    let (words, before, after) = cut(words, range);
    let (start, base) = (out.len(), range.first / 64 * 64);
    append_positions(words, out, move |suffix| widen(base + suffix));
    out.truncate(out.len() - after);
    out.drain(start..start + before);
}
