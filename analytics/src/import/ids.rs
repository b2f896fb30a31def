//! The user ids of a batch's rows.

use std::hash::BuildHasher;

use super::short::Short;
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

/// An id, ready to be looked up.
#[derive(Clone, Copy)]
pub(super) struct Text {
    pub code: [u8; 16],
    pub kind: Kind,
    pub hash: u32,
    pub row: u32,
    start: u32,
    length: u16,
}

/// What a [`Text::code`] holds. All but the last tell the id from every other one of their kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A [`Short`], or a number of 16 to 20 digits under a top byte that no `Short` has.
    Short = 1,
    /// A UUID in lower case, with its dashes.
    Uuid = 2,
    /// Eight bytes of a hash, then the length.
    Long = 3,
}

fn encode(id: &[u8], hasher: &impl BuildHasher) -> (Kind, u128) {
    let number = || id::integer(id).filter(|_| id[0] != b'0');
    if let Some(uuid) = id.try_into().ok().and_then(uuid) {
        (Kind::Uuid, uuid)
    } else if let Some(Short(text)) = Short::new(id) {
        (Kind::Short, text)
    } else if let Some(number) = number() {
        (Kind::Short, u128::from(number) | 0xff << 120)
    } else {
        (
            Kind::Long,
            u128::from(hasher.hash_one(id)) | (id.len() as u128) << 64,
        )
    }
}

/// The 32 digits of a UUID in half a byte each, in an order that suits vector instructions.
#[inline]
fn uuid(id: &[u8; 36]) -> Option<u128> {
    let (mut low, mut high) = ([0; 16], [0; 16]);
    low[..8].copy_from_slice(&id[..8]);
    low[8..12].copy_from_slice(&id[9..13]);
    low[12..].copy_from_slice(&id[14..18]);
    high[..4].copy_from_slice(&id[19..23]);
    high[4..].copy_from_slice(&id[24..]);
    let is_digit = |byte: u8| (byte.wrapping_sub(b'0') < 10) | (byte.wrapping_sub(b'a') < 6);
    let value = |byte: u8| (byte & 15) + if byte > b'9' { 9 } else { 0 };
    let (mut code, mut wrong) = ([0u8; 16], [0u8; 16]);
    for i in 0..16 {
        code[i] = value(low[i]) | value(high[i]) << 4;
        wrong[i] = u8::from(!(is_digit(low[i]) & is_digit(high[i])));
    }
    let dashes = [id[8], id[13], id[18], id[23]] == *b"----";
    (dashes && wrong == [0; 16]).then(|| u128::from_le_bytes(code))
}

/// The hash that places a code in a table.
#[inline]
pub(super) fn hash(code: [u8; 16], kind: Kind, hasher: &impl BuildHasher) -> u32 {
    let code = u128::from_le_bytes(code);
    (hasher.hash_one(if kind == Kind::Long {
        code as u64 as u128
    } else {
        code
    }) >> 32) as u32
}

/// A number's digits with the position of the first, or a text.
pub(super) enum Name<'a> {
    Digits([u8; 8], u8),
    Text(&'a [u8]),
}

impl Name<'_> {
    /// Splits a number below 10^8 into halves, quarters and digits, all within one word.
    fn of_number(number: u64) -> Self {
        let fours = (number / 10_000) | (number % 10_000) << 32;
        let high = ((fours * 5243) >> 19) & 0x0000_007f_0000_007f;
        let pairs = high | (fours - high * 100) << 16;
        let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
        let digits = tens | (pairs - tens * 10) << 8;
        Name::Digits(
            (digits | 0x3030_3030_3030_3030).to_le_bytes(),
            (digits.trailing_zeros() / 8) as u8,
        )
    }
}

impl AsRef<[u8]> for Name<'_> {
    fn as_ref(&self) -> &[u8] {
        match self {
            Name::Digits(digits, first) => &digits[usize::from(*first)..],
            Name::Text(text) => text,
        }
    }
}

impl Ids {
    /// Each row's mapped id, spelled out.
    pub fn names(&self) -> Vec<Name<'_>> {
        let name = |&value: &u64| match self.text_of(value) {
            Some(text) => Name::Text(self.bytes(text)),
            None => Name::of_number(value),
        };
        self.values.iter().map(name).collect()
    }

    pub fn clear(&mut self) {
        self.values.clear();
        self.texts.clear();
        self.bytes.clear();
    }

    pub fn text_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.texts[..])
    }

    #[inline]
    pub fn push_number(&mut self, number: u64) {
        self.values.push(number);
    }

    #[inline]
    pub fn push_text(&mut self, id: &[u8], hasher: &impl BuildHasher) {
        let (kind, code) = encode(id, hasher);
        let code = code.to_le_bytes();
        let hash = hash(code, kind, hasher);
        self.push(
            Text {
                code,
                kind,
                hash,
                row: 0,
                start: 0,
                length: id.len() as u16,
            },
            id,
        );
    }

    #[inline]
    fn push(&mut self, text: Text, id: &[u8]) {
        let (row, start) = (self.values.len() as u32, self.bytes.len() as u32);
        self.bytes.extend_from_slice(id);
        self.values.push(TEXT | self.texts.len() as u64);
        self.texts.push(Text { row, start, ..text });
    }

    /// Adds the mapped id of one of `other`'s rows.
    #[inline(always)]
    pub fn push_from(&mut self, other: &Ids, row: usize) {
        match other.text_of(other.values[row]) {
            Some(text) => self.push(*text, other.bytes(text)),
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
        &self.bytes[text.start as usize..][..text.length.into()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_spelled_as_the_standard_library_spells_them() {
        for half in 0..10_000 {
            for number in [half + 1, half * 10_000 + 9_999, half * 10_000 + 1] {
                assert_eq!(
                    Name::of_number(number).as_ref(),
                    number.to_string().as_bytes()
                );
            }
        }
    }
}
