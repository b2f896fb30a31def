//! Counts, for every position of a page at once, how many inputs hold it.
//!
//! The counters are bit-sliced: plane `k` holds bit `k` of each, so one vector operation advances
//! 512 of them.

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use super::bits::LINE_WORDS;
use super::combine::widest;
use super::fold::{self, LINES_AHEAD};
use super::simd::{prefetch, vectorized};
use super::{Change, Page, Words};

/// Inputs summed in registers, to three bits, before the planes are touched.
const GROUP: usize = 7;

#[derive(Debug, Default)]
pub struct Tally {
    /// For each line of the page, its `depth` planes side by side.
    planes: Words,
    depth: usize,
    extent: usize,
    expanded: Words,
}

impl Tally {
    pub fn count(&mut self, pages: &[Page<'_>]) {
        self.extent = widest(pages).max(LINE_WORDS);
        self.depth = (pages.len().max(GROUP).ilog2() + 1) as usize;
        self.planes.reset(self.extent * self.depth, 0);
        for group in pages.chunks(GROUP) {
            let others = group
                .iter()
                .filter(|page| !matches!(page, Page::Bits(_)))
                .count();
            let room = self.expanded.reset(others * self.extent, 0);
            let mut room = room.chunks_exact_mut(self.extent);
            let mut inputs = [&[][..]; GROUP];
            for (input, page) in inputs.iter_mut().zip(group) {
                if let Page::Bits(words) = page {
                    *input = words;
                } else if let Some(words) = room.next() {
                    page.paint(words, Change::Set);
                    *input = words;
                }
            }
            vectorized!(simd => add(simd, &inputs, &mut self.planes, self.depth));
        }
    }

    /// Makes `out` the positions whose counter is from `min`, at least 1, to `max`.
    pub fn between(&self, min: u32, max: u32, out: &mut Words) {
        let out = out.reset(self.extent, 0).as_chunks_mut().0;
        let counters = self.planes.as_chunks().0.chunks_exact(self.depth);
        vectorized!(simd => for (line, planes) in out.iter_mut().zip(counters) {
            let too_many = at_least(simd, planes, u64::from(max) + 1);
            (at_least(simd, planes, min.into()) & !too_many).store_array(line);
        });
    }

    /// Adds to `totals[k]` the number of positions whose counter is `k`, for each `k` from 1.
    pub fn histogram(&mut self, totals: &mut [u64]) {
        let masks = self
            .expanded
            .reset(self.extent * (self.depth + 1), u64::MAX);
        let (all, scratch) = masks.split_at_mut(self.extent);
        let planes = (&*self.planes, self.depth);
        split(
            planes,
            self.depth,
            0,
            (all, all.len() as u64 * 64),
            scratch,
            totals,
        );
    }
}

/// Sorts the positions of `mask`, whose counters all start with `prefix`, by their `undecided`
/// lower bits.
fn split(
    (planes, depth): (&[u64], usize),
    undecided: usize,
    prefix: usize,
    (mask, count): (&[u64], u64),
    scratch: &mut [u64],
    totals: &mut [u64],
) {
    if count == 0 || (undecided == 0 && prefix == 0) {
        return;
    }
    let Some(bit) = undecided.checked_sub(1) else {
        return totals[prefix] += count;
    };
    let (half, scratch) = scratch.split_at_mut(mask.len());
    let plane = planes.as_chunks().0[bit..].iter().step_by(depth);
    let lines = half
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(mask.as_chunks().0)
        .zip(plane);
    let ones = vectorized!(simd => {
        let mut sums = u64x8::splat(simd, 0);
        for ((half, mask), plane) in lines {
            let both = u64x8::load_array_ref(simd, mask) & u64x8::load_array_ref(simd, plane);
            both.store_array(half);
            sums += both.count_ones();
        }
        sums.reduce_sum()
    });
    split(
        (planes, depth),
        bit,
        prefix | 1 << bit,
        (half, ones),
        scratch,
        totals,
    );
    if bit > 0 {
        fold::paint(&[mask], half, Change::Flip);
    }
    split(
        (planes, depth),
        bit,
        prefix,
        (half, count - ones),
        scratch,
        totals,
    );
}

#[inline(always)]
fn add<S: Simd>(simd: S, inputs: &[&[u64]; GROUP], planes: &mut [u64], depth: usize) {
    let zero = u64x8::splat(simd, 0);
    for (index, planes) in planes.as_chunks_mut().0.chunks_exact_mut(depth).enumerate() {
        let mut lines = [zero; GROUP];
        for (line, input) in lines.iter_mut().zip(inputs) {
            if let Some(words) = input.as_chunks().0.get(index) {
                prefetch(std::ptr::from_ref(words).wrapping_add(LINES_AHEAD));
                *line = u64x8::load_array_ref(simd, words);
            }
        }
        let (one_a, two_a) = full_adder(lines[0], lines[1], lines[2]);
        let (one_b, two_b) = full_adder(lines[3], lines[4], lines[5]);
        let (ones, two_c) = full_adder(one_a, one_b, lines[6]);
        let (twos, fours) = full_adder(two_a, two_b, two_c);
        let (mut digits, mut carry) = ([ones, twos, fours], zero);
        for plane in planes {
            let sum;
            (sum, carry) = full_adder(u64x8::load_array_ref(simd, plane), digits[0], carry);
            sum.store_array(plane);
            digits = [digits[1], digits[2], zero];
        }
    }
}

#[inline(always)]
fn full_adder<S: Simd>(a: u64x8<S>, b: u64x8<S>, c: u64x8<S>) -> (u64x8<S>, u64x8<S>) {
    (a ^ b ^ c, (a & b) | (c & (a ^ b)))
}

#[inline(always)]
fn at_least<S: Simd>(simd: S, planes: &[[u64; LINE_WORDS]], bound: u64) -> u64x8<S> {
    if bound >> planes.len() != 0 {
        return u64x8::splat(simd, 0);
    }
    let mut enough = u64x8::splat(simd, u64::MAX);
    for (bit, plane) in planes.iter().enumerate() {
        let plane = u64x8::load_array_ref(simd, plane);
        enough = if bound >> bit & 1 == 1 {
            enough & plane
        } else {
            enough | plane
        };
    }
    enough
}
