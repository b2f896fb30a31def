//! Kernels over sorted arrays of 16-bit suffixes.

use fearless_simd::prelude::*;
use fearless_simd::{u16x8, u16x16, u16x32};
use smallvec::SmallVec;

use super::simd::{prefetch, vectorized};
use super::{Change, PAGE_WORDS, Page, Run, bits};

/// Suffixes compared in one step.
const GROUP: usize = 32;

#[inline]
pub fn between(suffixes: &[u16], range: Run) -> &[u16] {
    if range == Run::FULL {
        return suffixes;
    }
    let later = &suffixes[suffixes.partition_point(|suffix| *suffix < range.first)..];
    &later[..later.partition_point(|suffix| *suffix <= range.last)]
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

/// Makes `out` the suffixes whose presence in `page` equals `wanted`.
pub fn filter(suffixes: &[u16], page: Page<'_>, wanted: bool, out: &mut Vec<u16>) {
    out.resize(suffixes.len(), 0);
    let len = vectorized!(simd => match page {
        Page::Array(other) => filter_by_array(simd, suffixes, other, wanted, out),
        Page::Bits(words) => keep_if(suffixes, out, |suffix| bits::contains(words, suffix) == wanted),
        Page::Runs(mut runs) => keep_if(suffixes, out, |suffix| {
            while let [run, rest @ ..] = runs && run.last < suffix {
                runs = rest;
            }
            runs.first().is_some_and(|run| run.first <= suffix) == wanted
        }),
    });
    out.truncate(len);
}

/// Takes pairs of pages from `next` for as long as they are short arrays with no suffix in common.
/// Passing over them in one call costs a fraction of combining each pair.
#[inline]
pub fn skip_disjoint<'a>(mut next: impl FnMut() -> Option<(Page<'a>, Page<'a>)>) {
    vectorized!(simd => {
        while let Some((Page::Array(suffixes), Page::Array(other))) = next()
            && are_short_and_disjoint(simd, suffixes, other)
        {}
    });
}

#[inline(always)]
fn are_short_and_disjoint<S: Simd>(simd: S, suffixes: &[u16], other: &[u16]) -> bool {
    /// With more pairs of suffixes than this, two random arrays probably share one.
    const PAIRS: usize = 1 << 15;
    if suffixes.len() <= GROUP {
        return search_array(simd, suffixes, other, true, &mut [0; GROUP]) == 0;
    }
    let mut any = 0;
    let is_short = other.len() >= S::u16s::LEN && suffixes.len() * other.len() <= PAIRS;
    if is_short {
        merge_groups(
            simd,
            suffixes,
            other,
            #[inline(always)]
            |_, found| any |= found,
        );
    }
    is_short && any == 0
}

/// Compares all of a group of `suffixes` with all of a group of `other`, and moves on with the one
/// that ends first. It tells `found` the number of the first group, and a bit for each match in it.
/// Both must fill a vector.
#[inline(always)]
fn merge_groups<S: Simd>(
    simd: S,
    suffixes: &[u16],
    other: &[u16],
    mut found: impl FnMut(usize, u32),
) {
    let width = S::u16s::LEN;
    // The last group of each overlaps the one before it.
    let (last_group, last_other) = (suffixes.len() - width, other.len() - width);
    let (mut at, mut at_other) = (0, 0);
    while at < suffixes.len() {
        let (start, other_start) = (at.min(last_group), at_other.min(last_other));
        let (group, against) = (&suffixes[start..][..width], &other[other_start..][..width]);
        found(
            at / width,
            matches(simd, group, against) as u32 >> (at - start),
        );
        let moves_on = (group[width - 1] <= against[width - 1]) | (other_start == last_other);
        at += width * usize::from(moves_on);
        at_other += width * usize::from(!moves_on);
    }
}

/// Copies the suffixes to keep, without a branch on the verdict, and returns their number.
#[inline(always)]
fn keep_if(suffixes: &[u16], out: &mut [u16], mut keep: impl FnMut(u16) -> bool) -> usize {
    let mut kept = 0;
    for suffix in suffixes {
        out[kept] = *suffix;
        kept += usize::from(keep(*suffix));
    }
    kept
}

#[inline(always)]
fn filter_by_array<S: Simd>(
    simd: S,
    suffixes: &[u16],
    other: &[u16],
    wanted: bool,
    out: &mut [u16],
) -> usize {
    let width = S::u16s::LEN;
    if suffixes.len() < width || other.len() < width || other.len() / 12 > suffixes.len() {
        return search_array(simd, suffixes, other, wanted, out);
    }
    prefetch_next(suffixes);
    prefetch_next(other);
    let mut found = SmallVec::<[u32; 128]>::from_elem(0, suffixes.len().div_ceil(width));
    let found = &mut found[..];
    merge_groups(
        simd,
        suffixes,
        other,
        #[inline(always)]
        |group, bits| found[group] |= bits,
    );
    // The matches are copied in a second pass. Its branches are hard to predict, and in the merge
    // each miss would also have to wait for a search to finish.
    let mut kept = 0;
    for (group, found) in suffixes.chunks(width).zip(found) {
        let mut keep = if wanted {
            *found
        } else {
            !*found & u32::MAX >> (32 - group.len())
        };
        while keep != 0 {
            out[kept] = group[keep.trailing_zeros() as usize];
            (kept, keep) = (kept + 1, keep & (keep - 1));
        }
    }
    kept
}

/// One bit for each of a vector of suffixes, set if it is among the `others`.
#[inline(always)]
fn matches<S: Simd>(simd: S, suffixes: &[u16], others: &[u16]) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if let fearless_simd::Level::Avx2(avx2) = simd.level()
        && let (Ok(suffixes), Ok(others)) = (suffixes.try_into(), others.try_into())
    {
        return matches_as_text(avx2, suffixes, others);
    }
    // Every lane does a binary search in `others`. The shuffle picks bytes, so a lane's place in
    // the search is held as the indices of the two bytes of that element.
    let (suffixes, others) = (
        S::u16s::from_slice(simd, suffixes),
        S::u16s::from_slice(simd, others),
    );
    let (mut places, mut step) = (S::u16s::splat(simd, 0x0100), S::u16s::LEN as u16 / 2);
    while step > 0 {
        let further = places + step * 0x0202;
        let is_within = others.swizzle_dyn(further.to_bytes()).simd_le(suffixes);
        (places, step) = (is_within.select(further, places), step / 2);
    }
    others
        .swizzle_dyn(places.to_bytes())
        .simd_eq(suffixes)
        .to_bitmask()
}

// AVX2 cannot shuffle across a whole vector, which makes the binary search slow. Its instruction for
// finding any of eight characters in a text of eight does the same job.
#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn matches_as_text(_avx2: Avx2, suffixes: &[u16; 16], others: &[u16; 16]) -> u64 {
        use std::arch::x86_64::*;
        const MODE: i32 = _SIDD_UWORD_OPS | _SIDD_CMP_EQUAL_ANY | _SIDD_BIT_MASK;
        let halves = |all: &[u16; 16]| bytemuck::cast::<_, [__m128i; 2]>(*all);
        let ([low, high], [first, second]) = (halves(suffixes), halves(others));
        let among = |text| {
            let found = _mm_or_si128(
                _mm_cmpestrm::<MODE>(first, 8, text, 8),
                _mm_cmpestrm::<MODE>(second, 8, text, 8),
            );
            _mm_cvtsi128_si32(found) as u64
        };
        among(low) | among(high) << 8
    }
);

/// Filters a few suffixes by searching for each in `other`, which may be much longer.
#[inline(always)]
fn search_array<S: Simd>(
    simd: S,
    suffixes: &[u16],
    other: &[u16],
    wanted: bool,
    out: &mut [u16],
) -> usize {
    // Two overlapping vectors hold all of a short array.
    if let (Some(low), Some(high), ..=16) = (other.first_chunk(), other.last_chunk(), other.len()) {
        let halves = [low, high].map(|half| u16x8::load_array_ref(simd, half));
        return keep_among(suffixes, halves, wanted, out);
    }
    if let (Some(low), Some(high), ..=32) = (other.first_chunk(), other.last_chunk(), other.len()) {
        let halves = [low, high].map(|half| u16x16::load_array_ref(simd, half));
        return keep_among(suffixes, halves, wanted, out);
    }
    let Some(last_group) = other
        .last_chunk::<GROUP>()
        .filter(|_| other.len() / 128 <= suffixes.len())
    else {
        return keep_if(suffixes, out, |suffix| {
            other.binary_search(&suffix).is_ok() == wanted
        });
    };
    let mut groups = other.as_chunks::<GROUP>().0;
    keep_if(
        suffixes,
        out,
        #[inline(always)]
        |suffix| {
            while let [group, later @ ..] = groups
                && group[GROUP - 1] < suffix
            {
                groups = later;
            }
            let group = u16x32::load_array_ref(simd, groups.first().unwrap_or(last_group));
            group.simd_eq(suffix).any_true() == wanted
        },
    )
}

#[inline(always)]
fn keep_among<S: Simd, V: SimdInt<S, Element = u16>>(
    suffixes: &[u16],
    [low, high]: [V; 2],
    wanted: bool,
    out: &mut [u16],
) -> usize {
    keep_if(
        suffixes,
        out,
        #[inline(always)]
        |suffix| (low.simd_eq(suffix) | high.simd_eq(suffix)).any_true() == wanted,
    )
}

/// Makes `out` the `suffixes` with `change` applied to the low 16 bits of each of `offsets`.
pub fn edit(suffixes: &[u16], offsets: &[u64], change: Change, out: &mut Vec<u16>) {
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
