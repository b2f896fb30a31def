//! A page file: finding it, reading it and checking it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bitshelf_wal::{Access, Dir, DirFile};
use parking_lot::Mutex;
use redb::{ConcurrencyMode, ReadOnlyDatabase, ReadableDatabase};

use super::backend::{Backend, Leniency, Purpose};
use super::faults::guarded;
use super::header::Header;
use super::locks::{LocalLocks, RangeLocks, has_range_locks};
use super::names::{self, UNFINISHED_PAGE_FILE, name_of};
use super::tables::{Blobs, Tables};
use crate::{Error, Result};

/// Enough for redb's branch pages and its write buffer. Chunks are cached above it, decoded.
const REDB_CACHE_BYTES: usize = 2 << 20;

/// Reads go through a redb handle of their own, also in the process that writes. A failed write
/// then costs only the [`PageWriter`](super::PageWriter), and snapshots outlive it.
pub struct PageFile {
    /// New files in it take after this one.
    dir: Dir,
    number: u64,
    /// Messages name the file as users will find it, also while it is unfinished.
    path: PathBuf,
    is_unfinished: AtomicBool,
    pub(super) file: DirFile,
    /// Present if the system has no byte-range locks.
    local_locks: Option<LocalLocks>,
    /// Opened by the first read, and again after an I/O error, which redb never forgets.
    reader: Mutex<Option<Arc<ReadOnlyDatabase>>>,
    leniency: Arc<Leniency>,
    pub(super) extent: AtomicU64,
}

impl PageFile {
    /// The database's page file. That is `known`, unless a rewrite has replaced it since.
    pub fn current(dir: &Dir, known: Option<&Arc<Self>>) -> Result<Arc<Self>> {
        let mut number = names::current(dir)?;
        loop {
            if let Some(known) = known.filter(|known| known.number == number) {
                return Ok(known.clone());
            }
            let damaged = |detail| Err(Error::damaged(dir.path().join(name_of(number)), detail));
            match dir.open(&name_of(number), Access::Read) {
                Err(error) if error.is_not_found() => match names::current(dir)? {
                    same if same == number => return damaged("the file is missing"),
                    // A writer has switched files since the listing.
                    later => number = later,
                },
                // redb would take an empty file for a new database.
                Ok(file) if file.size()? == 0 => return damaged("the file is empty"),
                other => return Self::new(dir, number, other?, false),
            }
        }
    }

    /// The empty first page file of a new database.
    pub fn first(dir: &Dir) -> Result<Arc<Self>> {
        Self::new(dir, 0, dir.open_empty(&name_of(0))?, false)
    }

    /// An empty file that can take this one's place with [`install`](Self::install).
    pub fn successor(&self) -> Result<Arc<Self>> {
        // A leftover may have other permissions, or still be open in a process that gave it up.
        self.dir.remove(UNFINISHED_PAGE_FILE)?;
        let file = self.dir.open(UNFINISHED_PAGE_FILE, Access::Create)?;
        Self::new(&self.dir, self.number + 1, file, true)
    }

    /// Makes a successor the database's page file, durably.
    pub fn install(&self) -> Result<()> {
        let renamed = self.dir.rename(UNFINISHED_PAGE_FILE, &name_of(self.number));
        self.is_unfinished.store(false, Relaxed);
        Ok(renamed?)
    }

    /// Removes the files that this one has replaced. Its own name must be durable.
    pub fn remove_predecessors(&self) -> Result<()> {
        names::remove_before(&self.dir, self.number)
    }

    fn new(dir: &Dir, number: u64, file: DirFile, is_unfinished: bool) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            dir: dir.creating_like(&file),
            number,
            path: dir.path().join(name_of(number)),
            is_unfinished: is_unfinished.into(),
            local_locks: (!has_range_locks(&file)).then(LocalLocks::default),
            reader: Mutex::default(),
            leniency: Arc::default(),
            extent: file.size()?.into(),
            file,
        }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `dir`, with new files in it taking the owner and permissions of this one.
    pub fn as_model_for(&self, dir: &Dir) -> Dir {
        dir.creating_like(&self.file)
    }

    /// From now on, blobs in sectors that the disk cannot read are missing, as if they were damaged.
    pub fn skip_unreadable_pages(&self) {
        self.leniency.skips_unreadable.store(true, Relaxed);
    }

    /// The bytes of disk that the file takes.
    pub fn disk_bytes(&self) -> u64 {
        let allocated = self.file.raw().allocated();
        allocated.unwrap_or_else(|| self.extent.load(Relaxed))
    }

    /// The blobs as of the last commit, leaving out one that a live writer is still syncing.
    pub fn read(self: &Arc<Self>) -> Result<Blobs> {
        Ok(Blobs::new(self.clone(), self.pin(false)?))
    }

    /// The blobs as of the very last commit, for a caller with other evidence that it is synced.
    /// While a writer recovers the file, a commit can be synced without being marked so.
    pub fn read_unmarked(self: &Arc<Self>) -> Result<Blobs> {
        Ok(Blobs::new(self.clone(), self.pin(true)?))
    }

    pub(super) fn pin(&self, trust_unsynced: bool) -> Result<Tables> {
        let mut reader = self.reader.lock();
        self.leniency.trusts_unsynced.store(trust_unsynced, Relaxed);
        let database = match reader.take() {
            Some(database) => database,
            None => Arc::new(self.open_reader(Purpose::Read(self.leniency.clone()), false)?),
        };
        let tables = guarded(&self.path, || {
            Tables::open(&database.begin_read()?, database.clone())
        })?;
        *reader = Some(database);
        Ok(tables)
    }

    /// Has the next read open a handle anew, if `is_meant` picks the one in use.
    pub(super) fn forget_reader(&self, is_meant: impl FnOnce(&mut Arc<ReadOnlyDatabase>) -> bool) {
        self.reader.lock().take_if(is_meant);
    }

    /// Has redb check the checksums of its own pages, which ordinary reads skip.
    pub fn check_structure(&self) -> Result<()> {
        self.open_reader(Purpose::Read(Arc::default()), true)?;
        self.check_bookkeeping()
    }

    /// Checks redb's record of which pages are free, some 100 KB for each GB. redb trusts it, so a
    /// flipped bit there could make a writer overwrite sound data or abort the process.
    pub(super) fn check_bookkeeping(&self) -> Result<()> {
        let read_header = || guarded(&self.path, || Ok(Header::read(&self.file)?));
        loop {
            let header = read_header()?;
            let checked = guarded(&self.path, || {
                // No lock could protect these pages, so the handle takes none that others see.
                let backend = Backend {
                    file: self.file.clone(),
                    locks: RangeLocks::local(&LocalLocks::default()),
                    purpose: Purpose::Check(header.clone().for_checking_bookkeeping()?.into()),
                };
                let mut builder = builder();
                builder.set_check_integrity_on_open(true);
                Ok(builder.open_read_only_with_backend(backend)?.close()?)
            });
            // A live writer reuses these pages once it has committed again.
            if checked.is_ok() || read_header()? == header {
                return checked;
            }
        }
    }

    fn open_reader(&self, purpose: Purpose, check: bool) -> Result<ReadOnlyDatabase> {
        let backend = self.backend(Access::Read, purpose)?;
        guarded(&self.path, || {
            Ok(builder()
                .set_check_integrity_on_open(check)
                .open_read_only_with_backend(backend)?)
        })
    }

    /// Each redb handle opens the file anew, since locks belong to an opening.
    pub(super) fn backend(&self, access: Access, purpose: Purpose) -> Result<Backend> {
        let name = match self.is_unfinished.load(Relaxed) {
            true => UNFINISHED_PAGE_FILE.to_owned(),
            false => name_of(self.number),
        };
        let file = self.dir.open(&name, access)?;
        let locks = match &self.local_locks {
            Some(table) => RangeLocks::local(table),
            None => guarded(&self.path, || {
                Ok(RangeLocks::shared_between_processes(&file)?)
            })?,
        };
        Ok(Backend {
            file,
            locks,
            purpose,
        })
    }
}

pub(super) fn builder() -> redb::Builder {
    let mut builder = redb::Builder::new();
    builder.set_cache_size(REDB_CACHE_BYTES);
    builder.set_concurrency_mode(ConcurrencyMode::MultiWriter);
    builder
}
