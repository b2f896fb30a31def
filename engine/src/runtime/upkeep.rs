//! Decides which upkeep is due, and runs it in short steps. `sweep` and `rewrite` do the work.

use std::sync::Arc;
use std::time::Duration;

use bitshelf_wal::Dir;

use super::rewrite::{Rewriting, UPKEEP_LOCK, is_wasteful};
use super::sweep::{compress, drop_expired};
use super::{LockFile, Patience, Writer, checkpoint};
use crate::base::time::Millis;
use crate::bitmap::entry::Due;
use crate::blobs::Pace;
use crate::catalog::Checkpoint;
use crate::{Key, Result, Transaction};

/// A purge copies the whole page file, so it waits this long for more requests to share that.
pub const PURGE_DELAY: Millis = 15 * 60 * 1000;

/// A commit between two steps of one job shows that the database is in use. So many steps are then
/// gentle.
const GENTLE_STEPS: u32 = 64;

/// A kind of upkeep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Writing changed pages to the page file.
    Checkpointing,
    /// Dropping expired keys.
    Expiring,
    /// Compressing keys that are no longer written.
    Compressing,
    /// Copying the page file, without its free space.
    Rewriting,
}

/// How far [`Db::compact`](crate::Db::compact) has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub phase: Phase,
    /// The bytes that this phase has been through.
    pub done: u64,
    /// About the bytes that it has to go through.
    pub total: u64,
}

/// What the process is doing, which decides how much free space is worth a rewrite.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Idle,
    /// Its next checkpoints will reuse what the last ones have freed.
    Busy,
    /// So will its next run. A daily job would otherwise copy the whole file every day.
    Leaving,
}

pub struct Upkeep {
    pub(super) dir: Dir,
    /// Held during a rewrite, so that one process at a time makes a copy.
    pub(super) lock: LockFile,
    pub(super) rewriting: Option<Rewriting>,
    /// The database's version at the last step of the job in hand.
    version: Option<u64>,
    gentle_steps_left: u32,
}

/// The writer that upkeep is done for, and how long it waits for its locks.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub writer: &'a Arc<Writer>,
    pub patience: Patience<'a>,
}

impl Upkeep {
    pub fn new(dir: &Dir) -> Self {
        Self {
            dir: dir.clone(),
            lock: LockFile::new(dir, UPKEEP_LOCK),
            rewriting: None,
            version: None,
            gentle_steps_left: 0,
        }
    }

    /// Forgets what the last job has seen of other writers.
    fn start_afresh(&mut self) {
        (self.version, self.gentle_steps_left) = (None, 0);
    }

    /// The pace for the next step.
    pub(super) fn pace(&mut self, job: Job<'_>) -> Result<Pace> {
        let version = job.writer.latest()?.version;
        self.gentle_steps_left = match self.version.replace(version) {
            Some(last) if last != version => GENTLE_STEPS,
            _ => self.gentle_steps_left.saturating_sub(1),
        };
        Ok(match self.gentle_steps_left {
            0 => Pace::Plain,
            _ => Pace::Gentle,
        })
    }

    /// The next thing that is due.
    pub fn due(&self, job: Job<'_>, activity: Activity) -> Result<Option<Phase>> {
        let (checkpoint, now) = (job.checkpoint()?, job.writer.options.now());
        let due = checkpoint.root.due();
        // A process that is leaving finishes only a rewrite that it would have begun itself.
        let goes_on = self.rewriting.is_some() && activity != Activity::Leaving;
        Ok(if goes_on || job.until_purge()? == 0 {
            Some(Phase::Rewriting)
        } else if due.expiry <= job.trusted_now()? {
            Some(Phase::Expiring)
        } else if job.until_cold(due, now) == 0 {
            Some(Phase::Compressing)
        } else {
            is_wasteful(job.writer, &checkpoint, activity).then_some(Phase::Rewriting)
        })
    }

    /// Returns whether there was anything to do.
    pub fn step(&mut self, job: Job<'_>, activity: Activity) -> Result<bool> {
        let Some(phase) = self.due(job, activity)? else {
            self.start_afresh();
            return Ok(false);
        };
        job.writer.background.during(phase, || match phase {
            Phase::Expiring => drop_expired(job).map(|()| true),
            Phase::Compressing => {
                let written_before = job.writer.options.now().saturating_sub(job.cold_after());
                let start = &mut Some((Key::new(""), 0));
                compress(job, self.pace(job)?, written_before, start).map(|_| true)
            }
            _ if self.rewriting.is_some() => self.go_on_rewriting(job).map(|_| true),
            // Another process may be at it already.
            _ if !self.lock_rewrites(job, Duration::ZERO)? => Ok(false),
            _ => self.start_rewrite(job, false).map(|()| true),
        })
    }
}

impl<'a> Job<'a> {
    pub fn begin(self) -> Result<Transaction<'a>> {
        Transaction::begin(self.writer, self.patience)
    }

    pub fn checkpoint(self) -> Result<Arc<Checkpoint>> {
        Ok(self.writer.latest()?.settled.checkpoint.clone())
    }

    /// The time by which data may be destroyed.
    pub fn trusted_now(self) -> Result<Millis> {
        let (stored, now) = (self.writer.latest()?.notes.clock, self.writer.options.now());
        Ok(self.writer.clock.read(&stored, now).trusted())
    }

    /// Reads the clock. If a jump of it keeps some data from being destroyed, it stores that.
    pub fn store_clock(self) -> Result<()> {
        let (state, now) = (self.writer.latest()?, self.writer.options.now());
        let (watch, stored) = (&self.writer.clock, state.notes.clock);
        if !watch.read(&stored, now).has_news_for(&stored) {
            return Ok(());
        }
        if state.settled.checkpoint.root.due().expiry <= now
            || state.backlog.released_from.is_some_and(|from| from <= now)
        {
            watch.rely();
        }
        drop(state);
        match watch.is_relied_on() {
            true => self.begin()?.commit(),
            false => Ok(()),
        }
    }

    /// How long it is until the clock alone makes something due.
    pub fn until_due(self) -> Result<Duration> {
        let (due, now) = (self.checkpoint()?.root.due(), self.writer.options.now());
        let until_expiry = due.expiry.saturating_sub(self.trusted_now()?);
        let until_purge = self.until_purge()?;
        let millis = self.until_cold(due, now).min(until_expiry).min(until_purge);
        Ok(Duration::from_millis(millis))
    }

    /// Does one short step of the upkeep that is due, and returns `false` if there was none.
    pub fn step(self, activity: Activity) -> Result<bool> {
        let mut upkeep = self.lock_upkeep()?;
        self.store_clock()?;
        let had_changes = self.writer.latest()?.has_changes();
        if had_changes || self.writer.check_writable().is_err() {
            checkpoint::write(self, Pace::Plain)?;
        }
        Ok(upkeep.step(self, activity)? || had_changes)
    }

    /// Whether stopping now would leave a rewrite unfinished, or forever last in the queue.
    pub fn must_go_on(self, activity: Activity) -> Result<bool> {
        Ok(self.lock_upkeep()?.due(self, activity)? == Some(Phase::Rewriting))
    }

    /// All upkeep at once, whether it is due or not.
    pub fn compact(self, mut report: impl FnMut(Progress)) -> Result<()> {
        let mut upkeep = self.lock_upkeep()?;
        upkeep.abandon_rewrite();
        upkeep.start_afresh();
        match self.tidy_keys(&mut upkeep, &mut report) {
            // It is short of room until the page file has shrunk.
            Err(error) if error.is_out_of_space() && super::rewrite::shrink_in_place(self)? => {
                self.tidy_keys(&mut upkeep, &mut report)?;
            }
            other => other?,
        }
        upkeep.rewrite_now(self, true, |done, total| {
            report(Progress {
                phase: Phase::Rewriting,
                done,
                total,
            })
        })
    }

    /// Leaves nothing that has been deleted in any file.
    pub fn purge(self) -> Result<()> {
        let mut upkeep = self.lock_upkeep()?;
        upkeep.abandon_rewrite();
        upkeep.start_afresh();
        // If this fails, upkeep takes it up.
        let mut tx = self.begin()?;
        tx.request_purge();
        tx.commit()?;
        upkeep.rewrite_now(self, false, |_, _| {})
    }

    /// Drops every expired key, and compresses every other.
    fn tidy_keys(self, upkeep: &mut Upkeep, report: &mut impl FnMut(Progress)) -> Result<()> {
        let background = &self.writer.background;
        self.store_clock()?;
        checkpoint::write(self, Pace::Plain)?;
        // Keys that expire meanwhile are left, or this might never end.
        let start = self.trusted_now()?;
        while self.checkpoint()?.root.due().expiry <= start.min(self.trusted_now()?) {
            background.during(Phase::Expiring, || drop_expired(self))?;
        }
        let (mut place, mut done) = (Some((Key::new(""), 0)), 0);
        let (phase, total) = (Phase::Compressing, self.checkpoint()?.root.live_bytes);
        while place.is_some() {
            report(Progress {
                phase,
                done: total.min(done),
                total,
            });
            let pace = upkeep.pace(self)?;
            done +=
                background.during(phase, || compress(self, pace, Millis::MAX - 1, &mut place))?;
        }
        Ok(())
    }

    fn lock_upkeep(self) -> Result<parking_lot::MutexGuard<'a, Upkeep>> {
        self.writer.life.check_open()?;
        let Writer {
            head,
            options,
            upkeep,
            ..
        } = &**self.writer;
        // The background may hold the upkeep while it waits for this thread's transaction.
        let patience = head.patience_of_this_thread(self.patience, options.lock_timeout)?;
        let mut locked = None;
        patience.retry(|| {
            locked = upkeep.try_lock_for(Duration::from_millis(20));
            Ok(locked.is_some())
        })?;
        locked.ok_or_else(|| self.writer.board.busy(&self.writer.dir))
    }

    fn until_purge(self) -> Result<Millis> {
        let notes = self.writer.latest()?.notes;
        // A clock that has been put back must not put it off.
        let waited = self.writer.options.now().abs_diff(notes.purge_asked_at);
        Ok(match notes.owes_purge() {
            true => PURGE_DELAY.saturating_sub(waited),
            false => Millis::MAX,
        })
    }

    /// Nothing is compressed while a key has expired by the clock alone: it would stay due, since no
    /// transaction can see it.
    fn until_cold(self, due: Due, now: Millis) -> Millis {
        if due.expiry <= now {
            return Millis::MAX;
        }
        due.warm_since
            .saturating_add(self.cold_after())
            .saturating_sub(now)
    }

    fn cold_after(self) -> Millis {
        let millis = self.writer.options.cold_after.as_millis();
        millis.try_into().unwrap_or(Millis::MAX)
    }
}
