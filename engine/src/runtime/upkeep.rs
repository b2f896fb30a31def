//! Decides which upkeep is due, and runs it in short steps. `sweep` and `rewrite` do the work.

use std::sync::Arc;

use super::Writer;
use super::rewrite::is_wasteful;
use super::sweep::{compress, drop_expired};
use crate::base::time::Millis;
use crate::bitmap::entry::Due;
use crate::catalog::{Checkpoint, Rewrite};
use crate::{Key, Result};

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

#[derive(Default)]
pub struct Upkeep {
    /// The rewrite that is under way.
    pub rewrite: Option<Rewrite>,
}

impl Upkeep {
    /// The next thing that is due. While the database is `busy`, free space is about to be reused.
    pub fn due(&self, writer: &Writer, busy: bool) -> Result<Option<Phase>> {
        let (checkpoint, now) = (last_checkpoint(writer)?, writer.options.now());
        let due = checkpoint.root.due();
        Ok(if self.rewrite.is_some() {
            Some(Phase::Rewriting)
        } else if due.expiry <= now {
            Some(Phase::Expiring)
        } else if cold_at(writer, due) <= now {
            Some(Phase::Compressing)
        } else {
            is_wasteful(writer, &checkpoint, busy).then_some(Phase::Rewriting)
        })
    }

    /// Whether stopping now would leave a rewrite unfinished, or forever last in the queue.
    pub fn must_go_on(&self, writer: &Writer) -> bool {
        matches!(self.due(writer, false), Ok(Some(Phase::Rewriting)))
    }

    /// Returns whether anything was due.
    pub fn step(&mut self, writer: &Arc<Writer>, busy: bool) -> Result<bool> {
        let Some(phase) = self.due(writer, busy)? else {
            return Ok(false);
        };
        writer.alarm.during(phase, || match phase {
            Phase::Expiring => drop_expired(writer, writer.options.now()),
            Phase::Compressing => {
                let written_before = writer.options.now().saturating_sub(cold_after(writer));
                compress(writer, written_before, &mut Some((Key::new(""), 0))).map(drop)
            }
            _ => self.rewrite(writer, false).map(drop),
        })?;
        Ok(true)
    }
}

/// All upkeep at once, whether it is due or not.
pub fn compact(writer: &Arc<Writer>, mut report: impl FnMut(Progress)) -> Result<()> {
    writer.check_not_in_transaction()?;
    let mut upkeep = writer.upkeep.lock();
    upkeep.abandon_rewrite(&writer.dir);
    writer.checkpoint()?;
    let now = writer.options.now();
    while last_checkpoint(writer)?.root.due().expiry <= now.min(writer.options.now()) {
        writer
            .alarm
            .during(Phase::Expiring, || drop_expired(writer, now))?;
    }

    let (mut place, mut done, total) = (
        Some((Key::new(""), 0)),
        0,
        last_checkpoint(writer)?.root.live_bytes,
    );
    while place.is_some() {
        report(Progress {
            phase: Phase::Compressing,
            done: total.min(done),
            total,
        });
        done += writer.alarm.during(Phase::Compressing, || {
            compress(writer, Millis::MAX - 1, &mut place)
        })?;
    }

    let mut head = writer.lock_head()?;
    writer.settle(&mut head, true)?;
    writer.checkpoint_from(head, None)?;
    while let Some((done, total)) = writer
        .alarm
        .during(Phase::Rewriting, || upkeep.rewrite(writer, true))?
    {
        report(Progress {
            phase: Phase::Rewriting,
            done,
            total,
        });
    }
    Ok(())
}

/// When the clock next makes something due.
pub fn next_due(writer: &Writer) -> Result<Millis> {
    let due = last_checkpoint(writer)?.root.due();
    Ok(due.expiry.min(cold_at(writer, due)))
}

pub fn last_checkpoint(writer: &Writer) -> Result<Arc<Checkpoint>> {
    Ok(writer.latest()?.settled.checkpoint.clone())
}

fn cold_after(writer: &Writer) -> Millis {
    writer
        .options
        .cold_after
        .as_millis()
        .try_into()
        .unwrap_or(Millis::MAX)
}

fn cold_at(writer: &Writer, due: Due) -> Millis {
    due.warm_since.saturating_add(cold_after(writer))
}
