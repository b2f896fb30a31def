//! Passes over the keys that the last checkpoint says are due: expired ones, and cold ones.

use std::sync::Arc;

use super::checkpoint;
use super::upkeep::Job;
use crate::apply::Op;
use crate::base::time::Millis;
use crate::bitmap::Span;
use crate::bitmap::entry::{Due, Entry};
use crate::blobs::Pace;
use crate::catalog::Checkpoint;
use crate::{Key, KeyKind, Result};

const EXPIRED_KEYS_PER_STEP: usize = 4096;
const COLD_BYTES_PER_STEP: u64 = 512 << 10;
/// Chunks copied in one hold of the head.
const COLD_CHUNKS_PER_COMMIT: usize = 4;

/// The key and page from which compression goes on.
type Place = (Key, u64);

/// The checkpoint's entries from `start` on, in the sections that are `wanted`.
fn entries_in<'a>(
    checkpoint: &'a Checkpoint,
    start: &'a Key,
    wanted: impl Fn(Due) -> bool + 'a,
) -> impl Iterator<Item = Result<Arc<Entry>>> + 'a {
    let sections = (checkpoint.section_for(start)..checkpoint.root.sections.len())
        .filter(move |index| wanted(checkpoint.root.sections[*index].due));
    let entries = sections.flat_map(|index| match checkpoint.entries(index) {
        Ok(entries) => entries.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    });
    entries.filter(move |entry| !matches!(entry, Ok(entry) if entry.key < *start))
}

/// Drops some of the keys that have expired by the trusted time.
pub fn drop_expired(job: Job<'_>) -> Result<()> {
    let now = job.trusted_now()?;
    let (checkpoint, start) = (job.checkpoint()?, Key::new(""));
    let entries = entries_in(&checkpoint, &start, |due| due.expiry <= now);
    let expired = entries.filter(|entry| !matches!(entry, Ok(entry) if entry.is_live(now)));
    let expired = expired
        .take(EXPIRED_KEYS_PER_STEP)
        .collect::<Result<Vec<_>>>()?;
    let (mut tx, mut dropped) = (job.begin()?, 0);
    for entry in &expired {
        // It may have been written again since the checkpoint.
        let found = tx.state.entry(&entry.key)?;
        if found.is_some_and(|found| !found.is_live(tx.trusted_millis())) {
            tx.run(&entry.key, Op::Delete)?;
            dropped += 1;
        }
    }
    tx.commit()?;
    job.writer.background.count_expired(dropped);
    checkpoint::write(job, Pace::Plain)
}

/// Compresses some keys from `place` on, moves `place`, and returns the bytes gone through.
pub fn compress(
    job: Job<'_>,
    pace: Pace,
    written_before: Millis,
    place: &mut Option<Place>,
) -> Result<u64> {
    let Some((start, start_page)) = place.take() else {
        return Ok(0);
    };
    let (checkpoint, mut bytes) = (job.checkpoint()?, 0);
    'keys: for entry in entries_in(&checkpoint, &start, |due| due.warm_since <= written_before) {
        let key = &entry?.key;
        let mut page = if *key == start { start_page } else { 0 };
        loop {
            if bytes >= COLD_BYTES_PER_STEP {
                *place = Some((key.clone(), page));
                break 'keys;
            }
            let mut tx = job.begin()?;
            let is_cold =
                |entry: &Arc<Entry>| entry.modified <= written_before && !entry.is_inline();
            let Some(entry) = tx.entry(key)?.filter(is_cold) else {
                break;
            };
            if entry.kind == KeyKind::Rows {
                match tx.rearrange(|editor| editor.chill_rows(&entry, COLD_CHUNKS_PER_COMMIT))? {
                    0 => break,
                    chilled => bytes += chilled,
                }
                tx.commit()?;
                continue;
            }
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
    checkpoint::write(job, pace).map(|()| bytes)
}
