//! A field and its value as bytes. docs/format.md has the layout.
//!
//! Most large hashes map ids to numbers, so numbers and UUIDs are kept in binary.

use std::borrow::Cow;
use std::ops::Range;

use crate::api::dictionary::cell::{pack_hex, spell_hex};
use crate::base::codec::{Decoded, Decoder, Encode, Malformed};

/// The forms of a field or a value. From 1 to 8 it is a decimal number of that many bytes.
const HEX: u8 = 9;
const LAST_HEX: u8 = HEX + 3;
const BYTES: u8 = 13;

/// A field or a value in the one form that it is stored in.
pub struct Packed<'a> {
    form: u8,
    binary: [u8; 16],
    text: &'a [u8],
}

impl<'a> Packed<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let (form, binary) = if let Some(number) = decimal(text) {
            let len = number.max(1).ilog2() as u8 / 8 + 1;
            (len, u128::from(number).to_le_bytes())
        } else if let Some((spelling, binary)) = pack_hex(text) {
            (HEX + spelling, binary)
        } else {
            (BYTES, [0; 16])
        };
        Self { form, binary, text }
    }

    pub fn bytes(&self) -> &[u8] {
        match self.form {
            BYTES => self.text,
            form => &self.binary[..fixed_len(form)],
        }
    }

    /// Whether an item's field could be this one, going by its form and length.
    pub fn resembles(&self, field: &ItemText) -> bool {
        self.form == field.form && self.bytes().len() == field.bytes.len()
    }
}

/// The number that `text` is the one plain spelling of.
fn decimal(text: &[u8]) -> Option<u64> {
    if !matches!(text, [b'0'] | [b'1'..=b'9', ..]) {
        return None;
    }
    text.iter().try_fold(0u64, |number, digit| {
        let digit = char::from(*digit).to_digit(10)?;
        number.checked_mul(10)?.checked_add(digit.into())
    })
}

fn fixed_len(form: u8) -> usize {
    if form < HEX { form.into() } else { 16 }
}

/// Appends an item. Its first byte is never zero.
pub fn encode(field: &[u8], value: &[u8], out: &mut Vec<u8>) {
    let parts = [Packed::new(field), Packed::new(value)];
    out.push(parts[0].form << 4 | parts[1].form);
    for part in parts.iter().filter(|part| part.form == BYTES) {
        out.put_number(part.text.len() as u64);
    }
    parts.iter().for_each(|part| out.extend(part.bytes()));
}

/// Where the field and the value lie within an item.
#[derive(Clone, Debug)]
pub struct Layout {
    pub field: ItemText,
    pub value: ItemText,
}

#[derive(Clone, Debug)]
pub struct ItemText {
    form: u8,
    pub bytes: Range<u32>,
}

impl Layout {
    /// Reads the start of an item, of which eight bytes are enough.
    pub fn decode(start: &[u8]) -> Decoded<Self> {
        let mut input = Decoder(start);
        let forms = input.byte()?;
        let (field_form, value_form) = (forms >> 4, forms & 15);
        let mut len = |form, most| match form {
            1..=LAST_HEX => Ok(fixed_len(form) as u32),
            BYTES => Ok(input.number_to(most)? as u32),
            _ => Err(Malformed),
        };
        let field_len = len(field_form, super::MAX_FIELD_BYTES)?;
        let value_len = len(value_form, super::MAX_VALUE_BYTES)?;
        let field_start = (start.len() - input.0.len()) as u32;
        let part = |form, start, len| ItemText {
            form,
            bytes: start..start + len,
        };
        Ok(Self {
            field: part(field_form, field_start, field_len),
            value: part(value_form, field_start + field_len, value_len),
        })
    }

    pub fn len(&self) -> usize {
        self.value.bytes.end as usize
    }
}

impl ItemText {
    /// Its bytes, if `item` reaches that far.
    pub fn within<'a>(&self, item: &'a [u8]) -> Option<&'a [u8]> {
        item.get(self.bytes.start as usize..self.bytes.end as usize)
    }

    /// Turns its stored bytes back into what was given.
    pub fn unpack<'a>(&self, stored: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
        if self.form == BYTES {
            return stored;
        }
        let mut binary = [0; 16];
        binary[..stored.len()].copy_from_slice(&stored);
        Cow::Owned(match self.form.checked_sub(HEX) {
            Some(spelling) => spell_hex(spelling, binary),
            None => (u128::from_le_bytes(binary) as u64)
                .to_string()
                .into_bytes(),
        })
    }
}
