//! Routes redb's I/O through bitshelf's file-system interface.

use std::io;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bitshelf_wal::{DirFile, Lock};
use parking_lot::Mutex;
use redb::StorageBackend;

use super::Reserve;
use super::header::{Header, WRITER_BYTE};
use super::inspection::Inspection;
use super::locks::{Outcome, RangeLocks};
use super::pace::Syncer;

#[derive(Debug)]
pub struct Backend {
    pub file: DirFile,
    pub locks: RangeLocks,
    pub purpose: Purpose,
}

#[derive(Debug)]
pub enum Purpose {
    Read(Arc<ReadTrace>),
    Write(Arc<WriteTrace>),
}

/// A reading handle only picks a commit, and keeps writers from reusing its pages.
#[derive(Debug, Default)]
pub struct ReadTrace {
    /// A commit counts even if it is not known to be synced.
    pub trusts_unsynced: AtomicBool,
    /// The last header that the handle was shown, which names the commit that it has picked.
    pub header: Mutex<Option<Header>>,
}

/// What a writing handle has done to its file, and a way to stop it.
#[derive(Debug, Default)]
pub struct WriteTrace {
    /// The end of the last byte written. redb grows its file in great strides, and what lies past
    /// this needs no room on the disk.
    pub extent: AtomicU64,
    pub inspection: Mutex<Inspection>,
    /// What it draws on when the disk is full.
    pub reserve: Mutex<Option<Arc<Reserve>>>,
    /// Once this is set nothing more is written, not even when the handle is dropped.
    pub is_abandoned: AtomicBool,
    pub syncer: Syncer,
}

impl Backend {
    fn trace(&self) -> io::Result<&WriteTrace> {
        match &self.purpose {
            Purpose::Write(trace) if !trace.is_abandoned.load(Relaxed) => Ok(trace),
            _ => Err(io::Error::other("this handle may not write")),
        }
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Outcome<u64> {
        Ok(self.file.raw().size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        self.file.raw().read_at(offset, out)?;
        match (&self.purpose, Header::within(out).filter(|_| offset == 0)) {
            (Purpose::Write(trace), _) => {
                (trace.inspection.lock()).after_reading(&self.file, offset, out)?;
            }
            (Purpose::Read(trace), Some(own)) => {
                // The mark is cleared without a sync, so it outlives a power cut. It counts only
                // while a writer is at work: a recovery would take the marked commit.
                let writer = Bound::Included(WRITER_BYTE);
                let is_being_synced =
                    own.is_marked_unsynced() && self.locks.are_held((writer, writer))?;
                let shown =
                    own.for_reading(!is_being_synced || trace.trusts_unsynced.load(Relaxed))?;
                out[..shown.bytes().len()].copy_from_slice(shown.bytes());
                *trace.header.lock() = Some(shown);
            }
            (Purpose::Read(_), None) => {}
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Outcome<()> {
        self.trace()?.extent.fetch_min(len, Relaxed);
        Ok(self.file.raw().resize(len)?)
    }

    fn sync_data(&self) -> Outcome<()> {
        Ok(self.trace()?.syncer.sync(&self.file)?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Outcome<()> {
        let trace = self.trace()?;
        trace.extent.fetch_max(offset + data.len() as u64, Relaxed);
        trace.inspection.lock().before_writing(offset, data);
        let write = || self.file.raw().write_at(offset, data);
        let reserve = trace.reserve.lock().clone();
        reserve.map_or_else(write, |reserve| reserve.draw_for(write))?;
        Ok(trace.syncer.after_writing(&self.file, data.len() as u64)?)
    }

    fn close(&self) -> Outcome<()> {
        self.locks.release_all()
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.locks.try_take((start, end), Lock::Exclusive)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.locks.try_take((start, end), Lock::Shared)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.locks.take((start, end), Lock::Exclusive)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.locks.take((start, end), Lock::Shared)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<()> {
        self.locks.release((start, end))
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Outcome<bool> {
        self.locks.are_held((start, end))
    }
}
