//! Passes over the keys that the last checkpoint says are due: expired ones, and cold ones.

use std::sync::Arc;

use super::Writer;
use super::upkeep::last_checkpoint;
use crate::apply::Op;
use crate::base::time::Millis;
use crate::bitmap::Span;
use crate::bitmap::entry::{Due, Entry};
use crate::catalog::Checkpoint;
use crate::{Key, Result, Transaction};

const EXPIRED_KEYS_PER_STEP: usize = 4096;
const COLD_BYTES_PER_STEP: u64 = 512 << 10;
/// Chunks copied in one hold of the writer lock.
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

pub fn drop_expired(writer: &Arc<Writer>, now: Millis) -> Result<()> {
    let (checkpoint, start) = (last_checkpoint(writer)?, Key::new(""));
    let entries = entries_in(&checkpoint, &start, |due| due.expiry <= now);
    let expired = entries.filter(|entry| !matches!(entry, Ok(entry) if entry.is_live(now)));
    let expired = expired
        .take(EXPIRED_KEYS_PER_STEP)
        .collect::<Result<Vec<_>>>()?;
    let mut tx = Transaction::begin(writer, None)?;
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
pub fn compress(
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
            let mut tx = Transaction::begin(writer, None)?;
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
