//! A page file: finding it, reading it and checking it.

use std::io;
use std::ops::Bound::{Excluded, Included};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bitshelf_wal::{Access, Dir, DirFile};
use parking_lot::Mutex;
use redb::{ConcurrencyMode, ReadOnlyDatabase, ReadableDatabase};

use super::backend::{Backend, Purpose, ReadTrace};
use super::faults::{guarded, of_file};
use super::header::{Header, READER_BYTES};
use super::inspection::Commit;
use super::locks::{LocalLocks, RangeLocks, has_range_locks};
use super::names::{self, UNFINISHED_PAGE_FILE, name_of};
use super::tables::{Blobs, Tables};
use super::trees::Trees;
use crate::{Error, Result};

/// Reads hold their commit through a redb handle of their own, also in the process that writes. A failed write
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
    read_trace: Arc<ReadTrace>,
    skips_unreadable: AtomicBool,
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
            read_trace: Arc::default(),
            skips_unreadable: false.into(),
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

    /// From now on, blobs in sectors that the disk cannot read count as damaged.
    pub fn skip_unreadable_pages(&self) {
        self.skips_unreadable.store(true, Relaxed);
    }

    /// What it means that a page could not be read.
    pub(super) fn fault(&self, cause: io::Error) -> Error {
        match self.skips_unreadable.load(Relaxed) {
            true => Error::damaged(&self.path, cause.to_string()),
            false => of_file(&self.path, cause),
        }
    }

    /// Whether its last writer has closed it, which leaves nothing to recover.
    pub fn was_closed_cleanly(&self) -> Result<bool> {
        let header = self.header()?;
        Ok(header.was_closed_cleanly() && header.file_bytes() == self.file.size()?)
    }

    fn header(&self) -> Result<Header> {
        Header::read(&self.file).map_err(|cause| self.fault(cause))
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
        self.pin_with(Trees::new(self.file.clone(), false), trust_unsynced)
    }

    fn pin_with(&self, trees: Trees, trust_unsynced: bool) -> Result<Tables> {
        let (mut reader, trace) = (self.reader.lock(), &self.read_trace);
        trace.trusts_unsynced.store(trust_unsynced, Relaxed);
        let database = reader.take().map_or_else(|| self.open_reader(), Ok)?;
        let transaction = guarded(&self.path, || Ok(database.begin_read()?))?;
        let header = (trace.header.lock().take()).expect("redb reads the header to begin");
        *reader = Some(database.clone());
        drop(reader);
        Tables::open(trees, &header, (transaction, database)).map_err(|cause| self.fault(cause))
    }

    /// Has the next read open a handle anew.
    pub(super) fn forget_reader(&self) {
        self.reader.lock().take();
    }

    /// Checks the checksums of all of redb's pages, which ordinary reads skip.
    pub fn check_structure(&self) -> Result<()> {
        let tables = self.pin_with(Trees::new(self.file.clone(), true), false)?;
        tables.read_all().map_err(|cause| self.fault(cause))?;
        self.check_bookkeeping()
    }

    pub(super) fn check_bookkeeping(&self) -> Result<()> {
        loop {
            let header = self.header()?;
            let checked = Commit::check(&self.file, &header);
            // No lock protects these pages, so a live writer reuses them once it has committed again.
            if checked.is_ok() || self.header()? == header {
                return checked.map(drop).map_err(|cause| self.fault(cause));
            }
        }
    }

    fn open_reader(&self) -> Result<Arc<ReadOnlyDatabase>> {
        let backend = self.backend(Access::Read, Purpose::Read(self.read_trace.clone()))?;
        guarded(&self.path, || {
            Ok(builder(0).open_read_only_with_backend(backend)?.into())
        })
    }

    /// Each redb handle opens the file anew, since locks belong to an opening.
    pub(super) fn backend(&self, access: Access, purpose: Purpose) -> Result<Backend> {
        let name = match self.is_unfinished.load(Relaxed) {
            true => UNFINISHED_PAGE_FILE.to_owned(),
            false => name_of(self.number),
        };
        let file = self.dir.open(&name, access)?;
        Ok(Backend {
            locks: self.locks_through(&file)?,
            file,
            purpose,
        })
    }

    fn locks_through(&self, file: &DirFile) -> Result<RangeLocks> {
        match &self.local_locks {
            Some(table) => Ok(RangeLocks::local(table)),
            None => guarded(&self.path, || {
                Ok(RangeLocks::shared_between_processes(file)?)
            }),
        }
    }

    /// Whether a handle that shares this file's locks holds on to a commit.
    pub(super) fn is_being_read(&self) -> Result<bool> {
        let bytes = (Included(READER_BYTES.start), Excluded(READER_BYTES.end));
        let locks = self.locks_through(&self.file)?;
        guarded(&self.path, || Ok(locks.are_held(bytes)?))
    }
}

pub(super) fn builder(cache_bytes: usize) -> redb::Builder {
    let mut builder = redb::Builder::new();
    builder.set_cache_size(cache_bytes);
    builder.set_concurrency_mode(ConcurrencyMode::MultiWriter);
    builder
}
