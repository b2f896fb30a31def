//! The header of a redb file, and the edit that lets redb read the file of a crashed writer without
//! repairing it.
//!
//! The offsets are those of redb's file format 3, which is checked here. Cargo.toml names the one
//! version of redb that was tested with them.

use std::io::{self, ErrorKind};
use std::ops::Range;

use bitshelf_wal::DirFile;
use xxhash_rust::xxh3::xxh3_128;

use super::page::{Link, PAGE_BYTES, PAGES_PER_REGION};

const LEN: usize = 320;
const FORMAT: u8 = 3;
const FLAGS: usize = 9;
/// Which of the two slots describes the last commit.
const PRIMARY_SLOT: u8 = 1;
/// Set while a writer has the file open. Commits have two phases, so the last is whole even if that
/// writer has crashed.
const NEEDS_RECOVERY: u8 = 2;
/// Set until the last commit is known to be synced. Readers take the one before it meanwhile.
const UNSYNCED: u8 = 8;
/// The file is one page for this header, and then regions of equal size, the last of them shorter.
/// These numbers give the size of a page, and the pages of a region's header and of its data.
const GEOMETRY: [(usize, u64); 3] = [(12, PAGE_BYTES), (16, 0), (20, PAGES_PER_REGION)];
const FULL_REGIONS: usize = 24;
const PAGES_IN_LAST_REGION: usize = 28;
const SLOTS: [Range<usize>; 2] = [64..192, 192..320];
/// Within a slot: whether each list of tables exists, and its root.
const DATA_TABLES: (usize, usize) = (1, 8);
const SYSTEM_TABLES: (usize, usize) = (2, 40);
const SLOT_CHECKSUM: usize = 112;

/// redb locks this byte, far past the end of the file, for the length of a write transaction.
pub const WRITER_BYTE: u64 = 1 << 62;
/// A read transaction locks one of these bytes, by the number of the commit that it reads.
pub const READER_BYTES: Range<u64> = WRITER_BYTE + 1024..i64::MAX as u64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header([u8; LEN]);

impl Header {
    pub fn read(file: &DirFile) -> io::Result<Self> {
        let mut bytes = [0; LEN];
        file.raw().read_at(0, &mut bytes)?;
        Ok(Self(bytes))
    }

    /// The header at the start of `bytes`, if they are long enough to hold one.
    pub fn within(bytes: &[u8]) -> Option<Self> {
        bytes.first_chunk().copied().map(Self)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// It changes with each commit.
    pub fn primary_slot(&self) -> u8 {
        self.0[FLAGS] & PRIMARY_SLOT
    }

    pub fn was_closed_cleanly(&self) -> bool {
        self.0[FLAGS] & (NEEDS_RECOVERY | UNSYNCED) == 0
    }

    pub fn is_marked_unsynced(&self) -> bool {
        self.0[FLAGS] & UNSYNCED != 0
    }

    /// The length that the file had when it was closed.
    pub fn file_bytes(&self) -> u64 {
        let full_pages = self.number(FULL_REGIONS) * PAGES_PER_REGION;
        (full_pages.saturating_add(1).saturating_mul(PAGE_BYTES))
            .saturating_add(self.last_region_bytes())
    }

    /// The length of the part of the file that follows its full regions.
    pub fn last_region_bytes(&self) -> u64 {
        self.number(PAGES_IN_LAST_REGION) * PAGE_BYTES
    }

    fn number(&self, at: usize) -> u64 {
        bytemuck::pod_read_unaligned::<u32>(&self.0[at..at + 4]).into()
    }

    /// The header as a reader is to see it, whether the file's writers are alive or not.
    pub fn for_reading(mut self, trust_unsynced: bool) -> io::Result<Self> {
        let format = self.primary()[0];
        if format != FORMAT {
            let text = format!("its header names redb format {format}, and not {FORMAT}");
            return Err(io::Error::new(ErrorKind::InvalidData, text));
        }
        if GEOMETRY.iter().any(|(at, size)| self.number(*at) != *size) {
            return Err(damaged());
        }
        self.0[FLAGS] &= !(NEEDS_RECOVERY | if trust_unsynced { UNSYNCED } else { 0 });
        Ok(self)
    }

    /// The roots of the list of our tables and of redb's own, in the commit that a reader takes.
    pub fn roots(&self) -> io::Result<(Option<Link>, Option<Link>)> {
        let slot = self.slot(self.primary_slot() ^ u8::from(self.is_marked_unsynced()));
        let (fields, checksum) = slot.split_at(SLOT_CHECKSUM);
        if xxh3_128(fields).to_le_bytes() != checksum {
            return Err(damaged());
        }
        let root =
            |(exists, at): (usize, usize)| Link::decode(&slot[at..]).filter(|_| slot[exists] != 0);
        Ok((root(DATA_TABLES), root(SYSTEM_TABLES)))
    }

    /// The description of the last commit.
    pub fn primary(&self) -> &[u8] {
        self.slot(self.primary_slot())
    }

    fn slot(&self, index: u8) -> &[u8] {
        &self.0[SLOTS[usize::from(index)].clone()]
    }
}

fn damaged() -> io::Error {
    io::Error::new(
        ErrorKind::InvalidData,
        "its header is not as it was written",
    )
}
