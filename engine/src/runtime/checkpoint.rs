//! Checkpoints: seal the changes while holding the head, write them without it, then let them go.

use std::sync::Arc;

use bitshelf_wal::Position;

use super::files::Files;
use super::handover::offer_turn;
use super::head::Head;
use super::room::Claim;
use super::upkeep::Job;
use crate::apply::{Payload, Stager};
use crate::base::threads;
use crate::blobs::Pace;
use crate::catalog::{Checkpoint, CheckpointWriter, Frozen, Settled, State};
use crate::{Error, Result};

/// Runs once a checkpoint is durable, and may put another in its place.
type Sequel<'a> = &'a mut dyn FnMut(&mut CheckpointWriter, Checkpoint) -> Result<Checkpoint>;

/// Returns once every commit so far is in the page file.
pub fn write(job: Job<'_>, pace: Pace) -> Result<()> {
    let (head, files) = job.writer.lock(job.patience)?;
    write_from(job, head, &files, pace, None)
}

/// A failure of this takes no commit back, so its error never speaks of an unknown outcome.
pub fn write_from(
    Job { writer, patience }: Job<'_>,
    mut head: Head,
    files: &Files,
    pace: Pace,
    sequel: Option<Sequel<'_>>,
) -> Result<()> {
    // A checkpoint removes segments of the log by their path.
    writer.check_in_place()?;
    // If another checkpoint is under way, this waits with the head held. Writers are then ahead
    // of the disk, and have to wait too.
    let mut pages = files.lock_pages()?;
    if head.state().has_changes() || sequel.is_some() {
        let mut state = State::clone(head.state());
        let sealed = seal(&mut state, &mut pages);
        let position = files.log.end();
        head.advance(Arc::new(state));
        // The process keeps the turn for as long as the page file's writer is locked.
        drop(head);
        let written =
            files.write(|| files.write_durably(&mut pages, sealed, position, pace, sequel, 0));
        drop(pages);
        let retaken = Head::take(writer, patience);
        written.map_err(Error::into_cause)?;
        // The next checkpoint, or giving back the turn, does the rest if this cannot.
        let Ok(retaken) = retaken else {
            offer_turn(writer);
            return Ok(());
        };
        head = retaken;
    } else {
        drop(pages);
    }
    // Giving back the turn, which may have happened meanwhile, does the rest too.
    let Some(files) = writer.files.load_full().filter(|_| head.turn.is_held()) else {
        return Ok(());
    };
    head.thaw();
    let state = head.state().clone();
    drop(head);
    let published = writer.publish(&files, &state);
    offer_turn(writer);
    published.map_err(Error::into_cause)
}

impl Head {
    /// Writes a checkpoint, even of no changes, without letting go of the head.
    pub fn checkpoint_now(&mut self, files: &Files) -> Result<()> {
        let mut state = State::clone(self.state());
        (files.commit_by_checkpoint(&mut state, 0)).map_err(Error::into_cause)?;
        self.advance(Arc::new(state));
        Ok(())
    }

    /// Leaves nothing to replay. With `restart_log`, it also leaves the log as one fresh segment.
    pub fn empty_log(&mut self, files: &Files, restart_log: bool) -> Result<()> {
        // The reserve can be cut back only after a checkpoint that is under way.
        drop(files.lock_pages()?);
        self.thaw();
        if restart_log {
            files.write(|| Ok(files.room.reserve.draw_for(|| files.log.restart_small())?))?;
        }
        if restart_log || self.state().has_changes() {
            self.checkpoint_now(files)?;
        }
        (self.writer.publish(files, self.state())).map_err(Error::into_cause)?;
        files.write(|| Ok(files.log.remove_unneeded()?))?;
        files.room.settle(self.state())
    }
}

impl Files {
    /// Makes `state` the checkpoint. The caller holds the head throughout. On a full disk it leaves
    /// `floor` bytes of the reserve.
    pub fn commit_by_checkpoint(&self, state: &mut State, floor: u64) -> Result<()> {
        let mut pages = self.lock_pages()?;
        self.write(|| {
            let sealed = seal(state, &mut pages);
            let pace = self.pace_for(&sealed.1);
            self.write_durably(&mut pages, sealed, self.log.end(), pace, None, floor)?;
            state.thaw();
            // Only the record of this checkpoint can show that an older page file lacks the commit.
            state.log_position = self.log.end();
            Ok(())
        })
    }

    /// For a checkpoint that a transaction waits for. One in the background leaves the other cores
    /// and the disk to the commits beside it.
    fn pace_for(&self, frozen: &Frozen) -> Pace {
        const NANOS_PER_CHUNK: u64 = 2_000;
        let nanos = frozen.chunks().count() as u64 * NANOS_PER_CHUNK;
        Pace::Hurried(threads::useful(self.threads, nanos))
    }

    fn write_durably(
        &self,
        pages: &mut CheckpointWriter,
        (base, frozen): (Settled, Arc<Frozen>),
        position: Position,
        pace: Pace,
        sequel: Option<Sequel<'_>>,
        floor: u64,
    ) -> Result<()> {
        // Recovery starts at `position`, so the log must reach it whatever happens.
        self.log.sync(position)?;
        let reserve = &self.room.reserve;
        let write = || pages.write(&base, &frozen, Some(position), pace);
        let mut checkpoint = reserve.keeping(floor, write)?;
        if let Some(sequel) = sequel {
            checkpoint = sequel(pages, checkpoint)?;
        }
        let serial = checkpoint.root.serial;
        log::debug!("checkpoint {serial} wrote {} bytes", pages.last_written);
        frozen.written.get_or_init(|| Arc::new(checkpoint));
        self.use_log(|log| {
            log.write(reserve.draw_for(|| log.append(&Payload::checkpoint(serial)))?)?;
            log.release(position)
        })
    }
}

impl Stager for Files {
    fn ceiling(&self, state: &State) -> u64 {
        self.limits.ceiling(state)
    }

    fn batch_bytes(&self) -> u64 {
        self.limits.memory_bytes / 4
    }

    fn stage(&self, state: &mut State) -> Result<()> {
        let mut pages = self.lock_pages()?;
        let floor = self.room.floor_for(state, Claim::Cover)?;
        let staged = self.write(|| {
            let (base, frozen) = seal(state, &mut pages);
            let write = || pages.write(&base, &frozen, None, self.pace_for(&frozen));
            self.room.reserve.keeping(floor, write)
        });
        // No root reaches what is staged, so nothing has changed however far that got.
        state.settled = Settled::new(Arc::new(staged.map_err(Error::into_cause)?));
        Ok(())
    }
}

/// Holding `pages` means that any earlier checkpoint is done.
fn seal(state: &mut State, pages: &mut CheckpointWriter) -> (Settled, Arc<Frozen>) {
    state.thaw();
    state.seal(&mut pages.next_blob)
}
