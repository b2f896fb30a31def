//! Closing a writer.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::head::Head;
use super::{Patience, Writer};
use crate::Result;

impl Writer {
    /// Fails only if a commit may not be durable. The last writer to close also tidies up, and if
    /// that fails the next open does it.
    pub fn close(self: &Arc<Self>) -> Result<()> {
        if self.is_closed.load(Acquire) {
            return Ok(());
        }
        // If a transaction of this thread's is still open, the database stays open too.
        drop(Head::take(self, Patience::default())?);
        self.background.stop();
        let mut upkeep = self.upkeep.lock();
        let Some(mut presence) = self.presence.lock().take() else {
            return Ok(());
        };
        let patience = Patience::default();
        upkeep.abandon_rewrite();
        let is_last = presence.try_to_be_alone().unwrap_or(false);
        if is_last {
            warn_of(upkeep.rewrite_if_quick(self));
        }
        let mut head = Head::take(self, patience)?;
        let flushed = self.flush_for_good(&mut head);
        // Recovering gives back the space of a transaction that has filled the disk.
        if is_last || self.check_writable().is_err() {
            warn_of(self.ensure_turn(&mut head, patience).and_then(|files| {
                if !is_last {
                    return Ok(());
                }
                self.empty_log(&mut head, &files, files.log.has_grown())?;
                head.thaw();
                self.publish(&files, head.state())?;
                // redb cuts the end off its file only if nothing reads an older commit.
                self.is_closed.store(true, Release);
                head.state().settled.checkpoint.blobs.close();
                let pages = files.pages.lock().take();
                files.write(|| pages.map_or(Ok(()), |pages| pages.pages.close()))
            }));
        }
        self.is_closed.store(true, Release);
        // A `Pending` may outlive the turn, and then has nothing left to write.
        self.give_back_turn(&mut head).ok();
        drop(head);
        self.keeper.stop();
        if let Some(files) = self.files.swap(None) {
            files.pages.lock().take();
        }
        // Clones of the handle may live on, and must not keep the next writer from reusing pages.
        self.published.load().settled.checkpoint.blobs.close();
        flushed.and(self.standing.take_loss())
    }

    fn flush_for_good(self: &Arc<Self>, head: &mut Head) -> Result<()> {
        // Otherwise each commit has been synced, or has told its caller that it may not be.
        if !self.options.defers_syncs() || self.try_flush().unwrap_or(false) {
            return Ok(());
        }
        let files = self.ensure_turn(head, Patience::default());
        let files = files.map_err(|error| error.of_unknown_outcome())?;
        files.use_log(|log| log.sync(log.end()))
    }
}

fn warn_of(outcome: Result<()>) {
    if let Err(error) = outcome {
        log::warn!("upkeep failed, which takes back no write: {error}");
    }
}
