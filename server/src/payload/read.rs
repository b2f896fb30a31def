//! Reads a payload. All of it is checked before any of it is returned.

use std::borrow::Cow;
use std::convert::Infallible;

use super::packed::{Item, Packing};
use super::{
    COMPRESSED, FOOTER_BYTES, Fault, HASH, HASH_AS_LISTPACK, HASH_AS_ZIPLIST, Input, Parsed,
    STRING, checksum, lzf, require,
};

/// The RDB version of the Redis release that is matched.
const NEWEST_VERSION: u64 = 14;
/// What a field or a value takes besides its bytes: its place in the list, and in the check for
/// repeated fields.
const WORD_OVERHEAD_BYTES: u64 = 64;
const PIECE_BYTES: usize = 32 * 1024;

type Word<'a> = Cow<'a, [u8]>;

pub enum Contents<'a> {
    String(Text<'a>),
    /// One pair or more, with distinct fields.
    Hash(Vec<(Word<'a>, Word<'a>)>),
}

/// A string, which stays compressed until it is asked for.
pub enum Text<'a> {
    Plain(Word<'a>),
    Compressed(lzf::Stream<'a>),
}

impl<'a> Text<'a> {
    pub fn len(&self) -> u64 {
        match self {
            Self::Plain(bytes) => bytes.len() as u64,
            Self::Compressed(stream) => stream.len,
        }
    }

    pub fn for_each_piece<E>(&self, take: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        match self {
            Self::Plain(bytes) => bytes.chunks(PIECE_BYTES).try_for_each(take),
            Self::Compressed(stream) => stream.expand(PIECE_BYTES, take),
        }
    }

    fn into_bytes(self, reserve: Reserve) -> Parsed<Word<'a>> {
        if let Self::Plain(bytes) = self {
            return reserve(WORD_OVERHEAD_BYTES).map(|()| bytes);
        }
        reserve(self.len() + WORD_OVERHEAD_BYTES)?;
        let mut bytes = Vec::with_capacity(self.len() as usize);
        let Ok(()) = self.for_each_piece(|piece| {
            bytes.extend_from_slice(piece);
            Ok::<_, Infallible>(())
        });
        Ok(bytes.into())
    }
}

/// Is asked before each allocation, with its size.
type Reserve<'a> = &'a mut dyn FnMut(u64) -> Parsed<()>;

/// `may_allocate` is asked before each allocation that grows with the payload.
pub fn read(payload: &[u8], mut may_allocate: impl FnMut(u64) -> bool) -> Parsed<Contents<'_>> {
    let reserve = &mut |bytes| may_allocate(bytes).then_some(()).ok_or(Fault::TooLarge);
    let mut input = Input(body(payload)?);
    let contents = match input.byte()? {
        STRING => Contents::String(text(&mut input)?),
        HASH => pair_up(plain_words(&mut input, reserve)?)?,
        HASH_AS_ZIPLIST => pair_up(packed_words(&mut input, Packing::Ziplist, reserve)?)?,
        HASH_AS_LISTPACK => pair_up(packed_words(&mut input, Packing::Listpack, reserve)?)?,
        22..=25 => return Err(Fault::ExpiringFields),
        1..=31 => return Err(Fault::OtherType),
        _ => return Err(Fault::Malformed),
    };
    require(input.0.is_empty()).map(|()| contents)
}

/// The payload without its footer, if that is sound.
fn body(payload: &[u8]) -> Parsed<&[u8]> {
    let len = payload.len().checked_sub(FOOTER_BYTES);
    let (body, footer) = payload.split_at(len.ok_or(Fault::Footer)?);
    let (mut footer, crc) = (
        Input(footer),
        checksum::extend(0, &payload[..body.len() + 2]),
    );
    match footer.little_endian(2)? <= NEWEST_VERSION && footer.little_endian(8)? == crc {
        true => Ok(body),
        false => Err(Fault::Footer),
    }
}

fn length(input: &mut Input) -> Parsed<u64> {
    match u64::from(input.byte()?) {
        short @ 0..0x40 => Ok(short),
        high @ 0x40..0x80 => Ok((high & 0x3f) << 8 | input.big_endian(1)?),
        0x80 => input.big_endian(4),
        0x81 => input.big_endian(8),
        _ => Err(Fault::Malformed),
    }
}

fn text<'a>(input: &mut Input<'a>) -> Parsed<Text<'a>> {
    let Some(0xc0..) = input.0.first() else {
        let len = length(input)?;
        return Ok(Text::Plain(input.bytes(len)?.into()));
    };
    match input.byte()? {
        width @ 0xc0..=0xc2 => Ok(Text::Plain(digits(input.signed(1 << (width & 3))?))),
        COMPRESSED => {
            let (stored, expanded) = (length(input)?, length(input)?);
            lzf::Stream::check(input.bytes(stored)?, expanded).map(Text::Compressed)
        }
        _ => Err(Fault::Malformed),
    }
}

fn digits(number: i64) -> Word<'static> {
    number.to_string().into_bytes().into()
}

/// Fields and values in turn.
type Words<'a> = Vec<Word<'a>>;

fn plain_words<'a>(input: &mut Input<'a>, reserve: Reserve) -> Parsed<Words<'a>> {
    let count = length(input)?.checked_mul(2).ok_or(Fault::Malformed)?;
    (0..count)
        .map(|_| text(input)?.into_bytes(reserve))
        .collect()
}

fn packed_words(input: &mut Input, packing: Packing, reserve: Reserve) -> Parsed<Words<'static>> {
    let (list, mut words) = (text(input)?.into_bytes(reserve)?, Words::new());
    reserve(list.len() as u64)?;
    packing.unpack(&list, |item| {
        reserve(WORD_OVERHEAD_BYTES)?;
        words.push(match item {
            Item::Bytes(bytes) => bytes.to_vec().into(),
            Item::Integer(number) => digits(number),
        });
        Ok(())
    })?;
    Ok(words)
}

fn pair_up(words: Words<'_>) -> Parsed<Contents<'_>> {
    let fields: foldhash::HashSet<&[u8]> = words.iter().step_by(2).map(|word| &**word).collect();
    require(!words.is_empty() && fields.len() * 2 == words.len())?;
    drop(fields);
    let mut words = words.into_iter();
    let pairs = std::iter::from_fn(|| words.next().zip(words.next()));
    Ok(Contents::Hash(pairs.collect()))
}
