//! The items of a long hash, end to end. A removed item is overwritten with zeros, which a
//! bitmap hardly stores.

use std::borrow::Cow;
use std::ops::Range;

use super::item::{ItemText, Layout, Packed};
use super::{header, malformed};
use crate::apply::Op;
use crate::bitmap::page::Change;
use crate::{Bitmap, Key, Result, Transaction};

/// Where the heap begins, in bytes. A position counts from here.
pub const START: u64 = header::START + header::BYTES as u64;
/// Items start at multiples of this.
pub const ALIGNMENT: u64 = 4;
/// This much of an item is read at first, which is all of most.
const GLIMPSE_BYTES: usize = 32;

#[derive(Debug)]
pub struct Heap {
    pub key: Key,
    pub bytes: Bitmap,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub position: u64,
    layout: Layout,
    glimpse: [u8; GLIMPSE_BYTES],
}

impl Item {
    /// The bytes that it takes, with its padding.
    pub fn size(&self) -> u64 {
        (self.layout.len() as u64).next_multiple_of(ALIGNMENT)
    }

    pub fn end(&self) -> u64 {
        self.position + self.size()
    }
}

impl Heap {
    /// The item at `position`, unless the bytes there cannot be one.
    pub fn try_item(&mut self, position: u64) -> Result<Option<Item>> {
        let mut glimpse = [0; GLIMPSE_BYTES];
        self.bytes.read_bytes(START + position, &mut glimpse)?;
        Ok(Layout::decode(&glimpse).ok().map(|layout| Item {
            position,
            layout,
            glimpse,
        }))
    }

    pub fn item(&mut self, position: u64) -> Result<Item> {
        self.try_item(position)?.ok_or_else(|| malformed(&self.key))
    }

    pub fn has_field(&mut self, item: &Item, field: &[u8]) -> Result<bool> {
        let (wanted, part) = (Packed::new(field), &item.layout.field);
        Ok(wanted.resembles(part) && self.stored(item, part)? == wanted.bytes())
    }

    pub fn field<'a>(&mut self, item: &'a Item) -> Result<Cow<'a, [u8]>> {
        let part = &item.layout.field;
        Ok(part.unpack(self.stored(item, part)?))
    }

    pub fn value<'a>(&mut self, item: &'a Item) -> Result<Cow<'a, [u8]>> {
        let part = &item.layout.value;
        Ok(part.unpack(self.stored(item, part)?))
    }

    fn stored<'a>(&mut self, item: &'a Item, part: &ItemText) -> Result<Cow<'a, [u8]>> {
        if let Some(bytes) = part.within(&item.glimpse) {
            return Ok(bytes.into());
        }
        let mut bytes = vec![0; part.bytes.len()];
        let start = START + item.position + u64::from(part.bytes.start);
        (self.bytes.read_bytes(start, &mut bytes)).map(|()| bytes.into())
    }
}

/// The engine flips the bits of a write this short, and rebuilds a chunk for a longer one.
const FLIPPED_BYTES: usize = 64;
/// Up to here, several short writes are quicker than a long one.
const SHORT_BYTES: usize = 4 * FLIPPED_BYTES;

/// Overwrites the key's bytes from `start` on.
pub fn write(tx: &mut Transaction, key: &Key, start: u64, bytes: &[u8]) -> Result<()> {
    let step = match bytes.len() {
        ..=SHORT_BYTES => FLIPPED_BYTES,
        len => len,
    };
    for (start, bytes) in (start..).step_by(step).zip(bytes.chunks(step)) {
        tx.run(key, Op::Bytes(start, bytes))?;
    }
    Ok(())
}

/// Overwrites some of the key's bytes with zeros.
pub fn erase(tx: &mut Transaction, key: &Key, Range { start, end }: Range<u64>) -> Result<()> {
    if end - start <= SHORT_BYTES as u64 {
        return write(tx, key, start, &[0; SHORT_BYTES][..(end - start) as usize]);
    }
    (tx.run(key, Op::Range(Change::Clear, start * 8, end * 8 - 1))).map(drop)
}
