//! Integers as bit slices, and the kernels that add and compare them without unpacking.
//!
//! A block of 512 items keeps its lowest value, and for each binary digit of what its items have
//! above that, one cache line with a bit for each item. So a rare large value widens only its own
//! block, and a kernel reads memory in order.

use std::ops::{Range, RangeInclusive};

use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x64, u64x8};

use crate::base::codec::{Decoded, Decoder, Encode, ensure};
use crate::bitmap::page::Words;
use crate::bitmap::page::bits::LINE_WORDS;
use crate::bitmap::page::simd::{prefetch, vectorized};

pub const BLOCK_ITEMS: usize = LINE_WORDS * 64;
/// How far ahead of the digit being read to ask for memory.
const LINES_AHEAD: usize = 32;

/// One bit for each item of a block.
pub type Line = [u64; LINE_WORDS];

#[derive(Clone, Copy, Debug)]
struct Block {
    base: i64,
    first_line: u32,
    width: u32,
}

impl Block {
    /// The most that its digits can add to its base.
    fn reach(self) -> u64 {
        u64::MAX.unbounded_shr(u64::BITS - self.width)
    }
}

#[derive(Debug, Default)]
pub struct Column {
    blocks: Vec<Block>,
    lines: Words,
    len: usize,
}

impl Column {
    pub fn of(values: &[i64]) -> Self {
        let mut column = Self::default();
        column.refill(values);
        column.lines.shrink_to_fit();
        column
    }

    /// Replaces its contents, and keeps its memory.
    pub fn refill(&mut self, values: &[i64]) {
        self.len = values.len();
        self.blocks.clear();
        let mut lines = 0;
        vectorized!(_ => for values in values.chunks(BLOCK_ITEMS) {
            let (mut base, mut highest) = (i64::MAX, i64::MIN);
            for value in values {
                (base, highest) = (base.min(*value), highest.max(*value));
            }
            let width = u64::BITS - highest.abs_diff(base).leading_zeros();
            self.blocks.push(Block { base, first_line: lines, width });
            lines += width;
        });
        let lines = self.lines.reset(lines as usize * LINE_WORDS, 0);
        let lines = lines.as_chunks_mut().0;
        vectorized!(simd => for (block, values) in self.blocks.iter().zip(values.chunks(BLOCK_ITEMS)) {
            let digits = &mut lines[block.first_line as usize..][..block.width as usize];
            for (word, values) in values.chunks(64).enumerate() {
                slice(simd, values, block.base, digits, word);
            }
        });
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.blocks) + size_of_val(&*self.lines)
    }

    /// A block's lines, lowest digit first.
    #[inline(always)]
    fn digits(&self, block: Block) -> &[Line] {
        &self.lines.as_chunks().0[block.first_line as usize..][..block.width as usize]
    }

    pub fn get(&self, item: usize) -> i64 {
        let (block, word) = (self.blocks[item / BLOCK_ITEMS], item / 64 % LINE_WORDS);
        let digits = self.digits(block).iter();
        let above = digits.rfold(0, |above, line| {
            above << 1 | (line[word] >> (item % 64) & 1)
        });
        block.base.wrapping_add_unsigned(above)
    }

    /// Bounds on the values of some items, from their blocks alone.
    pub fn bounds(&self, items: Range<usize>) -> (i64, i64) {
        let blocks = &self.blocks[items.start / BLOCK_ITEMS..items.end.div_ceil(BLOCK_ITEMS)];
        blocks
            .iter()
            .fold((i64::MAX, i64::MIN), |(low, high), block| {
                let highest = block.base.saturating_add_unsigned(block.reach());
                (low.min(block.base), high.max(highest))
            })
    }

    /// Appends the values of some items.
    pub fn append(&self, items: Range<usize>, out: &mut Vec<i64>) {
        out.reserve(items.len());
        vectorized!(simd => for word in items.start / 64..items.end.div_ceil(64) {
            let wanted = items.start.saturating_sub(word * 64)..(items.end - word * 64).min(64);
            out.extend_from_slice(&self.unslice(simd, word)[wanted]);
        });
    }

    /// Appends the values of the items in `mask`, which starts at a block.
    pub fn append_chosen(&self, first_block: usize, mask: &[u64], out: &mut Vec<i64>) {
        vectorized!(simd => for (word, mut chosen) in (first_block * LINE_WORDS..).zip(mask.iter().copied()) {
            if chosen == u64::MAX {
                out.extend_from_slice(&self.unslice(simd, word));
            } else if chosen != 0 {
                let values = self.unslice(simd, word);
                while chosen != 0 {
                    out.push(values[chosen.trailing_zeros() as usize]);
                    chosen &= chosen - 1;
                }
            }
        });
    }

    /// The sum of the items in `mask`, which starts at a block.
    pub fn sum(&self, first_block: usize, mask: &[Line]) -> i128 {
        let mut sum = 0;
        vectorized!(simd => for (block, mask) in self.blocks[first_block..].iter().zip(mask) {
            let mask = u64x8::load_array_ref(simd, mask);
            let items = mask.count_ones().reduce_sum();
            if items == 0 {
                continue;
            }
            sum += i128::from(block.base) * i128::from(items);
            // The sum of 32 digits of 512 items fits in a word.
            for (half, digits) in self.digits(*block).chunks(32).enumerate() {
                let mut sums = u64x8::splat(simd, 0);
                for (weight, digit) in (0u32..).zip(digits) {
                    sums += (load(simd, digit) & mask).count_ones() << weight;
                }
                sum += i128::from(sums.reduce_sum()) << (32 * half);
            }
        });
        sum
    }

    /// Takes the items whose values are outside `range` out of `mask`, which starts at a block.
    pub fn keep_within(&self, first_block: usize, range: &RangeInclusive<i128>, mask: &mut [Line]) {
        vectorized!(simd => for (block, line) in self.blocks[first_block..].iter().zip(mask) {
            let low = range.start().saturating_sub(block.base.into());
            let high = range.end().saturating_sub(block.base.into());
            let reach = i128::from(block.reach());
            if high < 0 || low > reach || line.iter().fold(0, |any, word| any | word) == 0 {
                *line = Line::default();
                continue;
            }
            let mut kept = u64x8::load_array_ref(simd, line);
            if low > 0 {
                kept &= at_least(simd, self.digits(*block), low as u64);
            }
            if high < reach {
                kept &= !at_least(simd, self.digits(*block), high as u64 + 1);
            }
            kept.store_array(line);
        });
    }

    /// The values of the 64 items from `64 * word` on.
    #[inline(always)]
    fn unslice<S: Simd>(&self, simd: S, word: usize) -> [i64; 64] {
        let block = self.blocks[word / LINE_WORDS];
        let mut values = [block.base; 64];
        for (place, digits) in self.digits(block).chunks(8).enumerate() {
            let mut bytes = u8x64::splat(simd, 0);
            for digit in digits.iter().rev() {
                let ones = mask8x64::from_bitmask(simd, digit[word % LINE_WORDS]);
                bytes = bytes + bytes + ones.select(u8x64::splat(simd, 1), u8x64::splat(simd, 0));
            }
            // With an iterator, this loop is not vectorized.
            let bytes = bytes.to_array();
            for item in 0..64 {
                values[item] = values[item].wrapping_add(i64::from(bytes[item]) << (8 * place));
            }
        }
        values
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        for block in &self.blocks {
            out.put_signed(block.base);
            out.push(block.width as u8);
        }
        for (index, block) in self.blocks.iter().enumerate() {
            for digit in self.digits(*block) {
                out.extend_from_slice(&bytemuck::bytes_of(digit)[..used_bytes(self.len, index)]);
            }
        }
    }

    pub fn decode(input: &mut Decoder<'_>, len: usize) -> Decoded<Self> {
        let (mut blocks, mut first_line) = (Vec::new(), 0);
        for _ in 0..len.div_ceil(BLOCK_ITEMS) {
            let (base, width) = (input.signed()?, input.byte()?.into());
            ensure(width <= u64::BITS && (first_line + width) as usize <= input.0.len())?;
            blocks.push(Block {
                base,
                first_line,
                width,
            });
            first_line += width;
        }
        let mut lines = Words::default();
        lines.reserve(first_line as usize * LINE_WORDS);
        if let Some(last) = blocks.last() {
            lines.extend(input.take(last.first_line as usize * size_of::<Line>())?);
            for _ in 0..last.width {
                let used = input.take(used_bytes(len, blocks.len() - 1))?;
                bytemuck::cast_slice_mut(lines.grow(LINE_WORDS))[..used.len()]
                    .copy_from_slice(used);
            }
        }
        Ok(Self { blocks, lines, len })
    }
}

/// How much of each line a block of a column of `len` items uses.
fn used_bytes(len: usize, block: usize) -> usize {
    (len - block * BLOCK_ITEMS).min(BLOCK_ITEMS).div_ceil(8)
}

/// Writes up to 64 values, less `base`, into one word of each digit.
#[inline(always)]
fn slice<S: Simd>(simd: S, values: &[i64], base: i64, digits: &mut [Line], word: usize) {
    for (place, digits) in digits.chunks_mut(8).enumerate() {
        let mut bytes = [0; 64];
        for (byte, value) in bytes.iter_mut().zip(values) {
            *byte = (value.wrapping_sub(base) as u64 >> (8 * place)) as u8;
        }
        let bytes = u8x64::load_array_ref(simd, &bytes);
        for (bit, digit) in digits.iter_mut().enumerate() {
            let bit = u8x64::splat(simd, 1 << bit);
            digit[word] = (bytes & bit).simd_eq(bit).to_bitmask();
        }
    }
}

/// The items whose digits spell `bound` or more. The bound differs from block to block, so a branch
/// on its digits could not be predicted.
#[inline(always)]
fn at_least<S: Simd>(simd: S, digits: &[Line], mut bound: u64) -> u64x8<S> {
    let mut enough = u64x8::splat(simd, u64::MAX);
    for digit in digits {
        let (digit, spare) = (load(simd, digit), (bound & 1).wrapping_sub(1));
        enough = (enough & digit) | ((enough | digit) & u64x8::splat(simd, spare));
        bound >>= 1;
    }
    enough
}

#[inline(always)]
fn load<S: Simd>(simd: S, digit: &Line) -> u64x8<S> {
    prefetch(std::ptr::from_ref(digit).wrapping_add(LINES_AHEAD));
    u64x8::load_array_ref(simd, digit)
}
