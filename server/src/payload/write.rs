//! Writes a payload piece by piece, so that a key of any size takes little memory.

use bitshelf::{Key, View};

use super::{COMPRESSED, HASH, STRING, checksum, lzf};

/// That of Redis 5. Later ones read it, and store these two types in the same way.
const VERSION: u16 = 9;

/// A payload on its way to `emit`.
pub struct Dump<F> {
    emit: F,
    crc: u64,
}

impl<E: From<bitshelf::Error>, F: FnMut(&[u8]) -> Result<(), E>> Dump<F> {
    pub fn new(emit: F) -> Self {
        Self { emit, crc: 0 }
    }

    /// The compressed length comes before the bytes, so those are compressed twice.
    pub fn string(mut self, view: &View, key: &Key, len: u64) -> Result<(), E> {
        let mut compressed_len = 0;
        for_each_piece(view, key, len, true, |items| {
            compressed_len += items.len() as u64;
            Ok::<_, E>(())
        })?;
        let compresses = compressed_len + 8 < len;
        self.add(&[STRING])?;
        if compresses {
            self.add(&[COMPRESSED])?;
            self.add_length(compressed_len)?;
        }
        self.add_length(len)?;
        for_each_piece(view, key, len, compresses, |piece| self.add(piece))?;
        self.finish()
    }

    pub fn hash(mut self, hash: &mut bitshelf::HashView) -> Result<(), E> {
        self.add(&[HASH])?;
        self.add_length(hash.len())?;
        hash.scan(0, usize::MAX, |field, value| {
            [field, value].into_iter().try_for_each(|word| {
                self.add_length(word.len() as u64)?;
                self.add(word)
            })
        })?;
        self.finish()
    }

    fn add_length(&mut self, len: u64) -> Result<(), E> {
        let bytes = len.to_be_bytes();
        let (first, rest) = match len {
            0..0x40 => (bytes[7], 8),
            0x40..0x4000 => (0x40 | bytes[6], 7),
            0x4000..=0xffff_ffff => (0x80, 4),
            _ => (0x81, 0),
        };
        self.add(&[first])?;
        self.add(&bytes[rest..])
    }

    fn add(&mut self, bytes: &[u8]) -> Result<(), E> {
        self.crc = checksum::extend(self.crc, bytes);
        (self.emit)(bytes)
    }

    fn finish(mut self) -> Result<(), E> {
        self.add(&VERSION.to_le_bytes())?;
        (self.emit)(&self.crc.to_le_bytes())
    }
}

fn for_each_piece<E: From<bitshelf::Error>>(
    view: &View,
    key: &Key,
    len: u64,
    compresses: bool,
    mut take: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let (mut piece, mut items) = (Vec::new(), Vec::new());
    for start in (0..len).step_by(lzf::PIECE_BYTES) {
        piece.resize((len - start).min(lzf::PIECE_BYTES as u64) as usize, 0);
        view.read_bytes(key, start, &mut piece)?;
        if compresses {
            items.clear();
            lzf::compress(&piece, &mut items);
        }
        take(if compresses { &items } else { &piece })?;
    }
    Ok(())
}
