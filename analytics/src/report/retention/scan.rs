//! Counts the whole triangle in one pass. Cohorts are formed block by block and never stored.

use std::ops::Range;

use bitshelf::{Block, Expr, words};

use super::{Cohort, CohortRule, Events, RetentionCell, RetentionOptions};
use crate::calendar::Span;
use crate::report::frame::Slot;
use crate::report::{Reports, sum};
use crate::store::{History, keys};
use crate::{Error, Result};

/// Cohorts counted together, so that each returning period is loaded once for all of them.
const GROUP: usize = 4;
const MOST_CELLS: usize = 10_000_000;

/// A period that has users, and the scan's input that holds them.
#[derive(Clone, Copy)]
struct Line {
    period: usize,
    input: usize,
}

struct Plan {
    rows: Vec<Line>,
    columns: Vec<Line>,
    groups: Vec<Group>,
    /// The input of those who may not join a cohort because they were seen before the range.
    seen: Option<usize>,
    filter: Option<usize>,
    unbounded: bool,
}

/// [`GROUP`] rows and the columns that any of them needs. Its counters, from `at`, are the rows'
/// sizes and then a matrix of rows by columns.
struct Group {
    columns: Range<usize>,
    at: usize,
}

#[derive(Default)]
struct Scratch {
    seen: Vec<u64>,
    cohorts: Vec<u64>,
    /// For each column, those active in it or later.
    later: Vec<u64>,
}

pub(super) fn cohorts(
    reports: &Reports<'_>,
    events: &Events,
    slots: &[Slot],
    options: &RetentionOptions,
) -> Result<Vec<Cohort>> {
    let reach = options
        .periods
        .map_or(slots.len(), |periods| periods as usize);
    let end = |row: &Line| row.period.saturating_add(reach).min(slots.len() - 1);

    let mut inputs = Vec::new();
    let rows = lines(&events.0, slots, &mut inputs)?;
    let columns = match &events.1 {
        Some(returning) => lines(returning, slots, &mut inputs)?,
        None => rows.clone(),
    };
    if rows
        .iter()
        .map(|row| end(row) - row.period + 1)
        .sum::<usize>()
        > MOST_CELLS
    {
        return Err(Error::Invalid(format!(
            "this triangle has more than {MOST_CELLS} cells; narrow it with --periods or --from"
        )));
    }
    let mut add = |input| {
        inputs.push(input);
        inputs.len() - 1
    };
    let seen = match options.cohort {
        CohortRule::First => Some(add(events.0.users(Span::before(slots[0].days.first))?)),
        CohortRule::Any => None,
    };
    let filter = reports.filter.clone().map(add);

    let column_from = |period| columns.partition_point(|column| column.period < period);
    let mut length = 0;
    let groups = rows.chunks(GROUP).map(|rows| {
        // One more column: without users in a period, "then or later" is the next one's count.
        let last = (column_from(end(&rows[rows.len() - 1])) + 1).min(columns.len());
        let (columns, at) = (column_from(rows[0].period)..last, length);
        length += GROUP + rows.len() * columns.len();
        Group { columns, at }
    });
    let plan = Plan {
        groups: groups.collect(),
        columns: columns.clone(),
        unbounded: options.unbounded,
        rows,
        seen,
        filter,
    };
    let init = || (vec![0; length], Scratch::default());
    let threads = reports
        .view
        .scan(&inputs, init, |(counts, scratch), block| {
            plan.count(block, scratch, counts);
        })?;
    let counts = sum(threads.into_iter().map(|(counts, _)| counts), length);

    let cohorts = plan.rows.iter().enumerate().map(|(index, row)| {
        let (group, member) = (&plan.groups[index / GROUP], index % GROUP);
        let found = &counts[group.at + GROUP + member * group.columns.len()..];
        let cell = |period: usize| {
            let column = column_from(period);
            let fits = |line: &Line| line.period == period || plan.unbounded;
            RetentionCell {
                users: match columns.get(column).is_some_and(fits) {
                    true => found[column - group.columns.start],
                    false => 0,
                },
                complete: slots[period].complete,
            }
        };
        Cohort {
            period: slots[row.period].start.date(),
            size: counts[group.at + member],
            cells: (row.period..=end(row)).map(cell).collect(),
        }
    });
    Ok(cohorts.filter(|cohort| cohort.size > 0).collect())
}

fn lines(history: &History, slots: &[Slot], inputs: &mut Vec<Expr>) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for (period, slot) in slots.iter().enumerate() {
        let cover = history.cover(slot.days)?;
        if !cover.is_empty() {
            lines.push(Line {
                period,
                input: inputs.len(),
            });
            inputs.push(keys::union(cover));
        }
    }
    Ok(lines)
}

impl Plan {
    fn count(&self, block: &Block, scratch: &mut Scratch, counts: &mut [u64]) {
        let width = block.words();
        let Scratch {
            seen,
            cohorts,
            later,
        } = scratch;
        let mut columns: Vec<&[u64]> = self.columns.iter().map(|c| block.input(c.input)).collect();
        if self.unbounded {
            later.resize((columns.len() + 1) * width, 0);
            later[columns.len() * width..].fill(0);
            for (index, column) in columns.iter().enumerate().rev() {
                let (this, next) = later[index * width..].split_at_mut(width);
                for ((this, next), active) in this.iter_mut().zip(next).zip(*column) {
                    *this = *next | active;
                }
            }
            columns = later.chunks(width).collect();
        }

        // Users outside the filter count as seen already.
        seen.clear();
        match self.seen {
            Some(input) => seen.extend_from_slice(block.input(input)),
            None => seen.resize(width, 0),
        }
        if let Some(filter) = self.filter {
            seen.iter_mut()
                .zip(block.input(filter))
                .for_each(|(seen, kept)| *seen |= !kept);
        }
        let once = if self.seen.is_some() { !0 } else { 0 };

        cohorts.resize(GROUP * width, 0);
        for (rows, group) in self.rows.chunks(GROUP).zip(&self.groups) {
            let (sizes, cells) = counts[group.at..].split_at_mut(GROUP);
            let mut joined = 0;
            for ((row, cohort), size) in rows.iter().zip(cohorts.chunks_mut(width)).zip(sizes) {
                for ((new, seen), active) in cohort
                    .iter_mut()
                    .zip(&mut *seen)
                    .zip(block.input(row.input))
                {
                    *new = active & !*seen;
                    *seen |= active & once;
                }
                let members = words::count(cohort);
                *size += members;
                joined += members;
            }
            if joined > 0 {
                let cohorts: Vec<&[u64]> = cohorts.chunks(width).take(rows.len()).collect();
                let cells = &mut cells[..rows.len() * group.columns.len()];
                words::intersections(&cohorts, &columns[group.columns.clone()], cells);
            }
        }
    }
}
