//! Gives free space back, and purges deleted data, by copying the page file and switching to the copy.

use std::time::Duration;

use bitshelf_wal::{Dir, Lock};

use super::files::Files;
use super::head::Head;
use super::limits::Limits;
use super::upkeep::{Activity, Job, Phase, Upkeep};
use super::{LockFile, Writer, checkpoint};
use crate::blobs::{Pace, UNFINISHED_PAGE_FILE};
use crate::catalog::{Checkpoint, CheckpointWriter, Notes, Rewrite};
use crate::{Error, Result};

pub const UPKEEP_LOCK: &str = "upkeep.lock";
/// Free space that is never worth a rewrite.
const TOLERATED_BYTES: u64 = 1 << 20;
/// How many lock time-outs a caller waits for another process's rewrite, which rests between steps.
const TIMEOUTS_PER_REWRITE: u32 = 60;

/// A rewrite that is under way.
pub struct Rewriting {
    copy: Rewrite,
    /// Whether to squeeze the last free pages out of the copy.
    is_thorough: bool,
    /// The number of requests for a purge that it meets, if any was open when it began.
    purges: Option<u64>,
}

impl Upkeep {
    /// Does a purge that is owed, since the program may not run again for a long time. It also
    /// rewrites a wasteful file that is no larger than a checkpoint may be, and so takes no longer.
    /// Random writes can leave a small file mostly free space.
    pub fn rewrite_before_closing(&mut self, job: Job<'_>) -> Result<()> {
        checkpoint::write(job, Pace::Plain)?;
        let (writer, checkpoint) = (job.writer, job.checkpoint()?);
        let is_quick =
            checkpoint.root.live_bytes <= Limits::new(writer.options.cache_size).memory_bytes;
        if checkpoint.root.notes.owes_purge()
            || (is_quick && is_wasteful(writer, &checkpoint, Activity::Leaving))
        {
            drop(checkpoint);
            self.rewrite_now(job, false, |_, _| {})?;
        }
        Ok(())
    }

    /// A whole rewrite. It tells `report` the bytes copied and to copy.
    pub fn rewrite_now(
        &mut self,
        job: Job<'_>,
        is_thorough: bool,
        mut report: impl FnMut(u64, u64),
    ) -> Result<()> {
        let writer = job.writer;
        let timeout = (writer.options.lock_timeout).saturating_mul(TIMEOUTS_PER_REWRITE);
        match self.lock_rewrites(job, timeout) {
            Ok(true) => {}
            Ok(false) => {
                return Err(Error::Busy {
                    path: self.dir.path().to_owned(),
                    process: None,
                });
            }
            // A full disk may have no room even for the lock's file.
            Err(error) => return self.end_step(job, Err(error)),
        }
        writer.background.during(Phase::Rewriting, || {
            self.start_rewrite(job, is_thorough)?;
            while let Some((done, total)) = self.rewriting.as_ref().map(|it| it.copy.progress()) {
                report(done, total);
                self.go_on_rewriting(job)?;
            }
            Ok(())
        })
    }

    /// Says whether no other process was rewriting, or finished within `timeout`.
    pub(super) fn lock_rewrites(&mut self, job: Job<'_>, timeout: Duration) -> Result<bool> {
        let lock = &mut self.lock;
        (job.patience.or_timeout(timeout))
            .retry(|| Ok(lock.is_held() || lock.try_lock(Lock::Exclusive)?))
    }

    /// The caller has locked rewrites.
    pub(super) fn start_rewrite(&mut self, job: Job<'_>, is_thorough: bool) -> Result<()> {
        let start = || {
            let (mut head, files) = job.writer.lock(job.patience)?;
            job.writer.check_in_place()?;
            files.log.check_in_place()?;
            let notes = head.state().notes;
            let purges = notes.owes_purge().then_some(notes.purges_asked);
            if is_thorough || purges.is_some() {
                // The log holds deleted data too, as do the segments that wait to be used again.
                head.empty_log(&files, true)?;
            } else {
                files.room.check_room_for_copy(head.state())?;
            }
            let source = head.state().settled.checkpoint.clone();
            drop(head);
            Ok(Rewriting {
                copy: Rewrite::start(source)?,
                is_thorough,
                purges,
            })
        };
        let started = start().map(Some);
        self.end_step(job, started)
    }

    /// One step of the rewrite. Until the switch, a failure costs only the copy.
    pub(super) fn go_on_rewriting(&mut self, job: Job<'_>) -> Result<()> {
        let Some(mut rewriting) = self.rewriting.take() else {
            return Ok(());
        };
        let stepped = job.patience.check_cancelled().and_then(|()| {
            if rewriting.copy.is_ready() {
                return switch_to(job, rewriting).map(|()| None);
            }
            rewriting
                .copy
                .step(self.pace(job)?)
                .map(|()| Some(rewriting))
        });
        self.end_step(job, stepped)
    }

    fn end_step(&mut self, job: Job<'_>, outcome: Result<Option<Rewriting>>) -> Result<()> {
        let error = match outcome {
            Ok(Some(rewriting)) => {
                self.rewriting = Some(rewriting);
                return Ok(());
            }
            Ok(None) => {
                self.lock.unlock();
                return Ok(());
            }
            Err(error) => error.into_cause(),
        };
        self.abandon_rewrite();
        // Shrinking leaves deleted data in the free pages that remain, so it is no purge.
        if error.is_out_of_space()
            && shrink_in_place(job)?
            && !job.writer.latest()?.notes.owes_purge()
        {
            return Ok(());
        }
        Err(error)
    }

    pub fn abandon_rewrite(&mut self) {
        self.rewriting = None;
        if self.lock.is_held() {
            // If it stays, the next recovery removes it.
            self.dir.remove(UNFINISHED_PAGE_FILE).ok();
            self.lock.unlock();
        }
    }
}

/// Removes the copy that a rewrite has left among `names`, unless its process is still at work.
pub fn remove_abandoned_copy(dir: &Dir, names: &[String]) -> Result<()> {
    let mut lock = LockFile::new(dir, UPKEEP_LOCK);
    if names.iter().any(|name| name == UNFINISHED_PAGE_FILE) && lock.try_lock(Lock::Exclusive)? {
        dir.remove(UNFINISHED_PAGE_FILE)?;
    }
    Ok(())
}

/// The bytes of the page file that a rewrite would win back.
pub fn free_bytes(checkpoint: &Checkpoint) -> u64 {
    let needed = checkpoint.root.live_bytes + checkpoint.root.overhead_bytes;
    checkpoint.blobs.file().disk_bytes().saturating_sub(needed)
}

/// A rewrite copies all live data, so it waits until it wins back a share of that.
pub fn is_wasteful(writer: &Writer, checkpoint: &Checkpoint, activity: Activity) -> bool {
    let root = &checkpoint.root;
    let most_written = || {
        let files = writer.files.load_full()?;
        files.pages.lock().as_ref().map(|pages| pages.most_written)
    };
    let tolerated = match activity {
        Activity::Idle => root.live_bytes / 10,
        Activity::Busy => root.live_bytes / 10 + 3 * most_written().unwrap_or(0),
        Activity::Leaving => root.live_bytes / 2,
    };
    free_bytes(checkpoint) > tolerated + TOLERATED_BYTES
}

/// Shrinks the page file without a copy, for a disk that has no room for one. Writes wait
/// meanwhile, as do reads that miss the cache. Returns `false` if an older snapshot or another
/// process is reading the file.
pub fn shrink_in_place(job: Job<'_>) -> Result<bool> {
    let (mut head, files) = job.writer.lock(job.patience)?;
    head.shrink_in_place(&files)
}

impl Head {
    /// The same as [`shrink_in_place`], for a caller that has the head.
    pub fn shrink_in_place(&mut self, files: &Files) -> Result<bool> {
        let mut pages = files.lock_pages()?;
        self.thaw();
        self.writer.publish(files, self.state())?;
        let checkpoint = &self.state().settled.checkpoint;
        let shrunk = files.write(|| {
            checkpoint.blobs.unpinned(|| {
                CheckpointWriter::drop_uncommitted(&pages.pages, &checkpoint.root)?;
                pages.pages.shrink()
            })
        });
        if !shrunk.map_err(Error::into_cause)? {
            return Ok(false);
        }
        // What is free now cannot be won back, so a new root tells upkeep not to try again.
        let disk_bytes = checkpoint.blobs.file().disk_bytes();
        pages.overhead_bytes = Some(disk_bytes.saturating_sub(checkpoint.root.live_bytes));
        drop(pages);
        self.checkpoint_now(files)?;
        (self.writer.publish(files, self.state())).map_err(Error::into_cause)?;
        files.room.settle(self.state()).map(|()| true)
    }
}

/// Takes a checkpoint, brings the copy up to it, and puts the copy in the page file's place.
fn switch_to(job: Job<'_>, rewriting: Rewriting) -> Result<()> {
    let (head, files) = job.writer.lock(job.patience)?;
    job.writer.check_in_place()?;
    files.log.check_in_place()?;
    // Squeezing goes through the whole file, and other processes could not write meanwhile.
    let squeeze = rewriting.is_thorough && !head.turn.has_company();
    let (mut copy, mut installed) = (Some(rewriting.copy), None);
    let mut switch = |pages: &mut CheckpointWriter, latest: Checkpoint| {
        let finished = copy.take().expect("called once").finish(&latest, squeeze);
        let (checkpoint, writer) = match finished {
            Ok(finished) => finished,
            Err(error) => {
                installed = Some(Err(error));
                return Ok(latest);
            }
        };
        let file = writer.file().clone();
        file.install()?;
        writer.draw_on(&files.room.reserve);
        let (before, after) = (pages.pages.file().disk_bytes(), file.disk_bytes());
        log::info!("rewrote the page file from {before} to {after} bytes");
        (pages.pages, pages.most_written, installed) = (writer, 0, Some(Ok(file)));
        Ok(checkpoint)
    };
    checkpoint::write_from(job, head, &files, Pace::Plain, Some(&mut switch))?;
    let removed = installed
        .expect("the switch has run")?
        .remove_predecessors();
    let Some(purges_done) = rewriting.purges else {
        // Windows refuses while a reader lingers. The next recovery or rewrite tries again.
        return Ok(());
    };
    removed?;
    job.writer.dir.sync()?;
    let mut tx = job.begin()?;
    tx.note(Notes {
        purges_done,
        ..tx.state.notes
    });
    tx.commit()
}
