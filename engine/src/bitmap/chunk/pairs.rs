//! A list whose offsets are pairs of 32-bit numbers, as an index's are, stored half by half.
//!
//! Taken whole, each gap between such offsets is over 32 bits wide. Taken apart, the high halves
//! are close together, and the low halves are often small or consecutive.

use crate::base::codec::{Decoded, Decoder, Encode, ensure, pack};

/// Pairs whose numbers share their widths.
pub const GROUP: usize = 128;

/// Whether a list takes clearly less room as pairs, judging by its start.
pub fn suits(list: &[u64]) -> bool {
    let Some(sample) = list
        .get(..2 * GROUP)
        .filter(|it| it[GROUP] - it[0] > 1 << 32)
    else {
        return false;
    };
    let (mut whole, mut halves) = (Vec::new(), Vec::new());
    whole.put_offsets(sample);
    encode(sample, &mut halves);
    halves.len() < whole.len() - whole.len() / 16
}

pub fn encode(list: &[u64], out: &mut Vec<u8>) {
    out.put_number(list.len() as u64);
    let (mut highs, mut lows, mut low_gaps) = ([0; GROUP], [0; GROUP], [0; GROUP]);
    for group in list.chunks(GROUP) {
        out.extend(group[0].to_le_bytes());
        let later = group.len() - 1;
        for (index, [before, pair]) in group.array_windows().enumerate() {
            highs[index] = (pair >> 32) as u32 - (before >> 32) as u32;
            lows[index] = *pair as u32;
            low_gaps[index] = (*pair as u32).wrapping_sub(*before as u32);
        }
        let [highs, lows, low_gaps] =
            [&highs, &lows, &low_gaps].map(|it| Column::new(&it[..later]));
        let has_gaps = low_gaps.width < lows.width;
        out.push(has_gaps.into());
        highs.encode(out);
        if has_gaps { low_gaps } else { lows }.encode(out);
    }
}

pub fn decode_count(input: &mut Decoder<'_>) -> Decoded<usize> {
    Ok(input.number_to((input.0.len() / 8 * GROUP) as u64)? as usize)
}

pub fn decode(input: &mut Decoder<'_>) -> Decoded<Vec<u64>> {
    let (mut list, mut highs, mut lows) = (vec![0; decode_count(input)?], [0; GROUP], [0; GROUP]);
    for pairs in list.chunks_mut(GROUP) {
        let group = Group::take(input, pairs.len())?;
        pairs[0] = group.first;
        let (mut high, mut low) = ((group.first >> 32) as u32, group.first as u32);
        let later = &mut pairs[1..];
        group.high_gaps.unpack(&mut highs[..later.len()]);
        group.lows.unpack(&mut lows[..later.len()]);
        for ((pair, high_gap), next_low) in later.iter_mut().zip(highs).zip(lows) {
            high = high.wrapping_add(high_gap);
            low = (low & group.carried).wrapping_add(next_low);
            *pair = u64::from(high) << 32 | u64::from(low);
        }
    }
    // A fold, unlike `all`, has no early exit to keep it from being vectorized.
    let ascends = (list.array_windows()).fold(true, |so_far, [a, b]| so_far & (a < b));
    ensure(ascends).map(|()| list)
}

/// Passes over a group of `len` pairs, and returns its first.
pub fn skip_group(input: &mut Decoder<'_>, len: usize) -> Decoded<u64> {
    Group::take(input, len).map(|group| group.first)
}

/// Appends the pairs from `first` to `last` of a group of `len`. It unpacks no more than it must.
pub fn search_group(
    input: &mut Decoder<'_>,
    len: usize,
    (first, last): (u64, u64),
    out: &mut Vec<u64>,
) -> Decoded<()> {
    let group = Group::take(input, len)?;
    let (mut high, mut low) = ((group.first >> 32) as u32, group.first as u32);
    for index in 0..len {
        if index > 0 {
            high = high.wrapping_add(group.high_gaps.get(index - 1));
            if group.carried != 0 || u64::from(high) >= first >> 32 {
                low = (low & group.carried).wrapping_add(group.lows.get(index - 1));
            }
        }
        let pair = u64::from(high) << 32 | u64::from(low);
        if pair > last {
            break;
        }
        if pair >= first {
            ensure(out.last().is_none_or(|before| *before < pair))?;
            out.push(pair);
        }
    }
    Ok(())
}

/// An encoded group.
struct Group<'a> {
    first: u64,
    /// All bits set if `lows` has the gaps between the low halves, and none if it has the halves.
    carried: u32,
    high_gaps: Packed<'a>,
    lows: Packed<'a>,
}

impl<'a> Group<'a> {
    #[inline]
    fn take(input: &mut Decoder<'a>, len: usize) -> Decoded<Self> {
        Ok(Self {
            first: bytemuck::pod_read_unaligned(input.take(8)?),
            carried: u32::from(input.byte()? != 0).wrapping_neg(),
            high_gaps: Packed::take(input, len - 1)?,
            lows: Packed::take(input, len - 1)?,
        })
    }
}

/// An encoded [`Column`].
struct Packed<'a> {
    least: u32,
    width: usize,
    bytes: &'a [u8],
}

impl<'a> Packed<'a> {
    #[inline]
    fn take(input: &mut Decoder<'a>, len: usize) -> Decoded<Self> {
        let (least, width) = (input.number()? as u32, usize::from(input.byte()?));
        ensure(width <= 32)?;
        let bytes = input.take((len * width).div_ceil(8))?;
        Ok(Self {
            least,
            width,
            bytes,
        })
    }

    #[inline]
    fn get(&self, index: usize) -> u32 {
        let rest = &self.bytes[index * self.width / 8..];
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => (rest.iter().rev()).fold(0, |word, byte| word << 8 | u64::from(*byte)),
        };
        self.number(word >> (index * self.width % 8))
    }

    fn unpack(&self, numbers: &mut [u32]) {
        let mut padded = [0; GROUP * 4 + 8];
        padded[..self.bytes.len()].copy_from_slice(self.bytes);
        for (index, number) in numbers.iter_mut().enumerate() {
            let bit = index * self.width % (GROUP * 32);
            let word: u64 = bytemuck::pod_read_unaligned(&padded[bit / 8..][..8]);
            *number = self.number(word >> (bit % 8));
        }
    }

    #[inline]
    fn number(&self, bits: u64) -> u32 {
        (self.least).wrapping_add((bits & ((1 << self.width) - 1)) as u32)
    }
}

/// Numbers, stored as the least of them and how far each is above that.
struct Column<'a> {
    numbers: &'a [u32],
    least: u32,
    width: usize,
}

impl<'a> Column<'a> {
    fn new(numbers: &'a [u32]) -> Self {
        let least = numbers.iter().copied().min().unwrap_or(0);
        let any = numbers.iter().fold(0, |any, number| any | (number - least));
        let width = (u32::BITS - any.leading_zeros()) as usize;
        Self {
            numbers,
            least,
            width,
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let mut packed = [0; GROUP * 4 + 8];
        let distances = self.numbers.iter().map(|it| u64::from(it - self.least));
        pack(distances, self.width, &mut packed);
        out.put_number(self.least.into());
        out.push(self.width as u8);
        out.extend_from_slice(&packed[..(self.numbers.len() * self.width).div_ceil(8)]);
    }
}

#[test]
fn pairs_come_back_and_damage_is_refused_or_ascends() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let (high_bits, low_bits, step) = (rng.u32(..=32), rng.u32(..=32), rng.u64(..3));
        let mut list = Vec::from_iter((0..rng.u64(1..600)).map(|index| {
            let [high, low] = [high_bits, low_bits].map(|bits| rng.u64(..1 << bits) + index * step);
            high << 32 | u64::from(low as u32)
        }));
        list.sort_unstable();
        list.dedup();
        let mut bytes = Vec::new();
        encode(&list, &mut bytes);
        assert_eq!(decode(&mut Decoder(&bytes)), Ok(list));
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        assert!(
            decode(&mut Decoder(&bytes))
                .unwrap_or_default()
                .is_sorted_by(|a, b| a < b)
        );
    }
}
