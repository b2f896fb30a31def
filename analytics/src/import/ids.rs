//! The user ids of a batch's rows.

use crate::id;

/// Marks one of [`Ids::values`] as a position in [`Ids::texts`].
const TEXT: u64 = 1 << 63;

#[derive(Default)]
pub(super) struct Ids {
    /// For each row a direct id, or with mapped ids a small number or a reference to a text.
    pub values: Vec<u64>,
    pub texts: Vec<Text>,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(super) struct Text {
    pub row: u32,
    pub hash: u32,
    start: u32,
    end: u32,
}

impl Text {
    pub fn len(&self) -> usize {
        (self.end - self.start) as usize
    }
}

impl Ids {
    /// The value of an id that is a number in its one plain spelling: `007` and `7` are two ids.
    #[inline]
    pub fn small_number(id: &[u8]) -> Option<u64> {
        (id.len() <= 7 && id.first() != Some(&b'0')).then(|| id::integer(id))?
    }

    pub fn sized_alike(&self) -> Ids {
        Ids {
            values: Vec::with_capacity(self.values.len() * 9 / 8),
            texts: Vec::with_capacity(self.texts.len() * 9 / 8),
            bytes: Vec::with_capacity(self.bytes.len() * 9 / 8),
        }
    }

    pub fn clear(&mut self) {
        self.values.clear();
        self.texts.clear();
        self.bytes.clear();
    }

    pub fn text_bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn push_number(&mut self, number: u64) {
        self.values.push(number);
    }

    #[inline]
    pub fn push_text(&mut self, id: &[u8], hash: u32) {
        let (row, start) = (self.values.len() as u32, self.bytes.len() as u32);
        self.bytes.extend_from_slice(id);
        self.values.push(TEXT | self.texts.len() as u64);
        self.texts.push(Text {
            row,
            hash,
            start,
            end: self.bytes.len() as u32,
        });
    }

    /// Adds the mapped id of one of `other`'s rows.
    #[inline]
    pub fn push_from(&mut self, other: &Ids, row: usize) {
        match other.text_of(other.values[row]) {
            Some(text) => self.push_text(other.bytes(text), text.hash),
            None => self.push_number(other.values[row]),
        }
    }

    /// The text that a mapped id's value refers to, unless it is a number.
    #[inline]
    pub fn text_of(&self, value: u64) -> Option<&Text> {
        (value & TEXT != 0).then(|| &self.texts[(value ^ TEXT) as usize])
    }

    #[inline]
    pub fn bytes(&self, text: &Text) -> &[u8] {
        &self.bytes[text.start as usize..text.end as usize]
    }
}
