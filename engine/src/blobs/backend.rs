//! Routes redb's I/O through bitshelf's file-system interface.

use std::io::{self, ErrorKind};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};

use bitshelf_wal::{DirFile, Lock};
use redb::StorageBackend;

use super::header::{Header, WRITER_BYTE};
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
    Read(Arc<Leniency>),
    /// Reading with this header in place of the file's own.
    Check(Box<Header>),
    Write(Arc<WriteTrace>),
}

/// What a reading handle is to let pass.
#[derive(Debug, Default)]
pub struct Leniency {
    /// A commit counts even if it is not known to be synced.
    pub trusts_unsynced: AtomicBool,
    /// A page that the disk cannot read counts as damage, and not as an I/O error.
    pub skips_unreadable: AtomicBool,
}

/// What a writing handle has done to its file, and a way to stop it.
#[derive(Debug, Default)]
pub struct WriteTrace {
    /// The end of the last byte written. redb grows its file in great strides, and what lies past
    /// this needs no room on the disk.
    pub extent: AtomicU64,
    /// The primary slot of the last header that the handle has read, or has tried to write.
    pub primary_slot: AtomicU8,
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

    /// After one error redb refuses every read. So a page that was cut off is given as an empty
    /// leaf: its blobs are then reported missing, and the rest can be saved.
    fn read_page(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        const LEAF: u8 = 1;
        let skips = matches!(&self.purpose, Purpose::Read(it) if it.skips_unreadable.load(Relaxed));
        match self.file.raw().read_at(offset, out) {
            Err(error) if (skips || error.kind() == ErrorKind::UnexpectedEof) && offset > 0 => {
                out.fill(0);
                out[0] = LEAF;
                Ok(())
            }
            outcome => outcome,
        }
    }
}

impl WriteTrace {
    fn notice_header(&self, offset: u64, bytes: &[u8]) {
        if offset == 0
            && let Some(header) = Header::within(bytes)
        {
            self.primary_slot.store(header.primary_slot(), Relaxed);
        }
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Outcome<u64> {
        Ok(self.file.raw().size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome<()> {
        if let Purpose::Write(trace) = &self.purpose {
            self.file.raw().read_at(offset, out)?;
            trace.notice_header(offset, out);
            return Ok(());
        }
        self.read_page(offset, out)?;
        let shown = match (&self.purpose, (offset == 0).then(|| Header::within(out))) {
            (Purpose::Read(leniency), Some(Some(own))) => {
                // The mark is cleared without a sync, so it outlives a power cut. It counts only
                // while a writer is at work: a recovery would take the marked commit.
                let writer = Bound::Included(WRITER_BYTE);
                let is_being_synced =
                    own.is_marked_unsynced() && self.locks.are_held((writer, writer))?;
                own.for_reading(!is_being_synced || leniency.trusts_unsynced.load(Relaxed))?
            }
            (Purpose::Check(header), Some(Some(_))) => Header::clone(header),
            _ => return Ok(()),
        };
        out[..shown.bytes().len()].copy_from_slice(shown.bytes());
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
        trace.notice_header(offset, data);
        self.file.raw().write_at(offset, data)?;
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
