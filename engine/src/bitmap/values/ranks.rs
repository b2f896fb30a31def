//! Converts between a bit for each position of a page and a bit for each of its members.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_pdep_u64, _pext_u64};

#[cfg(target_arch = "x86_64")]
use crate::bitmap::page::simd::level;

/// Writes bits one after another. The words start as zeros, with one to spare at the end.
pub struct ItemWriter<'a> {
    pub words: &'a mut [u64],
    pub item: usize,
}

impl ItemWriter<'_> {
    /// `bits` has no bit set past its `len`.
    #[inline(always)]
    pub fn push(&mut self, bits: u64, len: usize) {
        let wide = u128::from(bits) << (self.item % 64);
        self.words[self.item / 64] |= wide as u64;
        self.words[self.item / 64 + 1] = (wide >> 64) as u64;
        self.item += len;
    }

    /// Pushes a bit for each member.
    #[inline(always)]
    pub fn push_each<T: Copy>(&mut self, members: &[T], mut holds: impl FnMut(T) -> bool) {
        for members in members.chunks(64) {
            let mut bits = 0;
            for (place, member) in members.iter().enumerate() {
                bits |= u64::from(holds(*member)) << place;
            }
            self.push(bits, members.len());
        }
    }
}

/// The 64 bits from `item` on. `words` has one to spare at the end.
#[inline(always)]
fn bits_from(words: &[u64], item: usize) -> u64 {
    ((u128::from(words[item / 64 + 1]) << 64 | u128::from(words[item / 64])) >> (item % 64)) as u64
}

/// Appends the members whose bits, from `item` on, are set.
pub fn append_chosen<T: Copy>(members: &[T], items: &[u64], item: usize, out: &mut Vec<T>) {
    for (index, members) in members.chunks(64).enumerate() {
        let mut bits = bits_from(items, item + 64 * index) & u64::MAX >> (64 - members.len());
        while bits != 0 {
            out.push(members[bits.trailing_zeros() as usize]);
            bits &= bits - 1;
        }
    }
}

/// Pushes, for each bit of `members`, whether `filter` has it too.
pub fn gather(members: &[u64], filter: &[u64], items: ItemWriter<'_>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = level().as_avx2() {
        return gather_x86(avx2, members, filter, items);
    }
    gather_with(members, filter, items, |filter, members| {
        if members == u64::MAX {
            return filter;
        }
        let rank = |bit: u64| (members & (bit - 1)).count_ones();
        single_bits(filter & members).fold(0, |bits, bit| bits | 1 << rank(bit))
    });
}

/// Makes `out` the bits of `members` whose bits in `items`, from `item` on, are set.
pub fn scatter(members: &[u64], items: &[u64], item: usize, out: &mut [u64]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = level().as_avx2() {
        return scatter_x86(avx2, members, items, item, out);
    }
    scatter_with(members, items, item, out, |bits, members| {
        if members == u64::MAX {
            return bits;
        }
        let each = single_bits(members).enumerate();
        each.fold(0, |kept, (rank, bit)| kept | (bit * (bits >> rank & 1)))
    });
}

fn single_bits(mut word: u64) -> impl Iterator<Item = u64> {
    std::iter::from_fn(move || {
        let lowest = word & word.wrapping_neg();
        word ^= lowest;
        (lowest != 0).then_some(lowest)
    })
}

#[inline(always)]
fn gather_with(
    members: &[u64],
    filter: &[u64],
    mut items: ItemWriter<'_>,
    extract: impl Fn(u64, u64) -> u64,
) {
    for (members, filter) in members.iter().zip(filter) {
        items.push(extract(*filter, *members), members.count_ones() as usize);
    }
}

#[inline(always)]
fn scatter_with(
    members: &[u64],
    items: &[u64],
    mut item: usize,
    out: &mut [u64],
    deposit: impl Fn(u64, u64) -> u64,
) {
    for (members, out) in members.iter().zip(out) {
        *out = deposit(bits_from(items, item), *members);
        item += members.count_ones() as usize;
    }
}

// Every processor with AVX2 has one instruction for each of these jobs.
#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    fn gather_x86(_avx2: Avx2, members: &[u64], filter: &[u64], items: ItemWriter<'_>) {
        gather_with(members, filter, items, |bits, mask| _pext_u64(bits, mask));
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    fn scatter_x86(_avx2: Avx2, members: &[u64], items: &[u64], item: usize, out: &mut [u64]) {
        scatter_with(members, items, item, out, |bits, mask| {
            _pdep_u64(bits, mask)
        });
    }
);
