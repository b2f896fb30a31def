//! Tells whether two rows are the same row: they have the same user and time, and agree in every column
//! that both have.

use std::collections::BTreeMap;

use bitshelf::{Cells, Rows};
use foldhash::HashMap;

use crate::store::rows::column;

/// A column that only an import's rows have on their way in: the number of their file.
pub(crate) const FILE: &str = "file";
/// Likewise, followed by a name for the kind of file: a hash of all of the record's cells, kept or not.
pub(crate) const RECORD: &str = "record:";

/// Compares the rows of one batch with each other.
pub(super) struct Matcher<'a> {
    offsets: &'a [u64],
    times: &'a [i64],
    /// The columns that are compared, each with whether it is stored.
    columns: Vec<(&'a mut [i64], bool)>,
}

impl<'a> Matcher<'a> {
    pub fn new(rows: &'a mut Rows) -> Matcher<'a> {
        let not_compared = [FILE, column::ORIGIN, column::TRACKED];
        let compared =
            (rows.columns.iter_mut()).filter(|(name, _)| !not_compared.contains(&&***name));
        let columns =
            compared.map(|(name, cells)| (&mut cells.values[..], !name.starts_with(RECORD)));
        Matcher {
            offsets: &rows.offsets,
            times: &rows.times,
            columns: columns.collect(),
        }
    }

    /// Sorts rows by user and time, and returns the groups of two or more that have the same of both.
    pub fn groups<'b>(&self, rows: &'b mut [u32]) -> impl Iterator<Item = &'b [u32]> + use<'a, 'b> {
        let (offsets, times) = (self.offsets, self.times);
        let place = move |row: &u32| (offsets[*row as usize], times[*row as usize]);
        rows.sort_by_key(place);
        (rows.chunk_by(move |a, b| place(a) == place(b))).filter(|group| group.len() > 1)
    }

    /// Pairs rows of one group, each with one other at most. Rows with more columns in common go first.
    pub fn pair(&self, known: &[u32], new: &[u32], mut found: impl FnMut(u32, u32)) {
        match (known, new) {
            ([], _) | (_, []) => {}
            (&[known], &[new]) => {
                let agrees = |(cells, _): &(&mut [i64], bool)| {
                    let (a, b) = (cells[known as usize], cells[new as usize]);
                    a == b || a == Cells::MISSING || b == Cells::MISSING
                };
                if self.columns.iter().all(agrees) {
                    found(known, new);
                }
            }
            _ => self.pair_many(known, new, found),
        }
    }

    fn pair_many(&self, known: &[u32], new: &[u32], mut found: impl FnMut(u32, u32)) {
        let (mut known, mut new) = (self.by_columns(known), self.by_columns(new));
        let mut joins = Vec::new();
        for (a, (ours, _)) in known.iter().enumerate() {
            for (b, (theirs, _)) in new.iter().enumerate() {
                let shared = (0..ours.len()).filter(|column| ours[*column] && theirs[*column]);
                joins.push((Vec::from_iter(shared), a, b));
            }
        }
        joins.sort_by_key(|(shared, ..)| std::cmp::Reverse(shared.len()));
        for (shared, a, b) in joins {
            let cells = |row: u32| {
                Vec::from_iter(shared.iter().map(|at| self.columns[*at].0[row as usize]))
            };
            let mut waiting: HashMap<Vec<i64>, Vec<u32>> = HashMap::default();
            for row in known[a].1.drain(..) {
                waiting.entry(cells(row)).or_default().push(row);
            }
            new[b].1.retain(|row| {
                let twin = waiting.get_mut(&cells(*row)).and_then(Vec::pop);
                twin.map(|twin| found(twin, *row)).is_none()
            });
            known[a].1.extend(waiting.into_values().flatten());
            known[a].1.sort_unstable();
        }
    }

    /// The rows, grouped by which columns they have.
    fn by_columns(&self, rows: &[u32]) -> Vec<(Vec<bool>, Vec<u32>)> {
        let mut groups: BTreeMap<Vec<bool>, Vec<u32>> = BTreeMap::new();
        for &row in rows {
            let has = (self.columns.iter()).map(|(cells, _)| cells[row as usize] != Cells::MISSING);
            groups.entry(has.collect()).or_default().push(row);
        }
        groups.into_iter().collect()
    }

    /// Gives `row` the cells that it lacks and its `twin` has. Returns whether a stored column changed.
    pub fn complete(&mut self, row: u32, twin: u32) -> bool {
        let mut has_changed = false;
        for (cells, is_stored) in &mut self.columns {
            if cells[row as usize] == Cells::MISSING && cells[twin as usize] != Cells::MISSING {
                cells[row as usize] = cells[twin as usize];
                has_changed |= *is_stored;
            }
        }
        has_changed
    }

    /// Pairs those of `candidates` that lie before `border` with those that lie from there on.
    pub fn pair_across(&self, border: usize, mut candidates: Vec<u32>) -> Vec<(u32, u32)> {
        let mut pairs = Vec::new();
        for group in self.groups(&mut candidates) {
            let (known, new) =
                group.split_at(group.partition_point(|row| (*row as usize) < border));
            self.pair(known, new, |known, new| pairs.push((known, new)));
        }
        pairs
    }
}
