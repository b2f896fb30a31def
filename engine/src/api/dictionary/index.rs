//! Searching a key whose offsets are pairs of 32-bit numbers, by the first of the two.

use crate::bitmap::chunk::Chunk;
use crate::bitmap::entry::{Entry, Slot};
use crate::bitmap::page::{Change, page_of};
use crate::bitmap::sorted;
use crate::catalog::Settled;
use crate::{Key, Result, View};

pub const LOW: u64 = u32::MAX as u64;

/// The key's offsets that share their top 32 bits with one of `prefixes`, which ascend.
pub fn with_prefixes(view: &View, key: &Key, prefixes: &[u64]) -> Result<Vec<u64>> {
    let entry = view.entry(key)?;
    entry.map_or(Ok(Vec::new()), |entry| search(view, &entry, prefixes))
}

/// [`with_prefixes`] for a key that has been looked up.
pub fn search(view: &View, entry: &Entry, mut later: &[u64]) -> Result<Vec<u64>> {
    let (mut found, mut next_slot) = (Vec::with_capacity(later.len()), 0);
    while let Some(first) = later.first() {
        // The offsets of one prefix may go on in the next slot, so it stays among the later ones.
        let index = entry.slot_from(page_of(*first)).max(next_slot);
        let Some(slot) = entry.slot(index) else { break };
        next_slot = index + 1;
        later = &later[sorted::gallop(later, |prefix| page_of(prefix | LOW) < slot.first)..];
        let prefixes = &later[..sorted::gallop(later, |prefix| page_of(*prefix) <= slot.last)];
        later = &later[prefixes.partition_point(|prefix| page_of(prefix | LOW) <= slot.last)..];
        if prefixes.is_empty() {
            continue;
        }
        view.check_cancelled()?;
        let start = found.len();
        append_from_slot(&view.state.settled, entry, slot, prefixes, &mut found)?;
        let mut flipped = Vec::new();
        append_from_list(slot.flips(), prefixes, &mut flipped);
        if !flipped.is_empty() {
            let held = found.split_off(start);
            found.extend(sorted::edit(&held, &flipped, Change::Flip));
        }
    }
    Ok(found)
}

/// It leaves out the slot's flips.
fn append_from_slot(
    settled: &Settled,
    entry: &Entry,
    slot: &Slot,
    prefixes: &[u64],
    out: &mut Vec<u64>,
) -> Result<()> {
    if settled.prefers_outlines(entry, prefixes.len(), 1)
        && let Some(outline) = settled.outline(entry, slot)?
    {
        let (start, mut each) = (out.len(), prefixes.iter());
        if each.all(|prefix| outline.append_between(settled, (*prefix, prefix | LOW), out)) {
            return Ok(());
        }
        out.truncate(start);
    }
    match &*entry.base(settled, slot)? {
        Chunk::List(list) => append_from_list(list, prefixes, out),
        paged => {
            for prefix in prefixes {
                for index in paged.pieces_within(*prefix, prefix | LOW) {
                    let piece = paged.piece(index);
                    piece.append_between(*prefix, prefix | LOW, out);
                }
            }
        }
    }
    Ok(())
}

fn append_from_list(mut list: &[u64], prefixes: &[u64], out: &mut Vec<u64>) {
    /// With this many offsets for each prefix, searching beats reading them all.
    const WORTH_SEARCHING: usize = 24;
    let mut take = |list: &[u64], prefix: u64| {
        out.extend(list.iter().take_while(|offset| **offset <= prefix | LOW));
    };
    if list.len() >= prefixes.len() * WORTH_SEARCHING {
        return sorted::search_each(list, prefixes, |prefix, at| take(&list[at..], prefix));
    }
    for prefix in prefixes {
        list = sorted::skip_below(list, *prefix);
        match list.first() {
            Some(next) if *next > prefix | LOW => {}
            Some(_) => take(list, *prefix),
            None => break,
        }
    }
}
