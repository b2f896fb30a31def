//! The bytes of a file in memory, in blocks that its clones share.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

pub const BLOCK: usize = 4096;

#[derive(Clone, Default)]
pub struct Blocks {
    /// `None` is a hole. Bytes past `len` are zero.
    blocks: Vec<Option<Arc<[u8; BLOCK]>>>,
    len: usize,
    allocated: usize,
}

/// Cuts `range` at the multiples of `unit`.
pub fn pieces(range: Range<usize>, unit: usize) -> impl Iterator<Item = Range<usize>> {
    (range.start / unit..range.end.div_ceil(unit))
        .map(move |index| range.start.max(index * unit)..range.end.min((index + 1) * unit))
        .filter(|piece| !piece.is_empty())
}

impl Blocks {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn allocated_bytes(&self) -> u64 {
        (self.allocated * BLOCK) as u64
    }

    /// How many of `len` bytes at `offset` can be written with `free` bytes left on the disk.
    #[cfg(feature = "testing")]
    pub fn fitting(&self, offset: usize, len: usize, free: u64) -> usize {
        let mut needed = 0;
        let fitting = pieces(offset..offset + len, BLOCK).take_while(|piece| {
            if !matches!(self.blocks.get(piece.start / BLOCK), Some(Some(_))) {
                needed += BLOCK as u64;
            }
            needed <= free
        });
        fitting.map(|piece| piece.len()).sum()
    }

    /// Lengthens the file with blocks that count as allocated.
    #[cfg(feature = "testing")]
    pub fn allocate(&mut self, len: usize) {
        let (first, zeros) = (self.len / BLOCK, Arc::new([0; BLOCK]));
        self.grow(len);
        for hole in self.blocks[first..].iter_mut().filter(|it| it.is_none()) {
            *hole = Some(zeros.clone());
            self.allocated += 1;
        }
    }

    /// Makes holes of the blocks in `bytes`, which start and end at the edges of blocks.
    #[cfg(feature = "testing")]
    pub fn punch_hole(&mut self, bytes: &Range<usize>) {
        let blocks = self.blocks.iter_mut().take(bytes.end / BLOCK);
        self.allocated -= (blocks.skip(bytes.start / BLOCK).filter_map(Option::take)).count();
    }

    pub fn read_exact(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        if out.len() as u64 > (self.len as u64).saturating_sub(offset) {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let offset = offset as usize;
        for piece in pieces(offset..offset + out.len(), BLOCK) {
            let out = &mut out[piece.start - offset..piece.end - offset];
            match &self.blocks[piece.start / BLOCK] {
                Some(block) => out.copy_from_slice(&block[piece.start % BLOCK..][..piece.len()]),
                None => out.fill(0),
            }
        }
        Ok(())
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.grow(offset + bytes.len());
        for piece in pieces(offset..offset + bytes.len(), BLOCK) {
            let block = self.blocks[piece.start / BLOCK].get_or_insert_with(|| {
                self.allocated += 1;
                Arc::new([0; BLOCK])
            });
            Arc::make_mut(block)[piece.start % BLOCK..][..piece.len()]
                .copy_from_slice(&bytes[piece.start - offset..piece.end - offset]);
        }
    }

    pub fn grow(&mut self, len: usize) {
        if len > self.len {
            self.resize(len);
        }
    }

    pub fn resize(&mut self, len: usize) {
        let count = len.div_ceil(BLOCK);
        self.allocated -= self.blocks.iter().skip(count).flatten().count();
        self.blocks.resize(count, None);
        if let Some(Some(last)) = self.blocks.get_mut(len / BLOCK) {
            Arc::make_mut(last)[len % BLOCK..].fill(0);
        }
        self.len = len;
    }
}
