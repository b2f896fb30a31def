//! The payload of `DUMP` and `RESTORE`: one value as Redis's RDB files store it.
//!
//! It is a byte for the type, the value, two bytes of RDB version, and a CRC-64 of all those.

mod checksum;
mod lzf;
mod packed;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use read::{Contents, read};
pub use write::Dump;

const STRING: u8 = 0;
const HASH: u8 = 4;
const HASH_AS_ZIPLIST: u8 = 13;
const HASH_AS_LISTPACK: u8 = 16;

/// In place of a length, this says that a string is compressed with LZF.
const COMPRESSED: u8 = 0xc3;
const FOOTER_BYTES: usize = 10;

/// Why a payload is refused. Each displays as the error reply.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("ERR DUMP payload version or checksum are wrong")]
    Footer,
    #[error("ERR Bad data format")]
    Malformed,
    #[error("ERR Bad data format: bitshelf restores only strings and hashes")]
    OtherType,
    #[error("ERR Bad data format: bitshelf has no expiry of single fields")]
    ExpiringFields,
    #[error("OOM this payload would take the server past its memory budget")]
    TooLarge,
}

type Parsed<T> = Result<T, Fault>;

/// The bytes that have yet to be read.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn bytes(&mut self, len: u64) -> Parsed<&'a [u8]> {
        let len = usize::try_from(len).or(Err(Fault::Malformed))?;
        self.0.split_off(..len).ok_or(Fault::Malformed)
    }

    fn byte(&mut self) -> Parsed<u8> {
        Ok(self.bytes(1)?[0])
    }

    fn big_endian(&mut self, len: u64) -> Parsed<u64> {
        let bytes = self.bytes(len)?.iter();
        Ok(bytes.fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    fn little_endian(&mut self, len: u64) -> Parsed<u64> {
        Ok(self.big_endian(len)?.swap_bytes() >> (64 - 8 * len))
    }

    /// A little-endian integer in two's complement.
    fn signed(&mut self, len: u64) -> Parsed<i64> {
        Ok(self.big_endian(len)?.swap_bytes() as i64 >> (64 - 8 * len))
    }
}

fn require(is_sound: bool) -> Parsed<()> {
    is_sound.then_some(()).ok_or(Fault::Malformed)
}
