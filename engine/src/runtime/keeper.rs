//! The keeper: a thread for the short jobs that must not wait behind a checkpoint or a transaction.
//!
//! It syncs for commits that are awaited or that have deferred their sync, and it gives back the
//! turn when a burst of writes has ended. With none of these at hand it sleeps until it is woken.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Writer;
use super::handover::offer_turn;
use super::pending::Awaited;
use super::worker::Worker;
use crate::Result;

/// A burst has ended once a whole such interval has passed without a transaction.
const IDLE: Duration = Duration::from_millis(10);
/// The same where giving back the turn takes a sync, and no other process has written lately.
const PATIENT_IDLE: Duration = Duration::from_millis(100);
/// The longest that a deferred sync is put off.
const SYNC_DELAY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Keeper {
    worker: Worker,
    /// Present while the thread runs.
    awaited: Mutex<Option<Vec<Awaited>>>,
    keeps_turn: AtomicBool,
    is_patient: AtomicBool,
    /// Whether a transaction has begun since the thread last looked.
    was_used: AtomicBool,
    owes_sync: AtomicBool,
}

impl Keeper {
    pub fn start(writer: &Arc<Writer>) -> Result<()> {
        let (keeper, own) = (&writer.keeper, writer.clone());
        (keeper.worker).start("bitshelf-keeper", &writer.dir, move || run(&own))?;
        *keeper.awaited.lock() = Some(Vec::new());
        Ok(())
    }

    pub fn stop(&self) {
        self.worker.stop();
    }

    /// Has the thread wait for a commit, or gives it back if there is no thread.
    pub fn finish(&self, commit: Awaited) -> Result<(), Awaited> {
        match &mut *self.awaited.lock() {
            Some(awaited) => awaited.push(commit),
            None => return Err(commit),
        }
        self.worker.wake();
        Ok(())
    }

    /// Has the thread sync a commit that is in the log already.
    #[inline]
    pub fn sync_later(&self) {
        if !self.owes_sync.load(Relaxed) {
            self.owes_sync.store(true, Relaxed);
            self.worker.wake();
        }
    }

    pub fn keep_turn(&self, is_patient: bool) {
        self.is_patient.store(is_patient, Relaxed);
        self.keeps_turn.store(true, Relaxed);
        self.worker.wake();
    }

    pub fn stop_keeping_turn(&self) {
        self.keeps_turn.store(false, Relaxed);
    }

    #[inline]
    pub fn keeps_turn(&self) -> bool {
        self.keeps_turn.load(Relaxed)
    }

    /// Notes that the burst goes on, and says whether the turn is being kept for it.
    #[inline]
    pub fn note_use(&self) -> bool {
        self.was_used.store(true, Relaxed);
        self.keeps_turn()
    }
}

fn run(writer: &Arc<Writer>) {
    let keeper = &writer.keeper;
    let (mut sync_at, mut look_at) = (None, None);
    while (keeper.worker).sleep_until(sync_at.into_iter().chain(look_at).min()) {
        let awaited = keeper.awaited.lock().as_mut().map(std::mem::take);
        // The sync of the latest covers the others.
        (awaited.into_iter().flatten().rev()).for_each(Awaited::finish);

        let now = Instant::now();
        if sync_at.take_if(|at| *at <= now).is_some() {
            // The log's lock orders the two: a commit that this sync misses finds the flag cleared.
            keeper.owes_sync.store(false, Relaxed);
            // A failure is remembered, and reported by the next write.
            writer.try_flush().ok();
        }
        if look_at.take_if(|at| *at <= now).is_some() && end_burst_if_idle(writer) {
            look_at = Some(now + IDLE);
        }

        if keeper.owes_sync.load(Relaxed) {
            sync_at.get_or_insert(now + SYNC_DELAY);
        }
        if keeper.keeps_turn() {
            let is_patient = keeper.is_patient.load(Relaxed);
            look_at.get_or_insert(now + if is_patient { PATIENT_IDLE } else { IDLE });
        }
    }
    let awaited = keeper.awaited.lock().take();
    awaited.into_iter().flatten().for_each(Awaited::finish);
}

/// If a transaction or a checkpoint is still under way, its own thread gives back the turn in the
/// end. One that ends at this very moment may not know that yet, so this then asks for a second look.
fn end_burst_if_idle(writer: &Arc<Writer>) -> bool {
    let keeper = &writer.keeper;
    if keeper.was_used.swap(false, Relaxed) && keeper.keeps_turn() {
        return false;
    }
    let was_keeping = keeper.keeps_turn.swap(false, Relaxed);
    offer_turn(writer);
    was_keeping && writer.published.has_turn()
}
