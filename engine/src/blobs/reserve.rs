//! Disk space that is held in a file of zeros, for the writes that must not fail on a full disk.
//!
//! Even deleting takes room, since redb writes its new pages before it frees the old ones. A write
//! that finds the disk full cuts a piece off this file, and tries again.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bitshelf_wal::{Access, Dir, DirFile};
use parking_lot::Mutex;

use crate::{Error, Result};

pub const RESERVE_FILE: &str = "reserve";
/// The unit of the file's length.
const BLOCK_BYTES: u64 = 4 << 10;
/// The least that it gives up at a time.
const STEP_BYTES: u64 = 16 << 10;

/// Only the process that has the turn uses it.
#[derive(Debug)]
pub struct Reserve {
    /// Locked to change its length.
    file: Mutex<DirFile>,
    bytes: AtomicU64,
    /// What the writes under way have to leave.
    floor: AtomicU64,
}

/// An error that may be for lack of disk space.
pub trait Shortage {
    fn is_shortage(&self) -> bool;
}

impl Shortage for io::Error {
    fn is_shortage(&self) -> bool {
        matches!(
            self.kind(),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded
        )
    }
}

impl Shortage for bitshelf_wal::Error {
    fn is_shortage(&self) -> bool {
        self.is_out_of_space()
    }
}

impl Reserve {
    pub fn open(dir: &Dir) -> Result<Arc<Self>> {
        let file = dir.open(RESERVE_FILE, Access::Create)?;
        // A tool that has copied the database may have made holes of the zeros.
        if file.raw().allocated() == Some(0) && file.size()? > 0 {
            file.resize(0)?;
        }
        Ok(Arc::new(Self {
            bytes: file.size()?.into(),
            file: Mutex::new(file),
            floor: 0.into(),
        }))
    }

    /// Learns what other processes have made of the file.
    pub fn refresh(&self) -> Result<()> {
        self.bytes.store(self.file.lock().size()?, Relaxed);
        Ok(())
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// Holds at least `bytes`, or says that the disk has no room for that.
    pub fn grow_to(&self, bytes: u64) -> Result<bool> {
        let (file, bytes) = (self.file.lock(), bytes.next_multiple_of(BLOCK_BYTES));
        if bytes <= self.bytes() {
            return Ok(true);
        }
        match file.allocate(bytes) {
            Ok(()) => self.bytes.store(bytes, Relaxed),
            Err(error) if error.is_out_of_space() => file.resize(self.bytes())?,
            // A limit on the size of one file says nothing about the disk.
            Err(error) if is_too_large(&error) => return Ok(true),
            Err(error) => return Err(error.into()),
        }
        Ok(bytes == self.bytes())
    }

    /// Holds as much of `bytes` as the disk has room for.
    pub fn grow_towards(&self, bytes: u64) -> Result<()> {
        let mut step = bytes.saturating_sub(self.bytes()).next_power_of_two();
        while step >= BLOCK_BYTES {
            self.grow_to(bytes.min(self.bytes() + step))?;
            step /= 2;
        }
        Ok(())
    }

    pub fn shrink_to(&self, bytes: u64) -> Result<()> {
        let (file, bytes) = (self.file.lock(), bytes.next_multiple_of(BLOCK_BYTES));
        if bytes < self.bytes() {
            file.resize(bytes)?;
            self.bytes.store(bytes, Relaxed);
        }
        Ok(())
    }

    /// Has the writes of `work` leave `floor` bytes.
    pub fn keeping<T>(&self, floor: u64, work: impl FnOnce() -> T) -> T {
        self.floor.store(floor, Relaxed);
        let outcome = work();
        self.floor.store(0, Relaxed);
        outcome
    }

    /// Runs `write`, and again with more of the reserve given up for as long as the disk is full.
    pub fn draw_for<T, E: Shortage>(&self, write: impl Fn() -> Result<T, E>) -> Result<T, E> {
        loop {
            match write() {
                Err(error) if error.is_shortage() && self.give_up_some() => {}
                outcome => return outcome,
            }
        }
    }

    fn give_up_some(&self) -> bool {
        let before = self.bytes();
        let after = before.saturating_sub(STEP_BYTES.max(before / 16));
        self.shrink_to(after.max(self.floor.load(Relaxed))).is_ok() && self.bytes() < before
    }

    /// The error for a write that would leave too little room to delete anything.
    pub fn refusal(&self) -> Error {
        let text = "no storage space is left, except for deleting keys";
        let cause = io::Error::new(ErrorKind::StorageFull, text);
        Error::io(self.file.lock().path(), cause)
    }
}

/// Whether the file system, or a limit on the process, allows no file of that size.
fn is_too_large(error: &bitshelf_wal::Error) -> bool {
    matches!(error, bitshelf_wal::Error::Io { cause, .. } if cause.kind() == ErrorKind::FileTooLarge)
}
