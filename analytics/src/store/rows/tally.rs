//! Adds up rows by user, for one span of offsets.

use std::ops::RangeInclusive;

use bitshelf::{Cells, RowChunk, RowMask};

/// Up to this many offsets, totals are added up in a table, and beyond it by sorting.
const MOST_TABLED: u64 = 1 << 20;

pub(super) struct Tally {
    first: u64,
    /// By offset, with a bit for each that has a row. Both are empty for a wide span.
    table: Vec<i64>,
    seen: Vec<u64>,
    /// The rows of a wide span.
    listed: Vec<(u64, i64)>,
    has_overflowed: bool,
    /// Room for one chunk, which saves asking the system for new memory each time.
    users: Vec<u64>,
    cells: Vec<i64>,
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
            seen: vec![0; width.div_ceil(64)],
            listed: Vec::new(),
            has_overflowed: false,
            users: Vec::new(),
            cells: Vec::new(),
            first,
        }
    }

    /// Adds what `addend` makes of each chosen row's cell in a column. `None` is too large.
    pub fn add(
        &mut self,
        chunk: &RowChunk,
        mask: &RowMask,
        column: &str,
        addend: impl Fn(i64) -> Option<i64>,
    ) {
        self.users.clear();
        self.cells.clear();
        chunk.append_offsets(mask, &mut self.users);
        match chunk.column(column) {
            Some(column) => column.append(mask, &mut self.cells),
            None => self.cells.resize(self.users.len(), Cells::MISSING),
        }
        let mut has_overflowed = false;
        let rows = self.users.iter().zip(&self.cells).map(|(user, cell)| {
            let addend = addend(*cell);
            has_overflowed |= addend.is_none();
            (*user, addend.unwrap_or(0))
        });
        if self.table.is_empty() {
            self.listed.extend(rows);
        } else {
            let (table, seen, mut carries) = (&mut self.table[..], &mut self.seen[..], false);
            for (user, addend) in rows {
                let place = (user - self.first) as usize;
                let (total, carry) = table[place].overflowing_add(addend);
                (table[place], carries) = (total, carries | carry);
                seen[place / 64] |= 1 << (place % 64);
            }
            self.has_overflowed |= carries;
        }
        self.has_overflowed |= has_overflowed;
    }

    /// Appends each user who has a row, in order, and their total. Gives `None` if one is too large.
    pub fn finish(mut self, users: &mut Vec<u64>, totals: &mut Vec<i64>) -> Option<()> {
        let count = self
            .seen
            .iter()
            .map(|word| word.count_ones() as usize)
            .sum();
        users.reserve(count);
        totals.reserve(count);
        for (index, mut word) in self.seen.into_iter().enumerate() {
            while word != 0 {
                let place = index * 64 + word.trailing_zeros() as usize;
                users.push(self.first + place as u64);
                totals.push(self.table[place]);
                word &= word - 1;
            }
        }
        self.listed.sort_by_key(|(user, _)| *user);
        for own in self.listed.chunk_by(|a, b| a.0 == b.0) {
            let mut addends = own.iter().map(|(_, addend)| *addend);
            totals.push(addends.try_fold(0, i64::checked_add)?);
            users.push(own[0].0);
        }
        (!self.has_overflowed).then_some(())
    }
}
