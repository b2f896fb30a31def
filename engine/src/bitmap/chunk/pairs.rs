//! A list whose offsets are pairs of 32-bit numbers, as an index's are, stored half by half.
//!
//! Taken whole, each gap between such offsets is over 32 bits wide. Taken apart, the high halves
//! are close together, and the low halves are often small or consecutive.

use crate::base::codec::{Decoded, Decoder, Encode, ensure};

/// Pairs whose numbers share their widths.
const GROUP: usize = 128;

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

pub fn decode(input: &mut Decoder<'_>) -> Decoded<Vec<u64>> {
    let count = input.number_to((input.0.len() / 8 * GROUP) as u64)? as usize;
    let (mut list, mut highs, mut lows) = (vec![0; count], [0; GROUP], [0; GROUP]);
    for group in list.chunks_mut(GROUP) {
        group[0] = bytemuck::pod_read_unaligned(input.take(8)?);
        // All bits set if the low halves are gaps, and none if they are the halves themselves.
        let carried = u32::from(input.byte()? != 0).wrapping_neg();
        let (mut high, mut low) = ((group[0] >> 32) as u32, group[0] as u32);
        let later = &mut group[1..];
        Column::decode(input, &mut highs[..later.len()])?;
        Column::decode(input, &mut lows[..later.len()])?;
        for ((pair, high_gap), next_low) in later.iter_mut().zip(highs).zip(lows) {
            high = high.wrapping_add(high_gap);
            low = (low & carried).wrapping_add(next_low);
            *pair = u64::from(high) << 32 | u64::from(low);
        }
    }
    // A fold, unlike `all`, has no early exit to keep it from being vectorized.
    let ascends = (list.array_windows()).fold(true, |so_far, [a, b]| so_far & (a < b));
    ensure(ascends).map(|()| list)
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
        let (mut at, mut pending, mut held) = (0, 0, 0);
        for number in self.numbers {
            pending |= u64::from(number - self.least) << held;
            packed[at..at + 8].copy_from_slice(&pending.to_le_bytes());
            let whole = (held + self.width) / 8;
            (at, pending, held) = (at + whole, pending >> (whole * 8), (held + self.width) % 8);
        }
        out.put_number(self.least.into());
        out.push(self.width as u8);
        out.extend_from_slice(&packed[..(self.numbers.len() * self.width).div_ceil(8)]);
    }

    fn decode(input: &mut Decoder<'_>, numbers: &mut [u32]) -> Decoded<()> {
        let (least, width) = (input.number()? as u32, usize::from(input.byte()?));
        ensure(width <= 32)?;
        let (bytes, mut packed) = (
            input.take((numbers.len() * width).div_ceil(8))?,
            [0; GROUP * 4 + 8],
        );
        packed[..bytes.len()].copy_from_slice(bytes);
        for (index, number) in numbers.iter_mut().enumerate() {
            let bit = index * width % (GROUP * 32);
            let word: u64 = bytemuck::pod_read_unaligned(&packed[bit / 8..][..8]);
            *number = least.wrapping_add((word >> (bit % 8) & ((1 << width) - 1)) as u32);
        }
        Ok(())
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
