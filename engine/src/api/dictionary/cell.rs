//! An id in a cell of fixed size, so that an offset leads straight to it.

use super::id::Id;

pub const CELL_BYTES: usize = 17;
const BODY_BYTES: usize = CELL_BYTES - 1;

/// The tag. From 1 to 17 it is one more than the length of an id that fits as it is.
const FORGOTTEN: u8 = 0;
const DECIMAL: u8 = 0x20;
/// Plus 1 with a UUID's dashes, plus 2 in capitals.
const HEX: u8 = 0x30;
const IN_HEAP: u8 = 0x40;

const UUID_GROUPS: [usize; 5] = [8, 4, 4, 4, 12];
const DIGITS: [&[u8; 16]; 2] = [b"0123456789abcdef", b"0123456789ABCDEF"];

const NOT_LOWER: u8 = 0x10;
const NOT_UPPER: u8 = 0x20;
/// Each byte's value as a hex digit, and the letter cases in which it is none.
const DIGIT_VALUES: [u8; 256] = {
    let (mut values, mut value) = ([NOT_LOWER | NOT_UPPER; 256], 0);
    while value < 16 {
        let is_letter = (value > 9) as u8;
        values[DIGITS[0][value] as usize] = value as u8 | (is_letter * NOT_UPPER);
        values[DIGITS[1][value] as usize] = value as u8 | (is_letter * NOT_LOWER);
        value += 1;
    }
    values
};

/// A tag, and the low and the high half of a body. The default is the cell of a forgotten id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cell(pub [u64; 3]);

pub enum Contents {
    Forgotten,
    Id(Vec<u8>),
    /// Where the id's bytes start in the heap, and how many they are.
    InHeap(u64, u64),
}

impl Cell {
    #[inline]
    fn new(tag: u8, body: u128) -> Self {
        Self([tag.into(), body as u64, (body >> 64) as u64])
    }

    #[inline]
    pub fn is_forgotten(&self) -> bool {
        self.0[0] == FORGOTTEN.into()
    }

    /// The one cell that holds `id` by itself, or else the bytes that have to go to the heap.
    #[inline]
    pub fn pack(id: Id<'_>) -> Result<Self, &[u8]> {
        match id {
            Id::Number(number) => Ok(Self::new(DECIMAL, number.into())),
            Id::Bytes(id) if id.len() <= BODY_BYTES => {
                let mut body = [0; BODY_BYTES];
                body[..id.len()].copy_from_slice(id);
                Ok(Self::new(id.len() as u8 + 1, u128::from_le_bytes(body)))
            }
            Id::Bytes(id) => Self::pack_long(id).ok_or(id),
        }
    }

    fn pack_long(id: &[u8]) -> Option<Self> {
        if let Some((spelling, body)) = pack_hex(id) {
            return Some(Self::new(HEX + spelling, u128::from_le_bytes(body)));
        }
        let plain = matches!(id[0], b'1'..=b'9');
        let number = str::from_utf8(id).ok().filter(|_| plain)?.parse().ok()?;
        Some(Self::new(DECIMAL, number))
    }

    pub fn in_heap(start: u64, len: u64) -> Self {
        Self([IN_HEAP.into(), start, len])
    }

    pub fn unpack(self) -> Contents {
        let [tag, body @ ..] = self.to_bytes();
        Contents::Id(match tag {
            FORGOTTEN => return Contents::Forgotten,
            IN_HEAP => return Contents::InHeap(self.0[1], self.0[2]),
            DECIMAL => u128::from_le_bytes(body).to_string().into_bytes(),
            HEX.. => spell_hex(tag - HEX, body),
            _ => body[..usize::from(tag - 1).min(BODY_BYTES)].to_vec(),
        })
    }

    pub fn to_bytes(self) -> [u8; CELL_BYTES] {
        let mut bytes = [self.0[0] as u8; CELL_BYTES];
        bytes[1..].copy_from_slice(bytemuck::cast_slice(&self.0[1..]));
        bytes
    }

    pub fn from_bytes([tag, body @ ..]: [u8; CELL_BYTES]) -> Self {
        // Formats 1 and 2 kept short numbers as their digits.
        match body.get(..usize::from(tag).wrapping_sub(1)).map(Id::new) {
            Some(Id::Number(number)) => Self::new(DECIMAL, number.into()),
            _ => Self::new(tag, u128::from_le_bytes(body)),
        }
    }
}

/// The bytes that a UUID or 32 hex digits stand for, and which of four spellings they had.
pub fn pack_hex(id: &[u8]) -> Option<(u8, [u8; BODY_BYTES])> {
    let mut digits = [0; 2 * BODY_BYTES];
    let dashed = id.len() == digits.len() + 4 && [8, 13, 18, 23].iter().all(|at| id[*at] == b'-');
    if dashed {
        let mut at = 0;
        for (dashes, len) in UUID_GROUPS.into_iter().enumerate() {
            digits[at..at + len].copy_from_slice(&id[at + dashes..][..len]);
            at += len;
        }
    } else {
        digits = id.try_into().ok()?;
    }
    // By table, since letters and digits come at random and branches would be mispredicted.
    let (mut body, mut seen) = ([0; BODY_BYTES], 0);
    for (byte, [high, low]) in body.iter_mut().zip(digits.as_chunks().0) {
        let (high, low) = (
            DIGIT_VALUES[usize::from(*high)],
            DIGIT_VALUES[usize::from(*low)],
        );
        *byte = high << 4 | low & 15;
        seen |= high | low;
    }
    let spelling = u8::from(dashed) + 2 * u8::from(seen & NOT_LOWER != 0);
    (seen & (NOT_LOWER | NOT_UPPER) != NOT_LOWER | NOT_UPPER).then_some((spelling, body))
}

/// The reverse of [`pack_hex`].
pub fn spell_hex(spelling: u8, body: [u8; BODY_BYTES]) -> Vec<u8> {
    let (dashed, digits) = (spelling & 1 != 0, DIGITS[usize::from(spelling & 2 != 0)]);
    let mut id = Vec::with_capacity(36);
    for (at, byte) in body.into_iter().enumerate() {
        if dashed && matches!(at, 4 | 6 | 8 | 10) {
            id.push(b'-');
        }
        id.extend([
            digits[usize::from(byte >> 4)],
            digits[usize::from(byte & 15)],
        ]);
    }
    id
}

#[test]
fn ids_come_back_as_they_were_written() {
    let fitting = [
        "",
        "sixteen bytes ok",
        "0",
        "17",
        "18446744073709551615",
        "18446744073709551616",
        "0c9f3a52-7d1e-4b86-9a40-5e2f8c71d3b6",
        "0C9F3A52-7D1E-4B86-9A40-5E2F8C71D3B6",
        "0c9f3a527d1e4b869a405e2f8c71d3b6",
    ];
    for id in fitting {
        let cell = Cell::pack(Id::new(id.as_bytes())).unwrap();
        let contents = Cell::from_bytes(cell.to_bytes()).unpack();
        assert!(
            matches!(contents, Contents::Id(found) if found == id.as_bytes()),
            "{id}"
        );
    }
    for id in [
        "018446744073709551615",
        "+8446744073709551615",
        "0c9f3a52-7d1e-4b86-9a40-5e2f8c71d3B6",
    ] {
        assert!(Cell::pack(Id::new(id.as_bytes())).is_err(), "{id}");
    }
}
