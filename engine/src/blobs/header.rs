//! The header of a redb file, and the edits that show redb another file than the one on disk.
//!
//! They do two things that redb's API does not: read the file of a crashed writer without repairing
//! it, and check redb's own bookkeeping without checking all the data too. The offsets are those of
//! redb's file format 3, which is checked here, and Cargo.toml names the one version of redb that
//! was tested with them.

use std::io::{self, ErrorKind};
use std::ops::Range;

use bitshelf_wal::DirFile;
use xxhash_rust::xxh3::xxh3_128;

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
const PAGE_BYTES: u64 = 4096;
const PAGES_PER_REGION: usize = 20;
const FULL_REGIONS: usize = 24;
const PAGES_IN_LAST_REGION: usize = 28;
const SLOTS: [Range<usize>; 2] = [64..192, 192..320];
/// Within a slot: whether each tree exists, and its root.
const DATA_TREE: (usize, Range<usize>) = (1, 8..40);
const SYSTEM_TREE: (usize, Range<usize>) = (2, 40..72);
const SLOT_CHECKSUM: usize = 112;

/// redb locks this byte, far past the end of the file, for the length of a write transaction.
pub const WRITER_BYTE: u64 = 1 << 62;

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
        let full_pages = self.number(FULL_REGIONS) * self.number(PAGES_PER_REGION);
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
        self.0[FLAGS] &= !(NEEDS_RECOVERY | if trust_unsynced { UNSYNCED } else { 0 });
        Ok(self)
    }

    /// Puts redb's allocator state and lists of freed pages in the place of the data.
    pub fn for_checking_bookkeeping(self) -> io::Result<Self> {
        let mut header = self.for_reading(true)?;
        let slot = header.primary();
        slot[DATA_TREE.0] = slot[SYSTEM_TREE.0];
        slot.copy_within(SYSTEM_TREE.1, DATA_TREE.1.start);
        let (fields, checksum) = slot.split_at_mut(SLOT_CHECKSUM);
        checksum.copy_from_slice(&xxh3_128(fields).to_le_bytes());
        Ok(header)
    }

    fn primary(&mut self) -> &mut [u8] {
        let slot = SLOTS[usize::from(self.primary_slot())].clone();
        &mut self.0[slot]
    }
}
