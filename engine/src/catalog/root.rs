//! The root: everything a checkpoint holds hangs from it. docs/format.md has the layout.

use std::sync::OnceLock;

use bitshelf_wal::Position;

use super::{Headcount, Notes};
use crate::base::BlobId;
use crate::base::codec::{Decoded, Decoder, Encode, ensure};
use crate::bitmap::entry::Due;
use crate::blobs::{BlobWriter, Blobs, ID_END};
use crate::{Key, Result};

/// The root is stored twice, since nothing can be salvaged without it.
const COPIES: [BlobId; 2] = [0, 1];
/// Starts a root. One of format 2 has the second mark and lacks the two numbers after it, and one
/// of format 1 has no mark and no notes either.
const MARK: &[u8] = b"bshelfR3";
const FORMAT_2_MARK: &[u8] = b"bshelfR2";
pub const FIRST_BLOB: BlobId = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Root {
    /// Random, and shared with the log.
    pub database_id: u64,
    /// Counts the checkpoints.
    pub serial: u64,
    /// Changes when a copy takes on its source's blob ids, which may have meant other blobs before.
    pub numbering: u64,
    /// Where replay starts.
    pub log_position: Position,
    /// The last version given to a key.
    pub version: u64,
    /// The version at which a key was last removed, or given an expiry.
    pub removed_at: u64,
    /// Blobs from here on belong to a transaction that has not committed.
    pub next_blob: BlobId,
    /// The total length of the blobs in use.
    pub live_bytes: u64,
    /// What the file took beyond that when it was last rewritten, which no rewrite can win back.
    pub overhead_bytes: u64,
    pub notes: Notes,
    pub sections: Vec<SectionRef>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SectionRef {
    /// No key of the section is below it, and every key of the section before is.
    pub first_key: Key,
    pub id: BlobId,
    /// Upkeep learns from this alone when it has work, so an idle database reads nothing.
    pub due: Due,
    /// Not stored, but remembered, so that counting keys need not read the section again.
    pub headcount: OnceLock<Headcount>,
}

impl Root {
    pub fn read(blobs: &Blobs) -> Result<Self> {
        Self::read_copy(blobs, COPIES[0]).or_else(|_| Self::read_copy(blobs, COPIES[1]))
    }

    pub fn check_copies(blobs: &Blobs) -> Result<()> {
        COPIES
            .iter()
            .try_for_each(|id| Self::read_copy(blobs, *id).map(drop))
    }

    fn read_copy(blobs: &Blobs, id: BlobId) -> Result<Self> {
        Self::decode(&blobs.get(id)?).map_err(|_| blobs.damaged(id, "is not a root"))
    }

    pub fn write(&self, writer: &mut BlobWriter<'_>) -> Result<()> {
        let bytes = self.encode();
        for id in COPIES {
            writer.remove(id)?;
            writer.put(id, &bytes)?;
        }
        Ok(())
    }

    pub fn due(&self) -> Due {
        self.sections
            .iter()
            .map(|section| section.due)
            .fold(Due::NEVER, Due::earliest)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = MARK.to_vec();
        out.put_number(self.numbering);
        out.put_number(self.removed_at);
        self.notes.encode(&mut out);
        out.extend(self.database_id.to_le_bytes());
        let Position { segment, offset } = self.log_position;
        let numbers = [
            self.serial,
            segment,
            offset.into(),
            self.version,
            self.next_blob,
        ];
        for number in numbers
            .into_iter()
            .chain([self.live_bytes, self.overhead_bytes])
        {
            out.put_number(number);
        }
        for section in &self.sections {
            out.put_bytes(section.first_key.bytes());
            out.put_number(section.id);
            // Never, the usual value, becomes a single byte.
            out.put_number(section.due.expiry.wrapping_add(1));
            out.put_number(section.due.warm_since.wrapping_add(1));
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Decoded<Self> {
        const COUNTER: u64 = u64::MAX / 2;
        let current = bytes.strip_prefix(MARK);
        let marked = current.or(bytes.strip_prefix(FORMAT_2_MARK));
        let mut input = Decoder(marked.unwrap_or(bytes));
        let mut root = Self {
            numbering: current.map_or(Ok(0), |_| input.number())?,
            removed_at: current.map_or(Ok(0), |_| input.number())?,
            notes: marked.map_or(Ok(Notes::default()), |_| Notes::decode(&mut input))?,
            database_id: bytemuck::pod_read_unaligned(input.take(8)?),
            serial: input.number_to(COUNTER)?,
            log_position: Position {
                segment: input.number_to(COUNTER)?,
                offset: input.number_to(u32::MAX.into())? as u32,
            },
            version: input.number_to(COUNTER)?,
            next_blob: input.number_to(ID_END)?,
            live_bytes: input.number_to(COUNTER)?,
            overhead_bytes: input.number_to(COUNTER)?,
            sections: Vec::new(),
        };
        while !input.is_done() {
            root.sections.push(SectionRef {
                first_key: Key::decode(input.bytes()?)?,
                id: input.number()?,
                due: Due {
                    expiry: input.number()?.wrapping_sub(1),
                    warm_since: input.number()?.wrapping_sub(1),
                },
                headcount: OnceLock::new(),
            });
        }
        ensure(root.sections.is_sorted_by(|a, b| a.first_key < b.first_key)).map(|()| root)
    }
}
