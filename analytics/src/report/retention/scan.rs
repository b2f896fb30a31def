//! Counts the triangle tile by tile. Cohorts are formed block by block and never stored.

use std::ops::Range;
use std::sync::Arc;

use bitshelf::{Block, Expr, words};

use super::{Cohort, CohortRule, Question, RetentionCell};
use crate::calendar::Span;
use crate::report::Reports;
use crate::report::frame::Slot;
use crate::report::part::{Part, add_up, unite};
use crate::{Error, Result};

/// Cohorts counted together, so that each returning period is loaded once for all of them.
const GROUP: usize = 4;
/// The most rows and columns of a tile. A year by day is one tile, and so one pass.
const TILE: usize = 384;
/// The most cells of the rows that wait together for all their tiles.
const BAND_CELLS: usize = 1 << 20;

pub(super) fn cohorts<E: From<Error>>(
    reports: &Reports<'_>,
    question: &Question,
    mut visit: impl FnMut(Cohort) -> Result<(), E>,
) -> Result<(), E> {
    let (slots, parts) = (question.frame.slots(), reports.parts(&question.events())?);
    let width = question
        .options
        .periods
        .map_or(usize::MAX, |n| n as usize + 1);
    let width = width.min(slots.len());
    let height = (BAND_CELLS / width).clamp(1, TILE);
    for rows in pieces(0..slots.len(), height) {
        let band = Band {
            reports,
            question,
            slots: &slots,
            rows: rows.clone(),
            width,
        };
        let counts = add_up(&parts, rows.len() * (1 + width), |part| band.count(part))?;
        for (row, counts) in rows.zip(counts.chunks(1 + width)) {
            let cells = slots[row..].iter().zip(&counts[1..]);
            let cells = cells.map(|(slot, &users)| RetentionCell {
                users,
                complete: slot.complete && !slots[row].is_cut,
                total: None,
            });
            // A cohort that is empty here may have users in another part.
            if counts[0] > 0 || reports.whole().is_some() {
                visit(Cohort {
                    period: slots[row].start.date(),
                    size: counts[0],
                    cells: cells.collect(),
                })?;
            }
        }
    }
    Ok(())
}

fn pieces(all: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let end = all.end;
    all.step_by(most)
        .map(move |start| start..end.min(start + most))
}

/// Consecutive rows of the triangle. Rows and columns are both numbered by their period.
struct Band<'a> {
    reports: &'a Reports<'a>,
    question: &'a Question<'a>,
    slots: &'a [Slot],
    rows: Range<usize>,
    /// The number of offsets.
    width: usize,
}

impl Band<'_> {
    /// For each row, its size and then its users at each offset.
    fn count(&self, part: &Part) -> Result<Vec<u64>> {
        let mut counts = vec![0; self.rows.len() * (1 + self.width)];
        let end = self.slots.len().min(self.rows.end - 1 + self.width);
        for columns in pieces(self.rows.start..end, TILE) {
            let (tile, inputs) = self.tile(part, columns.clone())?;
            let length = self.rows.len() * (1 + columns.len());
            let found = part.tally(
                self.reports.view,
                inputs,
                length,
                |counts, scratch, block, counted| {
                    tile.count(block, counted, scratch, counts);
                },
            )?;
            let found = found.chunks(1 + columns.len());
            let rows = self.rows.clone().zip(counts.chunks_mut(1 + self.width));
            for ((row, counts), found) in rows.zip(found) {
                counts[0] = found[0];
                for column in columns.start.max(row)..columns.end.min(row + self.width) {
                    counts[1 + column - row] = found[1 + column - columns.start];
                }
            }
            if counts.chunks(1 + self.width).all(|row| row[0] == 0) {
                break;
            }
        }
        Ok(counts)
    }

    fn tile(&self, part: &Part, columns: Range<usize>) -> Result<(Tile, Vec<Expr>)> {
        let Question {
            joining,
            returning,
            frame,
            options,
        } = self.question;
        let is_same = Arc::ptr_eq(joining, returning) && self.reports.property.is_none();
        let (joining, returning) = (part.of(joining), part.of(returning));
        let mut inputs = Vec::new();
        let mut add = |input: Result<Expr>| {
            inputs.push(input?);
            Ok(inputs.len() - 1)
        };
        for row in self.rows.clone() {
            add(self.reports.joiners(self.question, part, self.slots, row))?;
        }
        let column_input = |column: usize| match is_same && self.rows.contains(&column) {
            true => Ok(column - self.rows.start),
            false => add(returning.users(self.slots[column].days)),
        };
        let column_inputs = columns.clone().map(column_input).collect::<Result<_>>()?;
        let before = Span::before(self.slots[self.rows.start].days.first);
        let seen = (options.cohort == CohortRule::First).then(|| add(joining.users(before)));
        let after = options
            .unbounded
            .then(|| match self.slots.get(columns.end) {
                Some(next) => add(returning.users(Span::new(next.days.first, frame.range.last))),
                None => add(Ok(Expr::empty())),
            });
        let tile = Tile {
            rows: self.rows.clone(),
            width: self.width,
            columns,
            column_inputs,
            seen: seen.transpose()?,
            after: after.transpose()?,
        };
        Ok((tile, inputs))
    }
}

/// One scan. Its first inputs are the rows' periods.
struct Tile {
    rows: Range<usize>,
    width: usize,
    columns: Range<usize>,
    column_inputs: Vec<usize>,
    /// The input of those who may not join a cohort because they were seen before the first row.
    seen: Option<usize>,
    /// Where coming back later counts too, the input of those who did after the last column.
    after: Option<usize>,
}

#[derive(Default)]
struct Scratch {
    seen: Vec<u64>,
    cohorts: Vec<u64>,
    /// For each column, those active in it or later.
    later: Vec<u64>,
    found: Vec<u64>,
}

impl Tile {
    /// Adds to each row's size, and then to its count in each column.
    fn count(&self, block: &Block, counted: &[u64], scratch: &mut Scratch, counts: &mut [u64]) {
        let Scratch {
            seen,
            cohorts,
            later,
            found,
        } = scratch;
        let (words, stride) = (block.words(), 1 + self.columns.len());
        let (periods, columns) = self.columns_with_users(block, later);

        // Users outside the audience count as seen already.
        seen.clear();
        seen.extend(counted.iter().map(|word| !word));
        if let Some(input) = self.seen {
            unite(seen, block.input(input));
        }
        let once = if self.seen.is_some() { !0 } else { 0 };

        cohorts.resize(GROUP * words, 0);
        let rows: Vec<usize> = (0..self.rows.len())
            .filter(|&row| !block.is_empty(row))
            .collect();
        for rows in rows.chunks(GROUP) {
            let mut joined = 0;
            for (&row, cohort) in rows.iter().zip(cohorts.chunks_mut(words)) {
                for ((new, seen), active) in cohort.iter_mut().zip(&mut *seen).zip(block.input(row))
                {
                    *new = active & !*seen;
                    *seen |= active & once;
                }
                let members = words::count(cohort);
                counts[row * stride] += members;
                joined += members;
            }
            let from =
                |row: usize| periods.partition_point(|&period| period < self.rows.start + row);
            let needed = from(rows[0])..from(rows[rows.len() - 1] + self.width);
            if joined == 0 || needed.is_empty() {
                continue;
            }
            let cohorts: Vec<&[u64]> = cohorts.chunks(words).take(rows.len()).collect();
            found.clear();
            found.resize(rows.len() * needed.len(), 0);
            words::intersections(&cohorts, &columns[needed.clone()], found);
            for (row, found) in rows.iter().zip(found.chunks(needed.len())) {
                for (period, users) in periods[needed.clone()].iter().zip(found) {
                    counts[row * stride + 1 + period - self.columns.start] += users;
                }
            }
        }
    }

    /// The periods in which users of this block can count as back, and those users.
    fn columns_with_users<'a>(
        &self,
        block: &'a Block,
        later: &'a mut Vec<u64>,
    ) -> (Vec<usize>, Vec<&'a [u64]>) {
        let columns = self.columns.clone().zip(&self.column_inputs);
        let Some(after) = self.after else {
            let columns = columns.filter(|(_, input)| !block.is_empty(**input));
            return columns
                .map(|(period, &input)| (period, block.input(input)))
                .unzip();
        };
        let words = block.words();
        later.resize((self.columns.len() + 1) * words, 0);
        later[self.columns.len() * words..].copy_from_slice(block.input(after));
        for (index, &input) in self.column_inputs.iter().enumerate().rev() {
            let (this, next) = later[index * words..].split_at_mut(words);
            for ((this, next), active) in this.iter_mut().zip(next).zip(block.input(input)) {
                *this = *next | active;
            }
        }
        self.columns.clone().zip(later.chunks(words)).unzip()
    }
}
