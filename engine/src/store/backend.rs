//! Routes redb's I/O through bitshelf's file-system interface.

use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bitshelf_wal::DirFile;
use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

type Outcome<T> = Result<T, BackendError>;

#[derive(Debug)]
pub struct Backend {
    file: DirFile,
    /// redb's own byte-range locks, which let other processes read.
    locks: Option<FileBackend>,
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
            locks: handle.map(FileBackend::new),
            extent: Arc::new(file.raw().size()?.into()),
        })
    }

    pub fn has_locks(&self) -> bool {
        self.locks.is_some()
    }

    fn locks(&self) -> Outcome<&FileBackend> {
        self.locks.as_ref().ok_or(BackendError::Unsupported)
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Outcome<u64> {
        Ok(self.file.raw().size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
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
        self.locks.as_ref().map_or(Ok(()), FileBackend::close)
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.locks()?.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.locks()?.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.locks()?.lock_range(start, end)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.locks()?.lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.locks()?.unlock_range(start, end)
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.locks()?.query_lock_range(start, end)
    }
}
