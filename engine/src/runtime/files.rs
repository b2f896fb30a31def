//! The log and the page file, open for writing, from one recovery to the next.
//!
//! After any failed write nothing is known of the files, and a second try could report success for
//! bytes that are gone. So the first failure ends the life of these handles. The next writer to need
//! them recovers from what is on disk, as after a crash, and gets new ones.

use std::sync::{Arc, OnceLock};

use bitshelf_wal::{Log, Position};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::limits::Limits;
use super::room::Room;
use crate::base::error::catch_panic;
use crate::catalog::{CheckpointWriter, State};
use crate::{Durability, Error, Options, Result};

pub struct Files {
    pub log: Log,
    /// Locked after the head, and for the whole of a checkpoint. Empty once handed on or closed.
    pub pages: Mutex<Option<CheckpointWriter>>,
    pub room: Room,
    pub limits: Limits,
    pub threads: usize,
    durability: Durability,
    failure: OnceLock<Error>,
}

impl Files {
    pub fn new(options: &Options, log: Log, pages: CheckpointWriter, room: Room) -> Arc<Self> {
        Arc::new(Self {
            log,
            pages: Mutex::new(Some(pages)),
            limits: Limits::new(options.cache_size),
            threads: options.threads,
            durability: options.durability,
            room,
            failure: OnceLock::new(),
        })
    }

    /// Waits for a checkpoint that is under way.
    pub fn lock_pages(&self) -> Result<MappedMutexGuard<'_, CheckpointWriter>> {
        let pages = self.pages.lock();
        self.check()?;
        MutexGuard::try_map(pages, Option::as_mut).map_err(|_| Error::Closed)
    }

    /// Runs `write` unless an earlier one has failed, and remembers if it fails.
    pub fn write<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        let outcome = catch_panic(write).unwrap_or_else(|message| Err(Error::Panicked { message }));
        outcome.inspect_err(|error| self.fail(error))
    }

    pub fn fail(&self, error: &Error) {
        if self.failure.set(error.clone().into_cause()).is_ok() {
            log::warn!("a write failed, so the database will recover from its files: {error}");
        }
    }

    #[inline]
    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.failure()
            .map_or(Ok(()), |cause| Err(cause.clone().poisoning()))
    }

    /// Waits until the log up to `position` is as durable as the options ask. That can succeed
    /// after the page file has failed.
    pub fn persist(&self, position: Position) -> Result<()> {
        self.use_log(|log| match self.durability {
            Durability::PowerLoss => log.sync(position),
            Durability::ProcessCrash => log.write(position),
            Durability::Close => Ok(()),
        })
    }

    /// Runs a call that writes out records which are in the log already.
    pub fn use_log<T>(
        &self,
        call: impl FnOnce(&Log) -> Result<T, bitshelf_wal::Error>,
    ) -> Result<T> {
        let outcome = call(&self.log).map_err(|error| Error::from(error).of_unknown_outcome());
        outcome.inspect_err(|error| self.fail(error))
    }

    /// Appends the record of the commit that led to `state`, or says that the disk has no room.
    #[inline]
    pub fn log_commit(&self, state: &mut State, record: &[u8]) -> Result<bool> {
        self.write(|| match self.log.append(record) {
            Err(error) if error.is_out_of_space() => {
                self.room.note_shortage();
                Ok(false)
            }
            appended => {
                state.log_position = appended?;
                state.backlog.log_bytes += record.len() as u64;
                Ok(true)
            }
        })
    }
}
