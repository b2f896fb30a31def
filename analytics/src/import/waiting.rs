//! Rows whose users have no known offset. They wait for others, because the dictionary is many
//! times faster with large batches.

use bitshelf::Transaction;

use super::tally::{Coded, Tally};
use crate::Result;

/// About what a row costs while it waits and while the dictionary works on it, besides its text.
const ROW_BYTES: usize = 64;

pub(super) struct Waiting {
    firsts: Coded,
    /// Rows whose id is probably among `firsts`. A repeat would cost the dictionary more than a new
    /// id does.
    repeats: Coded,
    /// One bit for each [`mark`](super::ids::Ids::mark) in `firsts`.
    marks: Vec<u64>,
    budget: usize,
}

impl Waiting {
    pub fn new(budget: usize) -> Waiting {
        let budget = budget.min(1 << 27);
        let marks = vec![0; (budget / ROW_BYTES / 4).next_power_of_two()];
        Waiting {
            firsts: Coded::default(),
            repeats: Coded::default(),
            marks,
            budget,
        }
    }

    pub fn add(&mut self, rows: &Coded, tally: &Tally) {
        let mask = self.marks.len() - 1;
        for row in 0..rows.rows() {
            let mark = rows.ids.mark(row) as usize;
            let (word, bit) = (&mut self.marks[(mark / 64) & mask], 1 << (mark % 64));
            let into = if *word & bit == 0 {
                &mut self.firsts
            } else {
                &mut self.repeats
            };
            into.push_from(rows, row, tally.targets.per_row);
            *word |= bit;
        }
    }

    pub fn is_full(&self) -> bool {
        let bytes = |rows: &Coded| rows.rows() * ROW_BYTES + rows.ids.text_bytes();
        bytes(&self.firsts) + bytes(&self.repeats) > self.budget
    }

    /// Gets every row its offset, and sets its bits.
    pub fn settle(&mut self, tx: &mut Transaction, tally: &Tally) -> Result<()> {
        tally.allot(tx, &self.firsts)?;
        self.firsts.clear();
        // What is left only shared its mark with another id, or found no room to be remembered.
        tally.place(&self.repeats, &mut self.firsts);
        tally.allot(tx, &self.firsts)?;
        self.firsts.clear();
        self.repeats.clear();
        self.marks.fill(0);
        Ok(())
    }
}
