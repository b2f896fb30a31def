//! Looks up the keys of values.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Comparison, ValueNode, Values};
use crate::bitmap::entry::Entry;
use crate::bitmap::page::Operator;
use crate::query::expr::{Expr, Kind};
use crate::query::node::Node;
use crate::query::{Match, Plan, memory};
use crate::{Error, KeyKind, Result, View};

const ANY_VALUE: RangeInclusive<i128> = i128::MIN..=i128::MAX;

pub fn node(leaves: Vec<usize>, filter: Option<Node>, range: RangeInclusive<i128>) -> Node {
    Node::Values(Box::new(ValueNode {
        leaves,
        filter,
        range,
    }))
}

impl Plan {
    /// A plan whose roots are a stream for each of `values`, and then each of `exprs`.
    pub fn of_values(view: &View, values: &[Values], exprs: &[Expr]) -> Result<Self> {
        let mut plan = Self::new(view, exprs)?;
        let mut streams = Vec::with_capacity(values.len());
        for values in values {
            let leaves = plan.add_value_keys(view, &values.keys)?;
            let filter = values.filter.as_ref().map(|filter| plan.add(view, filter));
            streams.push(node(leaves, filter.transpose()?, ANY_VALUE));
        }
        plan.roots.insert_many(0, streams);
        plan.finish().map(|()| plan)
    }

    pub(in crate::query) fn add_comparison(
        &mut self,
        view: &View,
        comparison: &Comparison,
    ) -> Result<Node> {
        let leaves = self.add_value_keys(view, &comparison.keys)?;
        let (low, high) = comparison.range.clone().into_inner();
        // No total comes near the ends of an `i128`.
        Ok(
            if leaves.is_empty() || low > high || high == i128::MIN || low == i128::MAX {
                Node::Empty
            } else if comparison.range == ANY_VALUE {
                // Whether an offset has a total can be told without adding up.
                let each = leaves.iter().map(|leaf| node(vec![*leaf], None, ANY_VALUE));
                Node::combine(Operator::Any, each.collect(), &self.leaves)
            } else {
                node(leaves, None, comparison.range.clone())
            },
        )
    }

    /// Returns the leaves that have values.
    fn add_value_keys(&mut self, view: &View, keys: &Expr) -> Result<Vec<usize>> {
        let mut leaves = Vec::new();
        let mut add = |plan: &mut Self, entry: Arc<Entry>| {
            entry.check_kind(KeyKind::Values)?;
            plan.users.add(&entry);
            if let Node::Leaf(leaf) = plan.add_entry(entry) {
                leaves.push(leaf);
            }
            memory::check(plan.needs.least(), plan.memory_limit)
        };
        for name in keys.leaves() {
            match name {
                Kind::Key(key) => view.entry(key)?.map_or(Ok(()), |entry| add(self, entry))?,
                Kind::Glob(space, glob) => {
                    self.listing_nanos += view.nanos_to_list(*space, glob);
                    view.expand(*space, glob, |found| match found {
                        Match::Found(entry) => add(self, entry).map(|()| true),
                        _ => Ok(true),
                    })?;
                }
                Kind::Computed(computed) => add(self, computed.entry().clone())?,
                _ => return Err(Error::invalid("`value` takes keys and globs")),
            }
        }
        Ok(leaves)
    }

    /// Whether all its keys of values add up when users are joined.
    pub fn adds_up(&self) -> bool {
        self.leaves.iter().all(|leaf| !leaf.is_assigned)
    }

    /// Refuses totals that are no `i64`. It adds them up only if bounds on each key allow for one.
    pub fn check_totals_fit(&self) -> Result<()> {
        let (mut lowest, mut highest) = (0i128, 0i128);
        for entry in self
            .leaves
            .iter()
            .filter(|leaf| leaf.kind == KeyKind::Values)
        {
            let (low, high) = entry.value_bounds(&self.settled)?;
            (lowest, highest) = (lowest + i128::from(low), highest + i128::from(high));
        }
        if i64::try_from(lowest).is_err() || i64::try_from(highest).is_err() {
            self.survey_values()?;
        }
        Ok(())
    }
}
