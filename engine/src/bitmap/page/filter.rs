//! Kernels that find which suffixes of a sorted array another page has too.

use fearless_simd::prelude::*;
use fearless_simd::{u16x8, u16x16, u16x32};
use smallvec::SmallVec;

use super::array::{self, GROUP, prefetch_next};
use super::simd::vectorized;
use super::{Page, bits};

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

/// How many suffixes an array shares with a longer one, or `None` if searching that one is quicker.
#[inline]
pub fn count_shared(suffixes: &[u16], other: &[u16]) -> Option<u32> {
    vectorized!(simd => {
        if !are_worth_merging(simd, suffixes, other) {
            return None;
        }
        prefetch_next(suffixes);
        prefetch_next(other);
        let mut count = 0;
        merge(simd, suffixes, other, #[inline(always)] |_, found| count += found.count_ones());
        Some(count)
    })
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
        merge(
            simd,
            suffixes,
            other,
            #[inline(always)]
            |_, found| any |= found,
        );
    }
    is_short && any == 0
}

#[inline(always)]
fn are_worth_merging<S: Simd>(_: S, suffixes: &[u16], other: &[u16]) -> bool {
    suffixes.len().min(other.len()) >= S::u16s::LEN && other.len() / 12 <= suffixes.len()
}

/// Tells `found` once of each suffix that `other` has too, in no promised order: it gets a place in
/// `suffixes`, and a bit for each match from that place on. Both arrays must fill a vector.
///
/// A step compares a vector of each, and drops from both whatever the other has gone past. Each
/// step has to wait for the one before, so the arrays are worked on from both ends at once.
#[inline(always)]
fn merge<S: Simd>(simd: S, suffixes: &[u16], other: &[u16], mut found: impl FnMut(usize, u32)) {
    let (width, last) = (S::u16s::LEN, S::u16s::LEN - 1);
    let (mut own, mut theirs) = (0..suffixes.len(), 0..other.len());
    while own.start + 2 * width <= own.end && theirs.start + 2 * width <= theirs.end {
        let (a, b) = (
            &suffixes[own.start..][..width],
            &other[theirs.start..][..width],
        );
        found(own.start, matches(simd, a, b) as u32);
        own.start += count_up_to(simd, a, b[last]);
        theirs.start += count_up_to(simd, b, a[last]);

        let (a, b) = (
            &suffixes[own.end - width..][..width],
            &other[theirs.end - width..][..width],
        );
        found(own.end - width, matches(simd, a, b) as u32);
        own.end -= count_from(simd, a, b[0]);
        theirs.end -= count_from(simd, b, a[0]);
    }
    // These vectors may reach over suffixes that have been dropped, whose matches are left out.
    while own.start < own.end && theirs.start < theirs.end {
        let start = own.start.min(suffixes.len() - width);
        let other_start = theirs.start.min(other.len() - width);
        let (a, b) = (&suffixes[start..][..width], &other[other_start..][..width]);
        let before_end = (1 << width.min(own.end - start)) - 1;
        let matched = (matches(simd, a, b) & before_end) >> (own.start - start);
        found(own.start, matched as u32);
        own.start = start + count_up_to(simd, a, b[last]);
        theirs.start = other_start + count_up_to(simd, b, a[last]);
    }
}

#[inline(always)]
fn count_up_to<S: Simd>(simd: S, suffixes: &[u16], most: u16) -> usize {
    let within = S::u16s::from_slice(simd, suffixes).simd_le(most);
    within.to_bitmask().count_ones() as usize
}

#[inline(always)]
fn count_from<S: Simd>(simd: S, suffixes: &[u16], least: u16) -> usize {
    let within = S::u16s::from_slice(simd, suffixes).simd_ge(least);
    within.to_bitmask().count_ones() as usize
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
    if !are_worth_merging(simd, suffixes, other) {
        return search_array(simd, suffixes, other, wanted, out);
    }
    prefetch_next(suffixes);
    prefetch_next(other);
    let mut found = SmallVec::<[u32; 128]>::from_elem(0, suffixes.len() / 32 + 2);
    let found = &mut found[..];
    merge(
        simd,
        suffixes,
        other,
        #[inline(always)]
        |place, bits| {
            let bits = u64::from(bits) << (place % 32);
            found[place / 32] |= bits as u32;
            found[place / 32 + 1] |= (bits >> 32) as u32;
        },
    );
    // The matches are copied in a second pass. Its branches are hard to predict, and in the merge
    // each miss would also have to wait for a search to finish.
    let mut kept = 0;
    for (group, found) in suffixes.chunks(32).zip(found) {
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
            array::contains(other, suffix) == wanted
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
