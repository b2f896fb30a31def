//! From hashes to the index's bits that have them.

use crate::bitmap::chunk::Chunk;
use crate::bitmap::page::{Change, page_of};
use crate::bitmap::sorted;
use crate::{Key, Result, View};

const LOW: u64 = u32::MAX as u64;

/// The key's offsets that share their top 32 bits with one of `prefixes`, which ascend.
pub fn with_prefixes(view: &View, key: &Key, prefixes: &[u64]) -> Result<Vec<u64>> {
    let mut found = Vec::new();
    let (Some(entry), Some(first), Some(last)) =
        (view.entry(key)?, prefixes.first(), prefixes.last())
    else {
        return Ok(found);
    };
    let slots = entry.slots_within(page_of(*first), page_of(last | LOW));
    for slot in slots.filter_map(|index| entry.slot(index)) {
        let later =
            &prefixes[prefixes.partition_point(|prefix| page_of(prefix | LOW) < slot.first)..];
        let prefixes = &later[..sorted::gallop(later, |prefix| page_of(*prefix) <= slot.last)];
        if prefixes.is_empty() {
            continue;
        }
        let (mut held, mut flipped) = (Vec::new(), Vec::new());
        match &*entry.base(&view.state.settled, slot)? {
            Chunk::List(list) => append_from_list(list, prefixes, &mut held),
            paged => {
                for prefix in prefixes {
                    for index in paged.pieces_within(*prefix, prefix | LOW) {
                        paged
                            .piece(index)
                            .append_between(*prefix, prefix | LOW, &mut held);
                    }
                }
            }
        }
        append_from_list(slot.flips(), prefixes, &mut flipped);
        found.extend(sorted::edit(&held, &flipped, Change::Flip));
    }
    Ok(found)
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
