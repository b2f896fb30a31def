//! Lists the positions of a bitset's bits.
//!
//! To avoid a branch for each bit, a kernel always writes a whole group of positions, even if fewer
//! bits are set. It then moves on by the number of set bits, so the next group overwrites the
//! excess.

use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x64, u16x8};

use super::bits::count;
use super::simd::{has_avx512, vectorized};

/// The longest group.
const SLACK: usize = 16;

/// The positions of the bits of each byte.
static OF_BYTE: [[u16; 8]; 256] = {
    let (mut table, mut at) = ([[0; 8]; 256], 0);
    while at < 256 * 8 {
        let (byte, bit) = (at / 8, at % 8);
        if byte >> bit & 1 == 1 {
            table[byte][(byte % (1 << bit)).count_ones() as usize] = bit as u16;
        }
        at += 1;
    }
    table
};

/// Appends the positions of the set bits in order, each passed through `widen`. That should be a
/// `move` closure, since anything that it borrows is read again after every store.
#[inline]
pub fn append_positions<T: Copy + Default>(
    words: &[u64],
    out: &mut Vec<T>,
    widen: impl Fn(u16) -> T + Copy,
) {
    let (start, count) = (out.len(), count(words) as usize);
    out.resize(start + count + SLACK, T::default());
    let room = &mut out[start..];
    if has_avx512() {
        vectorized!(simd => by_words(simd, words, room, widen));
    } else if count > words.len() * 5 {
        vectorized!(simd => by_bytes(simd, words, room, widen));
    } else {
        vectorized!(_ => by_bits(words, room, widen));
    }
    out.truncate(start + count);
}

#[inline(always)]
fn by_words<S: Simd, T>(simd: S, words: &[u64], room: &mut [T], widen: impl Fn(u16) -> T + Copy) {
    let (all, mut len) = (u8x64::from_fn(simd, |position| position as u8), 0);
    for (index, word) in words.iter().enumerate() {
        let positions = all.compress(mask8x64::from_bitmask(simd, *word)).to_array();
        let (mut at, base) = (len, (index * 64) as u16);
        len += word.count_ones() as usize;
        for group in positions.as_chunks::<SLACK>().0 {
            for (slot, position) in room[at..at + SLACK].iter_mut().zip(group) {
                *slot = widen(base | u16::from(*position));
            }
            at += SLACK;
            if at >= len {
                break;
            }
        }
    }
}

#[inline(always)]
fn by_bytes<S: Simd, T>(simd: S, words: &[u64], room: &mut [T], widen: impl Fn(u16) -> T + Copy) {
    let (mut base, mut len) = (u16x8::splat(simd, 0), 0);
    for byte in bytemuck::cast_slice::<_, u8>(words) {
        let positions = u16x8::load_array_ref(simd, &OF_BYTE[usize::from(*byte)]) + base;
        for (slot, position) in room[len..len + 8].iter_mut().zip(positions.to_array()) {
            *slot = widen(position);
        }
        (base, len) = (base + 8, len + byte.count_ones() as usize);
    }
}

#[inline(always)]
fn by_bits<T>(words: &[u64], room: &mut [T], widen: impl Fn(u16) -> T + Copy) {
    const GROUP: usize = 4;
    let mut len = 0;
    for (index, mut word) in words.iter().copied().enumerate() {
        let mut at = len;
        len += word.count_ones() as usize;
        loop {
            for slot in &mut room[at..at + GROUP] {
                *slot = widen((index * 64) as u16 | (word.trailing_zeros() % 64) as u16);
                word &= word.wrapping_sub(1);
            }
            at += GROUP;
            if word == 0 {
                break;
            }
        }
    }
}

/// Calls every kernel by name, since the usual call picks only the best for this processor.
#[test]
fn every_kernel_lists_the_same_positions() {
    let mut rng = fastrand::Rng::with_seed(1);
    for thinning in 0..8 {
        let mut word = || (0..thinning).fold(u64::MAX, |word, _| word & rng.u64(..));
        let words: Vec<_> = (0..super::PAGE_WORDS).map(|_| word()).collect();
        let is_set = |position: &u16| super::bits::contains(&words, *position);
        let expected: Vec<_> = (0..=u16::MAX).filter(is_set).collect();
        let mut rooms = [(); 3].map(|()| vec![0; expected.len() + SLACK]);
        vectorized!(simd => {
            by_words(simd, &words, &mut rooms[0], |position| position);
            by_bytes(simd, &words, &mut rooms[1], |position| position);
            by_bits(&words, &mut rooms[2], |position| position);
        });
        assert!(rooms.iter().all(|room| room.starts_with(&expected)));
    }
}
