//! A handle that writes: its commits, and making them visible.
//!
//! There are two current states. The head includes every commit that has a place in the log, and
//! transactions build on it. The published one trails it until those commits are durable, and
//! snapshots see it. While another process has the turn, the published state follows that
//! process's commits as a reader's would.
//!
//! The rest of [`Writer`] is in `handover`, `checkpoint` and `close`, and its two threads are in
//! `background` and `keeper`.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

use arc_swap::{ArcSwap, ArcSwapOption};
use bitshelf_wal::{Dir, Process};
use parking_lot::Mutex;

use super::background::Background;
use super::files::Files;
use super::handover::Standing;
use super::head::{Head, HeadLock};
use super::keeper::Keeper;
use super::limits::Limits;
use super::turn::{Turn, TurnBoard};
use super::upkeep::Upkeep;
use super::{Patience, Presence, directory, reader};
use crate::base::clock::Clock;
use crate::base::time::Millis;
use crate::blobs::{Pace, PageFile};
use crate::catalog::{Cache, Checkpoint, State};
use crate::{Error, Options, Result};

/// Locks are taken in this order: `upkeep`, the head, the turn, `standing`, the page file's writer.
pub struct Writer {
    pub dir: Dir,
    pub options: Options,
    pub limits: Limits,
    pub process: Process,
    /// Given up on closing.
    pub presence: Mutex<Option<Presence>>,
    pub is_exclusive: bool,
    pub upkeep: Mutex<Upkeep>,
    pub head: HeadLock,
    pub board: TurnBoard,
    pub standing: Standing,
    /// Replaced only by a holder of the head and the turn. Empty before the first turn and after closing.
    pub files: ArcSwapOption<Files>,
    pub published: ArcSwap<State>,
    pub background: Background,
    pub keeper: Keeper,
    pub is_closed: AtomicBool,
    /// Whether it has committed a change, which begins its epoch.
    pub has_epoch: AtomicBool,
    last_sequence: AtomicU64,
    /// The clock as last stored, and the same with this process's later readings.
    clock: Mutex<(Clock, Clock)>,
}

/// How a commit becomes durable.
pub enum Commit<'a> {
    /// By this record in the log.
    Logged(&'a [u8]),
    /// By a checkpoint, since no record describes it.
    ByCheckpoint,
    /// It need not: the log describes it already, or it changes only how bits are arranged.
    InMemory,
}

impl Writer {
    /// A writer that is alone recovers the files at once. One that joins others starts as a reader,
    /// so that opening never waits for a transaction.
    pub fn open(dir: &Dir, options: &Options, mut presence: Presence) -> Result<Arc<Self>> {
        let (dir, is_alone) = (directory::with_permissions(dir)?, presence.is_alone());
        let state = if is_alone {
            let blobs = PageFile::current(&dir, None)?.read()?;
            Arc::new(State::new(Checkpoint::read(
                blobs,
                Cache::new(options.cache_size),
            )?))
        } else {
            reader::load(&dir, options, None)?
        };
        let writer = Arc::new(Self {
            options: options.clone(),
            limits: Limits::new(options.cache_size),
            process: Process::current(),
            presence: Mutex::default(),
            is_exclusive: presence.is_exclusive,
            upkeep: Mutex::new(Upkeep::new(&dir)),
            head: HeadLock::new(Turn::new(&dir)),
            board: TurnBoard::open(&dir)?,
            standing: Standing::default(),
            files: ArcSwapOption::empty(),
            published: ArcSwap::new(state),
            background: Background::default(),
            keeper: Keeper::default(),
            is_closed: AtomicBool::new(false),
            has_epoch: AtomicBool::new(false),
            last_sequence: AtomicU64::new(0),
            clock: Mutex::default(),
            dir,
        });
        if is_alone {
            let mut head = Head::take(&writer, Patience::default())?;
            writer.take_first_turn_alone(&mut head)?;
            if !writer.is_exclusive {
                // Another process may be alone in the moment between the two locks, and need the turn.
                writer.give_back_turn(&mut head)?;
                presence.share()?;
            }
        }
        *writer.presence.lock() = Some(presence);
        Ok(writer)
    }

    /// The state that snapshots see.
    #[inline]
    pub fn latest(&self) -> Result<Arc<State>> {
        self.check_open()?;
        if !self.is_published_current() {
            self.follow()?;
        }
        Ok(self.published.load_full())
    }

    /// Takes the head and the turn, recovering from an earlier failure if need be.
    #[inline(always)]
    pub fn lock(self: &Arc<Self>, patience: Patience<'_>) -> Result<(Head, Arc<Files>)> {
        self.check_open()?;
        patience.check_cancelled()?;
        let mut head = Head::take(self, patience)?;
        self.check_open()?;
        let files = self.ensure_turn(&mut head, patience)?;
        Ok((head, files))
    }

    /// Like [`lock`](Self::lock), first making room if the background has fallen behind.
    #[inline(always)]
    pub fn lock_with_room(self: &Arc<Self>, patience: Patience<'_>) -> Result<(Head, Arc<Files>)> {
        loop {
            let (head, files) = self.lock(patience)?;
            if !self.limits.is_full(head.state()) {
                return Ok((head, files));
            }
            self.checkpoint_from(head, &files, Pace::Plain, None, patience)?;
        }
    }

    /// Makes `state` the head.
    pub fn commit(
        &self,
        head: &mut Head,
        files: &Files,
        mut state: Arc<State>,
        how: Commit<'_>,
    ) -> Result<()> {
        let next = Arc::make_mut(&mut state);
        match how {
            Commit::InMemory => files.check()?,
            Commit::Logged(record) => {
                next.log_position = files.write(|| Ok(files.log.append(record)?))?;
                next.backlog.log_bytes += record.len() as u64;
            }
            Commit::ByCheckpoint => files.commit_by_checkpoint(next)?,
        }
        head.advance(state);
        Ok(())
    }

    /// Waits until `state` is as durable as the options ask, and shows it to snapshots.
    pub fn publish(&self, files: &Files, state: &Arc<State>) -> Result<()> {
        files.persist(state.log_position)?;
        self.show(state);
        Ok(())
    }

    /// Shows `state` to snapshots, unless they see a later one.
    pub fn show(&self, state: &Arc<State>) {
        let mut current = self.published.load();
        while current.sequence < state.sequence {
            let previous = self.published.compare_and_swap(&current, state.clone());
            if Arc::ptr_eq(&previous, &current) {
                return self.background.notice(&self.limits, &previous, state);
            }
            current = previous;
        }
    }

    /// Makes every commit of this handle durable.
    pub fn flush(self: &Arc<Self>, patience: Patience<'_>) -> Result<()> {
        self.check_open()?;
        // Without the turn, commits that are not deferred have all been synced or reported.
        if !self.try_flush()? && self.options.defers_syncs() {
            let (_head, files) = self.lock(patience)?;
            files.use_log(|log| log.sync(log.end()))?;
        }
        self.standing.take_loss()
    }

    /// Does the same without the head, so that a long transaction does not hold it up. Returns
    /// `false` if it takes the turn, which this process does not have.
    pub fn try_flush(&self) -> Result<bool> {
        match &*self.files.load() {
            Some(files) if files.failure().is_some() => Ok(files.log.try_sync().unwrap_or(false)),
            Some(files) => files.use_log(|log| log.try_sync()),
            None => Ok(true),
        }
    }

    /// The clock that `state` has stored, after all of this process's readings up to `now`.
    #[inline]
    pub fn read_clock(&self, state: &State, now: Millis) -> Clock {
        let (stored, own) = &mut *self.clock.lock();
        if *stored != state.notes.clock {
            (*stored, *own) = (state.notes.clock, state.notes.clock);
        }
        own.read(now);
        *own
    }

    pub fn next_sequence(&self) -> u64 {
        self.last_sequence.fetch_add(1, Relaxed) + 1
    }

    /// Fails if the last write did, and no recovery has succeeded since.
    pub fn check_writable(&self) -> Result<()> {
        self.check_open()?;
        self.files
            .load()
            .as_ref()
            .map_or(Ok(()), |files| files.check())
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        if !self.process.is_current() {
            Err(Error::Forked)
        } else if self.is_closed.load(Acquire) {
            Err(Error::Closed)
        } else {
            Ok(())
        }
    }
}
