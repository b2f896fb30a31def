//! Gives free space back, by copying the page file and switching to the copy.

use bitshelf_wal::Dir;

use super::Writer;
use super::upkeep::{Upkeep, last_checkpoint};
use crate::Result;
use crate::blobs::{PAGE_FILE, UNFINISHED_PAGE_FILE};
use crate::catalog::{Checkpoint, CheckpointWriter, Rewrite};

/// Free space that is never worth a rewrite.
const TOLERATED_BYTES: u64 = 1 << 20;

impl Upkeep {
    /// Before closing, rewrites a wasteful file that is no larger than a checkpoint may be, and so
    /// takes no longer. Random writes can leave a small file mostly free space.
    pub fn rewrite_if_quick(&mut self, writer: &Writer) -> Result<()> {
        writer.checkpoint()?;
        let checkpoint = last_checkpoint(writer)?;
        if checkpoint.root.live_bytes <= writer.limits.memory_bytes
            && is_wasteful(writer, &checkpoint, false)
        {
            drop(checkpoint);
            while self.rewrite(writer, false)?.is_some() {}
        }
        Ok(())
    }

    pub fn abandon_rewrite(&mut self, dir: &Dir) {
        self.rewrite = None;
        // If it stays, the next open removes it.
        dir.remove(UNFINISHED_PAGE_FILE).ok();
    }

    /// One step of a rewrite. Returns the bytes copied and to copy, or nothing once it is done.
    /// Until the switch, a failure costs only the copy.
    pub fn rewrite(&mut self, writer: &Writer, shrink: bool) -> Result<Option<(u64, u64)>> {
        let step = |rewrite: Option<Rewrite>| {
            let mut rewrite = rewrite
                .map_or_else(|| Rewrite::start(&writer.dir, last_checkpoint(writer)?), Ok)?;
            if rewrite.is_ready() {
                return switch_to(writer, rewrite, shrink).map(|()| None);
            }
            rewrite.step().map(|()| Some(rewrite))
        };
        self.rewrite =
            step(self.rewrite.take()).inspect_err(|_| self.abandon_rewrite(&writer.dir))?;
        Ok(self.rewrite.as_ref().map(Rewrite::progress))
    }
}

/// A rewrite copies all live data, so it waits until it wins back a share of that.
pub fn is_wasteful(writer: &Writer, checkpoint: &Checkpoint, busy: bool) -> bool {
    let root = &checkpoint.root;
    let free = checkpoint
        .blobs
        .file()
        .extent()
        .saturating_sub(root.live_bytes + root.overhead_bytes);
    let in_turnover = if busy {
        3 * writer.store.lock().most_written
    } else {
        0
    };
    free > root.live_bytes / 10 + TOLERATED_BYTES + in_turnover
}

/// Takes a checkpoint, brings the copy up to it, and puts the copy in the page file's place.
fn switch_to(writer: &Writer, rewrite: Rewrite, shrink: bool) -> Result<()> {
    let (mut rewrite, mut outcome) = (Some(rewrite), Ok(()));
    let mut switch = |store: &mut CheckpointWriter, latest: Checkpoint| {
        let copy = match rewrite.take().expect("called once").finish(&latest, shrink) {
            Ok(copy) => copy,
            Err(error) => {
                outcome = Err(error);
                return Ok(latest);
            }
        };
        writer.dir.rename(UNFINISHED_PAGE_FILE, PAGE_FILE)?;
        let (before, after) = (store.file.extent(), copy.blobs.file().extent());
        log::info!("rewrote the page file from {before} to {after} bytes");
        (store.file, store.most_written) = (copy.blobs.file().clone(), 0);
        Ok(copy)
    };
    writer.checkpoint_from(writer.lock_head()?, Some(&mut switch))?;
    outcome
}
