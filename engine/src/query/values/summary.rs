//! Sums, extremes and quantiles of a plan whose one root is a stream of values.

use std::cmp::Reverse;

use super::stream::Chosen;
use crate::Result;
use crate::bitmap::Span;
use crate::query::{Plan, Walker};

/// Each pass of a quantile settles this many binary digits.
const DIGITS_PER_PASS: u32 = 12;

/// The values that come first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Highest,
    Lowest,
}

/// The best items so far, some of which may yet be displaced.
struct Leaders {
    end: End,
    /// Only items that rank behind this one count.
    after: Option<(u64, i64)>,
    wanted: usize,
    items: Vec<(u64, i64)>,
    /// An item that `wanted` items are at least as good as.
    bar: Option<(u64, i64)>,
    offsets: Vec<u64>,
    values: Vec<i64>,
}

impl End {
    /// Better items have lower ranks. A tie goes to the lower offset.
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
            let loses_ties = chosen.items.members.first_from(0) > Some(offset);
            let (value, margin) = (i128::from(value), i128::from(loses_ties));
            let better = match self.end {
                End::Highest => value + margin..=i128::MAX,
                End::Lowest => i128::MIN..=value - margin,
            };
            chosen.choice.keep_within(&chosen.items, &better);
        }
        if let Some((_, value)) = self.after {
            let later = match self.end {
                End::Highest => i128::MIN..=value.into(),
                End::Lowest => value.into()..=i128::MAX,
            };
            chosen.choice.keep_within(&chosen.items, &later);
        }
        chosen.unpack(&mut self.offsets, &mut self.values);
        let items = self
            .offsets
            .iter()
            .copied()
            .zip(self.values.iter().copied());
        let after = self.after.map(|item| self.end.rank(item));
        self.items
            .extend(items.filter(|item| Some(self.end.rank(*item)) > after));
        if self.items.len() > self.wanted + self.wanted / 4 {
            let (end, last) = (self.end, self.wanted - 1);
            let (_, bar, _) = self
                .items
                .select_nth_unstable_by_key(last, |item| end.rank(*item));
            self.bar = Some(*bar);
            self.items.truncate(self.wanted);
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
        self.values_after(end, None, wanted)
    }

    /// The same, of the offsets that come after this one with this value.
    pub fn values_after(
        &self,
        end: End,
        after: Option<(u64, i64)>,
        wanted: usize,
    ) -> Result<Vec<(u64, i64)>> {
        let init = || Leaders {
            end,
            after,
            wanted,
            items: Vec::new(),
            bar: None,
            offsets: Vec::new(),
            values: Vec::new(),
        };
        let threads = self.fold_totals(init, Leaders::take)?.into_iter();
        let mut items: Vec<_> = threads.flat_map(|leaders| leaders.items).collect();
        items.sort_unstable_by_key(|item| end.rank(*item));
        items.truncate(wanted);
        Ok(items)
    }

    /// How many values there are, and bounds on them that need not be tight.
    pub fn survey_values(&self) -> Result<(u64, i64, i64)> {
        let none = (0, i64::MAX, i64::MIN);
        let join = |a: (u64, i64, i64), b: (u64, i64, i64)| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2));
        let threads = self.fold_totals(
            || none,
            |survey, Chosen { items, choice, .. }| {
                let (low, high) = items.column.bounds(items.range);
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
                |(counts, values), Chosen { items, choice, .. }| {
                    choice.keep_within(&items, &(low.into()..=high.into()));
                    values.clear();
                    choice.append_values(&items, values);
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
        let mut walker = Walker::new(self, Span::ALL);
        let (mut offsets, mut values) = (Vec::new(), Vec::new());
        while let Some(stop) = walker.next(self)? {
            let number = stop.number;
            if let Some(stream) = stop.streams()[0].values() {
                stream.unpack(number, &mut offsets, &mut values)?;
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
