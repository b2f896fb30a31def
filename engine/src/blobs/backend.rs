//! Routes redb's I/O through bitshelf's file-system interface.

use std::io::ErrorKind;
use std::ops::{Bound, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bitshelf_wal::{DirFile, Lock};
use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

use crate::base::bounds;

type Outcome<T> = Result<T, BackendError>;

#[derive(Debug)]
pub struct Backend {
    file: DirFile,
    pub read_only: bool,
    /// Byte-range locks let other processes read. For a real file, redb has the platform code.
    os_locks: Option<FileBackend>,
    /// The end of the last byte written. redb grows its file in great strides, and what lies past
    /// this takes no room on the disk.
    pub extent: Arc<AtomicU64>,
}

impl Backend {
    pub fn new(file: &DirFile) -> std::io::Result<Self> {
        let handle = file
            .raw()
            .os_handle()
            .map(std::fs::File::try_clone)
            .transpose()?;
        Ok(Self {
            file: file.clone(),
            read_only: false,
            os_locks: handle.map(FileBackend::new),
            extent: Arc::new(file.raw().size()?.into()),
        })
    }

    fn try_lock(&self, start: Bound<u64>, end: Bound<u64>, lock: Lock) -> Outcome<bool> {
        match (&self.os_locks, lock) {
            (Some(os), Lock::Exclusive) => os.try_lock_range(start, end),
            (Some(os), Lock::Shared) => os.try_lock_shared_range(start, end),
            (None, _) => Ok(self.file.raw().try_lock_bytes(bytes(start, end), lock)?),
        }
    }

    fn lock(&self, start: Bound<u64>, end: Bound<u64>, lock: Lock) -> Outcome<()> {
        match (&self.os_locks, lock) {
            (Some(os), Lock::Exclusive) => os.lock_range(start, end),
            (Some(os), Lock::Shared) => os.lock_shared_range(start, end),
            (None, _) => {
                while !self.try_lock(start, end, lock)? {
                    std::thread::yield_now();
                }
                Ok(())
            }
        }
    }
}

/// Reads for a read-only handle. After one error redb refuses every read, so a page that was cut
/// off is given as an empty leaf: its records are then reported missing, and the rest can be saved.
pub fn read_page(file: &DirFile, offset: u64, out: &mut [u8]) -> Outcome<()> {
    const LEAF: u8 = 1;
    match file.raw().read_at(offset, out) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof && offset > 0 => {
            out.fill(0);
            out[0] = LEAF;
            Ok(())
        }
        outcome => Ok(outcome?),
    }
}

fn bytes(start: Bound<u64>, end: Bound<u64>) -> RangeInclusive<u64> {
    let (first, last) = bounds((start, end)).expect("redb locks no empty range");
    first..=last
}

impl StorageBackend for Backend {
    fn len(&self) -> Outcome<u64> {
        Ok(self.file.raw().size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        if self.read_only {
            return read_page(&self.file, offset, out);
        }
        Ok(self.file.raw().read_at(offset, out)?)
    }

    fn set_len(&self, len: u64) -> Outcome<()> {
        self.extent.fetch_min(len, Relaxed);
        Ok(self.file.raw().resize(len)?)
    }

    fn sync_data(&self) -> Outcome<()> {
        Ok(self.file.raw().sync()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Outcome<()> {
        self.extent.fetch_max(offset + data.len() as u64, Relaxed);
        Ok(self.file.raw().write_at(offset, data)?)
    }

    fn close(&self) -> Outcome<()> {
        match &self.os_locks {
            Some(os) => os.close(),
            None => Ok(self.file.raw().unlock_bytes(0..=u64::MAX)?),
        }
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.try_lock(start, end, Lock::Exclusive)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.try_lock(start, end, Lock::Shared)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.lock(start, end, Lock::Exclusive)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.lock(start, end, Lock::Shared)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        match &self.os_locks {
            Some(os) => os.unlock_range(start, end),
            None => Ok(self.file.raw().unlock_bytes(bytes(start, end))?),
        }
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        match &self.os_locks {
            Some(os) => os.query_lock_range(start, end),
            None => Ok(self.file.raw().are_bytes_locked(bytes(start, end))?),
        }
    }
}
