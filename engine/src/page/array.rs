//! Kernels over sorted arrays of 16-bit values.

use fearless_simd::prelude::*;
use fearless_simd::u16x32;

use super::simd::{prefetch, vectorized};
use super::{Change, PAGE_WORDS, Page, bits};

/// Values compared in one step.
const BLOCK: usize = 32;

pub fn count_runs(values: &[u16]) -> usize {
    let Some(later) = values.get(1..) else {
        return 0;
    };
    let pairs = values.iter().zip(later);
    let breaks: u16 =
        vectorized!(_ => pairs.map(|(a, b)| u16::from(b.wrapping_sub(*a) != 1)).sum());
    1 + usize::from(breaks)
}

/// In a chunk, the next page's values follow these. Among many inputs, the processor does not see
/// that coming.
#[inline]
pub fn prefetch_next(values: &[u16]) {
    for ahead in (0..values.len().min(16 * BLOCK)).step_by(BLOCK) {
        prefetch(values.as_ptr_range().end.wrapping_add(ahead + BLOCK));
    }
}

pub fn paint(values: &[u16], words: &mut [u64], change: Change) {
    prefetch_next(values);
    vectorized!(_ => match change {
        Change::Set => paint_each(values, words, Change::Set),
        Change::Clear => paint_each(values, words, Change::Clear),
        Change::Flip => paint_each(values, words, Change::Flip),
    });
}

#[inline(always)]
fn paint_each(values: &[u16], words: &mut [u64], change: Change) {
    // A value waits for the store before it if they share a word, so narrow words are quicker.
    let halves: &mut [u32] = bytemuck::cast_slice_mut(words);
    if let Some(page) = halves.first_chunk_mut::<{ PAGE_WORDS * 2 }>() {
        for value in values {
            bits::paint_word(
                &mut page[usize::from(*value) / 32],
                1 << (value % 32),
                change,
            );
        }
        return;
    }
    for value in values {
        let Some(half) = halves.get_mut(usize::from(*value) / 32) else {
            break;
        };
        bits::paint_word(half, 1 << (value % 32), change);
    }
}

pub fn read_words(values: &[u16], first: usize, out: &mut [u64]) {
    let start = values.partition_point(|value| usize::from(*value) / 64 < first);
    for value in &values[start..] {
        let Some(word) = out.get_mut(usize::from(*value) / 64 - first) else {
            break;
        };
        *word |= 1 << (value % 64);
    }
}

/// Keeps the values whose presence in `page` equals `wanted`.
pub fn retain(values: &mut Vec<u16>, page: Page<'_>, wanted: bool) {
    vectorized!(simd => match page {
        Page::Array(other) => retain_by_array(simd, values, other, wanted),
        Page::Bits(words) => retain_if(values, |value| bits::contains(words, value) == wanted),
        Page::Runs(mut runs) => retain_if(values, |value| {
            while let [run, rest @ ..] = runs && run.last < value {
                runs = rest;
            }
            runs.first().is_some_and(|run| run.first <= value) == wanted
        }),
    });
}

/// `Vec::retain` without its branch on the verdict.
#[inline(always)]
fn retain_if(values: &mut Vec<u16>, mut keep: impl FnMut(u16) -> bool) {
    let (slice, mut kept) = (values.as_mut_slice(), 0);
    for index in 0..slice.len() {
        let value = slice[index];
        slice[kept] = value;
        kept += usize::from(keep(value));
    }
    values.truncate(kept);
}

#[inline(always)]
fn retain_by_array<S: Simd>(simd: S, values: &mut Vec<u16>, other: &[u16], wanted: bool) {
    let Some(last) = other.last() else {
        return retain_if(values, |_| !wanted);
    };
    let (mut blocks, rest) = other.as_chunks::<BLOCK>();
    let mut padded = [*last; BLOCK];
    padded[..rest.len()].copy_from_slice(rest);
    retain_if(
        values,
        #[inline(always)]
        |value| {
            while let [block, later @ ..] = blocks
                && block[BLOCK - 1] < value
            {
                blocks = later;
            }
            let block = u16x32::load_array_ref(simd, blocks.first().unwrap_or(&padded));
            block.simd_eq(value).any_true() == wanted
        },
    );
}

/// Makes `out` the `values` with `change` applied to the low 16 bits of each of `offsets`.
pub fn edit(values: &[u16], offsets: &[u64], change: Change, out: &mut Vec<u16>) {
    out.resize(values.len() + offsets.len(), 0);
    let len = vectorized!(simd => edit_with(simd, values, offsets, change, out));
    out.truncate(len);
}

#[inline(always)]
fn edit_with<S: Simd>(
    simd: S,
    mut values: &[u16],
    offsets: &[u64],
    change: Change,
    out: &mut [u16],
) -> usize {
    let mut len = 0;
    for offset in offsets {
        let target = *offset as u16;
        while let Some(block) = values.first_chunk::<BLOCK>() {
            out[len..len + BLOCK].copy_from_slice(block);
            let below = u16x32::load_array_ref(simd, block).simd_lt(target);
            let below = below.to_bitmask().count_ones() as usize;
            (len, values) = (len + below, &values[below..]);
            if below < BLOCK {
                break;
            }
        }
        while let [value, rest @ ..] = values
            && *value < target
        {
            out[len] = *value;
            (len, values) = (len + 1, rest);
        }
        let present = values.first() == Some(&target);
        values = &values[usize::from(present)..];
        out[len] = target;
        len += usize::from(change.apply(present));
    }
    out[len..len + values.len()].copy_from_slice(values);
    len + values.len()
}
