//! The background thread: it decides when checkpoints and upkeep happen, and paces them.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::upkeep::next_due;
use super::writer::Limits;
use super::{Phase, Writer};
use crate::base::error::catch_panic;
use crate::catalog::State;
use crate::{Durability, Error, Result};

/// How often unwritten changes are looked at, and synced if the durability is a weak one.
const TICK: Duration = Duration::from_millis(250);
/// Changes are written once writes have paused this long, if they are slow to replay.
const PAUSE: Duration = Duration::from_secs(1);
const SLOW_REPLAY_NANOS: u64 = 5_000_000;
/// And in any case after this long.
const MAX_AGE: Duration = Duration::from_secs(30);
/// The database counts as busy for this long after a write.
const BUSY: Duration = Duration::from_secs(10);
/// The wall clock can jump, so even an idle thread looks at it now and then.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(300);

pub struct Background(Mutex<Option<JoinHandle<()>>>);

/// How the rest of the database wakes the thread, and learns what upkeep is doing.
#[derive(Default)]
pub struct Alarm {
    status: Mutex<Status>,
    rung: Condvar,
}

#[derive(Clone, Default)]
pub struct Status {
    rung: bool,
    stop: bool,
    pub phase: Option<Phase>,
    pub last_error: Option<Error>,
}

impl Alarm {
    /// Rings if going from one published state to the next gives the thread something new to do.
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
            self.status.lock().rung = true;
            self.rung.notify_one();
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

    /// Returns `false` when it is time to stop.
    fn sleep(&self, time: Duration) -> bool {
        let mut status = self.status.lock();
        self.rung
            .wait_while_for(&mut status, |status| !status.rung && !status.stop, time);
        status.rung = false;
        !status.stop
    }
}

impl Background {
    pub fn start(writer: Arc<Writer>) -> Result<Self> {
        let path = writer.dir.path().to_owned();
        let spawn = |writer: Arc<Writer>| {
            thread::Builder::new()
                .name("bitshelf".into())
                .spawn(move || run(&writer))
        };
        let thread = writer
            .options
            .background
            .then(|| spawn(writer.clone()))
            .transpose();
        Ok(Self(Mutex::new(thread.map_err(|cause| Error::Io {
            path,
            cause: Arc::new(cause),
        })?)))
    }

    /// Waits for the step under way, if any.
    pub fn stop(&self, writer: &Writer) {
        writer.alarm.status.lock().stop = true;
        writer.alarm.rung.notify_one();
        if let Some(thread) = self.0.lock().take() {
            thread.join().ok();
        }
    }
}

fn run(writer: &Arc<Writer>) {
    let (mut schedule, mut wait) = (Schedule::new(), TICK);
    while writer.alarm.sleep(wait) && writer.check_writable().is_ok() {
        let outcome = catch_panic(|| schedule.tick(writer));
        wait = outcome
            .unwrap_or_else(|message| Err(writer.poison(Error::Panicked { message })))
            .unwrap_or_else(|error| {
                log::warn!("upkeep failed: {error}");
                writer.alarm.status.lock().last_error = Some(error);
                schedule.upkeep_from = Instant::now() + RETRY;
                TICK
            });
    }
}

struct Schedule {
    version: u64,
    last_write: Instant,
    changed_since: Option<Instant>,
    /// The ends of the rests that pace each kind of work.
    checkpoint_from: Instant,
    upkeep_from: Instant,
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
        }
    }

    /// Does what is due, and returns how long to sleep.
    fn tick(&mut self, writer: &Arc<Writer>) -> Result<Duration> {
        let (state, now) = (writer.latest()?, Instant::now());
        let (backlog, has_changes) = (state.backlog, state.has_changes());
        if std::mem::replace(&mut self.version, state.version) != state.version {
            self.last_write = now;
            if writer.options.durability != Durability::PowerLoss {
                writer.flush()?;
            }
        }
        let (is_due, is_urgent) = (
            writer.limits.is_due(&state),
            writer.limits.is_half_full(&state),
        );
        drop(state);
        self.changed_since = has_changes.then(|| self.changed_since.unwrap_or(now));

        let wanted = self.changed_since.is_some_and(|since| {
            is_due
                || now - since > MAX_AGE
                || (now - self.last_write > PAUSE && backlog.replay_nanos > SLOW_REPLAY_NANOS)
        });
        if is_urgent || (wanted && now >= self.checkpoint_from) {
            writer
                .alarm
                .during(Phase::Checkpointing, || writer.checkpoint())?;
            (self.changed_since, self.checkpoint_from) = (None, rest_after(now, 3));
        }

        let busy = now - self.last_write < BUSY;
        // `compact` may have the upkeep to itself.
        if now >= self.upkeep_from
            && let Some(mut upkeep) = writer.upkeep.try_lock()
        {
            let start = Instant::now();
            if upkeep.step(writer, busy)? {
                self.upkeep_from = rest_after(start, if busy { 3 } else { 1 });
                if upkeep.due(writer, busy)?.is_none() {
                    // Keys that expire one by one are then dropped in batches.
                    self.upkeep_from += PAUSE;
                }
            } else if !busy && !has_changes {
                writer.or_poison(|| Ok(writer.log.remove_spares()?))?;
            }
        }

        let until_due = match self.upkeep_from.checked_duration_since(Instant::now()) {
            Some(rest) => rest,
            None => Duration::from_millis(next_due(writer)?.saturating_sub(writer.options.now()))
                .max(TICK),
        };
        Ok(until_due.min(if has_changes || busy {
            TICK
        } else {
            LONGEST_SLEEP
        }))
    }
}

/// The end of a rest `times` as long as the work that began at `start`.
fn rest_after(start: Instant, times: u32) -> Instant {
    Instant::now() + (start.elapsed() * times).min(PAUSE)
}
