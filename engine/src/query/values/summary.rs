//! Sums, extremes and quantiles of a plan whose one root is a stream of values.

use std::cmp::Reverse;

use super::stream::Chosen;
use crate::base::threads;
use crate::bitmap::Span;
use crate::bitmap::entry::Slot;
use crate::query::{Plan, Walker};
use crate::{KeyKind, Result};

/// Each pass of a quantile settles this many binary digits.
const DIGITS_PER_PASS: u32 = 12;
/// When a listing is shared out, a task is this many pages, whose rows take at most this much.
const PAGES_PER_TASK: u64 = 2;
const TASK_BYTES: u64 = PAGES_PER_TASK << 20;
const TASKS_PER_THREAD: usize = 2;
const LEAST_ROWS_PER_PAGE: u64 = 8192;

/// The values that come first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Highest,
    Lowest,
}

/// The best rows so far, some of which may yet be displaced.
struct Leaders {
    end: End,
    wanted: usize,
    rows: Vec<(u64, i64)>,
    /// A row that `wanted` rows are at least as good as.
    bar: Option<(u64, i64)>,
    offsets: Vec<u64>,
    values: Vec<i64>,
}

impl End {
    /// Better rows have lower ranks. A tie goes to the lower offset.
    fn rank(self, (offset, value): (u64, i64)) -> (Reverse<i64>, u64) {
        (
            Reverse(if self == Self::Highest { value } else { !value }),
            offset,
        )
    }
}

impl Leaders {
    fn take(&mut self, chosen: Chosen<'_>) {
        if let Some((offset, value)) = self.bar {
            let loses_ties = chosen.rows.members.first_from(0) > Some(offset);
            let (value, margin) = (i128::from(value), i128::from(loses_ties));
            let better = match self.end {
                End::Highest => value + margin..=i128::MAX,
                End::Lowest => i128::MIN..=value - margin,
            };
            chosen.choice.keep_within(&chosen.rows, &better);
        }
        chosen.unpack(&mut self.offsets, &mut self.values);
        let rows = self
            .offsets
            .iter()
            .copied()
            .zip(self.values.iter().copied());
        self.rows.extend(rows);
        if self.rows.len() > self.wanted + self.wanted / 4 {
            let (end, last) = (self.end, self.wanted - 1);
            let (_, bar, _) = self
                .rows
                .select_nth_unstable_by_key(last, |row| end.rank(*row));
            self.bar = Some(*bar);
            self.rows.truncate(self.wanted);
        }
    }
}

impl Plan {
    pub fn sum_values(&self) -> Result<i128> {
        let sums = self.fold(Span::ALL, i128::default, |sum, stop| {
            let number = stop.number;
            *sum += stop.streams()[0]
                .values()
                .map_or(0, |values| values.sum(number));
        })?;
        Ok(sums.into_iter().sum())
    }

    /// The first `wanted` offsets from one end, at least one, with their values.
    pub fn leading_values(&self, end: End, wanted: usize) -> Result<Vec<(u64, i64)>> {
        let init = || Leaders {
            end,
            wanted,
            rows: Vec::new(),
            bar: None,
            offsets: Vec::new(),
            values: Vec::new(),
        };
        let threads = self.fold_totals(init, Leaders::take)?.into_iter();
        let mut rows: Vec<_> = threads.flat_map(|leaders| leaders.rows).collect();
        rows.sort_unstable_by_key(|row| end.rank(*row));
        rows.truncate(wanted);
        Ok(rows)
    }

    /// How many values there are, and bounds on them that need not be tight.
    pub fn survey_values(&self) -> Result<(u64, i64, i64)> {
        let none = (0, i64::MAX, i64::MIN);
        let join = |a: (u64, i64, i64), b: (u64, i64, i64)| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2));
        let threads = self.fold_totals(
            || none,
            |survey, Chosen { rows, choice, .. }| {
                let (low, high) = rows.column.bounds(rows.range);
                *survey = join(*survey, (choice.count(), low, high));
            },
        )?;
        Ok(threads.into_iter().fold(none, join))
    }

    /// The value that has `rank` others before it in ascending order. All lie from `low` to `high`.
    pub fn select_value(&self, mut rank: u64, (mut low, mut high): (i64, i64)) -> Result<i64> {
        while low < high {
            let shift = (high.abs_diff(low).ilog2() + 1).saturating_sub(DIGITS_PER_PASS);
            let buckets = (high.abs_diff(low) >> shift) as usize + 1;
            let threads = self.fold_totals(
                || (vec![0u64; buckets], Vec::new()),
                |(counts, values), Chosen { rows, choice, .. }| {
                    choice.keep_within(&rows, &(low.into()..=high.into()));
                    values.clear();
                    choice.append_values(&rows, values);
                    for value in values {
                        counts[(value.wrapping_sub(low) as u64 >> shift) as usize] += 1;
                    }
                },
            )?;
            for bucket in 0..buckets - 1 {
                let count: u64 = threads.iter().map(|(counts, _)| counts[bucket]).sum();
                if rank < count {
                    break;
                }
                (rank, low) = (rank - count, low + (1 << shift));
            }
            high = high.min(low.saturating_add((1 << shift) - 1));
        }
        Ok(low)
    }

    /// Shows `visit` all offsets and their values, ascending, some at a time.
    pub fn list_values<E: From<crate::Error>>(
        &self,
        mut visit: impl FnMut(&[u64], &[i64]) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some((tasks, threads)) = self.listing_tasks() else {
            return self.list_values_in(Span::ALL, visit);
        };
        let list = |span: &Span| {
            let mut rows = (Vec::new(), Vec::new());
            let listed = self.list_values_in(*span, |offsets, values| {
                rows.0.extend_from_slice(offsets);
                rows.1.extend_from_slice(values);
                Ok(())
            });
            listed.map(|()| rows)
        };
        for tasks in tasks.chunks(threads * TASKS_PER_THREAD) {
            for (offsets, values) in threads::map(tasks, threads, list)? {
                if !offsets.is_empty() {
                    visit(&offsets, &values)?;
                }
            }
        }
        Ok(())
    }

    /// Where several keys have well-filled pages, adding them up pays for more threads. These are
    /// then the tasks, each so few pages that its rows take little memory, and the threads.
    fn listing_tasks(&self) -> Option<(Vec<Span>, usize)> {
        let keys = || (self.leaves.iter()).filter(|leaf| leaf.kind == KeyKind::Values);
        let slots = keys()
            .flat_map(|leaf| [leaf.slots().first(), leaf.slots().last()])
            .flatten();
        let span = slots.map(Slot::span).reduce(Span::hull)?;
        let rows_per_page =
            keys().map(|leaf| leaf.count()).sum::<u64>() / (span.last - span.first + 1);
        let affordable = self.memory_limit / 4 / (TASKS_PER_THREAD as u64 * TASK_BYTES);
        let threads = self.useful_threads(span).min(affordable as usize);
        let task = |first: u64| Span {
            first,
            last: span.last.min(first + PAGES_PER_TASK - 1),
        };
        let tasks = (span.first..=span.last)
            .step_by(PAGES_PER_TASK as usize)
            .map(task);
        let pays = threads > 1 && keys().count() > 1 && rows_per_page >= LEAST_ROWS_PER_PAGE;
        pays.then(|| (tasks.collect(), threads))
    }

    fn list_values_in<E: From<crate::Error>>(
        &self,
        span: Span,
        mut visit: impl FnMut(&[u64], &[i64]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut walker = Walker::new(self, span);
        let (mut offsets, mut values) = (Vec::new(), Vec::new());
        while let Some(stop) = walker.next(self)? {
            let number = stop.number;
            if let Some(stream) = stop.streams()[0].values()
                && let Some(chosen) = stream.totals(number)?
            {
                chosen.unpack(&mut offsets, &mut values);
                if !offsets.is_empty() {
                    visit(&offsets, &values)?;
                }
            }
        }
        Ok(())
    }

    /// Shows `visit` all totals, in no promised order, with one accumulator a thread.
    fn fold_totals<A: Send>(
        &self,
        init: impl Fn() -> A + Sync,
        visit: impl Fn(&mut A, Chosen<'_>) + Sync,
    ) -> Result<Vec<A>> {
        let threads = self.fold(
            Span::ALL,
            || Ok(init()),
            |outcome, stop| {
                let number = stop.number;
                let (Ok(accumulator), Some(values)) = (&mut *outcome, stop.streams()[0].values())
                else {
                    return;
                };
                match values.totals(number) {
                    Ok(Some(chosen)) => visit(accumulator, chosen),
                    Ok(None) => {}
                    Err(error) => *outcome = Err(error),
                }
            },
        )?;
        threads.into_iter().collect()
    }
}
