//! Checkpoints: seal the changes under the writer lock, write them without it, then let them go.

use std::sync::Arc;

use bitshelf_wal::Position;

use super::{Head, Writer};
use crate::Result;
use crate::apply::{Payload, Stager};
use crate::base::threads;
use crate::catalog::{Checkpoint, CheckpointWriter, Frozen, Settled, State};

/// Runs once a checkpoint is durable, and may put another in its place.
type Sequel<'a> = &'a mut dyn FnMut(&mut CheckpointWriter, Checkpoint) -> Result<Checkpoint>;

impl Writer {
    /// Returns once every commit so far is in the page file.
    pub fn checkpoint(&self) -> Result<()> {
        self.checkpoint_from(self.lock_head()?, None)
    }

    pub fn checkpoint_from<'a>(
        &'a self,
        mut head: Head<'a>,
        sequel: Option<Sequel<'_>>,
    ) -> Result<()> {
        // If another checkpoint is under way, this waits with the writer lock held. Writers are then
        // ahead of the disk, and have to wait too.
        let mut store = self.store.lock();
        self.check_writable()?;
        if head.state().has_changes() || sequel.is_some() {
            let mut state = State::clone(head.state());
            let sealed = seal(&mut state, &mut store);
            let position = self.log.end();
            head.advance(Arc::new(state));
            drop(head);
            self.or_poison(|| self.write_durably(&mut store, sealed, position, 1, sequel))?;
            drop(store);
            head = self.lock_head()?;
        } else {
            drop(store);
        }
        if head.state().settled.frozen.is_some() {
            let mut state = State::clone(head.state());
            state.thaw();
            head.advance(Arc::new(state));
        }
        let state = head.state().clone();
        drop(head);
        self.publish(state)
    }

    /// Makes `state` the checkpoint. The caller holds the writer lock throughout.
    pub fn commit_by_checkpoint(&self, state: &mut State) -> Result<()> {
        let mut store = self.store.lock();
        self.or_poison(|| {
            let sealed = seal(state, &mut store);
            let threads = self.threads_for(&sealed.1);
            self.write_durably(&mut store, sealed, self.log.end(), threads, None)?;
            state.thaw();
            // Only the record of this checkpoint can show that an older page file lacks the commit.
            state.log_position = self.log.end();
            Ok(())
        })
    }

    /// Leaves nothing to replay. With `restart_log`, it also leaves the log at its smallest.
    pub fn settle(&self, head: &mut Head<'_>, restart_log: bool) -> Result<()> {
        if restart_log {
            self.or_poison(|| Ok(self.log.restart_small()?))?;
        }
        if restart_log || head.state().has_changes() {
            let mut state = State::clone(head.state());
            self.commit_by_checkpoint(&mut state)?;
            head.advance(Arc::new(state));
        }
        self.or_poison(|| Ok(self.log.remove_spares()?))
    }

    /// For a checkpoint that a transaction waits for. One in the background leaves the other cores
    /// and the disk to the commits beside it.
    fn threads_for(&self, frozen: &Frozen) -> usize {
        const NANOS_PER_CHUNK: u64 = 2_000;
        threads::useful(
            self.options.threads,
            frozen.chunks().count() as u64 * NANOS_PER_CHUNK,
        )
    }

    fn write_durably(
        &self,
        store: &mut CheckpointWriter,
        (base, frozen): (Settled, Arc<Frozen>),
        position: Position,
        threads: usize,
        sequel: Option<Sequel<'_>>,
    ) -> Result<()> {
        // Recovery starts at `position`, so the log must reach it whatever happens.
        self.log.sync(position)?;
        let mut checkpoint = store.write(&base, &frozen, Some(position), threads)?;
        if let Some(sequel) = sequel {
            checkpoint = sequel(store, checkpoint)?;
        }
        let serial = checkpoint.root.serial;
        log::debug!("checkpoint {serial} wrote {} bytes", store.last_written);
        frozen.written.get_or_init(|| Arc::new(checkpoint));
        self.log
            .write(self.log.append(&Payload::checkpoint(serial))?)?;
        Ok(self.log.release(position)?)
    }
}

impl Stager for Writer {
    fn ceiling(&self, state: &State) -> u64 {
        self.limits.ceiling(state)
    }

    fn batch_bytes(&self) -> u64 {
        self.limits.memory_bytes / 4
    }

    fn stage(&self, state: &mut State) -> Result<()> {
        let mut store = self.store.lock();
        self.or_poison(|| {
            let (base, frozen) = seal(state, &mut store);
            let staged = store.write(&base, &frozen, None, self.threads_for(&frozen))?;
            state.settled = Settled::new(Arc::new(staged));
            Ok(())
        })
    }
}

/// Holding `store` means that any earlier checkpoint is done.
fn seal(state: &mut State, store: &mut CheckpointWriter) -> (Settled, Arc<Frozen>) {
    state.thaw();
    state.seal(&mut store.next_blob)
}
