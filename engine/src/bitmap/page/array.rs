//! Kernels over sorted arrays of 16-bit values.

use fearless_simd::prelude::*;
use fearless_simd::{u16x8, u16x16, u16x32};
use smallvec::SmallVec;

use super::simd::{prefetch, vectorized};
use super::{Change, PAGE_WORDS, Page, Run, bits};

/// Values compared in one step.
const BLOCK: usize = 32;

#[inline]
pub fn between(values: &[u16], range: Run) -> &[u16] {
    if range == Run::FULL {
        return values;
    }
    let later = &values[values.partition_point(|value| *value < range.first)..];
    &later[..later.partition_point(|value| *value <= range.last)]
}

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

/// Makes `out` the values whose presence in `page` equals `wanted`.
pub fn filter(values: &[u16], page: Page<'_>, wanted: bool, out: &mut Vec<u16>) {
    out.resize(values.len(), 0);
    let len = vectorized!(simd => match page {
        Page::Array(other) => filter_by_array(simd, values, other, wanted, out),
        Page::Bits(words) => keep_if(values, out, |value| bits::contains(words, value) == wanted),
        Page::Runs(mut runs) => keep_if(values, out, |value| {
            while let [run, rest @ ..] = runs && run.last < value {
                runs = rest;
            }
            runs.first().is_some_and(|run| run.first <= value) == wanted
        }),
    });
    out.truncate(len);
}

/// Takes pairs of pages while they are short arrays with no value in common. Going through them in
/// one call costs a fraction of combining each.
#[inline]
pub fn skip_disjoint<'a>(mut next: impl FnMut() -> Option<(Page<'a>, Page<'a>)>) {
    let mut shared = [0; BLOCK];
    vectorized!(simd => {
        while let Some((Page::Array(values), Page::Array(other))) = next()
            && values.len() <= BLOCK
            && search_array(simd, values, other, true, &mut shared) == 0
        {}
    });
}

/// Copies the values to keep, without a branch on the verdict, and returns their number.
#[inline(always)]
fn keep_if(values: &[u16], out: &mut [u16], mut keep: impl FnMut(u16) -> bool) -> usize {
    let mut kept = 0;
    for value in values {
        out[kept] = *value;
        kept += usize::from(keep(*value));
    }
    kept
}

#[inline(always)]
fn filter_by_array<S: Simd>(
    simd: S,
    values: &[u16],
    other: &[u16],
    wanted: bool,
    out: &mut [u16],
) -> usize {
    let width = S::u16s::LEN;
    if values.len() < width || other.len() < width || other.len() / 12 > values.len() {
        return search_array(simd, values, other, wanted, out);
    }
    prefetch_next(values);
    prefetch_next(other);
    // A merge of blocks: all of one against all of the other, then the one that ends first moves on.
    // The last block of each overlaps the one before it.
    let (last_block, last_other) = (values.len() - width, other.len() - width);
    let mut found = SmallVec::<[u32; 128]>::from_elem(0, values.len().div_ceil(width));
    let (found, mut at, mut at_other) = (&mut found[..], 0, 0);
    while at < values.len() {
        let (start, other_start) = (at.min(last_block), at_other.min(last_other));
        let (block, against) = (&values[start..][..width], &other[other_start..][..width]);
        found[at / width] |= matches(simd, block, against) as u32 >> (at - start);
        let moves_on = (block[width - 1] <= against[width - 1]) | (other_start == last_other);
        at += width * usize::from(moves_on);
        at_other += width * usize::from(!moves_on);
    }
    // In a pass of its own, a mispredicted branch does not wait for the searches.
    let mut kept = 0;
    for (block, found) in values.chunks(width).zip(found) {
        let mut keep = if wanted {
            *found
        } else {
            !*found & u32::MAX >> (32 - block.len())
        };
        while keep != 0 {
            out[kept] = block[keep.trailing_zeros() as usize];
            (kept, keep) = (kept + 1, keep & (keep - 1));
        }
    }
    kept
}

/// One bit for each of a vector of values, set if it is among the `others`.
#[inline(always)]
fn matches<S: Simd>(simd: S, values: &[u16], others: &[u16]) -> u64 {
    // Every lane does a binary search. A place is the indices of a lane's two bytes.
    let (values, others) = (
        S::u16s::from_slice(simd, values),
        S::u16s::from_slice(simd, others),
    );
    let (mut places, mut step) = (S::u16s::splat(simd, 0x0100), S::u16s::LEN as u16 / 2);
    while step > 0 {
        let further = places + step * 0x0202;
        let is_within = others.swizzle_dyn(further.to_bytes()).simd_le(values);
        (places, step) = (is_within.select(further, places), step / 2);
    }
    others
        .swizzle_dyn(places.to_bytes())
        .simd_eq(values)
        .to_bitmask()
}

/// For a few values among many.
#[inline(always)]
fn search_array<S: Simd>(
    simd: S,
    values: &[u16],
    other: &[u16],
    wanted: bool,
    out: &mut [u16],
) -> usize {
    // Two overlapping vectors hold all of a short array.
    if let (Some(low), Some(high), ..=16) = (other.first_chunk(), other.last_chunk(), other.len()) {
        let halves = [low, high].map(|half| u16x8::load_array_ref(simd, half));
        return keep_among(values, halves, wanted, out);
    }
    if let (Some(low), Some(high), ..=32) = (other.first_chunk(), other.last_chunk(), other.len()) {
        let halves = [low, high].map(|half| u16x16::load_array_ref(simd, half));
        return keep_among(values, halves, wanted, out);
    }
    let Some(last_block) = other
        .last_chunk::<BLOCK>()
        .filter(|_| other.len() / 128 <= values.len())
    else {
        return keep_if(values, out, |value| {
            other.binary_search(&value).is_ok() == wanted
        });
    };
    let mut blocks = other.as_chunks::<BLOCK>().0;
    keep_if(
        values,
        out,
        #[inline(always)]
        |value| {
            while let [block, later @ ..] = blocks
                && block[BLOCK - 1] < value
            {
                blocks = later;
            }
            let block = u16x32::load_array_ref(simd, blocks.first().unwrap_or(last_block));
            block.simd_eq(value).any_true() == wanted
        },
    )
}

#[inline(always)]
fn keep_among<S: Simd, V: SimdInt<S, Element = u16>>(
    values: &[u16],
    [low, high]: [V; 2],
    wanted: bool,
    out: &mut [u16],
) -> usize {
    keep_if(
        values,
        out,
        #[inline(always)]
        |value| (low.simd_eq(value) | high.simd_eq(value)).any_true() == wanted,
    )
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
