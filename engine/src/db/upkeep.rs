//! Upkeep, in short steps: drop expired keys, compress cold ones, give space back.

use std::sync::Arc;

use bitshelf_wal::Dir;

use super::Writer;
use crate::entry::{Due, Entry};
use crate::options::Millis;
use crate::query::Span;
use crate::store::{Checkpoint, PAGE_FILE, Store, UNFINISHED_PAGE_FILE, Vacuum};
use crate::write::Op;
use crate::{Key, Result, Transaction};

const EXPIRED_KEYS_PER_STEP: usize = 4096;
const COLD_BYTES_PER_STEP: u64 = 1 << 20;
/// Chunks copied in one hold of the writer lock.
const COLD_CHUNKS_PER_COMMIT: usize = 4;
/// Free space that is never worth a rewrite.
const TOLERATED_BYTES: u64 = 1 << 20;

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
    vacuum: Option<Vacuum>,
}

/// The key and page from which compression goes on.
type Place = (Key, u64);

impl Upkeep {
    /// The next thing that is due. While the database is `busy`, free space is about to be reused.
    pub fn due(&self, writer: &Writer, busy: bool) -> Result<Option<Phase>> {
        let (checkpoint, now) = (last_checkpoint(writer)?, writer.options.now());
        let due = checkpoint.root.due();
        Ok(if self.vacuum.is_some() {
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

    pub fn abandon_vacuum(&mut self, dir: &Dir) {
        self.vacuum = None;
        // If it stays, the next open removes it.
        dir.remove(UNFINISHED_PAGE_FILE).ok();
    }

    /// One step of a rewrite. Returns the bytes copied and to copy, or nothing once it is done.
    /// Until the switch, a failure costs only the copy.
    fn rewrite(&mut self, writer: &Writer, pack: bool) -> Result<Option<(u64, u64)>> {
        let step = |vacuum: Option<Vacuum>| {
            let mut vacuum =
                vacuum.map_or_else(|| Vacuum::start(&writer.dir, last_checkpoint(writer)?), Ok)?;
            if vacuum.is_ready() {
                return switch_to(writer, vacuum, pack).map(|()| None);
            }
            vacuum.step().map(|()| Some(vacuum))
        };
        self.vacuum = step(self.vacuum.take()).inspect_err(|_| self.abandon_vacuum(&writer.dir))?;
        Ok(self.vacuum.as_ref().map(Vacuum::progress))
    }
}

/// All upkeep at once, whether it is due or not.
pub fn compact(writer: &Arc<Writer>, mut report: impl FnMut(Progress)) -> Result<()> {
    writer.check_not_in_transaction()?;
    let mut upkeep = writer.upkeep.lock();
    upkeep.abandon_vacuum(&writer.dir);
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

fn last_checkpoint(writer: &Writer) -> Result<Arc<Checkpoint>> {
    Ok(writer.latest()?.stored.checkpoint.clone())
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

/// A rewrite copies all live data, so it waits until it wins back a share of that.
fn is_wasteful(writer: &Writer, checkpoint: &Checkpoint, busy: bool) -> bool {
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

/// The checkpoint's entries from `start` on, in the blocks that are `wanted`.
fn entries_in<'a>(
    checkpoint: &'a Checkpoint,
    start: &'a Key,
    wanted: impl Fn(Due) -> bool + 'a,
) -> impl Iterator<Item = Result<Arc<Entry>>> + 'a {
    let blocks = (checkpoint.root.block_for(start)..checkpoint.root.blocks.len())
        .filter(move |index| wanted(checkpoint.root.blocks[*index].due));
    let entries = blocks.flat_map(|index| match checkpoint.entries(index) {
        Ok(entries) => entries.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    });
    entries.filter(move |entry| !matches!(entry, Ok(entry) if entry.key < *start))
}

fn drop_expired(writer: &Arc<Writer>, now: Millis) -> Result<()> {
    let (checkpoint, start) = (last_checkpoint(writer)?, Key::new(""));
    let entries = entries_in(&checkpoint, &start, |due| due.expiry <= now);
    let expired = entries.filter(|entry| !matches!(entry, Ok(entry) if entry.is_live(now)));
    let expired = expired
        .take(EXPIRED_KEYS_PER_STEP)
        .collect::<Result<Vec<_>>>()?;
    let mut tx = Transaction::begin(writer)?;
    for entry in &expired {
        // It may have been written again since the checkpoint.
        if tx.entry(&entry.key)?.is_none() {
            tx.run(&entry.key, Op::Delete)?;
        }
    }
    tx.commit()?;
    writer.checkpoint()
}

/// Compresses some keys from `place` on, moves `place`, and returns the bytes gone through.
fn compress(
    writer: &Arc<Writer>,
    written_before: Millis,
    place: &mut Option<Place>,
) -> Result<u64> {
    let Some((start, start_page)) = place.take() else {
        return Ok(0);
    };
    let (checkpoint, mut bytes) = (last_checkpoint(writer)?, 0);
    'keys: for entry in entries_in(&checkpoint, &start, |due| due.warm_since <= written_before) {
        let key = &entry?.key;
        let mut page = if *key == start { start_page } else { 0 };
        loop {
            if bytes >= COLD_BYTES_PER_STEP {
                *place = Some((key.clone(), page));
                break 'keys;
            }
            let mut tx = Transaction::begin(writer)?;
            let is_cold =
                |entry: &Arc<Entry>| entry.modified <= written_before && !entry.is_inline();
            let Some(entry) = tx.entry(key)?.filter(is_cold) else {
                break;
            };
            let later = entry.slots()[entry.slot_from(page)..].iter();
            let warm = later
                .skip_while(|slot| slot.cold)
                .take_while(|slot| !slot.cold)
                .take(COLD_CHUNKS_PER_COMMIT);
            let Some(span) = warm
                .inspect(|slot| bytes += u64::from(slot.bytes))
                .map(|slot| slot.span())
                .reduce(Span::hull)
            else {
                break;
            };
            tx.rearrange(|editor| editor.chill(key, span))?;
            tx.commit()?;
            page = span.last + 1;
        }
    }
    writer.checkpoint().map(|()| bytes)
}

/// Takes a checkpoint, brings the copy up to it, and puts the copy in the page file's place.
fn switch_to(writer: &Writer, vacuum: Vacuum, pack: bool) -> Result<()> {
    let (mut vacuum, mut outcome) = (Some(vacuum), Ok(()));
    let mut switch = |store: &mut Store, latest: Checkpoint| {
        let copy = match vacuum.take().expect("called once").finish(&latest, pack) {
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
