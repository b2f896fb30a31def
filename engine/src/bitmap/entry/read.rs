//! Reading part of one entry by position.

use smallvec::SmallVec;

use super::{Entry, Slot};
use crate::Result;
use crate::bitmap::ChunkSource;
use crate::bitmap::chunk::Chunk;
use crate::bitmap::page::{PAGE_BYTES, PAGE_WORDS, bits, first_offset, last_offset, page_of};

impl Entry {
    /// The number of its offsets from `first` to `last`. Only the chunks at the two ends are read.
    pub fn count_between(&self, source: &impl ChunkSource, first: u64, last: u64) -> Result<u64> {
        if (first, last) == (0, u64::MAX) {
            return Ok(self.count());
        }
        let mut count = 0;
        for slot in &self.slots()[self.slots_within(page_of(first), page_of(last))] {
            count += if first <= first_offset(slot.first) && last_offset(slot.last) <= last {
                slot.count
            } else {
                self.chunk(source, slot)?.count_between(first, last)
            };
        }
        Ok(count)
    }

    #[inline]
    pub fn contains(&self, source: &impl ChunkSource, offset: u64) -> Result<bool> {
        let Some(slot) = self.slot(self.slot_from(page_of(offset))) else {
            return Ok(false);
        };
        Ok(slot.contains(&*self.base(source, slot)?, offset))
    }

    /// Fills `out` with its bytes from `start` on, in Redis's bit order.
    pub fn read_bytes(&self, source: &impl ChunkSource, start: u64, out: &mut [u8]) -> Result<()> {
        bytes_from_words(self.byte_len, start, out, |first, words| {
            if let Some(slot) = self.slot(self.slot_from(page_of(first * 64))) {
                slot.read_words(&*self.base(source, slot)?, first, words);
            }
            Ok(())
        })
    }

    /// The bits of the counter at `index`, where counters of up to 64 `bits` lie end to end.
    pub fn read_counter(&self, source: &impl ChunkSource, index: u64, bits: u64) -> Result<u64> {
        let Some(first) = index.checked_mul(bits) else {
            return Ok(0);
        };
        let mut bytes = [0; 16];
        self.read_bytes(source, first / 8, &mut bytes[..9])?;
        Ok((u128::from_be_bytes(bytes) << (first % 8) >> (128 - bits)) as u64)
    }
}

impl Slot {
    /// Fills `out`, which is zeroed and lies within one page, from word `first` of the key on.
    pub fn read_words(&self, base: &Chunk, first: u64, out: &mut [u64]) {
        let start = first * 64;
        base.read_words(page_of(start), first as usize % PAGE_WORDS, out);
        for flip in self.flips_between(start, start + (out.len() as u64 * 64 - 1)) {
            out[((flip - start) / 64) as usize] ^= 1 << (flip % 64);
        }
    }
}

/// Fills `out` with the bytes from `start` on of a key that is `byte_len` long. It asks
/// `read_words` for the words of one page at a time.
pub fn bytes_from_words(
    byte_len: u64,
    mut start: u64,
    mut out: &mut [u8],
    mut read_words: impl FnMut(u64, &mut [u64]) -> Result<()>,
) -> Result<()> {
    let mut words = SmallVec::<[u64; 4]>::new();
    while !out.is_empty() && start < byte_len {
        let len = out.len().min((PAGE_BYTES - start % PAGE_BYTES) as usize);
        let skipped = (start % 8) as usize;
        words.clear();
        words.resize((skipped + len).div_ceil(8), 0);
        read_words(start / 8, &mut words)?;
        bits::reverse_each_byte(&mut words);
        let (part, rest) = out.split_at_mut(len);
        part.copy_from_slice(&bytemuck::cast_slice(&words)[skipped..][..len]);
        (start, out) = (start + len as u64, rest);
    }
    out.fill(0);
    Ok(())
}
