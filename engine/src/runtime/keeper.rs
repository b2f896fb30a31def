//! The keeper: a thread for the short jobs that must not wait behind a checkpoint or a transaction.
//!
//! It syncs for commits that are awaited or that have deferred their sync, and it gives back the
//! turn once this process is idle or another wants it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Writer;
use super::head::Head;
use super::pending::Awaited;
use super::worker::Worker;
use crate::Result;

/// How often it looks for a waiting process, while this one has the turn.
const TICK: Duration = Duration::from_millis(10);
/// A process that has not written for this long gives back the turn.
const IDLE: Duration = Duration::from_millis(100);
const SYNC_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Keeper {
    worker: Worker,
    /// Present while the thread runs.
    awaited: Mutex<Option<Vec<Awaited>>>,
    was_used: AtomicBool,
    is_ticking: AtomicBool,
}

impl Keeper {
    /// Has the thread wait for a commit, or gives it back if there is no thread.
    pub fn finish(&self, commit: Awaited) -> Result<(), Awaited> {
        match &mut *self.awaited.lock() {
            Some(awaited) => awaited.push(commit),
            None => return Err(commit),
        }
        self.worker.wake();
        Ok(())
    }

    #[inline]
    pub fn note_use(&self) {
        self.was_used.store(true, Relaxed);
    }

    /// For when the process has taken the turn.
    pub fn wake(&self) {
        if !self.is_ticking.swap(true, Relaxed) {
            self.worker.wake();
        }
    }

    pub fn stop(&self) {
        self.worker.stop();
    }
}

impl Writer {
    pub fn start_keeper(self: &Arc<Self>) -> Result<()> {
        let writer = self.clone();
        self.keeper
            .worker
            .start("bitshelf-keeper", &self.dir, move || writer.keep())?;
        *self.keeper.awaited.lock() = Some(Vec::new());
        Ok(())
    }

    fn keep(self: &Arc<Self>) {
        let keeper = &self.keeper;
        let (mut used, mut synced, mut pause) = (Instant::now(), Instant::now(), TICK);
        while keeper.worker.sleep(pause) {
            let awaited = keeper.awaited.lock().as_mut().map(std::mem::take);
            // The sync of the latest covers the others.
            awaited
                .into_iter()
                .flatten()
                .rev()
                .for_each(Awaited::finish);
            if self.options.defers_syncs() && synced.elapsed() >= SYNC_INTERVAL {
                synced = Instant::now();
                // A failure is remembered, and reported by the next write.
                self.try_flush().ok();
            }
            if keeper.was_used.swap(false, Relaxed) {
                used = Instant::now();
            }
            pause = if self.is_exclusive {
                SYNC_INTERVAL
            } else {
                self.tend_turn(used.elapsed() >= IDLE)
            };
        }
        let awaited = keeper.awaited.lock().take();
        awaited.into_iter().flatten().for_each(Awaited::finish);
    }

    /// Gives back the turn if it is time to, and returns how long to sleep.
    fn tend_turn(self: &Arc<Self>, is_idle: bool) -> Duration {
        if !is_idle && self.board.waiter().is_none() {
            return TICK;
        }
        // A thread that has the head gives back the turn itself, before its next transaction.
        let Some(mut head) = Head::try_take(self) else {
            return TICK;
        };
        let is_checkpointing = self
            .files
            .load()
            .as_ref()
            .is_some_and(|files| files.pages.is_locked());
        if !is_checkpointing && (is_idle || head.turn.is_owed(&self.board)) {
            self.give_back_turn(&mut head).ok();
        }
        if head.turn.is_held() || !is_idle {
            return TICK;
        }
        // The turn is taken only with the head, so this cannot miss the call to wake.
        self.keeper.is_ticking.store(false, Relaxed);
        Duration::from_hours(1)
    }
}
