//! Whether a writer is still open, and its closing.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use bitshelf_wal::Process;
use parking_lot::Mutex;

use super::head::Head;
use super::recovery::state_if_tidy;
use super::upkeep::Job;
use super::{Patience, Presence, Writer};
use crate::{Error, Result};

pub struct Life {
    pub process: Process,
    /// Whether no other writer can open the database. It then never gives back the turn.
    pub is_exclusive: bool,
    /// Given up on closing.
    pub presence: Mutex<Option<Presence>>,
    is_closed: AtomicBool,
    /// The failure that has cost commits which had returned before they were written.
    loss: Mutex<Option<Error>>,
    /// Why the files could not be readied for the first write. It counts until they have been.
    pub first_failure: Mutex<Option<Error>>,
}

impl Life {
    pub fn new(is_exclusive: bool) -> Self {
        Self {
            process: Process::current(),
            is_exclusive,
            presence: Mutex::default(),
            is_closed: false.into(),
            loss: Mutex::default(),
            first_failure: Mutex::default(),
        }
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        if !self.process.is_current() {
            Err(Error::Forked)
        } else if self.is_closed.load(Acquire) {
            Err(Error::Closed)
        } else {
            Ok(())
        }
    }

    pub fn note_loss(&self, cause: &Error) {
        log::error!("commits that had not been written yet may be lost: {cause}");
        *self.loss.lock() = Some(cause.clone());
    }

    /// Reports a loss once, to the caller who asks for everything to be durable.
    pub fn take_loss(&self) -> Result<()> {
        let loss = self.loss.lock().take();
        loss.map_or(Ok(()), |cause| Err(cause.of_unknown_outcome()))
    }
}

/// Fails only if a commit may not be durable. The last writer to close also tidies up, and if that
/// fails the next open does it.
pub fn close(writer: &Arc<Writer>) -> Result<()> {
    let (life, patience) = (&writer.life, Patience::default());
    if life.is_closed.load(Acquire) {
        return Ok(());
    }
    // If a transaction of this thread's is still open, the database stays open too.
    drop(Head::take(writer, patience)?);
    writer.background.stop();
    let mut upkeep = writer.upkeep.lock();
    let Some(mut presence) = life.presence.lock().take() else {
        return Ok(());
    };
    let (has_had_turn, in_place) = (writer.files.load().is_some(), writer.check_in_place());
    upkeep.abandon_rewrite();
    let is_last = in_place.is_ok() && presence.try_to_be_alone().unwrap_or(false);
    let is_tidy = || matches!(state_if_tidy(&writer.dir, &writer.options), Ok((_, true)));
    let tidies_up = is_last && (has_had_turn || !is_tidy());
    if tidies_up {
        warn_of(upkeep.rewrite_before_closing(Job { writer, patience }));
    }
    let mut head = Head::take(writer, patience)?;
    head.turn.is_leaving = true;
    let flushed = flush_for_good(&mut head);
    if tidies_up {
        warn_of(tidy_up(&mut head));
    } else if writer.check_writable().is_err() && in_place.is_ok() {
        // Recovering gives back the space of a transaction that has filled the disk.
        warn_of(head.ensure_turn(patience).map(drop));
    }
    life.is_closed.store(true, Release);
    // A `Pending` may outlive the turn, and then has nothing left to write.
    head.give_back_turn().ok();
    drop(head);
    writer.keeper.stop();
    if let Some(files) = writer.files.swap(None) {
        files.pages.lock().take();
    }
    // Clones of the handle may live on, and must not keep the next writer from reusing pages.
    let published = writer.published.state.load();
    published.settled.checkpoint.blobs.close();
    let in_place = if has_had_turn { in_place } else { Ok(()) };
    in_place.and(flushed).and(life.take_loss())
}

fn flush_for_good(head: &mut Head) -> Result<()> {
    // Otherwise each commit has been synced, or has told its caller that it may not be.
    if !head.writer.options.defers_syncs() || head.writer.try_flush().unwrap_or(false) {
        return Ok(());
    }
    let files = head.ensure_turn(Patience::default());
    let files = files.map_err(Error::of_unknown_outcome)?;
    files.use_log(|log| log.sync(log.end()))
}

/// Leaves the files so that the next process can open them without a recovery.
fn tidy_up(head: &mut Head) -> Result<()> {
    let files = head.ensure_turn(Patience::default())?;
    head.empty_log(&files, files.log.has_grown())?;
    files.room.settle_for_closing(head.state())?;
    // redb cuts the end off its file only if nothing reads an older commit.
    head.writer.life.is_closed.store(true, Release);
    head.state().settled.checkpoint.blobs.close();
    let pages = files.pages.lock().take();
    files.write(|| pages.map_or(Ok(()), |pages| pages.pages.close()))
}

fn warn_of(outcome: Result<()>) {
    if let Err(error) = outcome {
        log::warn!("upkeep failed, which takes back no write: {error}");
    }
}
