//! Writing a page file.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bitshelf_wal::{Access, DirFile};

use super::backend::{Purpose, WriteTrace};
use super::faults::{guarded, guarded_drop};
use super::file::builder;
use super::header::Header;
use super::holes::punch_free_pages;
use super::page::PAGE_BYTES;
use super::tables::BlobWriter;
use super::{Pace, PageFile, Reserve};
use crate::Result;
use crate::base::BlobId;

/// Enough for redb's branch pages and its write buffer.
const REDB_CACHE_BYTES: usize = 2 << 20;

/// A handle that writes a page file. Several processes may each have one, but the caller sees to it
/// that one is used at a time. After an error it is of no more use.
///
/// Dropping it writes nothing, and leaves the file as a crash would.
pub struct PageWriter {
    /// Taken only on closing.
    database: Option<redb::Database>,
    trace: Arc<WriteTrace>,
    handle: DirFile,
    file: Arc<PageFile>,
}

impl PageWriter {
    /// Opens `file`, as a new database if it is empty, and makes its last commit durable. If no
    /// other process has a writer on it, say so with `is_alone`.
    pub fn open(file: &Arc<PageFile>, is_alone: bool) -> Result<Self> {
        Self::open_with(file, is_alone, None)
    }

    /// The same, with a reserve to draw on when the disk is full.
    pub fn open_with(
        file: &Arc<PageFile>,
        is_alone: bool,
        reserve: Option<&Arc<Reserve>>,
    ) -> Result<Self> {
        if file.file.size()? == 0 {
            // Only a file that exists can be given the length it should have.
            Self::open_unchecked(file, false, reserve)?.close()?;
        } else {
            file.check_bookkeeping()?;
        }
        Self::open_unchecked(file, is_alone, reserve)
    }

    fn open_unchecked(
        file: &Arc<PageFile>,
        may_lengthen: bool,
        reserve: Option<&Arc<Reserve>>,
    ) -> Result<Self> {
        let trace = Arc::new(WriteTrace {
            extent: file.extent.load(Relaxed).into(),
            reserve: reserve.cloned().into(),
            ..WriteTrace::default()
        });
        let backend = file.backend(Access::Write, Purpose::Write(trace.clone()))?;
        let handle = backend.file.clone();
        let database = guarded(file.path(), || {
            if handle.raw().size()? > 0 {
                settle_length(&handle, may_lengthen)?;
            }
            Ok(builder(REDB_CACHE_BYTES).create_with_backend(backend)?)
        })?;
        Ok(Self {
            database: Some(database),
            trace,
            handle,
            file: file.clone(),
        })
    }

    pub fn file(&self) -> &Arc<PageFile> {
        &self.file
    }

    pub fn draw_on(&self, reserve: &Arc<Reserve>) {
        *self.trace.reserve.lock() = Some(reserve.clone());
    }

    /// Runs `work` in one durable transaction. If that fails after the point from which the commit
    /// may be found by a recovery, the error says that the outcome is unknown.
    pub fn write<T>(&self, work: impl FnOnce(&mut BlobWriter<'_>) -> Result<T>) -> Result<T> {
        self.write_at(Pace::Plain, work)
    }

    /// Like [`write`](Self::write), at another pace.
    pub fn write_at<T>(
        &self,
        pace: Pace,
        work: impl FnOnce(&mut BlobWriter<'_>) -> Result<T>,
    ) -> Result<T> {
        (self.trace.syncer).at_pace(pace, &self.handle, || self.transact(work, true))
    }

    /// The blobs in `range` as of the latest commit. It commits nothing, since even an empty commit
    /// takes room on disk while a reader stays.
    pub fn ids(&self, range: Range<BlobId>) -> Result<Vec<BlobId>> {
        self.transact(|writer| writer.ids(range), false)
    }

    fn transact<T>(
        &self,
        work: impl FnOnce(&mut BlobWriter<'_>) -> Result<T>,
        commits: bool,
    ) -> Result<T> {
        let path = self.file.path();
        let transaction = guarded(path, || {
            let database = self.database.as_ref().ok_or(redb::Error::DatabaseClosed)?;
            let mut transaction = database.begin_write()?;
            // Otherwise opening after a crash reads the whole file.
            transaction.set_quick_repair(true);
            Ok(transaction)
        })?;
        let blobs = guarded(path, || BlobWriter::open(&transaction, path));
        let outcome = blobs.and_then(|mut blobs| {
            let outcome = work(&mut blobs);
            guarded_drop(path, blobs).and(outcome)
        });
        let slot = self.trace.inspection.lock().primary_slot();
        let ended = guarded(path, || match outcome {
            Ok(_) if commits => Ok(transaction.commit()?),
            _ => Ok(transaction.abort()?),
        });
        self.note_extent();
        let may_be_stored = self.trace.inspection.lock().primary_slot() != slot;
        let value = outcome?;
        ended.map_err(|error| {
            if may_be_stored {
                error.of_unknown_outcome()
            } else {
                error
            }
        })?;
        Ok(value)
    }

    /// Gives the free pages back to the disk: as holes, or failing that by redb's compaction. Returns
    /// `false`, having done nothing, if anything in any process is reading the file.
    pub fn shrink(&mut self) -> Result<bool> {
        if self.file.is_being_read()? {
            return Ok(false);
        }
        // The transaction keeps other writers out, and commits nothing.
        let reserve = self.trace.reserve.lock().clone();
        match self.transact(
            |_| Ok(punch_free_pages(&self.handle, reserve.as_deref())),
            false,
        )? {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.compact(redb::CompactionMode::Balanced)
            }
            punched => punched.map(|()| true).map_err(|it| self.file.fault(it)),
        }
    }

    /// Whether [`shrink`](Self::shrink) can punch holes. It tries one past the end of the file.
    pub fn can_punch_holes(&self) -> Result<bool> {
        let end = self.handle.size()?.next_multiple_of(PAGE_BYTES);
        let tried = self.handle.raw().punch_hole(end..end + PAGE_BYTES);
        Ok(!tried.is_err_and(|error| error.kind() == ErrorKind::Unsupported))
    }

    /// Packs half-empty leaves, moves everything to the front of the file and cuts off the rest. That
    /// takes room for the copies. Returns `false` as [`shrink`](Self::shrink) does.
    pub fn squeeze(&mut self) -> Result<bool> {
        self.compact(redb::CompactionMode::Maximum)
    }

    fn compact(&mut self, mode: redb::CompactionMode) -> Result<bool> {
        let shrunk = guarded(self.file.path(), || {
            let database = self.database.as_mut().ok_or(redb::Error::DatabaseClosed)?;
            match database.compact(mode) {
                Err(redb::CompactionError::TransactionInProgress) => Ok(false),
                other => Ok(other.map(|_| true)?),
            }
        });
        self.note_extent();
        shrunk
    }

    /// Cuts the unused end off the file, and marks it as closed.
    pub fn close(mut self) -> Result<()> {
        let database = self.database.take();
        guarded(self.file.path(), || {
            Ok(database.map_or(Ok(()), redb::Database::close)?)
        })
    }

    fn note_extent(&self) {
        self.file
            .extent
            .store(self.trace.extent.load(Relaxed), Relaxed);
    }
}

impl Drop for PageWriter {
    fn drop(&mut self) {
        self.trace.is_abandoned.store(true, Relaxed);
        // redb tries one last commit, which is refused.
        guarded_drop(self.file.path(), self.database.take()).ok();
    }
}

/// Makes the file's length durable. With `may_lengthen`, it first lengthens a sound, closed file to
/// a power of two of pages, which redb trims again on closing.
///
/// redb doubles a file that is full, and takes its smallest free blocks first. At any other length
/// those lie at the far end, and the file could not be trimmed below twice its contents.
fn settle_length(file: &DirFile, may_lengthen: bool) -> std::io::Result<()> {
    let (header, size) = (Header::read(file)?, file.raw().size()?);
    if !header.was_closed_cleanly() || header.file_bytes() != size {
        // redb's repair writes the length that it finds into the header. If a killed writer has left
        // that length unsynced, a power cut could keep the header alone, and the file would seem cut.
        return file.raw().sync();
    }
    let rest = header.last_region_bytes();
    if may_lengthen && rest > 0 && !rest.is_power_of_two() {
        file.raw().resize(size - rest + rest.next_power_of_two())?;
        file.raw().sync()?;
    }
    Ok(())
}
