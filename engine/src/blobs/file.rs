//! The redb file: opening it, its transactions, and its failures as our errors.

use std::io::ErrorKind;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use bitshelf_wal::DirFile;
use parking_lot::RwLock;
use redb::{ConcurrencyMode, ReadableDatabase};

use super::backend::Backend;
use super::still::Still;
use super::tables::{BlobWriter, Blobs};
use crate::base::error::catch_panic;
use crate::{Error, Result};

pub const PAGE_FILE: &str = "pages.redb";
/// The name that a new page file has until it is whole.
pub const UNFINISHED_PAGE_FILE: &str = "pages.new";

/// Enough for redb's branch pages and its write buffer. Chunks are cached above it, decoded.
const REDB_CACHE_BYTES: usize = 2 << 20;
const SYNC_INTERVAL: Duration = Duration::from_millis(5);

enum Handle {
    Writable(redb::Database),
    /// For the file of a crashed writer, with the lock that keeps the next from reusing its pages.
    ReadOnly(redb::ReadOnlyDatabase, Option<DirFile>),
    Closed,
}

pub struct PageFile {
    handle: RwLock<Handle>,
    file: DirFile,
    path: PathBuf,
    extent: Arc<AtomicU64>,
}

impl PageFile {
    /// Opens `file` for writing, as a new database if it is empty.
    pub fn writable(file: &DirFile) -> Result<Arc<Self>> {
        if file.size()? == 0 {
            // Only a file that exists can be given the length it should have.
            Self::open(file, |builder, backend| {
                Ok(Handle::Writable(builder.create_with_backend(backend)?))
            })?
            .close()?;
        }
        Self::open(file, |builder, backend| {
            if builder
                .open_read_only_with_backend(Backend::new(file)?)
                .is_ok()
            {
                round_up(file)?;
            }
            Ok(Handle::Writable(builder.create_with_backend(backend)?))
        })
    }

    /// Opens `file` without changing it. If its last writer crashed, this holds on to
    /// `recovery_lock`.
    pub fn read_only(file: &DirFile, recovery_lock: Option<DirFile>) -> Result<Arc<Self>> {
        Self::open_unchanged(file, recovery_lock, false)
    }

    /// Has redb check the checksums of its own pages, which ordinary reads skip.
    pub fn check_structure(file: &DirFile, recovery_lock: Option<DirFile>) -> Result<()> {
        Self::open_unchanged(file, recovery_lock, true)?.close()?;
        Self::check_bookkeeping(file)
    }

    /// Checks redb's record of which pages are free, some 100 KB for each GB. redb trusts it, so a
    /// flipped bit there could make a writer overwrite sound data or abort the process.
    pub fn check_bookkeeping(file: &DirFile) -> Result<()> {
        loop {
            let still = guarded(file.path(), || Ok(Still::new(file)?))?;
            let checked = guarded(file.path(), || {
                let mut builder = builder();
                builder.set_check_integrity_on_open(true);
                let database = builder.open_read_only_with_backend(still.clone().bookkeeping())?;
                Ok(database.close()?)
            });
            // A live writer reuses these pages once it has committed again.
            if checked.is_ok() || !still.is_outdated() {
                return checked;
            }
        }
    }

    fn open_unchanged(
        file: &DirFile,
        recovery_lock: Option<DirFile>,
        check: bool,
    ) -> Result<Arc<Self>> {
        Self::open(file, |builder, mut backend| {
            backend.read_only = true;
            match builder
                .set_check_integrity_on_open(check)
                .open_read_only_with_backend(backend)
            {
                Err(redb::DatabaseError::RepairAborted) => {
                    let database = builder.open_read_only_with_backend(Still::new(file)?)?;
                    Ok(Handle::ReadOnly(database, recovery_lock))
                }
                other => Ok(Handle::ReadOnly(other?, None)),
            }
        })
    }

    fn open(
        file: &DirFile,
        open: impl FnOnce(&mut redb::Builder, Backend) -> Result<Handle, redb::Error>,
    ) -> Result<Arc<Self>> {
        // Messages name the file as users will find it, also while it is unfinished.
        let path = file.path().with_file_name(PAGE_FILE);
        let (handle, extent) = guarded(&path, || {
            let backend = Backend::new(file)?;
            let extent = backend.extent.clone();
            Ok((RwLock::new(open(&mut builder(), backend)?), extent))
        })?;
        Ok(Arc::new(Self {
            handle,
            file: file.clone(),
            path,
            extent,
        }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The bytes of disk that the file takes.
    pub fn extent(&self) -> u64 {
        self.extent.load(Relaxed)
    }

    /// The blobs as of the last commit.
    pub fn read(self: &Arc<Self>) -> Result<Blobs> {
        guarded(&self.path, || {
            let transaction = match &*self.handle.read() {
                Handle::Writable(database) => database.begin_read(),
                Handle::ReadOnly(database, _) => database.begin_read(),
                Handle::Closed => return Err(redb::Error::DatabaseClosed),
            };
            Blobs::open(&transaction?, self.clone())
        })
    }

    /// Runs `work` in one durable transaction.
    pub fn write<T>(&self, work: impl FnOnce(&mut BlobWriter<'_>) -> Result<T>) -> Result<T> {
        guarded(&self.path, || {
            let Handle::Writable(database) = &*self.handle.read() else {
                return Err(redb::Error::DatabaseClosed);
            };
            let mut transaction = database.begin_write()?;
            // Otherwise opening after a crash reads the whole file.
            transaction.set_quick_repair(true);
            let outcome = work(&mut BlobWriter::open(&transaction, &self.path)?);
            if outcome.is_ok() {
                transaction.commit()?;
            }
            Ok(outcome)
        })?
    }

    /// Runs a long `write` while another thread syncs what it has written so far, which leaves the
    /// commit little to wait for.
    pub fn syncing_meanwhile(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let (writing, done) = mpsc::channel::<()>();
        let sync = move || {
            while done.recv_timeout(SYNC_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                self.file.sync()?;
            }
            Ok(())
        };
        thread::scope(|scope| {
            let syncer = thread::Builder::new().spawn_scoped(scope, sync).ok();
            let written = (write(), drop(writing)).0;
            // The system reports a failure only once, so the commit's own sync could succeed.
            let synced = syncer.map_or(Ok(()), |it| {
                it.join().unwrap_or_else(|panic| resume_unwind(panic))
            });
            written.and(synced)
        })
    }

    /// Moves everything to the front of the file, and cuts off the rest. Nothing may be reading it.
    pub fn shrink(&self) -> Result<()> {
        guarded(&self.path, || {
            if let Handle::Writable(database) = &mut *self.handle.write() {
                database.compact(redb::CompactionMode::Maximum)?;
            }
            Ok(())
        })
    }

    pub fn close(&self) -> Result<()> {
        let handle = std::mem::replace(&mut *self.handle.write(), Handle::Closed);
        guarded(&self.path, || match handle {
            Handle::Writable(database) => Ok(database.close()?),
            Handle::ReadOnly(database, _lock) => Ok(database.close()?),
            Handle::Closed => Ok(()),
        })
    }
}

impl Drop for PageFile {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            log::debug!("closing a page file that is no longer used: {error}");
        }
    }
}

fn builder() -> redb::Builder {
    let mut builder = redb::Builder::new();
    builder.set_cache_size(REDB_CACHE_BYTES);
    builder.set_concurrency_mode(ConcurrencyMode::SingleWriter);
    builder
}

/// Lengthens a sound, closed file to a power of two of pages. redb trims it again on closing.
///
/// redb doubles a file that is full, and takes its smallest free blocks first. At any other length
/// those lie at the far end, and the file could not be trimmed below twice its contents.
fn round_up(file: &DirFile) -> std::io::Result<()> {
    const HEADER: u64 = 4096;
    const REGION: u64 = 4 << 30;
    let pages = file.raw().size()? - HEADER;
    let (whole_regions, rest) = (pages / REGION * REGION, pages % REGION);
    if rest > 0 && !rest.is_power_of_two() {
        file.raw()
            .resize(HEADER + whole_regions + rest.next_power_of_two())?;
        file.raw().sync()?;
    }
    Ok(())
}

/// Calls into redb, which trusts its pages and may panic on a damaged one.
pub fn guarded<T>(path: &Path, call: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
    let io = |cause| Error::Io {
        path: path.to_owned(),
        cause: Arc::new(cause),
    };
    let outcome = catch_panic(call).map_err(|panic| {
        Error::damaged(path, format!("redb could not follow its pages ({panic})"))
    })?;
    outcome.map_err(|error| match error {
        redb::Error::Io(cause) => match cause.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::InvalidData => {
                Error::damaged(path, cause.to_string())
            }
            _ => io(cause),
        },
        redb::Error::DatabaseClosed => Error::Closed,
        redb::Error::DatabaseAlreadyOpen => Error::Locked {
            path: path.to_owned(),
        },
        redb::Error::PreviousIo | redb::Error::Unsupported => {
            io(std::io::Error::other(error.to_string()))
        }
        other => Error::damaged(path, other.to_string()),
    })
}
