//! Adds up rows by user, for one span of offsets.

use std::ops::RangeInclusive;

use bitshelf::{RowChunk, RowMask};

/// Up to this many offsets, totals are added up in a table, and beyond it by sorting.
const MOST_TABLED: u64 = 1 << 20;

pub(super) struct Tally {
    first: u64,
    /// By offset, its total and whether it has a row. Both are empty for a wide span.
    table: Vec<i64>,
    seen: Vec<bool>,
    /// The rows of a wide span.
    listed: Vec<(u64, i64)>,
    has_overflowed: bool,
    /// Room for one chunk, which saves asking the system for new memory each time.
    users: Vec<u64>,
}

impl Tally {
    pub fn new(span: &RangeInclusive<u64>) -> Tally {
        let (first, reach) = (*span.start(), span.end() - span.start());
        let width = if reach < MOST_TABLED {
            reach as usize + 1
        } else {
            0
        };
        Tally {
            table: vec![0; width],
            seen: vec![false; width],
            listed: Vec::new(),
            has_overflowed: false,
            users: Vec::new(),
            first,
        }
    }

    /// Adds a number for each row of the mask to its user's total.
    pub fn add(&mut self, chunk: &RowChunk, mask: &RowMask, addends: &[i64]) {
        self.users.clear();
        chunk.append_offsets(mask, &mut self.users);
        let rows = self.users.iter().copied().zip(addends.iter().copied());
        if self.table.is_empty() {
            return self.listed.extend(rows);
        }
        let (first, table, mut carries) = (self.first, &mut self.table[..], false);
        let seen = &mut self.seen[..table.len()];
        for (user, addend) in rows {
            let place = (user - first) as usize;
            let (total, carry) = table[place].overflowing_add(addend);
            (table[place], seen[place], carries) = (total, true, carries | carry);
        }
        self.has_overflowed |= carries;
    }

    /// Appends each user who has a row, in order, and their total. Gives `None` if one is too large.
    pub fn finish(mut self, users: &mut Vec<u64>, totals: &mut Vec<i64>) -> Option<()> {
        // Who has a row cannot be predicted, so the loop writes every offset and has no branch.
        let (mut len, count) = (users.len(), self.seen.iter().filter(|seen| **seen).count());
        users.resize(len + count + 1, 0);
        totals.resize(len + count + 1, 0);
        let (user_room, total_room) = (&mut users[..], &mut totals[..]);
        for (place, (total, seen)) in (0..).zip(self.table.iter().zip(&self.seen)) {
            (user_room[len], total_room[len]) = (self.first + place, *total);
            len += usize::from(*seen);
        }
        users.truncate(len);
        totals.truncate(len);

        self.listed.sort_by_key(|(user, _)| *user);
        for own in self.listed.chunk_by(|a, b| a.0 == b.0) {
            let mut addends = own.iter().map(|(_, addend)| *addend);
            totals.push(addends.try_fold(0, i64::checked_add)?);
            users.push(own[0].0);
        }
        (!self.has_overflowed).then_some(())
    }
}
