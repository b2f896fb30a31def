//! The byte-range locks through which redb's handles on one file know of each other.

use std::io::ErrorKind;
use std::ops::{Bound, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bitshelf_wal::{DirFile, Lock, LockTable, Unforked};
use parking_lot::Mutex;
use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

use crate::base::bounds;

pub type Outcome<T> = Result<T, BackendError>;
pub type Bytes = (Bound<u64>, Bound<u64>);

/// Where one handle keeps its locks.
#[derive(Debug)]
pub enum RangeLocks {
    /// With the operating system, for which redb has the code.
    System(Unforked<FileBackend>),
    /// With a file system of the application's own.
    Custom(DirFile),
    /// In a table, under the handle's number. Other processes do not see them.
    Local(LocalLocks, u64),
}

/// The locks of one file, on a system that has none.
pub type LocalLocks = Arc<Mutex<LockTable>>;

/// Whether the file system of `file` has byte-range locks. Android, the BSDs and some network shares
/// do not, as far as redb is concerned.
pub fn has_range_locks(file: &DirFile) -> bool {
    // On Windows a lock on a whole file is one on all its bytes. So there are such locks, and
    // asking about them would wait for as long as another process has this file locked.
    if cfg!(windows) && file.raw().os_handle().is_some() {
        return true;
    }
    let probe = (Bound::Included(0), Bound::Excluded(1));
    match RangeLocks::shared_between_processes(file).and_then(|locks| locks.are_held(probe)) {
        Err(BackendError::Unsupported) => false,
        Err(BackendError::Io(error)) => error.kind() != ErrorKind::Unsupported,
        _ => true,
    }
}

impl RangeLocks {
    pub fn shared_between_processes(file: &DirFile) -> Outcome<Self> {
        Ok(match file.raw().os_handle() {
            Some(handle) => Self::System(Unforked::open(|| handle.try_clone(), FileBackend::new)?),
            None => Self::Custom(file.clone()),
        })
    }

    pub fn local(table: &LocalLocks) -> Self {
        static HANDLES: AtomicU64 = AtomicU64::new(0);
        Self::Local(table.clone(), HANDLES.fetch_add(1, Relaxed))
    }

    pub fn try_take(&self, range: Bytes, lock: Lock) -> Outcome<bool> {
        match (self, lock) {
            (Self::System(os), Lock::Exclusive) => os.get()?.try_lock_range(range.0, range.1),
            (Self::System(os), Lock::Shared) => os.get()?.try_lock_shared_range(range.0, range.1),
            (Self::Custom(file), _) => Ok(file.raw().try_lock_bytes(inclusive(range), lock)?),
            (Self::Local(table, handle), _) => {
                Ok(table.lock().try_take(*handle, inclusive(range), lock))
            }
        }
    }

    pub fn take(&self, range: Bytes, lock: Lock) -> Outcome<()> {
        match (self, lock) {
            (Self::System(os), Lock::Exclusive) => os.get()?.lock_range(range.0, range.1),
            (Self::System(os), Lock::Shared) => os.get()?.lock_shared_range(range.0, range.1),
            _ => {
                while !self.try_take(range, lock)? {
                    std::thread::yield_now();
                }
                Ok(())
            }
        }
    }

    pub fn release(&self, range: Bytes) -> Outcome<()> {
        let bytes = inclusive(range);
        match self {
            Self::System(os) => os.get()?.unlock_range(range.0, range.1),
            Self::Custom(file) => Ok(file.raw().unlock_bytes(bytes)?),
            Self::Local(table, handle) => {
                table.lock().release(*handle, bytes);
                Ok(())
            }
        }
    }

    pub fn release_all(&self) -> Outcome<()> {
        match self {
            Self::System(os) => os.get()?.close(),
            _ => self.release((Bound::Unbounded, Bound::Unbounded)),
        }
    }

    /// Whether another handle has a lock on any of the bytes.
    pub fn are_held(&self, range: Bytes) -> Outcome<bool> {
        let bytes = inclusive(range);
        match self {
            Self::System(os) => os.get()?.query_lock_range(range.0, range.1),
            Self::Custom(file) => Ok(file.raw().are_bytes_locked(bytes)?),
            Self::Local(table, handle) => Ok(table.lock().are_held(*handle, bytes)),
        }
    }
}

fn inclusive(range: Bytes) -> RangeInclusive<u64> {
    let (first, last) = bounds(range).expect("redb locks no empty range");
    first..=last
}
