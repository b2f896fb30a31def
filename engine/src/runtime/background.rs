//! The background thread: it decides when checkpoints, upkeep and recovery happen, and paces them.
//!
//! It sleeps until the time of the next thing that is due. A commit wakes it only if it changes that.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::limits::{Limits, Urgency};
use super::rewrite::is_wasteful;
use super::upkeep::{Activity, Job, Phase};
use super::worker::Worker;
use super::{Patience, Writer, checkpoint};
use crate::base::error::catch_panic;
use crate::base::time::Millis;
use crate::blobs::Pace;
use crate::catalog::State;
use crate::{Error, Options, Result};

/// The wait after opening, which spares a short-lived process, and after finding a lock taken.
const MOMENT: Duration = Duration::from_millis(250);
/// Writes have paused once there has been none for this long.
const PAUSE: Duration = Duration::from_secs(1);
/// The database counts as busy for this long after a write.
const BUSY: Duration = Duration::from_secs(10);
/// Nothing tells the thread that the clock has been set, or that another process has replaced pages
/// which this one still holds on to. So it looks this often.
const LONGEST_SLEEP: Duration = Duration::from_hours(1);
/// After a failure it tries again this soon, and waits twice as long after each further one.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(300);
/// Unlike upkeep, recovery is tried this often however often it has failed.
const LAST_RECOVERY_RETRY: Duration = Duration::from_secs(10);

/// How the rest of the database wakes the thread, and learns what upkeep is doing.
pub struct Background {
    worker: Worker,
    limits: Limits,
    status: Mutex<Status>,
    /// The time on the wall clock by which the thread should have woken.
    late_at: AtomicU64,
}

#[derive(Clone, Default)]
pub struct Status {
    pub phase: Option<Phase>,
    pub last_error: Option<Error>,
    pub expired_keys: u64,
}

impl Background {
    pub fn new(options: &Options) -> Arc<Self> {
        Arc::new(Self {
            worker: Worker::default(),
            limits: Limits::new(options.cache_size),
            status: Mutex::default(),
            late_at: Millis::MAX.into(),
        })
    }

    pub fn start(writer: &Arc<Writer>) -> Result<()> {
        let own = writer.clone();
        (writer.background.worker).start("bitshelf", &writer.dir, move || run(&own))
    }

    /// Wakes the thread if going from one published state to the next gives it something new to do.
    #[inline]
    pub fn notice(&self, old: &State, new: &State) {
        let needs = |state: &State| {
            let serial = state.settled.checkpoint.root.serial;
            (self.limits.urgency(state), serial, state.notes.owes_purge())
        };
        if needs(old) != needs(new) {
            self.wake();
        }
    }

    /// The changes that other processes have left in `state` are now this one's to write.
    pub fn notice_takeover(&self, state: &State) {
        if self.limits.urgency(state) != Urgency::Never {
            self.wake();
        }
    }

    /// Wakes the thread if it has overslept, because the clock has jumped or the machine has slept.
    pub fn notice_time(&self, now: Millis) {
        if now > self.late_at.load(Relaxed) {
            self.wake();
        }
    }

    pub fn during<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        self.status.lock().phase = Some(phase);
        let outcome = work();
        self.status.lock().phase = None;
        outcome
    }

    pub fn count_expired(&self, keys: u64) {
        self.status.lock().expired_keys += keys;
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

fn run(writer: &Arc<Writer>) {
    let background = &*writer.background;
    let job = Job {
        writer,
        patience: Patience::until_cancelled(Some(&background.worker.stop)),
    };
    let (mut schedule, mut wait) = (Schedule::new(), MOMENT);
    while background.worker.sleep_until(Some(Instant::now() + wait)) {
        let outcome = catch_panic(|| schedule.run_what_is_due(job));
        wait = match outcome.unwrap_or_else(|message| Err(Error::Panicked { message })) {
            Ok(wait) => wait,
            Err(Error::Busy { .. } | Error::Cancelled) => MOMENT,
            Err(error) => {
                log::warn!("upkeep failed, which takes back no write: {error}");
                background.status.lock().last_error = Some(error);
                schedule.back_off();
                MOMENT
            }
        };
        let late_at = (writer.options.now()).saturating_add((wait + PAUSE).as_millis() as Millis);
        background.late_at.store(late_at, Relaxed);
    }
}

struct Schedule {
    /// The database's version at the last look, and when a look last found that it had changed.
    version: Option<u64>,
    last_write: Instant,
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
            version: None,
            last_write: now,
            checkpoint_from: now,
            upkeep_from: now + MOMENT,
            retry: None,
        }
    }

    fn back_off(&mut self) {
        let pause = self
            .retry
            .map_or(FIRST_RETRY, |(_, pause)| LAST_RETRY.min(pause * 2));
        self.retry = Some((Instant::now() + pause, pause));
    }

    /// Returns how long to sleep.
    fn run_what_is_due(&mut self, job: Job<'_>) -> Result<Duration> {
        let (writer, now) = (job.writer, Instant::now());
        // A failure that has not come back for a long time says nothing about the next.
        self.retry.take_if(|(at, _)| now > *at + LAST_RETRY);
        let rest = (self.retry).and_then(|(at, _)| at.checked_duration_since(now));
        if writer.check_writable().is_err() {
            let since_failure = self.retry.map(|(at, pause)| now + pause - at);
            match rest {
                Some(rest) if since_failure < Some(LAST_RECOVERY_RETRY) => {
                    return Ok(rest.min(LAST_RECOVERY_RETRY));
                }
                _ => drop(writer.lock(job.patience)?),
            }
        }
        job.store_clock()?;
        if let Some(rest) = rest {
            return Ok(rest);
        }

        let version = writer.latest()?.version;
        let has_changed = self
            .version
            .replace(version)
            .is_some_and(|old| old != version);
        if has_changed {
            self.last_write = now;
        }
        let is_following = has_changed && !writer.published.was_last_to_write();
        let waits = [
            self.checkpoint_if_due(job, now)?,
            self.do_upkeep(job, now)?,
            is_following.then_some(BUSY),
        ];
        writer.background.status.lock().last_error = None;
        Ok((waits.into_iter().flatten()).fold(LONGEST_SLEEP, Duration::min))
    }

    /// Returns how long it is until one is due, if the changes so far are worth one.
    fn checkpoint_if_due(&mut self, job: Job<'_>, now: Instant) -> Result<Option<Duration>> {
        let (writer, until) = (job.writer, |at: Instant| at.saturating_duration_since(now));
        let urgency = writer.background.limits.urgency(&*writer.latest()?);
        let wait = match urgency {
            Urgency::Never => return Ok(None),
            // The process that wrote last sees to it.
            _ if !writer.published.was_last_to_write() => return Ok(None),
            Urgency::InPause(from) => until(self.checkpoint_from.max(self.last_write + PAUSE)).max(
                Duration::from_millis(from.saturating_sub(writer.options.now())),
            ),
            Urgency::Soon => until(self.checkpoint_from),
            Urgency::Now => Duration::ZERO,
        };
        if !wait.is_zero() {
            return Ok(Some(wait));
        }
        let write = || checkpoint::write(job, Pace::Plain);
        writer.background.during(Phase::Checkpointing, write)?;
        self.checkpoint_from = rest_after(now, 3);
        // Publishing the checkpoint has woken this thread for another look.
        Ok(None)
    }

    /// Does a step of upkeep if one is due, and returns how long it is until the next may be.
    fn do_upkeep(&mut self, job: Job<'_>, now: Instant) -> Result<Option<Duration>> {
        if now < self.upkeep_from {
            return Ok(Some(self.upkeep_from - now));
        }
        // `compact` may have the upkeep to itself.
        let Some(mut upkeep) = job.writer.upkeep.try_lock() else {
            return Ok(Some(BUSY));
        };
        let until_idle = (self.last_write + BUSY).checked_duration_since(now);
        let (activity, rest_factor) = match until_idle {
            Some(_) => (Activity::Busy, 3),
            None => (Activity::Idle, 1),
        };
        let start = Instant::now();
        if upkeep.step(job, activity)? {
            self.upkeep_from = rest_after(start, rest_factor);
            if upkeep.due(job, activity)?.is_none() {
                // Keys that expire one by one are then dropped in batches.
                self.upkeep_from += PAUSE;
            }
            return Ok(Some(
                self.upkeep_from.saturating_duration_since(Instant::now()),
            ));
        }
        let until_due = job.until_due()?.max(MOMENT);
        let has_spare_disk = has_spare_disk(job.writer)?;
        if has_spare_disk && until_idle.is_none() {
            let (head, files) = job.writer.lock(job.patience)?;
            files.log.remove_spares()?;
            files.room.settle(head.state())?;
        }
        let has_idle_work =
            has_spare_disk || is_wasteful(job.writer, &*job.checkpoint()?, Activity::Idle);
        let until_idle = until_idle.filter(|_| has_idle_work);
        Ok(Some(until_idle.map_or(until_due, |it| it.min(until_due))))
    }
}

/// Whether this process holds disk for a stream of commits: segments to recycle, or a large reserve.
fn has_spare_disk(writer: &Writer) -> Result<bool> {
    let (state, files) = (writer.latest()?, writer.files.load_full());
    Ok(writer.published.was_last_to_write()
        && files.is_some_and(|files| files.log.has_spares() || files.room.has_surplus(&state)))
}

/// The end of a rest `times` as long as the work that began at `start`.
fn rest_after(start: Instant, times: u32) -> Instant {
    Instant::now() + (start.elapsed() * times).min(PAUSE)
}
