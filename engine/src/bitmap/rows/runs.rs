//! Keeps the overlapping chunks of a key of rows few.
//!
//! A write appends its chunks to the key's slots, so the slots are in order of age. A *run* is a
//! stretch of slots whose offsets ascend. Once the newest runs outweigh the one before them, they
//! are merged with it. So a row is copied a few times in its life, whatever the size of the writes,
//! and a reader of one offset looks at one chunk of each of a few runs. Rows that agree in offset
//! and time stay in the order in which they were written.

use std::ops::RangeInclusive;

use super::{Gatherer, MAX_ROWS, RowChunk, Rows};
use crate::Result;
use crate::bitmap::entry::Slot;

/// The fewest runs that are merged at once. With fewer, each row would be copied more often.
const FAN_IN: usize = 4;
/// Runs that weigh this little in all are always merged, so that a tiny key is one chunk.
const TINY: u64 = 128;
/// The newest slots are each a run while they weigh less than this. Otherwise small ascending writes
/// would never be merged.
const SMALL: u64 = 2048;
/// The most that one write merges, which takes a fraction of a second.
const MAX_MERGED: u64 = 1 << 22;
const BYTES_PER_USUAL_ROW: u64 = 16;

/// A slot's number of rows, where a wide row counts as several.
fn weight(slot: &Slot) -> u64 {
    slot.count.max(u64::from(slot.bytes) / BYTES_PER_USUAL_ROW)
}

/// The index of the slot from which on all should now be merged, if any should.
pub fn due_for_merging(slots: &[Slot]) -> Option<usize> {
    let small = slots.iter().rev().take_while(|slot| weight(slot) < SMALL);
    let (older, newest) = slots.split_at(slots.len() - small.count());
    let runs = (older.chunk_by(|a, b| a.last <= b.first)).chain(newest.chunks(1));
    let (mut start, mut newer, mut due) = (slots.len(), 0, None);
    for (newer_runs, run) in runs.rev().enumerate() {
        let own: u64 = run.iter().map(weight).sum();
        if own + newer > MAX_MERGED {
            break;
        }
        start -= run.len();
        let is_outweighed = newer_runs + 1 >= FAN_IN && newer >= 2 * own;
        if is_outweighed || (newer_runs > 0 && own + newer <= TINY) {
            due = Some(start);
        }
        newer += own;
    }
    due
}

/// Gives `write` the rows of `slots` in bounded batches. The offsets ascend from batch to batch.
pub fn merge(
    slots: &[Slot],
    load: impl Fn(&Slot) -> Result<RowChunk>,
    mut write: impl FnMut(Rows) -> Result<()>,
) -> Result<()> {
    let mut gatherer = Gatherer::default();
    for offsets in windows(slots) {
        let mut overlapping = slots
            .iter()
            .filter(|slot| slot.overlaps(&offsets))
            .peekable();
        while let Some(slot) = overlapping.next() {
            let chunk = load(slot)?;
            gatherer.push(&chunk, &chunk.within(offsets.clone()))?;
            let may_cut = offsets.start() == offsets.end() || overlapping.peek().is_none();
            if may_cut && gatherer.is_full() {
                write(gatherer.take())?;
            }
        }
    }
    write(gatherer.take())
}

/// Ascending ranges that cover the slots' offsets. Each is a single offset, which may have any
/// number of rows, or else holds the ends of only a few chunks.
fn windows(slots: &[Slot]) -> Vec<RangeInclusive<u64>> {
    let mut ends: Vec<_> = slots.iter().map(|slot| (slot.last, weight(slot))).collect();
    ends.sort_unstable();
    let (mut windows, mut next, mut held) = (Vec::new(), Some(0), 0);
    for same in ends.chunk_by(|a, b| a.0 == b.0) {
        held += same.iter().map(|(_, weight)| weight).sum::<u64>();
        if let (Some(first), end) = (next, same[0].0)
            && held >= 4 * MAX_ROWS as u64
        {
            windows.extend((first < end).then(|| first..=end - 1));
            windows.push(end..=end);
            (next, held) = (end.checked_add(1), 0);
        }
    }
    windows.extend(next.map(|first| first..=u64::MAX));
    windows
}
