//! A commit between its place in the order and the disk.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use super::Writer;
use super::files::Files;
use super::handover::offer_turn;
use crate::catalog::State;
use crate::{Error, Result};

/// A commit that has its place in the order, and may not be durable or visible yet. See
/// [`Transaction::submit`](crate::Transaction::submit).
///
/// Call [`wait`](Self::wait), or `.await` it in any async runtime: a thread of the database then
/// does the waiting, and commits that are awaited together share one sync. Dropping it unawaited
/// waits too, but hides the outcome.
#[must_use = "only waiting says whether the commit is durable"]
pub struct Pending(Stage);

enum Stage {
    Submitted(Submitted),
    Awaited(Arc<Mutex<Outcome>>),
    Finished(Result<()>),
    Done,
}

struct Submitted {
    writer: Arc<Writer>,
    files: Arc<Files>,
    state: Arc<State>,
}

enum Outcome {
    Wanted(Waker),
    Known(Result<()>),
}

/// A commit for the keeper to wait for.
pub struct Awaited(Submitted, Arc<Mutex<Outcome>>);

impl Pending {
    pub(crate) fn new(writer: Arc<Writer>, files: Arc<Files>, state: Arc<State>) -> Self {
        Self(Stage::Submitted(Submitted {
            writer,
            files,
            state,
        }))
    }

    /// Waits at once if the disk is full. A submitted commit holds its state, as a reader does, and
    /// would keep the next deletion from getting room.
    #[inline]
    pub(crate) fn finish_if_room_is_short(self) -> Self {
        match &self.0 {
            Stage::Submitted(commit) if commit.files.room.is_short() => {
                Self(Stage::Finished(self.wait()))
            }
            _ => self,
        }
    }

    /// Returns once the commit, and every one before it, is durable and visible.
    pub fn wait(mut self) -> Result<()> {
        match std::mem::replace(&mut self.0, Stage::Done) {
            Stage::Submitted(commit) => commit.finish(),
            Stage::Finished(outcome) => outcome,
            _ => Err(Error::invalid("this commit has been awaited already")),
        }
    }
}

impl Future for Pending {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let wanted = Outcome::Wanted(context.waker().clone());
        let outcome = match std::mem::replace(&mut self.0, Stage::Done) {
            Stage::Submitted(commit) if commit.writer.life.process.is_current() => {
                let (writer, outcome) = (commit.writer.clone(), Arc::new(Mutex::new(wanted)));
                if let Err(Awaited(commit, _)) =
                    writer.keeper.finish(Awaited(commit, outcome.clone()))
                {
                    return Poll::Ready(commit.finish());
                }
                outcome
            }
            Stage::Awaited(outcome) => {
                let found = std::mem::replace(&mut *outcome.lock(), wanted);
                if let Outcome::Known(result) = found {
                    return Poll::Ready(result);
                }
                outcome
            }
            other => return Poll::Ready(Self(other).wait()),
        };
        self.0 = Stage::Awaited(outcome);
        Poll::Pending
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Stage::Submitted(commit) = &self.0 {
            commit.finish().ok();
        }
    }
}

impl Submitted {
    fn finish(&self) -> Result<()> {
        if !self.writer.life.process.is_current() {
            return Err(Error::Forked);
        }
        let outcome = self.writer.publish(&self.files, &self.state);
        offer_turn(&self.writer);
        outcome
    }
}

impl Awaited {
    pub fn finish(self) {
        let known = Outcome::Known(self.0.finish());
        let found = std::mem::replace(&mut *self.1.lock(), known);
        if let Outcome::Wanted(waker) = found {
            waker.wake();
        }
    }
}
