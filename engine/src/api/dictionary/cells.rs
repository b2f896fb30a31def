//! From an offset to its id.
//!
//! Cells are **loose**, at their full size, until they fill a block. Then they are packed for good.

use std::ops::Range;

use super::block::{BLOCK_CELLS, Block, CELL_WORDS, Columns, Header};
use super::cell::{CELL_BYTES, Cell, Contents};
use super::{HEAP, Id, MAX_ID_BYTES, key};
use crate::apply::Op;
use crate::bitmap::page::PAGE_WORDS;
use crate::{Bitmap, Key, Result, Transaction, View};

pub const LOOSE: &str = "cells";
const HEADERS: &str = "blocks";
const PACKED: &str = "packed";

const PER_BLOCK: u64 = BLOCK_CELLS as u64;
const HEADER_WORDS: u64 = size_of::<Header>() as u64 / 8;

/// Holds one chunk of each key at a time, so it is quickest with ascending offsets.
pub struct Cells {
    loose: Bitmap,
    headers: Bitmap,
    packed: Bitmap,
    heap: Bitmap,
    first_loose: u64,
    /// The block that was read last, and its number.
    block: (u64, Block),
}

/// The next free offset. The key of loose cells is as long as if it held them all.
pub fn allotted(view: &View) -> Result<u64> {
    let loose = view.entry(&key(LOOSE))?;
    Ok(loose.map_or(0, |loose| loose.byte_len / CELL_BYTES as u64))
}

impl Cells {
    pub fn open(view: &View) -> Result<Self> {
        let headers = view.open(&key(HEADERS), 1)?;
        let mut cells = Self {
            loose: view.open(&key(LOOSE), 1)?,
            packed: view.open(&key(PACKED), 1)?,
            heap: view.open(&key(HEAP), 1)?,
            first_loose: 0,
            block: (u64::MAX, Block::default()),
            headers,
        };
        // Formats 1 and 2 had no blocks.
        if cells.headers.byte_len() > 0 {
            cells.first_loose = cells.allotted() / PER_BLOCK * PER_BLOCK;
        }
        Ok(cells)
    }

    /// Opens them for so many reads, spread over the offsets from `first` to `last`.
    pub fn open_for(view: &View, reads: usize, (first, last): (u64, u64)) -> Result<Self> {
        let mut cells = Self::open(view)?;
        let share = ((last - first) as f64 / cells.allotted().max(1) as f64).min(1.0);
        cells.packed.expect_reads(reads, share);
        Ok(cells)
    }

    pub fn allotted(&self) -> u64 {
        self.loose.byte_len() / CELL_BYTES as u64
    }

    pub fn cell(&mut self, offset: u64) -> Result<Cell> {
        if offset >= self.first_loose {
            let mut bytes = [0; CELL_BYTES];
            let start = offset.saturating_mul(CELL_BYTES as u64);
            self.loose.read_bytes(start, &mut bytes)?;
            return Ok(Cell::from_bytes(bytes));
        }
        self.turn_to(offset)?;
        let (block, place) = (&self.block.1, offset % PER_BLOCK);
        let bits = block.bits_of(place);
        let (first, mut words) = (bits.start / 64, [0; CELL_WORDS + 1]);
        let wanted = &mut words[..(bits.end.div_ceil(64) - first) as usize];
        let in_page = wanted.len().min(PAGE_WORDS - first as usize % PAGE_WORDS);
        let (here, beyond) = wanted.split_at_mut(in_page);
        for (first, words) in [(first, here), (first + in_page as u64, beyond)] {
            if !words.is_empty() {
                self.packed.read_words(first, words)?;
            }
        }
        Ok(block.unpack(place, &words))
    }

    pub fn id(&mut self, offset: u64) -> Result<Option<Vec<u8>>> {
        match self.cell(offset)?.unpack() {
            Contents::Forgotten => Ok(None),
            Contents::Id(id) => Ok(Some(id)),
            Contents::InHeap(start, len) => {
                let mut id = vec![0; len.min(MAX_ID_BYTES) as usize];
                self.heap.read_bytes(start, &mut id).map(|()| Some(id))
            }
        }
    }

    #[inline]
    pub fn holds(&mut self, offset: u64, id: Id<'_>) -> Result<bool> {
        Ok(match Cell::pack(id) {
            Ok(packed) => self.cell(offset)? == packed,
            Err(bytes) => self.id(offset)?.is_some_and(|held| held == bytes),
        })
    }

    /// Reads the header of the block that has `offset`.
    #[inline]
    fn turn_to(&mut self, offset: u64) -> Result<()> {
        let number = offset / PER_BLOCK;
        if self.block.0 != number {
            let mut header = Header::default();
            self.headers
                .read_words(number * HEADER_WORDS, &mut header)?;
            self.block = (number, Block::decode(&header));
        }
        Ok(())
    }
}

/// Gives the next free offsets to `count` new cells.
pub fn append(tx: &mut Transaction, new: impl Iterator<Item = Cell>, count: usize) -> Result<()> {
    let first_new = allotted(tx)?;
    let first_loose = first_new / PER_BLOCK * PER_BLOCK;
    if first_new + (count as u64) < first_loose + PER_BLOCK {
        return write_loose(tx, first_new, new);
    }
    let mut held = Cells::open(tx)?;
    let first_word = held.packed.byte_len().div_ceil(8);
    let (mut cells, mut len) = (Box::new(Columns::EMPTY), 0);
    for offset in first_loose..first_new {
        cells.put(len, held.cell(offset)?);
        len += 1;
    }
    drop(held);

    let (mut headers, mut words) = (Vec::new(), Vec::new());
    new.for_each(|cell| {
        cells.put(len, cell);
        len = (len + 1) % BLOCK_CELLS;
        if len == 0 {
            headers.push(Block::pack(&cells, first_word, &mut words).encode());
        }
    });
    write_words(tx, &key(PACKED), first_word, &words)?;
    let first_header = first_loose / PER_BLOCK * HEADER_WORDS;
    write_words(tx, &key(HEADERS), first_header, headers.as_flattened())?;
    tx.run(&key(LOOSE), Op::Delete)?;
    let first_loose = first_loose + headers.len() as u64 * PER_BLOCK;
    write_loose(tx, first_loose, (0..len).map(|place| cells.get(place)))
}

fn write_loose(tx: &mut Transaction, first: u64, cells: impl Iterator<Item = Cell>) -> Result<()> {
    let bytes = Vec::from_iter(cells.map(Cell::to_bytes));
    let write = Op::Bytes(first * CELL_BYTES as u64, bytes.as_flattened());
    tx.run(&key(LOOSE), write).map(drop)
}

/// Makes the key end with `words`, even if the last of them are zero.
fn write_words(tx: &mut Transaction, key: &Key, first: u64, words: &[u64]) -> Result<()> {
    tx.run(key, Op::Words(first, bytemuck::cast_slice(words)))?;
    tx.run(key, Op::Grow((first + words.len() as u64) * 8))
        .map(drop)
}

/// Zeroes the cells at ascending offsets, and their bytes in the heap. Returns the offsets whose
/// cells were zero already.
pub fn erase(tx: &mut Transaction, offsets: &[u64]) -> Result<Vec<u64>> {
    let mut cells = Cells::open(tx)?;
    let (mut loose, mut packed, mut in_heap) = (Vec::new(), Vec::new(), Vec::new());
    let (mut blank, mut blocks) = (Vec::new(), Vec::new());
    for &offset in offsets {
        match cells.cell(offset)?.unpack() {
            Contents::Forgotten => blank.push(offset),
            Contents::Id(_) => {}
            Contents::InHeap(start, len) => {
                let start = start.min(cells.heap.byte_len());
                in_heap.push(start * 8..(start + len.min(MAX_ID_BYTES)) * 8);
            }
        }
        if offset < cells.first_loose {
            cells.turn_to(offset)?;
            packed.push(cells.block.1.bits_of(offset % PER_BLOCK));
            if blocks.last() != Some(&cells.block) {
                blocks.push(cells.block);
            }
        } else {
            let cell_bits = CELL_BYTES as u64 * 8;
            loose.push(offset * cell_bits..(offset + 1) * cell_bits);
        }
    }
    drop(cells);
    for (name, mut ranges) in [(LOOSE, loose), (PACKED, packed), (HEAP, in_heap)] {
        ranges.sort_unstable_by_key(|range| range.start);
        clear_ranges(tx, &key(name), &ranges)?;
    }

    // A header has what its ids had in common, which for a lone one is all of it.
    let mut headers = Vec::new();
    for (number, block) in blocks {
        let bits = block.bits_of(0).start..block.bits_of(PER_BLOCK).start;
        if tx
            .first_set(key(PACKED), bits.start)?
            .is_none_or(|bit| bit >= bits.end)
        {
            headers.push(number * HEADER_WORDS * 64..(number + 1) * HEADER_WORDS * 64);
        }
    }
    clear_ranges(tx, &key(HEADERS), &headers).map(|()| blank)
}

/// Clears ascending ranges of a key's bits. Neighbours are written together, since each write may
/// copy a whole chunk.
fn clear_ranges(tx: &mut Transaction, key: &Key, ranges: &[Range<u64>]) -> Result<()> {
    const STRETCH_BITS: u64 = 8 * (64 << 10);
    for near in ranges.chunk_by(|a, b| a.start / STRETCH_BITS == b.start / STRETCH_BITS) {
        let first = near[0].start / 8;
        let end = near
            .iter()
            .map(|range| range.end.div_ceil(8))
            .fold(first, u64::max);
        let mut bytes = vec![0; (end - first) as usize];
        tx.read_bytes(key, first, &mut bytes)?;
        for bit in near.iter().cloned().flatten() {
            bytes[(bit / 8 - first) as usize] &= !(0x80 >> (bit % 8));
        }
        tx.run(key, Op::Bytes(first, &bytes))?;
    }
    Ok(())
}
