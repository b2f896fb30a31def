//! Sums of several streams of values over several groups of offsets, in one pass.

use crate::Result;
use crate::bitmap::Span;
use crate::bitmap::chunk::Piece;
use crate::bitmap::page::PAGE_WORDS;
use crate::bitmap::sorted::gallop;
use crate::bitmap::values::Items;
use crate::query::Plan;

/// Which of the groups that hold an offset its value counts for. See
/// [`View::sums_by_group`](crate::View::sums_by_group).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Membership {
    /// All of them.
    Every,
    /// The first, as when users belong to the cohort of their first day. Each value is then read
    /// once, however many groups there are.
    First,
}

/// A group's index, and its offsets in one place.
type Group<'a> = (usize, Piece<'a>);

/// The first group of each offset in one place.
#[derive(Default)]
struct Labels {
    /// For each position of a page, `stale` plus 1 more than its group.
    of_position: Vec<u32>,
    /// Labels up to this one are left from earlier pages, which saves clearing them.
    stale: u32,
    /// Ascending, for scattered offsets.
    of_offset: Vec<(u64, usize)>,
    positions: Vec<u16>,
    values: Vec<i64>,
}

impl Labels {
    fn assign(&mut self, groups: &[Group<'_>], all_groups: usize) {
        self.of_position.resize(PAGE_WORDS * 64, 0);
        self.stale = self.stale.checked_add(2 * all_groups as u32).map_or_else(
            || {
                self.of_position.fill(0);
                0
            },
            |beyond| beyond - all_groups as u32,
        );
        self.of_offset.clear();
        for (group, piece) in groups.iter().rev() {
            match piece {
                Piece::Page(_, page) => {
                    let label = self.stale + *group as u32 + 1;
                    let labels = &mut self.of_position[..PAGE_WORDS * 64];
                    for position in page.positions(&mut self.positions) {
                        labels[usize::from(*position)] = label;
                    }
                }
                Piece::List(list) => self
                    .of_offset
                    .extend(list.iter().map(|offset| (*offset, *group))),
            }
        }
        // The stable sort finds the ascending lists and merges them.
        self.of_offset.sort();
    }

    /// Adds each value to `sums` at 1 more than its group, or at 0 if it has none.
    fn add(&mut self, items: &Items<'_>, sums: &mut [i128]) {
        self.values.clear();
        items.column.append(items.range.clone(), &mut self.values);
        match items.members {
            Piece::Page(_, page) => {
                for (position, value) in
                    page.positions(&mut self.positions).iter().zip(&self.values)
                {
                    let label = self.of_position[usize::from(*position)].saturating_sub(self.stale);
                    sums[label as usize] += i128::from(*value);
                }
            }
            Piece::List(offsets) => {
                let mut labels = &self.of_offset[..];
                for (offset, value) in offsets.iter().zip(&self.values) {
                    labels = &labels[gallop(labels, |(labelled, _)| labelled < offset)..];
                    if let Some((_, group)) = labels.first().filter(|label| label.0 == *offset) {
                        sums[group + 1] += i128::from(*value);
                    }
                }
            }
        }
    }
}

impl Plan {
    /// For each stream of values, its sum in each group. The roots are the `streams`, which have no
    /// filters, and then the groups.
    pub fn sums_by_group(&self, streams: usize, membership: Membership) -> Result<Vec<Vec<i128>>> {
        let zeros = vec![0; self.roots.len() - streams + 1];
        let init = || (vec![zeros.clone(); streams], Labels::default());
        let threads = self.fold(Span::ALL, init, |(sums, labels), stop| {
            let number = stop.number;
            let (values, groups) = stop.streams().split_at_mut(streams);
            let groups = groups.iter_mut().enumerate();
            let groups: Vec<Group> = groups
                .filter_map(|(index, group)| Some((index, group.piece(number)?)))
                .collect();
            let each = values.iter_mut().zip(sums);
            let each = each.filter_map(|(stream, sums)| Some((stream.values()?, sums)));
            match membership {
                Membership::First => {
                    labels.assign(&groups, zeros.len());
                    for (values, sums) in each {
                        values.each_key(number, |items, _, _| labels.add(items, sums));
                    }
                }
                Membership::Every => each.for_each(|(values, sums)| {
                    values.each_key(number, |items, _, choice| {
                        for (group, piece) in &groups {
                            choice.choose(items, Some(*piece));
                            sums[group + 1] += choice.sum(items);
                        }
                    });
                }),
            }
        })?;
        let total =
            |stream: usize, label: usize| threads.iter().map(|(sums, _)| sums[stream][label]).sum();
        let sums_of = |stream| (1..zeros.len()).map(|label| total(stream, label)).collect();
        Ok((0..streams).map(sums_of).collect())
    }
}
