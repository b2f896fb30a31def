//! Adds up the values that several keys have for each offset.

use std::collections::BTreeMap;

use super::{Column, Items};
use crate::bitmap::chunk::Piece;
use crate::bitmap::page::{Change, PAGE_WORDS, Page, Words};

const PAGE_POSITIONS: usize = PAGE_WORDS * 64;

/// The totals of one page, or of one window of scattered offsets.
#[derive(Debug, Default)]
pub struct Totals {
    /// The page's number, or `None` for scattered offsets.
    number: Option<u64>,
    /// The members: in the first for a page, and otherwise in the second.
    words: Words,
    offsets: Vec<u64>,
    column: Column,
    /// The items whose totals do not fit in the column, and those totals.
    overflows: Vec<(usize, i128)>,
    /// The members of a page again, and the totals.
    positions: Vec<u16>,
    values: Vec<i64>,
    // The rest is room that is reused from page to page.
    /// For each position of a page. They are zero between calls.
    sums: Vec<i64>,
    pairs: Vec<(u64, i64)>,
}

impl Totals {
    /// Adds up items that all lie in the page with this number, or that are all lists.
    pub fn add_up(&mut self, number: Option<u64>, inputs: &[Items<'_>]) {
        self.number = number;
        self.overflows.clear();
        match number {
            Some(_) => self.add_up_pages(inputs),
            None => self.add_up_lists(inputs),
        }
    }

    /// Appends the members and their totals.
    pub fn unpack(&self, offsets: &mut Vec<u64>, values: &mut Vec<i64>) {
        match self.number {
            Some(number) => Page::Array(&self.positions).append_offsets(number, offsets),
            None => offsets.extend_from_slice(&self.offsets),
        }
        values.extend_from_slice(&self.values);
    }

    /// Makes the column of [`items`](Self::items).
    pub fn slice(&mut self) {
        self.column.refill(&self.values);
    }

    pub fn items(&self) -> Items<'_> {
        Items {
            members: match self.number {
                Some(number) => Piece::Page(number, Page::Bits(&self.words)),
                None => Piece::List(&self.offsets),
            },
            column: &self.column,
            range: 0..self.column.len(),
        }
    }

    /// The items whose totals are no `i64`, with those totals. The column has no use for them.
    pub fn overflows(&self) -> &[(usize, i128)] {
        &self.overflows
    }

    fn add_up_pages(&mut self, inputs: &[Items<'_>]) {
        self.sums.resize(PAGE_POSITIONS, 0);
        let sums = &mut self.sums[..PAGE_POSITIONS];
        let words = self.words.reset(PAGE_WORDS, 0);
        // How many times each sum has wrapped around upwards, less downwards.
        let mut wraps = BTreeMap::<u16, i128>::new();
        for items in inputs {
            let Piece::Page(_, page) = items.members else {
                continue;
            };
            page.paint(words, Change::Set);
            self.values.clear();
            items.column.append(items.range.clone(), &mut self.values);
            let positions = page.positions(&mut self.positions);
            for (position, value) in positions.iter().zip(&self.values) {
                let (sum, wrapped) = sums[usize::from(*position)].overflowing_add(*value);
                sums[usize::from(*position)] = sum;
                if wrapped {
                    *wraps.entry(*position).or_default() += i128::from(value.signum());
                }
            }
        }
        let positions = Page::Bits(words).positions(&mut self.positions);
        let taken = positions
            .iter()
            .map(|position| std::mem::take(&mut sums[usize::from(*position)]));
        self.values.clear();
        self.values.extend(taken);
        for (position, wraps) in wraps.into_iter().filter(|(_, wraps)| *wraps != 0) {
            let item = positions.partition_point(|held| *held < position);
            let total = i128::from(self.values[item]) + (wraps << 64);
            self.overflows.push((item, total));
        }
    }

    fn add_up_lists(&mut self, inputs: &[Items<'_>]) {
        self.pairs.clear();
        for items in inputs {
            let Piece::List(members) = items.members else {
                continue;
            };
            self.values.clear();
            items.column.append(items.range.clone(), &mut self.values);
            let pairs = members.iter().copied().zip(self.values.iter().copied());
            self.pairs.extend(pairs);
        }
        // The stable sort finds the ascending lists and merges them.
        self.pairs.sort_by_key(|(offset, _)| *offset);
        self.offsets.clear();
        self.values.clear();
        for same in self.pairs.chunk_by(|a, b| a.0 == b.0) {
            let total: i128 = same.iter().map(|(_, value)| i128::from(*value)).sum();
            if i64::try_from(total).is_err() {
                self.overflows.push((self.values.len(), total));
            }
            self.offsets.push(same[0].0);
            self.values.push(total as i64);
        }
    }
}

impl<'a> Page<'a> {
    /// Its values as an array, which is made in `room` if need be.
    pub fn positions(self, room: &'a mut Vec<u16>) -> &'a [u16] {
        if let Self::Array(positions) = self {
            return positions;
        }
        room.clear();
        self.append_to(room, |position| position);
        room
    }
}
