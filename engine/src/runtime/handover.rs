//! Taking the turn and giving it back, and keeping up with other processes in between.
//!
//! A process that writes alone, or in a burst, keeps the turn from one transaction to the next, and its keeper
//! thread gives it back once it is idle or wanted. Any other, and one that has no
//! keeper, gives it back whenever nothing is under way.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};

use parking_lot::Mutex;

use super::files::Files;
use super::head::Head;
use super::recovery::Recovery;
use super::turn::Predecessor;
use super::{Patience, Writer, reader};
use crate::base::error::catch_panic;
use crate::{Error, Result};

/// No count on the board, in practice.
const NEVER: u64 = u64::MAX - 1;

/// Where a handle stands among the database's writers.
pub struct Standing {
    has_turn: AtomicBool,
    keeps_turn: AtomicBool,
    /// While the board shows this count, no other process has written since the published state.
    current_at: AtomicU64,
    /// The count at which this handle last gave back the turn.
    left_at: AtomicU64,
    /// Held to change the above, and to catch up. It says whether the published state has to be
    /// loaded anew, since a failure may have left it ahead of the files.
    must_reload: Mutex<bool>,
    /// The failure that has cost commits which had returned before they were written.
    loss: Mutex<Option<Error>>,
}

impl Default for Standing {
    fn default() -> Self {
        Self {
            has_turn: AtomicBool::new(false),
            keeps_turn: AtomicBool::new(false),
            current_at: AtomicU64::new(NEVER),
            left_at: AtomicU64::new(NEVER),
            must_reload: Mutex::new(false),
            loss: Mutex::new(None),
        }
    }
}

impl Standing {
    #[inline]
    pub fn has_turn(&self) -> bool {
        self.has_turn.load(Acquire)
    }

    /// Reports a loss once, to the caller who asks for everything to be durable.
    pub fn take_loss(&self) -> Result<()> {
        self.loss
            .lock()
            .take()
            .map_or(Ok(()), |cause| Err(cause.of_unknown_outcome()))
    }
}

impl Writer {
    #[inline]
    pub fn is_published_current(&self) -> bool {
        let standing = &self.standing;
        standing.has_turn()
            || self
                .board
                .count()
                .is_ok_and(|count| count == standing.current_at.load(Acquire))
    }

    /// Whether no other process has had the turn since this one.
    pub fn was_last_to_write(&self) -> bool {
        let left_at = self.standing.left_at.load(Relaxed);
        self.standing.has_turn() || self.board.count().is_ok_and(|count| count == left_at)
    }

    /// Brings the published state up to what other processes have acknowledged.
    #[cold]
    pub fn follow(&self) -> Result<()> {
        let mut must_reload = self.standing.must_reload.lock();
        if self.is_published_current() {
            return Ok(());
        }
        let (count, old) = (self.board.count()?, self.published.load_full());
        let newer = if *must_reload {
            let state = reader::load(&self.dir, &self.options, None)?;
            old.settled.checkpoint.cache.retire();
            Some(state)
        } else {
            reader::catch_up(&self.dir, &self.options, &old)?
        };
        if let Some(mut state) = newer {
            Arc::make_mut(&mut state).sequence = self.next_sequence();
            self.show(&state);
        }
        *must_reload = false;
        if count.is_multiple_of(2) {
            self.standing.current_at.store(count, Release);
        }
        Ok(())
    }

    /// Returns the files, ready for the holder of `head` to write.
    #[inline]
    pub fn ensure_turn(
        self: &Arc<Self>,
        head: &mut Head,
        patience: Patience<'_>,
    ) -> Result<Arc<Files>> {
        self.keeper.note_use();
        if head.turn.is_held() {
            let files = self
                .files
                .load_full()
                .filter(|files| files.failure().is_none());
            if let Some(files) =
                files.filter(|_| self.is_exclusive || !head.turn.is_owed(&self.board))
            {
                return Ok(files);
            }
            // A failure in this is met again below, as a recovery.
            self.give_back_turn(head).ok();
        }
        self.ask_for_turn(head, patience)
    }

    #[cold]
    fn ask_for_turn(
        self: &Arc<Self>,
        head: &mut Head,
        patience: Patience<'_>,
    ) -> Result<Arc<Files>> {
        head.turn.note_request();
        self.replay_ahead();
        let had_failed = self.check_writable().is_err();
        self.take_turn(head, patience, false)
            .map_err(|error| match error {
                Error::Busy { .. } | Error::Cancelled => error,
                _ if had_failed => error.poisoning(),
                _ => error.into_cause(),
            })
    }

    /// What can be replayed without the turn should keep no one else waiting.
    fn replay_ahead(&self) {
        if !self.is_published_current() && !*self.standing.must_reload.lock() {
            self.follow().ok();
        }
    }

    pub fn take_first_turn_alone(self: &Arc<Self>, head: &mut Head) -> Result<()> {
        self.take_turn(head, Patience::default(), true)
            .map(drop)
            .map_err(Error::into_cause)
    }

    fn take_turn(
        self: &Arc<Self>,
        head: &mut Head,
        patience: Patience<'_>,
        is_alone: bool,
    ) -> Result<Arc<Files>> {
        if !head.turn.wait(
            &self.board,
            patience.or_timeout(self.options.lock_timeout),
            || self.replay_ahead(),
        )? {
            return Err(self.board.busy(&self.dir));
        }
        let standing = &self.standing;
        let mut must_reload = standing.must_reload.lock();
        let mut begin = || {
            let (before, after, predecessor) = head.turn.announce(&self.board, is_alone)?;
            // If snapshots are up to date, they need not wait for a recovery.
            standing
                .current_at
                .compare_exchange(before, after, Release, Relaxed)
                .ok();
            let old = self.files.load_full();
            let files = match old.as_ref().filter(|files| files.failure().is_none()) {
                Some(files) if predecessor == Predecessor::ThisHandle => {
                    files.log.take_back();
                    head.set_state(Some(self.published.load_full()));
                    files.clone()
                }
                sound => Recovery {
                    writer: self,
                    old: old.as_ref(),
                    is_orderly: sound.is_some() && predecessor == Predecessor::Orderly,
                    is_alone,
                    must_reload: *must_reload,
                }
                .run(head)?,
            };
            if !self.options.defers_syncs() {
                head.turn.hide_unsynced_commits()?;
            }
            standing.current_at.store(after, Release);
            Ok(files)
        };
        let outcome =
            catch_panic(&mut begin).unwrap_or_else(|message| Err(Error::Panicked { message }));
        match &outcome {
            Ok(_) => {
                // Giving back the turn takes a sync, which would undo the gain of deferring them.
                let is_worth_keeping = self.options.defers_syncs()
                    || head.turn.is_in_burst()
                    || !head.turn.has_company();
                let keeps_turn = self.is_exclusive || (self.options.background && is_worth_keeping);
                standing.keeps_turn.store(keeps_turn, Relaxed);
                standing.has_turn.store(true, Release);
                *must_reload = false;
                self.keeper.wake();
            }
            Err(error) => {
                if let Some(files) = &*self.files.load() {
                    files.fail(error);
                    files.log.let_go().ok();
                }
                head.set_state(None);
                head.turn.release(&self.board, false);
                self.background.wake();
            }
        }
        outcome
    }

    /// Finishes what is under way, and lets other processes write. If that fails, they recover.
    pub fn give_back_turn(&self, head: &mut Head) -> Result<()> {
        let Some(files) = self.files.load_full().filter(|_| head.turn.is_held()) else {
            return Ok(());
        };
        drop(files.pages.lock());
        head.thaw();
        // No thread could sync them later without the turn, and the keeper has promised to.
        let must_sync = self.options.defers_syncs() && self.options.background;
        let synced = files.use_log(|log| {
            if must_sync {
                log.sync(log.end())
            } else {
                Ok(())
            }
        });
        let published = synced.and_then(|()| self.publish(&files, head.state()));
        let outcome = published.and(files.use_log(|log| log.let_go()));

        let standing = &self.standing;
        let mut must_reload = standing.must_reload.lock();
        if let Some(cause) = files.failure() {
            *must_reload = true;
            if self.options.defers_syncs() && head.state().log_position > files.log.written() {
                log::error!("commits that had not been written yet may be lost: {cause}");
                *standing.loss.lock() = Some(cause.clone());
            }
            self.background.wake();
        }
        // The head is of no use without the turn, and would keep old pages from being reused.
        head.set_state(None);
        standing.has_turn.store(false, SeqCst);
        let count = head
            .turn
            .release(&self.board, files.failure().is_none())
            .unwrap_or(NEVER);
        standing.current_at.store(count, Release);
        standing.left_at.store(count, Relaxed);
        outcome
    }

    /// Gives back the turn if this handle does not keep it, and nothing is under way. Whoever ends
    /// something calls this afterwards, so the last of them finds nothing.
    #[inline]
    pub fn offer_turn(self: &Arc<Self>) {
        while !self.standing.keeps_turn.load(Relaxed) && self.standing.has_turn() {
            fence(SeqCst);
            let Some(mut head) = Head::try_take(self) else {
                return;
            };
            head.offers_turn = false;
            if !head.turn.is_held() {
                return;
            }
            let sequence = head.state().sequence;
            if self.is_idle_at(sequence) {
                self.give_back_turn(&mut head).ok();
                return;
            }
            drop(head);
            fence(SeqCst);
            // Something may have ended just now, and found the head taken by this very call.
            if !self.is_idle_at(sequence) {
                return;
            }
        }
    }

    fn is_idle_at(&self, head_sequence: u64) -> bool {
        self.files.load().as_ref().is_none_or(|files| {
            let is_settled =
                files.failure().is_some() || self.published.load().sequence >= head_sequence;
            is_settled && !files.pages.is_locked()
        })
    }
}
