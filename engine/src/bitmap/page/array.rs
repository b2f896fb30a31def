//! Kernels over sorted arrays of 16-bit suffixes.

use fearless_simd::prelude::*;
use fearless_simd::u16x32;

use super::simd::{prefetch, vectorized};
use super::{Change, PAGE_BITS, PAGE_WORDS, Run, bits};
use crate::bitmap::sorted::search_near;

/// Suffixes compared in one step.
pub const GROUP: usize = 32;

#[inline]
pub fn between(suffixes: &[u16], range: Run) -> &[u16] {
    if range == Run::FULL {
        return suffixes;
    }
    let later = &suffixes[suffixes.partition_point(|suffix| *suffix < range.first)..];
    &later[..later.partition_point(|suffix| *suffix <= range.last)]
}

#[inline]
pub fn contains(suffixes: &[u16], suffix: u16) -> bool {
    let guess = || (suffixes.len() * usize::from(suffix)) >> PAGE_BITS;
    let at = search_near(suffixes, GROUP, guess, |held| *held < suffix);
    suffixes.get(at) == Some(&suffix)
}

pub fn count_runs(suffixes: &[u16]) -> usize {
    let Some(later) = suffixes.get(1..) else {
        return 0;
    };
    let pairs = suffixes.iter().zip(later);
    let breaks: u16 =
        vectorized!(_ => pairs.map(|(a, b)| u16::from(b.wrapping_sub(*a) != 1)).sum());
    1 + usize::from(breaks)
}

/// Asks for the memory after `suffixes`, where a chunk keeps its next page. With many inputs, the
/// processor's own prefetcher loses track of them.
#[inline]
pub fn prefetch_next(suffixes: &[u16]) {
    for ahead in (0..suffixes.len().min(16 * GROUP)).step_by(GROUP) {
        prefetch(suffixes.as_ptr_range().end.wrapping_add(ahead + GROUP));
    }
}

pub fn paint(suffixes: &[u16], words: &mut [u64], change: Change) {
    prefetch_next(suffixes);
    vectorized!(_ => match change {
        Change::Set => paint_each(suffixes, words, Change::Set),
        Change::Clear => paint_each(suffixes, words, Change::Clear),
        Change::Flip => paint_each(suffixes, words, Change::Flip),
    });
}

#[inline(always)]
fn paint_each(suffixes: &[u16], words: &mut [u64], change: Change) {
    // A suffix waits for the store before it if they share a word, so narrow words are quicker.
    let halves: &mut [u32] = bytemuck::cast_slice_mut(words);
    if let Some(page) = halves.first_chunk_mut::<{ PAGE_WORDS * 2 }>() {
        for suffix in suffixes {
            bits::paint_word(
                &mut page[usize::from(*suffix) / 32],
                1 << (suffix % 32),
                change,
            );
        }
        return;
    }
    for suffix in suffixes {
        let Some(half) = halves.get_mut(usize::from(*suffix) / 32) else {
            break;
        };
        bits::paint_word(half, 1 << (suffix % 32), change);
    }
}

pub fn read_words(suffixes: &[u16], first: usize, out: &mut [u64]) {
    let start = suffixes.partition_point(|suffix| usize::from(*suffix) / 64 < first);
    for suffix in &suffixes[start..] {
        let Some(word) = out.get_mut(usize::from(*suffix) / 64 - first) else {
            break;
        };
        *word |= 1 << (suffix % 64);
    }
}

/// Makes `out` the `suffixes` with `change` applied to the low 16 bits of each of `offsets`.
pub fn edit(suffixes: &[u16], offsets: &[u64], change: Change, out: &mut Vec<u16>) {
    if suffixes.is_empty() && change != Change::Clear {
        out.clear();
        return vectorized!(_ => out.extend(offsets.iter().map(|offset| *offset as u16)));
    }
    out.resize(suffixes.len() + offsets.len(), 0);
    let len = vectorized!(simd => edit_with(simd, suffixes, offsets, change, out));
    out.truncate(len);
}

#[inline(always)]
fn edit_with<S: Simd>(
    simd: S,
    mut suffixes: &[u16],
    offsets: &[u64],
    change: Change,
    out: &mut [u16],
) -> usize {
    let mut len = 0;
    for offset in offsets {
        let target = *offset as u16;
        while let Some(group) = suffixes.first_chunk::<GROUP>() {
            out[len..len + GROUP].copy_from_slice(group);
            let below = u16x32::load_array_ref(simd, group).simd_lt(target);
            let below = below.to_bitmask().count_ones() as usize;
            (len, suffixes) = (len + below, &suffixes[below..]);
            if below < GROUP {
                break;
            }
        }
        while let [suffix, rest @ ..] = suffixes
            && *suffix < target
        {
            out[len] = *suffix;
            (len, suffixes) = (len + 1, rest);
        }
        let present = suffixes.first() == Some(&target);
        suffixes = &suffixes[usize::from(present)..];
        out[len] = target;
        len += usize::from(change.apply(present));
    }
    out[len..len + suffixes.len()].copy_from_slice(suffixes);
    len + suffixes.len()
}
