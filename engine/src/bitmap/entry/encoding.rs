//! An entry as bytes. docs/format.md has the layout.

use super::{Base, Entry, PerUser, Slot};
use crate::base::codec::{Decoded, Decoder, Encode, ensure};
use crate::base::time::Millis;
use crate::bitmap::chunk::Chunk;
use crate::bitmap::page::LAST_PAGE;
use crate::bitmap::rows::Schema;
use crate::{Key, KeyKind};

const USES_IDS: u8 = 1;
const INLINE: u8 = 2;
/// Some chunk has yet to be compressed.
const WARM: u8 = 4;
/// Two bits from here on hold the kind.
const KIND_SHIFT: u8 = 4;
/// A byte says what the key holds for each user. A set of mapped ids has `USES_IDS` instead.
const PER_USER: u8 = 8;
const ASSIGNED: u8 = 64;
const MAY_LACK_TIMES: u8 = 128;

/// When some keys next need upkeep. `Millis::MAX` is never.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Due {
    /// The earliest expiry.
    pub expiry: Millis,
    /// The earliest last write among keys with uncompressed chunks.
    pub warm_since: Millis,
}

impl Due {
    pub const NEVER: Self = Self {
        expiry: Millis::MAX,
        warm_since: Millis::MAX,
    };

    /// Reads only the start of an encoded entry.
    pub fn of(entry: &[u8]) -> Decoded<Self> {
        let mut input = Decoder(entry);
        let (flags, expiry, modified) = (input.byte()?, input.optional()?, input.number()?);
        Ok(Self {
            expiry: expiry.unwrap_or(Millis::MAX),
            warm_since: if flags & WARM != 0 {
                modified
            } else {
                Millis::MAX
            },
        })
    }

    pub fn earliest(self, other: Self) -> Self {
        Self {
            expiry: self.expiry.min(other.expiry),
            warm_since: self.warm_since.min(other.warm_since),
        }
    }
}

impl Entry {
    /// Encodes an entry that is inline or whose chunks all have blobs.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let inline = self.slots().first().and_then(Slot::in_memory);
        let warm = inline.is_none() && self.slots().iter().any(|slot| !slot.cold);
        let flag = |flag: u8, holds: bool| if holds { flag } else { 0 };
        let per_user = self.per_user.filter(|_| !self.is_mapped());
        out.push(
            flag(USES_IDS, self.is_mapped())
                | flag(PER_USER, per_user.is_some())
                | flag(INLINE, inline.is_some())
                | flag(WARM, warm)
                | flag(ASSIGNED, self.is_assigned)
                | flag(MAY_LACK_TIMES, self.may_lack_times)
                | (self.kind as u8) << KIND_SHIFT,
        );
        out.put_optional(self.expires_at);
        out.put_number(self.modified);
        out.put_number(self.version);
        out.put_number(self.byte_len);
        out.extend(per_user.map(PerUser::encode));
        let has_rows = self.kind == KeyKind::Rows;
        if has_rows {
            self.schema.encode(out);
        }
        if let Some(chunk) = inline {
            assert!(self.is_inline(), "sealing gives every larger chunk a blob");
            return chunk.encode(out);
        }
        let mut next = 0;
        for slot in self.slots() {
            let blob = slot.blob().expect("sealing gives every chunk a blob");
            out.put_number(slot.first - next);
            out.put_number(slot.last - slot.first);
            out.put_number(slot.count);
            out.put_number(slot.bytes.into());
            out.put_number(blob << 1 | u64::from(slot.cold));
            next = if has_rows { 0 } else { slot.last + 1 };
        }
    }

    pub fn is_encoded_inline(bytes: &[u8]) -> bool {
        bytes.first().is_some_and(|flags| flags & INLINE != 0)
    }

    pub fn decode(key: Key, bytes: &[u8]) -> Decoded<Self> {
        let mut input = Decoder(bytes);
        let flags = input.byte()?;
        let mut entry = Self {
            kind: KeyKind::decode(flags >> KIND_SHIFT & 3)?,
            per_user: (flags & USES_IDS != 0).then_some(PerUser::MAPPED_BIT),
            is_assigned: flags & ASSIGNED != 0,
            may_lack_times: flags & MAY_LACK_TIMES != 0,
            expires_at: input.optional()?,
            modified: input.number()?,
            version: input.number()?,
            byte_len: input.number_to(1 << 61)?,
            ..Self::new(key)
        };
        if flags & PER_USER != 0 {
            entry.per_user = Some(PerUser::decode(input.byte()?)?);
        }
        let has_rows = entry.kind == KeyKind::Rows;
        if has_rows {
            entry.schema = Schema::decode(&mut input)?;
        }
        if flags & INLINE != 0 {
            let chunk = Chunk::decode(input.0)?;
            ensure(matches!(chunk, Chunk::Rows(_)) == has_rows)?;
            entry.append([chunk.into()]);
            return Ok(entry);
        }
        // A slot is five numbers, and only a number's last byte is below 0x80.
        let numbers = input.0.iter().filter(|byte| **byte < 0x80).count();
        let (mut slots, mut next) = (Vec::with_capacity(numbers / 5), 0);
        let end = if has_rows { u64::MAX } else { LAST_PAGE };
        while !input.is_done() {
            let first = next + input.number_to(end)?;
            let last = first.wrapping_add(input.number_to(end)?);
            let (count, bytes) = (
                input.number_to(1 << 32)?,
                input.number_to(u32::MAX.into())? as u32,
            );
            let blob = input.number()?;
            ensure(first <= last && last <= end && count > 0)?;
            let (cold, base) = (blob & 1 == 1, Base::Blob(blob >> 1));
            slots.push(Slot {
                first,
                last,
                count,
                bytes,
                cold,
                base,
                flips: None,
            });
            next = if has_rows { 0 } else { last + 1 };
        }
        entry.slot_list = slots.into();
        Ok(entry)
    }
}
