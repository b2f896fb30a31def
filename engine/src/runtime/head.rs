//! The head: the newest state, and the lock that lets one thread at a time build on it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::baton::Baton;
use super::files::Files;
use super::handover::offer_turn;
use super::room::Claim;
use super::turn::Turn;
use super::{Patience, Writer};
use crate::base::time::Millis;
use crate::catalog::State;
use crate::{Error, Result};

/// The head goes straight to a waiting thread after this many commits, or after so much work.
const COMMITS_IN_A_ROW: u64 = 64;
const NANOS_IN_A_ROW: u64 = 100_000;
/// How often a waiting thread looks whether it has been cancelled.
const CANCEL_INTERVAL: Duration = Duration::from_millis(20);
/// Added to the holder's thread once it may have passed the head to another thread.
const MAY_HAVE_MOVED: usize = 1;

pub struct HeadLock {
    baton: Baton<Guarded>,
    /// Identifies the thread that took the head.
    holder: AtomicUsize,
}

pub struct Guarded {
    /// Present while this process has the turn.
    state: Option<Arc<State>>,
    pub turn: Turn,
    /// Whether this handle has committed a change, which begins its epoch.
    pub has_epoch: bool,
    /// When a transaction last checked that the directory is still there.
    pub checked_at: Millis,
}

/// How a commit becomes durable.
pub enum Commit<'a> {
    /// By this record in the log.
    Logged(&'a [u8]),
    /// By a checkpoint, since no record describes it.
    ByCheckpoint,
    /// It need not, since it changes only how bits are arranged.
    InMemory,
}

/// The right to use the head. Dropping it may give back the turn as well.
pub struct Head {
    /// Taken only when this is dropped.
    guarded: Option<Box<Guarded>>,
    pub writer: Arc<Writer>,
    goes_to_waiter: bool,
    pub offers_turn: bool,
}

impl HeadLock {
    pub fn new(turn: Turn) -> Self {
        Self {
            baton: Baton::new(Guarded {
                state: None,
                turn,
                has_epoch: false,
                checked_at: 0,
            }),
            holder: AtomicUsize::new(0),
        }
    }

    /// Limits a wait that depends on the head, so that no thread waits for itself without end.
    pub fn patience_of_this_thread<'a>(
        &self,
        patience: Patience<'a>,
        timeout: Duration,
    ) -> Result<Patience<'a>> {
        match self.holder.load(Relaxed).wrapping_sub(this_thread()) {
            0 => Err(Error::invalid(
                "this thread already has a transaction open, and would wait for itself",
            )),
            MAY_HAVE_MOVED => Ok(patience.or_timeout(timeout)),
            _ => Ok(patience),
        }
    }
}

impl Head {
    /// Takes the head if it is free. The process may not have the turn.
    #[inline]
    pub fn try_take(writer: &Arc<Writer>) -> Option<Self> {
        Some(Self::holding(writer, writer.head.baton.try_take()?))
    }

    /// Waits for the head. The process may not have the turn.
    #[inline]
    pub fn take(writer: &Arc<Writer>, patience: Patience<'_>) -> Result<Self> {
        Self::try_take(writer).map_or_else(|| Self::wait(writer, patience), Ok)
    }

    fn wait(writer: &Arc<Writer>, patience: Patience<'_>) -> Result<Self> {
        let patience = writer
            .head
            .patience_of_this_thread(patience, writer.options.lock_timeout)?;
        loop {
            let next_look = patience.cancel.map(|_| Instant::now() + CANCEL_INTERVAL);
            let until = next_look.into_iter().chain(patience.deadline).min();
            if let Some(guarded) = writer.head.baton.take(until) {
                return Ok(Self::holding(writer, guarded));
            }
            patience.check_cancelled()?;
            if patience.has_run_out() {
                return Err(writer.board.busy(&writer.dir));
            }
        }
    }

    #[inline]
    fn holding(writer: &Arc<Writer>, guarded: Box<Guarded>) -> Self {
        writer.head.holder.store(this_thread(), Relaxed);
        Self {
            guarded: Some(guarded),
            writer: writer.clone(),
            goes_to_waiter: false,
            offers_turn: true,
        }
    }

    /// Says that it may go on in another thread than the one that took it.
    pub fn allow_moving(&self) {
        self.writer.head.holder.fetch_or(MAY_HAVE_MOVED, Relaxed);
    }

    /// The state with every commit that has a place in the log. The process must have the turn.
    #[inline]
    pub fn state(&self) -> &Arc<State> {
        self.state.as_ref().expect("the process has the turn")
    }

    /// For when the turn is taken or given back.
    pub fn set_state(&mut self, state: Option<Arc<State>>) {
        self.state = state;
    }

    /// Makes a transaction's `state` the newest. One that the disk has no room to log, or to write
    /// later, is written by a checkpoint now: then it either fits or fails whole.
    pub fn commit(
        &mut self,
        files: &Files,
        mut state: Arc<State>,
        how: Commit<'_>,
        claim: Claim,
    ) -> Result<()> {
        let next = Arc::make_mut(&mut state);
        files.check()?;
        let is_accepted = match how {
            Commit::ByCheckpoint => false,
            Commit::InMemory => files.room.cover(next)?,
            Commit::Logged(record) => files.room.cover(next)? && files.log_commit(next, record)?,
        };
        if !is_accepted {
            let floor = files.room.floor_for(next, claim)?;
            files.commit_by_checkpoint(next, floor)?;
            if files.room.is_short() {
                // The reserve is given up in pieces, and another program would take what is left of the last.
                files.room.settle(next).ok();
            }
        }
        self.advance(state);
        if self.writer.options.defers_syncs() {
            self.writer.keeper.sync_later();
        }
        Ok(())
    }

    /// Makes `state` the newest.
    pub fn advance(&mut self, mut state: Arc<State>) {
        let sequence = self.writer.published.next_sequence();
        let before = self
            .state
            .as_ref()
            .map_or(0, |old| old.backlog.replay_nanos);
        let work = state.backlog.replay_nanos.abs_diff(before);
        self.goes_to_waiter = sequence.is_multiple_of(COMMITS_IN_A_ROW) || work > NANOS_IN_A_ROW;
        Arc::make_mut(&mut state).sequence = sequence;
        state
            .settled
            .checkpoint
            .cache
            .reserve(state.unwritten_bytes());
        self.state = Some(state);
    }

    /// Lets go of the changes that a finished checkpoint holds.
    pub fn thaw(&mut self) {
        if self.state().settled.frozen.is_some() {
            let mut state = State::clone(self.state());
            state.thaw();
            self.advance(Arc::new(state));
        }
    }
}

impl Deref for Head {
    type Target = Guarded;

    fn deref(&self) -> &Guarded {
        self.guarded.as_ref().expect("held until dropped")
    }
}

impl DerefMut for Head {
    fn deref_mut(&mut self) -> &mut Guarded {
        self.guarded.as_mut().expect("held until dropped")
    }
}

impl Drop for Head {
    fn drop(&mut self) {
        let guarded = self.guarded.take().expect("held until dropped");
        if !self.writer.life.process.is_current() {
            return std::mem::forget(guarded);
        }
        self.writer.head.holder.store(0, Relaxed);
        self.writer
            .head
            .baton
            .put_back(guarded, self.goes_to_waiter);
        if self.offers_turn {
            offer_turn(&self.writer);
        }
    }
}

/// An even number that no other running thread has.
fn this_thread() -> usize {
    thread_local!(static PLACE: u16 = const { 0 });
    PLACE.with(|place| std::ptr::from_ref(place).addr())
}
