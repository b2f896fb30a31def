//! Checkpoints: seal the changes while holding the head, write them without it, then let them go.

use std::sync::Arc;

use bitshelf_wal::Position;

use super::files::Files;
use super::head::Head;
use super::{Patience, Writer};
use crate::apply::{Payload, Stager};
use crate::base::threads;
use crate::blobs::Pace;
use crate::catalog::{Checkpoint, CheckpointWriter, Frozen, Settled, State};
use crate::{Error, Result};

/// Runs once a checkpoint is durable, and may put another in its place.
type Sequel<'a> = &'a mut dyn FnMut(&mut CheckpointWriter, Checkpoint) -> Result<Checkpoint>;

impl Writer {
    /// Returns once every commit so far is in the page file.
    pub fn checkpoint(self: &Arc<Self>, patience: Patience<'_>) -> Result<()> {
        self.checkpoint_at(Pace::Plain, patience)
    }

    pub fn checkpoint_at(self: &Arc<Self>, pace: Pace, patience: Patience<'_>) -> Result<()> {
        let (head, files) = self.lock(patience)?;
        self.checkpoint_from(head, &files, pace, None, patience)
    }

    /// A failure of this takes no commit back, so its error never speaks of an unknown outcome.
    pub fn checkpoint_from(
        self: &Arc<Self>,
        mut head: Head,
        files: &Files,
        pace: Pace,
        sequel: Option<Sequel<'_>>,
        patience: Patience<'_>,
    ) -> Result<()> {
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
                files.write(|| files.write_durably(&mut pages, sealed, position, pace, sequel));
            drop(pages);
            let retaken = Head::take(self, patience);
            written.map_err(Error::into_cause)?;
            // The next checkpoint, or giving back the turn, does the rest if this cannot.
            let Ok(retaken) = retaken else {
                self.offer_turn();
                return Ok(());
            };
            head = retaken;
        } else {
            drop(pages);
        }
        // Giving back the turn, which may have happened meanwhile, does the rest too.
        let Some(files) = self.files.load_full().filter(|_| head.turn.is_held()) else {
            return Ok(());
        };
        head.thaw();
        let state = head.state().clone();
        drop(head);
        let published = self.publish(&files, &state);
        self.offer_turn();
        published.map_err(Error::into_cause)
    }

    /// Leaves nothing to replay. With `restart_log`, it also leaves the log as one fresh segment.
    pub fn empty_log(&self, head: &mut Head, files: &Files, restart_log: bool) -> Result<()> {
        if restart_log {
            files.write(|| Ok(files.log.restart_small()?))?;
        }
        if restart_log || head.state().has_changes() {
            let mut state = State::clone(head.state());
            files
                .commit_by_checkpoint(&mut state)
                .map_err(Error::into_cause)?;
            head.advance(Arc::new(state));
            self.publish(files, head.state())
                .map_err(Error::into_cause)?;
        }
        files.write(|| Ok(files.log.remove_unneeded()?))
    }
}

impl Files {
    /// Makes `state` the checkpoint. The caller holds the head throughout.
    pub fn commit_by_checkpoint(&self, state: &mut State) -> Result<()> {
        let mut pages = self.lock_pages()?;
        self.write(|| {
            let sealed = seal(state, &mut pages);
            let pace = self.pace_for(&sealed.1);
            self.write_durably(&mut pages, sealed, self.log.end(), pace, None)?;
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
    ) -> Result<()> {
        // Recovery starts at `position`, so the log must reach it whatever happens.
        self.log.sync(position)?;
        let mut checkpoint = pages.write(&base, &frozen, Some(position), pace)?;
        if let Some(sequel) = sequel {
            checkpoint = sequel(pages, checkpoint)?;
        }
        let serial = checkpoint.root.serial;
        log::debug!("checkpoint {serial} wrote {} bytes", pages.last_written);
        frozen.written.get_or_init(|| Arc::new(checkpoint));
        self.use_log(|log| {
            log.write(log.append(&Payload::checkpoint(serial))?)?;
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
        let staged = self.write(|| {
            self.keep_reserve(pages.pages.file().disk_bytes())?;
            let (base, frozen) = seal(state, &mut pages);
            pages.write(&base, &frozen, None, self.pace_for(&frozen))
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
