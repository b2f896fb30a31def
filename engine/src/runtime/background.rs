//! The background thread: it decides when checkpoints, upkeep and recovery happen, and paces them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::limits::Limits;
use super::upkeep::{Activity, Job, Phase};
use super::worker::Worker;
use super::{Patience, Writer};
use crate::base::error::catch_panic;
use crate::catalog::State;
use crate::{Error, Result};

/// How often unwritten changes are looked at.
const TICK: Duration = Duration::from_millis(250);
/// Changes are written once writes have paused this long, if they are slow to replay.
const PAUSE: Duration = Duration::from_secs(1);
const SLOW_REPLAY_NANOS: u64 = 5_000_000;
/// And in any case after this long.
const MAX_AGE: Duration = Duration::from_secs(30);
/// The database counts as busy for this long after a write.
const BUSY: Duration = Duration::from_secs(10);
/// Even an idle thread reads the clock now and then, so that it can tell time passing from a jump.
/// It also lets go of pages that another process has replaced.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// After a failure it tries again this soon, and waits twice as long after each further one.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(300);

/// How the rest of the database wakes the thread, and learns what upkeep is doing.
#[derive(Default)]
pub struct Background {
    worker: Worker,
    status: Mutex<Status>,
}

#[derive(Clone, Default)]
pub struct Status {
    pub phase: Option<Phase>,
    pub last_error: Option<Error>,
}

impl Background {
    /// Wakes the thread if going from one published state to the next gives it something new to do.
    pub fn notice(&self, limits: &Limits, old: &State, new: &State) {
        let needs = |state: &State| {
            let urgency = (
                state.has_changes(),
                limits.is_due(state),
                limits.is_half_full(state),
            );
            (urgency, state.settled.checkpoint.root.serial)
        };
        if needs(old) != needs(new) {
            self.wake();
        }
    }

    pub fn during<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        self.status.lock().phase = Some(phase);
        let outcome = work();
        self.status.lock().phase = None;
        outcome
    }

    pub fn status(&self) -> Status {
        self.status.lock().clone()
    }

    pub fn wake(&self) {
        self.worker.wake();
    }

    pub fn stop(&self) {
        self.worker.stop();
    }
}

impl Writer {
    pub fn start_background(self: &Arc<Self>) -> Result<()> {
        let writer = self.clone();
        self.background
            .worker
            .start("bitshelf", &self.dir, move || run(&writer))
    }
}

fn run(writer: &Arc<Writer>) {
    let Background { worker, status } = &writer.background;
    let job = Job {
        writer,
        patience: Patience::until_cancelled(Some(&worker.stop)),
    };
    let (mut schedule, mut wait) = (Schedule::new(), TICK);
    while worker.sleep(wait) {
        let outcome = catch_panic(|| schedule.tick(job));
        wait = match outcome.unwrap_or_else(|message| Err(Error::Panicked { message })) {
            Ok(wait) => wait,
            Err(Error::Busy { .. } | Error::Cancelled) => TICK,
            Err(error) => {
                log::warn!("upkeep failed, which takes back no write: {error}");
                status.lock().last_error = Some(error);
                schedule.back_off();
                TICK
            }
        };
    }
}

struct Schedule {
    version: u64,
    last_write: Instant,
    changed_since: Option<Instant>,
    /// The ends of the rests that pace each kind of work.
    checkpoint_from: Instant,
    upkeep_from: Instant,
    /// After a failure: when to try again, and the pause before that.
    retry: Option<(Instant, Duration)>,
}

impl Schedule {
    fn new() -> Self {
        let now = Instant::now();
        Self {
            version: 0,
            last_write: now,
            changed_since: None,
            checkpoint_from: now,
            upkeep_from: now + TICK,
            retry: None,
        }
    }

    fn back_off(&mut self) {
        let pause = self
            .retry
            .map_or(FIRST_RETRY, |(_, pause)| LAST_RETRY.min(pause * 2));
        self.retry = Some((Instant::now() + pause, pause));
    }

    /// Does what is due, and returns how long to sleep.
    fn tick(&mut self, job: Job<'_>) -> Result<Duration> {
        let (writer, now) = (job.writer, Instant::now());
        // A failure that has not come back for a long time says nothing about the next.
        self.retry.take_if(|(at, _)| now > *at + LAST_RETRY);
        let rest = self
            .retry
            .and_then(|(at, _)| at.checked_duration_since(now));
        if writer.check_writable().is_err() {
            // Unlike upkeep, recovery is tried every few seconds however often it has failed.
            let since_failure = self.retry.map(|(at, pause)| now + pause - at);
            if rest.is_none() || since_failure > Some(LONGEST_SLEEP) {
                writer.lock(job.patience)?;
            }
        }
        job.store_clock()?;
        if let Some(rest) = rest {
            return Ok(rest.min(LONGEST_SLEEP));
        }

        let has_changes = self.checkpoint_if_due(job, now)?;
        let busy = now - self.last_write < BUSY;
        let activity = if busy { Activity::Busy } else { Activity::Idle };
        // `compact` may have the upkeep to itself.
        if now >= self.upkeep_from
            && let Some(mut upkeep) = writer.upkeep.try_lock()
        {
            let start = Instant::now();
            if upkeep.step(job, activity)? {
                self.upkeep_from = rest_after(start, if busy { 3 } else { 1 });
                if upkeep.due(job, activity)?.is_none() {
                    // Keys that expire one by one are then dropped in batches.
                    self.upkeep_from += PAUSE;
                }
            } else if !busy
                && !has_changes
                && writer.was_last_to_write()
                && let Some(files) = writer.files.load_full()
            {
                // No process needs them, so this takes no turn.
                files.log.remove_spares()?;
            }
        }

        let until_due = match self.upkeep_from.checked_duration_since(Instant::now()) {
            Some(rest) => rest,
            None => job.until_due()?.max(TICK),
        };
        Ok(until_due.min(if has_changes || busy {
            TICK
        } else {
            LONGEST_SLEEP
        }))
    }

    /// Returns whether there were changes to write.
    fn checkpoint_if_due(&mut self, job: Job<'_>, now: Instant) -> Result<bool> {
        let (writer, state) = (job.writer, job.writer.latest()?);
        if std::mem::replace(&mut self.version, state.version) != state.version {
            self.last_write = now;
        }
        let has_changes = state.has_changes();
        self.changed_since = has_changes.then(|| self.changed_since.unwrap_or(now));
        let is_old = self
            .changed_since
            .is_some_and(|since| now - since > MAX_AGE);
        let has_paused =
            now - self.last_write > PAUSE && state.backlog.replay_nanos > SLOW_REPLAY_NANOS;
        let (is_due, is_urgent) = (
            writer.limits.is_due(&state),
            writer.limits.is_half_full(&state),
        );
        drop(state);

        let is_wanted = is_urgent || ((is_due || has_paused) && now >= self.checkpoint_from);
        // The process that wrote last sees to it, unless it has failed to for too long.
        if has_changes && (is_old || (is_wanted && writer.was_last_to_write())) {
            (writer.background).during(Phase::Checkpointing, || writer.checkpoint(job.patience))?;
            (self.changed_since, self.checkpoint_from) = (None, rest_after(now, 3));
        }
        Ok(has_changes)
    }
}

/// The end of a rest `times` as long as the work that began at `start`.
fn rest_after(start: Instant, times: u32) -> Instant {
    Instant::now() + (start.elapsed() * times).min(PAUSE)
}
