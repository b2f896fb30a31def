//! Kernels over bitsets. Bit `b` of word `w` is position `64 * w + b`.

use std::ops::{BitAndAssign, BitOrAssign, BitXorAssign, Not};

use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x64, u64x8};

use super::Change;
use super::simd::{prefetch, vectorized};
use super::words::zeros;

pub const LINE_WORDS: usize = 8;
/// How many inputs one pass reads side by side. One at a time gets half the bandwidth.
const STREAMS: usize = 8;
/// How far ahead of a stream to ask for memory.
pub const LINES_AHEAD: usize = 16;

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

pub fn count_runs(words: &[u64]) -> usize {
    let Some(first) = words.first() else { return 0 };
    let starts =
        |before: u64, word: u64| u64::from((word & !(word << 1 | before >> 63)).count_ones());
    let pairs = words.iter().zip(&words[1..]);
    let later: u64 = vectorized!(_ => pairs.map(|(before, word)| starts(*before, *word)).sum());
    (starts(0, *first) + later) as usize
}

pub fn rank(words: &[u64], position: u16) -> u32 {
    let index = usize::from(position) / 64;
    let partial = words
        .get(index)
        .map_or(0, |word| word << (63 - position % 64));
    count(&words[..index.min(words.len())]) as u32 + partial.count_ones()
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
    let index = vectorized!(_ => words.iter().position(|word| {
        let found = n < word.count_ones();
        n -= if found { 0 } else { word.count_ones() };
        found
    }))?;
    let word = (0..n).fold(words[index], |word, _| word & (word - 1));
    Some((index * 64) as u16 + word.trailing_zeros() as u16)
}

#[inline]
pub fn append_values<T: Copy + Default>(words: &[u64], out: &mut Vec<T>, widen: impl Fn(u16) -> T) {
    // Writing a fixed group for each word, too much at times, avoids a branch for each bit.
    const GROUP: usize = 16;
    let mut len = out.len();
    let end = len + count(words) as usize;
    out.resize(end + GROUP, T::default());
    let room = out.as_mut_slice();
    vectorized!(simd => {
        let all_positions = u8x64::from_fn(simd, |position| position as u8);
        for (index, word) in words.iter().enumerate() {
            let positions = all_positions.compress(mask8x64::from_bitmask(simd, *word)).to_array();
            let (mut at, base) = (len, (index * 64) as u16);
            len += word.count_ones() as usize;
            for group in positions.as_chunks::<GROUP>().0 {
                for (slot, position) in room[at..at + GROUP].iter_mut().zip(group) {
                    *slot = widen(base | u16::from(*position));
                }
                at += GROUP;
                if at >= len {
                    break;
                }
            }
        }
    });
    out.truncate(end);
}

/// Applies `change` to the bits of each input in `out`.
pub fn paint(inputs: &[&[u64]], out: &mut [u64], change: Change) {
    vectorized!(simd => match change {
        Change::Set => fold(simd, inputs, out, zeros(), #[inline(always)] |out, input| out | input),
        Change::Clear => fold(simd, inputs, out, zeros(), #[inline(always)] |out, input| out & !input),
        Change::Flip => fold(simd, inputs, out, zeros(), #[inline(always)] |out, input| out ^ input),
    });
}

/// Keeps the bits of `out` that every input has. No input may be shorter than `out`.
pub fn keep(inputs: &[&[u64]], out: &mut [u64]) {
    let Some(again) = inputs.first() else { return };
    vectorized!(simd => fold(simd, inputs, out, again, #[inline(always)] |out, input| out & input));
}

/// `neutral` is an input that makes no difference, to fill up a group with.
#[inline(always)]
fn fold<S: Simd>(
    simd: S,
    inputs: &[&[u64]],
    out: &mut [u64],
    neutral: &[u64],
    step: impl Fn(u64x8<S>, u64x8<S>) -> u64x8<S>,
) {
    for group in inputs.chunks(STREAMS) {
        let shared = group
            .iter()
            .map(|input| input.len())
            .fold(out.len(), usize::min);
        let (head, tail) = out.split_at_mut(shared);
        match group.len() {
            1 | 2 => fold_streams::<S, 2>(simd, group, head, neutral, &step),
            3 | 4 => fold_streams::<S, 4>(simd, group, head, neutral, &step),
            _ => fold_streams::<S, STREAMS>(simd, group, head, neutral, &step),
        }
        for input in group {
            let len = tail.len().min(input.len() - shared);
            fold_streams::<S, 1>(simd, &[&input[shared..]], &mut tail[..len], neutral, &step);
        }
    }
}

/// With a constant number of streams, each has a load instruction of its own, whose stride the
/// prefetcher learns. That is half again as fast as a loop over the inputs.
#[inline(always)]
fn fold_streams<S: Simd, const N: usize>(
    simd: S,
    inputs: &[&[u64]],
    out: &mut [u64],
    neutral: &[u64],
    step: &impl Fn(u64x8<S>, u64x8<S>) -> u64x8<S>,
) {
    let out = out.as_chunks_mut::<LINE_WORDS>().0;
    let mut streams = [&[][..]; N];
    for (index, stream) in streams.iter_mut().enumerate() {
        *stream = &inputs.get(index).unwrap_or(&neutral).as_chunks().0[..out.len()];
    }
    for index in 0..out.len() {
        let mut folded = u64x8::load_array_ref(simd, &out[index]);
        for stream in streams {
            // Near the end this reaches into the next page, which then arrives while the walker
            // is busy between the two.
            prefetch(stream.as_ptr().wrapping_add(index + LINES_AHEAD));
            folded = step(folded, u64x8::load_array_ref(simd, &stream[index]));
        }
        folded.store_array(&mut out[index]);
    }
}
