//! Turns plain bytes into chunks.

use smallvec::SmallVec;

use crate::Result;
use crate::base::threads;
use crate::bitmap::chunk::{Builder, Piece, TARGET_BYTES};
use crate::bitmap::entry::Slot;
use crate::bitmap::page::{PAGE_BYTES, Page, Words, bits};

pub const BYTES_PER_NANO: u64 = 2;

/// The slots of `bytes` laid from byte `start` on, in Redis's order or else in that of words.
pub fn slots_of_bytes(
    start: u64,
    bytes: &[u8],
    as_redis: bool,
    threads: usize,
) -> Result<Vec<Slot>> {
    const STRETCH: usize = 2 * TARGET_BYTES;
    let stretches: Vec<_> = aligned(start, bytes, STRETCH as u64).collect();
    let threads = threads::useful(threads, bytes.len() as u64 / BYTES_PER_NANO);
    let built = threads::map(&stretches, threads, |(start, bytes)| {
        let (mut builder, mut room) = (Builder::default(), Words::default());
        for (start, part) in aligned(*start, bytes, PAGE_BYTES) {
            let skipped = (start % PAGE_BYTES) as usize;
            let len = (skipped + part.len()).div_ceil(8);
            let words = room.reset(len.next_multiple_of(bits::LINE_WORDS), 0);
            bytemuck::cast_slice_mut(words)[skipped..][..part.len()].copy_from_slice(part);
            if as_redis {
                bits::reverse_each_byte(words);
            }
            builder.push(Piece::Page(start / PAGE_BYTES, Page::Bits(words)));
        }
        Ok(builder.finish())
    })?;
    Ok(Builder::join(built).into_iter().map(Slot::from).collect())
}

/// The offsets of the bits that are set in a few bytes, laid from byte `start` on in Redis's order.
pub fn offsets_of_bytes(start: u64, bytes: impl Iterator<Item = u8>) -> SmallVec<[u64; 32]> {
    let mut offsets = SmallVec::new();
    for (index, byte) in bytes.enumerate() {
        let mut rest = byte.reverse_bits();
        while rest != 0 {
            offsets.push((start + index as u64) * 8 + u64::from(rest.trailing_zeros()));
            rest &= rest - 1;
        }
    }
    offsets
}

/// Cuts `bytes`, which begin at `start`, at each multiple of `size`. Each part comes with its start.
pub fn aligned(mut start: u64, mut bytes: &[u8], size: u64) -> impl Iterator<Item = (u64, &[u8])> {
    std::iter::from_fn(move || {
        let len = bytes.len().min((size - start % size) as usize);
        let part = (start, bytes.split_off(..len).filter(|_| len > 0)?);
        start += len as u64;
        Some(part)
    })
}
