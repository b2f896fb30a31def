//! Operations, and the log records that hold them. docs/format.md has the layout.

use std::borrow::Cow;

use bitshelf_wal::Position;

use crate::base::codec::{Decoded, Decoder, Encode, Malformed, ensure};
use crate::base::time::Millis;
use crate::bitmap::chunk::Chunk;
use crate::bitmap::page::Change;
use crate::catalog::Notes;
use crate::{Expr, Key, KeyKind, PerUser, RowChunk};

/// The bytes that 64-bit offsets reach.
pub const MAX_BYTE_LEN: u64 = 1 << 61;

const COMMIT: u8 = 0;
const CHECKPOINT: u8 = 1;
const DELIVERY: u8 = 2;
const CHANGES: [Change; 3] = [Change::Set, Change::Clear, Change::Flip];

/// One change to one key. The numbers are their tags in the log.
#[derive(Debug)]
#[repr(u8)]
pub enum Op<'a> {
    /// On ascending offsets.
    Bits(Change, Cow<'a, [u64]>) = 0,
    /// On the offsets from the first to the last.
    Range(Change, u64, u64) = 1,
    /// Overwrites bytes, in Redis's bit order.
    Bytes(u64, &'a [u8]) = 2,
    /// Sets the bits of a little-endian bitset, from a word on.
    Words(u64, &'a [u8]) = 3,
    Store(Cow<'a, Expr>) = 4,
    Delete = 5,
    RenameFrom(Key) = 6,
    CopyFrom(Key) = 7,
    Expire(Option<Millis>) = 8,
    Grow(u64) = 9,
    /// Says what the key holds for each user. Tag 10 is short for a set of mapped ids.
    Declare(Option<PerUser>) = 11,
    /// Puts a string of these bytes in place of whatever has the key.
    ReplaceBytes(&'a [u8]) = 12,
    /// Makes a missing key an empty one of this kind.
    Create(KeyKind) = 16,
    /// Ascending offsets, and the value that each has come to by arithmetic, such as an addition.
    UpdateValues(Cow<'a, [u64]>, Cow<'a, [i64]>) = 17,
    /// On ascending offsets.
    ClearValues(Cow<'a, [u64]>) = 18,
    /// Like `UpdateValues`, but the key no longer adds up when users are joined.
    SetValues(Cow<'a, [u64]>, Cow<'a, [i64]>) = 19,
    /// Chunks whose offsets ascend.
    AddRows(Vec<RowChunk>) = 20,
    /// On ascending offsets.
    ClearRows(Cow<'a, [u64]>) = 21,
    /// Replaces the database's notes. It concerns no key.
    Note(Notes) = 32,
    /// Gives an expired key another name, so that a write to its old name does not destroy it.
    SetAside = 33,
    /// Marks a copy as being in step with its source, by giving the key the present version. The
    /// source's notes do not say how many purges the copy has done, so this does.
    Label {
        purges_done: u64,
    } = 34,
    /// Adds bytes, from this place on, to the list of epochs. It leaves the version as it is, so that
    /// a transaction's last write stays the database's last.
    AddEpoch(u64, &'a [u8]) = 35,
}

pub enum Payload<'a> {
    /// A transaction's operations, and the time by which it judged expiry.
    Commit(Millis, Decoder<'a>),
    /// The checkpoint with this serial is durable. What follows may depend on it.
    Checkpoint(u64),
    /// A list of commits from a copy's source, which take effect together. They count only on top of
    /// a checkpoint whose replay starts at this position.
    Delivery(Position, Decoder<'a>),
}

impl<'a> Payload<'a> {
    pub fn start_commit(now: Millis, out: &mut Vec<u8>) {
        out.push(COMMIT);
        out.put_number(now);
    }

    pub fn checkpoint(serial: u64) -> Vec<u8> {
        let mut out = vec![CHECKPOINT];
        out.put_number(serial);
        out
    }

    pub fn delivery(log_start: Position, commits: &[u8]) -> Vec<u8> {
        let mut out = vec![DELIVERY];
        out.put_number(log_start.segment);
        out.put_number(log_start.offset.into());
        out.extend_from_slice(commits);
        out
    }

    pub fn decode(bytes: &'a [u8]) -> Decoded<Self> {
        let mut input = Decoder(bytes);
        match input.byte()? {
            COMMIT => Ok(Self::Commit(input.number()?, input)),
            CHECKPOINT => Ok(Self::Checkpoint(input.number()?)),
            DELIVERY => {
                let (segment, offset) = (input.number()?, input.number_to(u32::MAX.into())? as u32);
                Ok(Self::Delivery(Position { segment, offset }, input))
            }
            _ => Err(Malformed),
        }
    }
}

impl<'a> Op<'a> {
    /// Whether it does away with whatever the key held, as its caller means it to.
    pub fn replaces_key(&self) -> bool {
        matches!(
            self,
            Self::Store(_) | Self::ReplaceBytes(_) | Self::RenameFrom(_) | Self::CopyFrom(_)
        )
    }

    /// Whether it starts a new key where there is none, and adds to the key where there is one.
    pub fn extends_key(&self) -> bool {
        let clears = matches!(
            self,
            Self::Bits(Change::Clear, _) | Self::Range(Change::Clear, ..) | Self::ClearRows(_)
        );
        let needs_key = matches!(self, Self::Delete | Self::Expire(_) | Self::SetAside);
        !(clears || needs_key || self.replaces_key())
    }

    pub fn encode(&self, key: &Key, out: &mut Vec<u8>) {
        out.put_bytes(key.bytes());
        match self {
            Self::Bits(change, offsets) => {
                out.extend([0, *change as u8]);
                out.put_offsets(offsets);
            }
            Self::Range(change, first, last) => {
                out.extend([1, *change as u8]);
                out.put_number(*first);
                out.put_number(*last);
            }
            Self::Bytes(start, bytes) | Self::Words(start, bytes) => {
                out.push(if matches!(self, Self::Bytes(..)) {
                    2
                } else {
                    3
                });
                out.put_number(*start);
                out.put_bytes(bytes);
            }
            Self::ReplaceBytes(bytes) => {
                out.push(12);
                out.put_bytes(bytes);
            }
            Self::Store(expr) => {
                out.push(4);
                expr.encode(out);
            }
            Self::Delete => out.push(5),
            Self::Note(notes) => {
                out.push(32);
                notes.encode(out);
            }
            Self::SetAside => out.push(33),
            Self::AddEpoch(start, bytes) => {
                out.push(35);
                out.put_number(*start);
                out.put_bytes(bytes);
            }
            Self::Label { purges_done } => {
                out.push(34);
                out.put_number(*purges_done);
            }
            Self::RenameFrom(source) | Self::CopyFrom(source) => {
                out.push(if matches!(self, Self::RenameFrom(_)) {
                    6
                } else {
                    7
                });
                out.put_bytes(source.bytes());
            }
            Self::Expire(time) => {
                out.push(8);
                out.put_optional(*time);
            }
            Self::Grow(byte_len) => {
                out.push(9);
                out.put_number(*byte_len);
            }
            Self::Create(kind) => out.extend([16, *kind as u8]),
            Self::Declare(Some(PerUser::MAPPED_BIT)) => out.push(10),
            Self::Declare(per_user) => out.extend([11, per_user.map_or(0, PerUser::encode)]),
            Self::UpdateValues(offsets, values) | Self::SetValues(offsets, values) => {
                out.push(if matches!(self, Self::SetValues(..)) {
                    19
                } else {
                    17
                });
                out.put_offsets(offsets);
                values.iter().for_each(|value| out.put_signed(*value));
            }
            Self::ClearValues(offsets) => {
                out.push(18);
                out.put_offsets(offsets);
            }
            Self::AddRows(chunks) => {
                out.push(20);
                out.put_number(chunks.len() as u64);
                for chunk in chunks {
                    let mut encoded = Vec::new();
                    Chunk::Rows(chunk.clone()).encode(&mut encoded);
                    out.put_bytes(&encoded);
                }
            }
            Self::ClearRows(offsets) => {
                out.push(21);
                out.put_offsets(offsets);
            }
        }
    }

    pub fn decode(input: &mut Decoder<'a>) -> Decoded<(Key, Self)> {
        let change = |input: &mut Decoder<'_>| {
            CHANGES
                .get(usize::from(input.byte()?))
                .copied()
                .ok_or(Malformed)
        };
        let key = Key::decode(input.bytes()?)?;
        let op = match input.byte()? {
            0 => Self::Bits(change(input)?, input.offsets()?.into()),
            1 => Self::Range(change(input)?, input.number()?, input.number()?),
            2 => Self::Bytes(input.number()?, input.bytes()?),
            3 => Self::Words(input.number()?, input.bytes()?),
            4 => Self::Store(Cow::Owned(Expr::decode(input)?)),
            5 => Self::Delete,
            6 => Self::RenameFrom(Key::decode(input.bytes()?)?),
            7 => Self::CopyFrom(Key::decode(input.bytes()?)?),
            8 => Self::Expire(input.optional()?),
            9 => Self::Grow(input.number()?),
            12 => Self::ReplaceBytes(input.bytes()?),
            16 => Self::Create(KeyKind::decode(input.byte()?)?),
            10 => Self::Declare(Some(PerUser::MAPPED_BIT)),
            11 => Self::Declare(match input.byte()? {
                0 => None,
                byte => Some(PerUser::decode(byte)?),
            }),
            tag @ (17 | 19) => {
                let offsets = input.offsets()?;
                let values = offsets.iter().map(|_| input.signed());
                let values = values.collect::<Decoded<_>>()?;
                match tag {
                    17 => Self::UpdateValues(offsets.into(), values),
                    _ => Self::SetValues(offsets.into(), values),
                }
            }
            18 => Self::ClearValues(input.offsets()?.into()),
            20 => {
                let chunks = (0..input.count()?).map(|_| match Chunk::decode(input.bytes()?)? {
                    Chunk::Rows(rows) => Ok(rows),
                    _ => Err(Malformed),
                });
                Self::AddRows(chunks.collect::<Decoded<_>>()?)
            }
            21 => Self::ClearRows(input.offsets()?.into()),
            32 => Self::Note(Notes::decode(input)?),
            33 => Self::SetAside,
            35 => Self::AddEpoch(input.number()?, input.bytes()?),
            34 => Self::Label {
                purges_done: input.number()?,
            },
            _ => return Err(Malformed),
        };
        ensure(!matches!(op, Self::Range(_, first, last) if first > last)).map(|()| (key, op))
    }
}
