//! The two lists into which Redis packs a small hash: listpacks since Redis 7, and ziplists before.

use super::{Fault, Input, Parsed, require};

const END: u8 = 0xff;
/// In place of a list's count, this says that there are too many items to tell.
const UNCOUNTED: u64 = 0xffff;

pub enum Item<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

#[derive(Clone, Copy)]
pub enum Packing {
    Listpack,
    Ziplist,
}

impl Packing {
    /// Passes each item of `list` to `take`.
    pub fn unpack(self, list: &[u8], mut take: impl FnMut(Item) -> Parsed<()>) -> Parsed<()> {
        let mut input = Input(list);
        require(input.little_endian(4)? == list.len() as u64)?;
        if let Self::Ziplist = self {
            let _last_item = input.bytes(4)?;
        }
        let (announced, mut count) = (input.little_endian(2)?, 0);
        while input.0 != [END] {
            take(match self {
                Self::Listpack => listpack_item(&mut input)?,
                Self::Ziplist => ziplist_item(&mut input)?,
            })?;
            count += 1;
        }
        require(announced == count || announced == UNCOUNTED)
    }
}

/// An item is a header, its contents, and the length of those two for walking backwards.
fn listpack_item<'a>(input: &mut Input<'a>) -> Parsed<Item<'a>> {
    let (before, first) = (input.0.len(), u64::from(input.byte()?));
    let item = match first {
        0..0x80 => Item::Integer(first as i64),
        0x80..0xc0 => Item::Bytes(input.bytes(first & 0x3f)?),
        0xc0..0xe0 => Item::Integer(((first << 8 | input.big_endian(1)?) << 51) as i64 >> 51),
        0xe0..0xf0 => {
            let len = (first & 0xf) << 8 | input.big_endian(1)?;
            Item::Bytes(input.bytes(len)?)
        }
        0xf0 => {
            let len = input.little_endian(4)?;
            Item::Bytes(input.bytes(len)?)
        }
        0xf1..=0xf3 => Item::Integer(input.signed(first - 0xef)?),
        0xf4 => Item::Integer(input.signed(8)?),
        _ => return Err(Fault::Malformed),
    };
    // That length has seven bits in each byte, and all bytes but its first have the high bit set.
    let len = (before - input.0.len()) as u64;
    let mut stated = u64::from(input.byte()?);
    while stated < len {
        let byte = input.byte()?;
        require(byte >= 0x80)?;
        stated = stated << 7 | u64::from(byte & 0x7f);
    }
    require(stated == len).map(|()| item)
}

/// An item is the length of the one before it, a header, and its contents.
fn ziplist_item<'a>(input: &mut Input<'a>) -> Parsed<Item<'a>> {
    match input.byte()? {
        END => return Err(Fault::Malformed),
        0xfe => drop(input.bytes(4)?),
        _ => {}
    }
    let len = match u64::from(input.byte()?) {
        short @ 0..0x40 => short,
        high @ 0x40..0x80 => (high & 0x3f) << 8 | input.big_endian(1)?,
        0x80 => input.big_endian(4)?,
        0xfe => return input.signed(1).map(Item::Integer),
        0xc0 => return input.signed(2).map(Item::Integer),
        0xf0 => return input.signed(3).map(Item::Integer),
        0xd0 => return input.signed(4).map(Item::Integer),
        0xe0 => return input.signed(8).map(Item::Integer),
        small @ 0xf1..=0xfd => return Ok(Item::Integer(small as i64 - 0xf1)),
        _ => return Err(Fault::Malformed),
    };
    input.bytes(len).map(Item::Bytes)
}
