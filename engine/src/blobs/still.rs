//! A page file at rest, shown to redb through an edited copy of its header.
//!
//! It does two things that redb's API does not: read the file of a crashed writer without repairing
//! it, and check redb's own bookkeeping without checking all the data too. The offsets are those of
//! redb's file format 3.

use std::io;
use std::ops::{Bound, Range};

use bitshelf_wal::DirFile;
use redb::{BackendError, StorageBackend};
use xxhash_rust::xxh3::xxh3_128;

use super::backend::read_page;

const HEADER_LEN: usize = 320;
const FLAGS: usize = 9;
const PRIMARY_SLOT: u8 = 1;
/// "Needs recovery" and "the last commit may not be synced". Commits have two phases, so the pages
/// of the primary slot are whole in either case.
const UNCLEAN: u8 = 2 | 8;
const SLOTS: [Range<usize>; 2] = [64..192, 192..320];
/// Within a slot: whether each tree exists, and its root.
const DATA_TREE: (usize, Range<usize>) = (1, 8..40);
const SYSTEM_TREE: (usize, Range<usize>) = (2, 40..72);
const SLOT_CHECKSUM: usize = 112;

#[derive(Clone, Debug)]
pub struct Still {
    file: DirFile,
    header: [u8; HEADER_LEN],
}

impl Still {
    /// The file as of its last commit, as if it had been closed cleanly.
    pub fn new(file: &DirFile) -> io::Result<Self> {
        let (file, mut header) = (file.clone(), [0; HEADER_LEN]);
        file.raw().read_at(0, &mut header)?;
        header[FLAGS] &= !UNCLEAN;
        Ok(Self { file, header })
    }

    /// Puts redb's allocator state and lists of freed pages in the place of the data.
    pub fn bookkeeping(mut self) -> Self {
        let primary = usize::from(self.header[FLAGS] & PRIMARY_SLOT);
        let slot = &mut self.header[SLOTS[primary].clone()];
        slot[DATA_TREE.0] = slot[SYSTEM_TREE.0];
        slot.copy_within(SYSTEM_TREE.1, DATA_TREE.1.start);
        let (fields, checksum) = slot.split_at_mut(SLOT_CHECKSUM);
        checksum.copy_from_slice(&xxh3_128(fields).to_le_bytes());
        self
    }

    /// Whether a writer has committed since [`new`](Self::new).
    pub fn is_outdated(&self) -> bool {
        Self::new(&self.file).is_ok_and(|now| now.header != self.header)
    }
}

type Outcome<T> = Result<T, BackendError>;

// There is no writer to tell, so every lock is granted and none is taken.
impl StorageBackend for Still {
    fn len(&self) -> Outcome<u64> {
        Ok(self.file.raw().size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        match self.header.get(..out.len()) {
            Some(header) if offset == 0 => out.copy_from_slice(header),
            _ => read_page(&self.file, offset, out)?,
        }
        Ok(())
    }

    fn set_len(&self, _: u64) -> Outcome<()> {
        Err(BackendError::Unsupported)
    }

    fn sync_data(&self) -> Outcome<()> {
        Err(BackendError::Unsupported)
    }

    fn write(&self, _: u64, _: &[u8]) -> Outcome<()> {
        Err(BackendError::Unsupported)
    }

    fn try_lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> Outcome<bool> {
        Ok(true)
    }

    fn lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> Outcome<()> {
        Ok(())
    }

    fn unlock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Outcome<()> {
        Ok(())
    }

    fn query_lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Outcome<bool> {
        Ok(false)
    }
}
