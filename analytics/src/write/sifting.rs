//! Sifts the rows of some files against each other and against those that are stored.
//!
//! 1. Where rows have ids, the id decides.
//! 2. A file's rows are as many as it has. A row of another file with the same user, time and cells
//!    is the same row.
//! 3. Bare dates prove less, so such rows match only where the caller has not said that they are new.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::{Cells, Rows};
use foldhash::{HashMap, HashSet};

use super::matching::{FILE, Matcher, RECORD};
use crate::Result;
use crate::store::rows::{NO_TIME, column, filtered, has_cell};

/// One comparison of rows: those of a file with those of the files before it, or those of all files
/// with those that are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    File(usize),
    Stored,
}

/// How the rows with a bare date and no id fared in one stage.
#[derive(Clone, Copy, Default)]
pub(super) struct Untimed {
    matched: u64,
    unmatched: u64,
    /// Whether one of them looks like a tracked event, which may or may not be in the log too.
    resembles_tracked: bool,
}

impl Untimed {
    /// Whether the matches could as well be further events as the same ones again.
    pub fn is_doubtful(self) -> bool {
        self.resembles_tracked || (self.matched > 0 && self.unmatched > 0)
    }
}

/// The sifting of one day, a slice of its users at a time.
#[derive(Default)]
pub(super) struct Sieve {
    /// The stages in which rows with a bare date are new, even if they match.
    pub appending: BTreeSet<Stage>,
    pub untimed: BTreeMap<Stage, Untimed>,
}

pub(super) struct Sifted {
    /// Sorted, like `completed`.
    pub new: Rows,
    /// All stored rows of the users of whom some row has gained a cell.
    pub completed: Rows,
}

/// The rows of one slice: first those that are stored, then those of the files.
struct Slice<'a> {
    matcher: Matcher<'a>,
    border: usize,
    files: Vec<i64>,
    is_untimed: Vec<bool>,
    is_tracked: Vec<bool>,
    /// Whether a row has turned out to be another, or is a summary and so takes no part.
    is_out: Vec<bool>,
    /// The stored rows that have gained a cell.
    completed: Vec<u32>,
}

impl Sieve {
    /// `nearby` has the users and ids of rows on the days before and after.
    pub fn sift(
        &mut self,
        stored: Rows,
        incoming: Rows,
        nearby: &HashSet<(u64, i64)>,
    ) -> Result<Sifted> {
        let border = stored.len();
        let mut rows = match border {
            0 => incoming,
            _ => {
                let mut rows = stored;
                rows.extend(&incoming)?;
                rows
            }
        };
        let mut completed = Rows::default();
        let is_plain = border == 0
            && [FILE, column::ID]
                .iter()
                .all(|it| !rows.columns.contains_key(*it));
        if is_plain {
            // Only a later slice with stored rows can make this tally matter.
            let untimed = rows.times.iter().filter(|time| **time == NO_TIME).count();
            self.untimed.entry(Stage::Stored).or_default().unmatched += untimed as u64;
        } else {
            let (is_out, changed) = self.find_twins(&mut rows, border, nearby);
            let users = HashSet::from_iter(changed.iter().map(|row| rows.offsets[*row as usize]));
            completed = filtered(&rows, |row| {
                row < border && users.contains(&rows.offsets[row])
            });
            if border > 0 || is_out.contains(&true) {
                rows = filtered(&rows, |row| row >= border && !is_out[row]);
            }
        }
        for rows in [&mut rows, &mut completed] {
            rows.columns
                .retain(|name, _| name != FILE && !name.starts_with(RECORD));
        }
        Ok(Sifted {
            new: rows,
            completed,
        })
    }

    /// Returns which rows are out, and which stored ones have gained a cell.
    fn find_twins(
        &mut self,
        rows: &mut Rows,
        border: usize,
        nearby: &HashSet<(u64, i64)>,
    ) -> (Vec<bool>, Vec<u32>) {
        let flags = |name| Vec::from_iter((0..rows.len()).map(has_cell(rows, name)));
        let (has_id, is_tracked, is_out) = (
            flags(column::ID),
            flags(column::TRACKED),
            flags(column::SUMMARY),
        );
        let ids = rows.columns.get(column::ID).map(|ids| {
            let each = rows.offsets.iter().copied().zip(ids.values.iter().copied());
            Vec::from_iter(each.zip(0..).filter(|((_, id), _)| *id != Cells::MISSING))
        });
        let files = rows.columns.get(FILE).map(|files| files.values.clone());
        let mut slice = Slice {
            files: files.unwrap_or_else(|| vec![0; rows.len()]),
            is_untimed: rows.times.iter().map(|time| *time == NO_TIME).collect(),
            matcher: Matcher::new(rows),
            completed: Vec::new(),
            border,
            is_tracked,
            is_out,
        };
        slice.match_ids(ids.unwrap_or_default(), nearby);

        let mut left =
            Vec::from_iter((0..has_id.len() as u32).filter(|row| !slice.is_out[*row as usize]));
        for group in slice.matcher.groups(&mut left) {
            self.match_group(&mut slice, group);
        }
        for row in (border..has_id.len()).filter(|row| slice.is_untimed[*row] && !has_id[*row]) {
            let stages = [Stage::File(slice.files[row] as usize), Stage::Stored];
            for stage in stages.into_iter().filter(|_| !slice.is_out[row]) {
                self.untimed.entry(stage).or_default().unmatched += 1;
            }
        }
        (slice.is_out, slice.completed)
    }

    /// Matches rows that have the same user and time.
    fn match_group(&mut self, slice: &mut Slice, group: &[u32]) {
        let (stored, incoming) =
            group.split_at(group.partition_point(|row| (*row as usize) < slice.border));
        let file = |slice: &Slice, row: u32| slice.files[row as usize] as usize;
        let mut distinct = incoming.to_vec();
        if incoming
            .iter()
            .any(|row| file(slice, *row) != file(slice, incoming[0]))
        {
            let mut by_file = Vec::from_iter(distinct.drain(..).map(|row| (file(slice, row), row)));
            by_file.sort_unstable();
            for same in by_file.chunk_by(|a, b| a.0 == b.0) {
                let own = Vec::from_iter(same.iter().map(|(_, row)| *row));
                self.match_stage(slice, Stage::File(same[0].0), &distinct, &own);
                distinct.extend(own.into_iter().filter(|row| !slice.is_out[*row as usize]));
            }
        }
        if !slice.is_untimed[group[0] as usize] {
            return self.match_stage(slice, Stage::Stored, stored, &distinct);
        }
        let (tracked, filed): (Vec<u32>, Vec<u32>) = stored
            .iter()
            .partition(|row| slice.is_tracked[**row as usize]);
        self.match_stage(slice, Stage::Stored, &filed, &distinct);
        for row in distinct.iter().filter(|row| slice.is_out[**row as usize]) {
            // It was new to the files before its own, although it is stored.
            self.untimed
                .entry(Stage::File(file(slice, *row)))
                .or_default()
                .unmatched += 1;
        }
        distinct.retain(|row| !slice.is_out[*row as usize]);
        slice.matcher.pair(&tracked, &distinct, |_, _| {
            self.untimed
                .entry(Stage::Stored)
                .or_default()
                .resembles_tracked = true;
        });
    }

    fn match_stage(&mut self, slice: &mut Slice, stage: Stage, known: &[u32], new: &[u32]) {
        let is_untimed = new
            .first()
            .is_some_and(|row| slice.is_untimed[*row as usize]);
        if is_untimed && self.appending.contains(&stage) {
            return;
        }
        let mut pairs = Vec::new();
        slice
            .matcher
            .pair(known, new, |known, new| pairs.push((known, new)));
        if is_untimed {
            self.untimed.entry(stage).or_default().matched += pairs.len() as u64;
        }
        pairs
            .into_iter()
            .for_each(|(known, new)| slice.absorb(known, new));
    }
}

impl Slice<'_> {
    fn absorb(&mut self, known: u32, twin: u32) {
        self.is_out[twin as usize] = true;
        if self.matcher.complete(known, twin) && (known as usize) < self.border {
            self.completed.push(known);
        }
    }

    /// Takes each row with its user and id. The first row with both is the one that counts.
    fn match_ids(&mut self, ids: Vec<((u64, i64), u32)>, nearby: &HashSet<(u64, i64)>) {
        let mut firsts = HashMap::with_capacity_and_hasher(ids.len(), Default::default());
        for (id, row) in ids {
            let first = *firsts.entry(id).or_insert(row);
            if row as usize >= self.border && first != row {
                self.absorb(first, row);
            } else if row as usize >= self.border && nearby.contains(&id) {
                self.is_out[row as usize] = true;
            }
        }
    }
}
