//! The one writer: its lock, commits, and making them visible.
//!
//! There are two current states. The head includes every commit that has a place in the log, and
//! transactions build on it. The published one trails it until those commits are durable, and
//! snapshots see it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use bitshelf_wal::{Dir, DirFile, Log};
use parking_lot::{Mutex, MutexGuard};

use super::background::Alarm;
use super::upkeep::Upkeep;
use crate::base::error::catch_panic;
use crate::catalog::{CheckpointWriter, State};
use crate::{Durability, Error, Options, Result};

/// Replay work at which a checkpoint begins, and at which writers wait for one.
const REPLAY_NANOS_DUE: u64 = 100_000_000;
const REPLAY_NANOS_FULL: u64 = 2_000_000_000;
/// A longer record might not fit a recycled log segment.
const MAX_RECORD_BYTES: u64 = 4_000_000;
/// The writer lock goes straight to a waiter after this many commits, or after so much work.
const COMMITS_PER_TURN: u64 = 64;
const NANOS_PER_TURN: u64 = 100_000;

/// Locks are taken in the order `upkeep`, `head`, `store`.
pub struct Writer {
    pub dir: Dir,
    pub options: Options,
    pub limits: Limits,
    pub log: Log,
    pub upkeep: Mutex<Upkeep>,
    head: Mutex<Arc<State>>,
    pub store: Mutex<CheckpointWriter>,
    pub alarm: Alarm,
    published: ArcSwap<State>,
    /// Identifies the thread that holds `head`.
    owner: AtomicUsize,
    failure: OnceLock<Arc<Error>>,
    closed: AtomicBool,
    /// Given up on closing.
    directory_locks: Mutex<Vec<DirFile>>,
}

/// How much may pile up between checkpoints.
pub struct Limits {
    budget: u64,
    /// Frozen changes, newer ones and a transaction may each take this much at once.
    pub memory_bytes: u64,
    log_bytes: u64,
    /// A larger transaction commits by a checkpoint, and skips the log.
    pub record_bytes: u64,
}

impl Limits {
    fn new(budget: u64) -> Self {
        let log_bytes = (budget / 8).clamp(1 << 20, 32 << 20);
        Self {
            budget,
            memory_bytes: (budget / 4).max(16 << 10),
            log_bytes,
            record_bytes: (log_bytes / 2).min(MAX_RECORD_BYTES),
        }
    }

    /// Whether a checkpoint should begin soon, so that no writer has to wait for one.
    pub fn is_half_full(&self, state: &State) -> bool {
        let backlog = state.backlog;
        state.changed.weight() > self.memory_bytes / 2
            || backlog.log_bytes > self.log_bytes / 2
            || backlog.replay_nanos > REPLAY_NANOS_FULL / 2
    }

    pub fn is_due(&self, state: &State) -> bool {
        self.is_half_full(state) || state.backlog.replay_nanos > REPLAY_NANOS_DUE
    }

    /// The unwritten bytes at which a transaction that begins on `state` stages them.
    pub fn ceiling(&self, state: &State) -> u64 {
        (state.unwritten_bytes() + self.memory_bytes).max(self.budget / 4 * 3)
    }

    /// Whether a transaction has to wait for a checkpoint before it begins.
    fn is_full(&self, state: &State) -> bool {
        let backlog = state.backlog;
        state.changed.weight() > self.memory_bytes
            || state.unwritten_bytes() > 2 * self.memory_bytes
            || backlog.log_bytes > self.log_bytes
            || backlog.replay_nanos > REPLAY_NANOS_FULL
    }
}

/// The writer lock, and the state it guards.
pub struct Head<'a> {
    guard: Option<MutexGuard<'a, Arc<State>>>,
    owner: &'a AtomicUsize,
    hand_over: bool,
}

impl Head<'_> {
    pub fn state(&self) -> &Arc<State> {
        self.guard.as_ref().expect("held until dropped")
    }

    pub fn advance(&mut self, mut state: Arc<State>) {
        let old = self.state();
        let serial = old.serial + 1;
        self.hand_over = serial.is_multiple_of(COMMITS_PER_TURN)
            || state
                .backlog
                .replay_nanos
                .abs_diff(old.backlog.replay_nanos)
                > NANOS_PER_TURN;
        Arc::make_mut(&mut state).serial = serial;
        state
            .settled
            .checkpoint
            .cache
            .reserve(state.unwritten_bytes());
        **self.guard.as_mut().expect("held until dropped") = state;
    }
}

impl Drop for Head<'_> {
    fn drop(&mut self) {
        self.owner.store(0, Ordering::Relaxed);
        if let Some(guard) = self.guard.take().filter(|_| self.hand_over) {
            MutexGuard::unlock_fair(guard);
        }
    }
}

fn this_thread() -> usize {
    thread_local!(static PLACE: u8 = const { 0 });
    PLACE.with(|place| std::ptr::from_ref(place).addr())
}

impl Writer {
    pub fn new(
        dir: &Dir,
        options: &Options,
        directory_locks: Vec<DirFile>,
        log: Log,
        state: State,
    ) -> Self {
        let state = Arc::new(state);
        Self {
            dir: dir.clone(),
            options: options.clone(),
            limits: Limits::new(options.cache_size),
            log,
            upkeep: Mutex::default(),
            head: Mutex::new(state.clone()),
            store: Mutex::new(CheckpointWriter::new(&state.settled.checkpoint)),
            alarm: Alarm::default(),
            published: ArcSwap::new(state),
            owner: AtomicUsize::new(0),
            failure: OnceLock::new(),
            closed: AtomicBool::new(false),
            directory_locks: Mutex::new(directory_locks),
        }
    }

    /// The state that snapshots see.
    pub fn latest(&self) -> Result<Arc<State>> {
        if self.closed.load(Ordering::Acquire) {
            return Err(Error::Closed);
        }
        Ok(self.published.load_full())
    }

    pub fn lock_head(&self) -> Result<Head<'_>> {
        self.check_not_in_transaction()?;
        let guard = Some(self.head.lock());
        self.owner.store(this_thread(), Ordering::Relaxed);
        let head = Head {
            guard,
            owner: &self.owner,
            hand_over: false,
        };
        self.check_writable().map(|()| head)
    }

    /// Takes the writer lock, first making room if the background has fallen behind.
    pub fn lock_head_with_room(&self) -> Result<Head<'_>> {
        loop {
            let head = self.lock_head()?;
            if !self.limits.is_full(head.state()) {
                return Ok(head);
            }
            self.checkpoint_from(head, None)?;
        }
    }

    /// Makes `state` the head. Without a record to describe it, that takes a checkpoint.
    pub fn commit(
        &self,
        head: &mut Head<'_>,
        mut state: Arc<State>,
        record: Option<&[u8]>,
    ) -> Result<()> {
        let next = Arc::make_mut(&mut state);
        match record {
            Some([]) => {}
            Some(record) => {
                next.log_position = self.or_poison(|| Ok(self.log.append(record)?))?;
                next.backlog.log_bytes += record.len() as u64;
            }
            None => self.commit_by_checkpoint(next)?,
        }
        head.advance(state);
        Ok(())
    }

    /// Waits until `state` is as durable as the options ask, and shows it to snapshots.
    pub fn publish(&self, state: Arc<State>) -> Result<()> {
        let position = state.log_position;
        let persisted = match self.options.durability {
            Durability::PowerLoss => self.log.sync(position),
            Durability::ProcessCrash => self.log.write(position),
            Durability::Close => Ok(()),
        };
        persisted.map_err(|error| self.poison(error.into()))?;
        let mut current = self.published.load();
        while current.serial < state.serial {
            let previous = self.published.compare_and_swap(&current, state.clone());
            if Arc::ptr_eq(&previous, &current) {
                self.alarm.notice(&self.limits, &previous, &state);
                break;
            }
            current = previous;
        }
        Ok(())
    }

    pub fn flush(&self) -> Result<()> {
        self.or_poison(|| Ok(self.log.sync(self.log.end())?))
    }

    pub fn close(&self) -> Result<()> {
        let mut upkeep = self.upkeep.lock();
        let directory_locks = std::mem::take(&mut *self.directory_locks.lock());
        if directory_locks.is_empty() {
            return Ok(());
        }
        upkeep.abandon_rewrite(&self.dir);
        // A failure that matters has poisoned the writer, and is reported below.
        if let Err(error) = upkeep.rewrite_if_quick(self) {
            log::warn!("upkeep failed: {error}");
        }
        let written = self.lock_head().and_then(|mut head| {
            let outcome = self.settle(&mut head, self.log.has_grown());
            self.closed.store(true, Ordering::Release);
            outcome
        });
        self.closed.store(true, Ordering::Release);
        // A `Pending` may outlive the lock on the directory, and must then have nothing to write.
        let last_commit = self.head.lock().log_position;
        let synced = self.log.sync(last_commit).map_err(Error::from);
        written.and(synced).and(self.store.lock().file.close())
    }

    /// Runs a write. If it fails, nothing is known of the files, and no later write is accepted.
    pub fn or_poison<T>(&self, write: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check_writable()?;
        let outcome = catch_panic(write).unwrap_or_else(|message| Err(Error::Panicked { message }));
        outcome.map_err(|error| self.poison(error))
    }

    pub fn poison(&self, error: Error) -> Error {
        if self.failure.set(Arc::new(error.clone())).is_ok() {
            log::error!("writes are refused until the database is reopened: {error}");
        }
        error
    }

    pub fn check_writable(&self) -> Result<()> {
        match self.failure.get() {
            _ if self.closed.load(Ordering::Acquire) => Err(Error::Closed),
            Some(cause) => Err(Error::Poisoned {
                cause: cause.clone(),
            }),
            None => Ok(()),
        }
    }

    pub fn check_not_in_transaction(&self) -> Result<()> {
        if self.owner.load(Ordering::Relaxed) == this_thread() {
            return Err(Error::invalid(
                "this thread already has a transaction open, and would wait for itself",
            ));
        }
        Ok(())
    }
}
