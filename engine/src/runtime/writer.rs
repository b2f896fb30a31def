//! A handle that writes, and the parts that it is made of.
//!
//! There are two current states. The head includes every commit that has a place in the log, and
//! transactions build on it. The published one trails it until those commits are durable, and
//! snapshots see it.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use bitshelf_wal::Dir;
use parking_lot::Mutex;

use super::background::Background;
use super::clock_watch::ClockWatch;
use super::files::Files;
use super::head::{Head, HeadLock};
use super::keeper::Keeper;
use super::life::{self, Life};
use super::published::Published;
use super::recovery::state_if_tidy;
use super::room::lock_on_full_disk;
use super::turn::{Turn, TurnBoard};
use super::upkeep::{Job, Upkeep};
use super::{Patience, Presence, checkpoint, directory, reader};
use crate::blobs::Pace;
use crate::catalog::State;
use crate::{Error, Options, Result};

/// Locks are taken in this order: `upkeep`, the head, the turn, `published`, the page file's writer.
pub struct Writer {
    pub dir: Dir,
    pub options: Options,
    pub life: Life,
    pub head: HeadLock,
    pub published: Published,
    pub board: Arc<TurnBoard>,
    /// Replaced only by a holder of the head and the turn. Empty before the first turn and after closing.
    pub files: ArcSwapOption<Files>,
    pub clock: ClockWatch,
    pub upkeep: Mutex<Upkeep>,
    pub background: Arc<Background>,
    pub keeper: Keeper,
}

impl Writer {
    /// It starts as a reader, so that opening writes nothing and never waits for a transaction. Only
    /// a writer that is alone after a crash takes the turn, to recover at once.
    pub fn open(dir: &Dir, options: &Options, mut presence: Presence) -> Result<Arc<Self>> {
        let (dir, is_alone) = (directory::with_permissions(dir)?, presence.is_alone());
        let (state, can_wait) = match is_alone {
            true => state_if_tidy(&dir, options)?,
            false => (reader::load(&dir, options, None)?, true),
        };
        let (board, background) = (TurnBoard::open(&dir, options)?, Background::new(options));
        let writer = Arc::new(Self {
            options: options.clone(),
            life: Life::new(presence.is_exclusive),
            head: HeadLock::new(Turn::new(&dir, is_alone.then_some(board.count()?))),
            published: Published::new(state, (&dir, options), board.clone(), background.clone()),
            board,
            files: ArcSwapOption::empty(),
            clock: ClockWatch::default(),
            upkeep: Mutex::new(Upkeep::new(&dir)),
            background,
            keeper: Keeper::default(),
            dir,
        });
        if !can_wait {
            let mut head = Head::take(&writer, Patience::default())?;
            (head.take_turn(Patience::default())).map_err(Error::into_cause)?;
            if !presence.is_exclusive {
                // Another process may be alone in the moment between the two locks, and need the turn.
                head.give_back_turn()?;
            }
        }
        if is_alone {
            presence.share()?;
        }
        *writer.life.presence.lock() = Some(presence);
        // Time that passes from here on is known not to be a jump of the clock.
        (writer.clock).read(&writer.latest()?.notes.clock, options.now());
        Ok(writer)
    }

    pub fn close(self: &Arc<Self>) -> Result<()> {
        life::close(self)
    }

    /// The state that snapshots see.
    #[inline]
    pub fn latest(&self) -> Result<Arc<State>> {
        self.life.check_open()?;
        self.published.latest()
    }

    /// Takes the head and the turn, recovering from an earlier failure if need be.
    #[inline(always)]
    pub fn lock(self: &Arc<Self>, patience: Patience<'_>) -> Result<(Head, Arc<Files>)> {
        self.life.check_open()?;
        patience.check_cancelled()?;
        let mut head = Head::take(self, patience)?;
        self.life.check_open()?;
        let files = head.ensure_turn(patience)?;
        Ok((head, files))
    }

    /// Like [`lock`](Self::lock), first making room if checkpoints have fallen behind or the disk is full.
    #[inline(always)]
    pub fn lock_with_room(self: &Arc<Self>, patience: Patience<'_>) -> Result<(Head, Arc<Files>)> {
        let writer = self;
        let job = Job { writer, patience };
        loop {
            let (head, files) = self.lock(patience)?;
            if files.room.is_short() {
                drop(head);
                return lock_on_full_disk(job);
            }
            if !files.limits.is_full(head.state()) {
                return Ok((head, files));
            }
            checkpoint::write_from(job, head, &files, Pace::Plain, None)?;
        }
    }

    /// Waits until `state` is as durable as the options ask, and shows it to snapshots.
    pub fn publish(&self, files: &Files, state: &Arc<State>) -> Result<()> {
        files.persist(state.log_position)?;
        self.published.show(state);
        Ok(())
    }

    /// Makes every commit of this handle durable.
    pub fn flush(self: &Arc<Self>, patience: Patience<'_>) -> Result<()> {
        self.life.check_open()?;
        // Without the turn, commits that are not deferred have all been synced or reported.
        if !self.try_flush()? && self.options.defers_syncs() {
            let (_head, files) = self.lock(patience)?;
            files.use_log(|log| log.sync(log.end()))?;
        }
        self.life.take_loss()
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

    /// Fails if the last write did, and no recovery has succeeded since.
    pub fn check_writable(&self) -> Result<()> {
        self.life.check_open()?;
        match &*self.files.load() {
            Some(files) => files.check(),
            None => {
                (self.life.first_failure.lock().clone()).map_or(Ok(()), |it| Err(it.poisoning()))
            }
        }
    }

    /// Fails if the path no longer leads to the open files. A write to those would succeed, and be
    /// found by nobody. It does not fail if that cannot be told, as for lack of descriptors.
    pub fn check_in_place(&self) -> Result<()> {
        if self.board.is_in(&self.dir).unwrap_or(true) {
            return Ok(());
        }
        let reason = "it has been removed, moved or replaced since it was opened";
        Err(directory::unusable(&self.dir, reason))
    }
}
