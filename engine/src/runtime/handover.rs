//! Taking the turn and giving it back.
//!
//! A process gives back the turn whenever nothing is under way, so an idle one holds up no other and
//! needs no thread. Only in a burst of writes, or with syncs deferred, does its keeper hold on to the
//! turn from one transaction to the next.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use super::files::Files;
use super::head::Head;
use super::published::Follower;
use super::recovery::Recovery;
use super::turn::Predecessor;
use super::{Patience, Writer};
use crate::base::error::catch_panic;
use crate::{Error, Result};

impl Head {
    /// Returns the files, ready for the holder of the head to write.
    #[inline]
    pub fn ensure_turn(&mut self, patience: Patience<'_>) -> Result<Arc<Files>> {
        if self.turn.is_held() {
            let writer = &*self.writer;
            let may_go_on = |files: &Arc<Files>| {
                files.failure().is_none()
                    && (writer.life.is_exclusive || !self.turn.is_owed(&writer.board))
            };
            if let Some(files) = writer.files.load_full().filter(may_go_on) {
                if !writer.keeper.note_use() {
                    // Transactions that overlap are a burst too.
                    self.keep_turn_if(!self.turn.has_company());
                }
                return Ok(files);
            }
            // A failure in this is met again below, as a recovery.
            self.give_back_turn().ok();
        }
        self.ask_for_turn(patience)
    }

    #[cold]
    fn ask_for_turn(&mut self, patience: Patience<'_>) -> Result<Arc<Files>> {
        let is_in_burst = self.turn.was_just_released();
        self.writer.published.replay_ahead();
        let had_failed = self.writer.check_writable().is_err();
        let files = self.take_turn(patience).map_err(|error| match error {
            Error::Busy { .. } | Error::Cancelled => error,
            _ if had_failed => error.poisoning(),
            _ => error.into_cause(),
        })?;
        self.keep_turn_if(is_in_burst);
        Ok(files)
    }

    #[inline]
    fn keep_turn_if(&self, is_in_burst: bool) {
        let Writer { options, life, .. } = &*self.writer;
        // With syncs deferred, giving back the turn takes one, which would undo their gain.
        if (is_in_burst || options.defers_syncs()) && options.background && !life.is_exclusive {
            let is_patient = options.defers_syncs() && !self.turn.has_company();
            self.writer.keeper.keep_turn(is_patient);
        }
    }

    pub fn take_turn(&mut self, patience: Patience<'_>) -> Result<Arc<Files>> {
        let writer = self.writer.clone();
        let (board, published) = (&writer.board, &writer.published);
        let patience = patience.or_timeout(writer.options.lock_timeout);
        if !(self.turn).wait(board, patience, || published.replay_ahead())? {
            return Err(board.busy(&writer.dir));
        }
        let mut follower = published.stop_following();
        let outcome = catch_panic(|| self.begin_turn(&writer, &mut follower))
            .unwrap_or_else(|message| Err(Error::Panicked { message }));
        if let Err(error) = &outcome {
            if let Some(files) = &*writer.files.load() {
                files.fail(error);
                files.log.let_go().ok();
            } else {
                *writer.life.first_failure.lock() = Some(error.clone());
            }
            self.set_state(None);
            self.turn.release(board, false);
            writer.background.wake();
        }
        outcome
    }

    /// The caller has just locked the turn.
    fn begin_turn(&mut self, writer: &Arc<Writer>, follower: &mut Follower) -> Result<Arc<Files>> {
        let (before, after, predecessor) = self.turn.announce(&writer.board)?;
        writer.published.note_announcement(before, after);
        let old = writer.files.load_full();
        let files = match old.as_ref().filter(|files| files.failure().is_none()) {
            Some(files) if predecessor == Predecessor::ThisHandle => {
                files.log.take_back();
                self.set_state(Some(writer.published.state.load_full()));
                files.clone()
            }
            sound => Recovery {
                writer,
                old: old.as_ref(),
                is_orderly: sound.is_some() && predecessor == Predecessor::Orderly,
                is_alone: predecessor == Predecessor::Nobody,
                must_reload: follower.must_reload,
            }
            .run(self)?,
        };
        if !writer.options.defers_syncs() {
            self.turn.hide_unsynced_commits()?;
        }
        writer.published.note_turn_taken(follower, after);
        if predecessor != Predecessor::ThisHandle {
            writer.background.notice_takeover(self.state());
        }
        Ok(files)
    }

    /// Finishes what is under way, and lets other processes write. If that fails, they recover.
    pub fn give_back_turn(&mut self) -> Result<()> {
        let writer = self.writer.clone();
        let Some(files) = writer.files.load_full().filter(|_| self.turn.is_held()) else {
            return Ok(());
        };
        drop(files.pages.lock());
        self.thaw();
        // No thread could sync them later without the turn, and the keeper has promised to.
        let synced = match writer.options.defers_syncs() && writer.options.background {
            true => files.use_log(|log| log.sync(log.end())),
            false => Ok(()),
        };
        let published = synced.and_then(|()| writer.publish(&files, self.state()));
        let outcome = published.and(files.use_log(|log| log.let_go()));

        let failure = files.failure();
        if let Some(cause) = failure {
            if writer.options.defers_syncs() && self.state().log_position > files.log.written() {
                writer.life.note_loss(cause);
            }
            writer.background.wake();
        }
        // The head is of no use without the turn, and would keep old pages from being reused.
        self.set_state(None);
        writer.keeper.stop_keeping_turn();
        let release = || self.turn.release(&writer.board, failure.is_none());
        (writer.published).note_turn_given_back(failure.is_some(), release);
        outcome
    }
}

/// Gives back the turn if this handle does not keep it, and nothing is under way. Whoever ends
/// something calls this afterwards, so the last of them finds nothing.
#[inline]
pub fn offer_turn(writer: &Arc<Writer>) {
    while !writer.keeper.keeps_turn() && !writer.life.is_exclusive && writer.published.has_turn() {
        fence(SeqCst);
        let Some(mut head) = Head::try_take(writer) else {
            return;
        };
        head.offers_turn = false;
        if !head.turn.is_held() {
            return;
        }
        let sequence = head.state().sequence;
        if is_idle_at(writer, sequence) {
            head.give_back_turn().ok();
            return;
        }
        drop(head);
        fence(SeqCst);
        // Something may have ended just now, and found the head taken by this very call.
        if !is_idle_at(writer, sequence) {
            return;
        }
    }
}

fn is_idle_at(writer: &Writer, head_sequence: u64) -> bool {
    writer.files.load().as_ref().is_none_or(|files| {
        let is_settled =
            files.failure().is_some() || writer.published.state.load().sequence >= head_sequence;
        is_settled && !files.pages.is_locked()
    })
}
