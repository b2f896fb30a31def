//! The tree of a plan.

use std::sync::Arc;

use super::values::ValueNode;
use crate::bitmap::entry::Entry;
use crate::bitmap::page::Operator;

pub enum Node {
    Empty,
    /// An index into the plan's leaves.
    Leaf(usize),
    /// The first and last offset.
    Range(u64, u64),
    /// Two inputs or more. Those of an intersection ascend by size.
    Combine(Operator, Vec<Node>),
    Values(Box<ValueNode>),
}

impl Node {
    /// The simplest node for `inputs` under `operator`.
    pub fn combine(operator: Operator, mut inputs: Vec<Self>, leaves: &[Arc<Entry>]) -> Self {
        let is_empty = |node: &Self| matches!(node, Self::Empty);
        if (0..inputs.len()).any(|index| operator.requires(index) && is_empty(&inputs[index])) {
            return Self::Empty;
        }
        inputs.retain(|input| !is_empty(input));
        let operator = match operator {
            Operator::Between { min, .. } if min as usize > inputs.len() => return Self::Empty,
            Operator::Between { min, .. } if min as usize == inputs.len() => Operator::All,
            Operator::Between { min: 1, max } if max as usize >= inputs.len() => Operator::Any,
            other => other,
        };
        if inputs.len() <= 1 {
            return inputs.pop().unwrap_or(Self::Empty);
        }
        if operator == Operator::All {
            let count = |leaf: usize| leaves[leaf].count();
            inputs.sort_by_key(|input| match input {
                Self::Leaf(leaf) => count(*leaf),
                other => other.most_bits(&count),
            });
        }
        Self::Combine(operator, inputs)
    }

    /// The most offsets that ranges can add to the result.
    pub fn range_bits(&self) -> u64 {
        self.most_bits(&|_| 0)
    }

    /// A bound on the result's count, given that of each leaf.
    #[inline]
    fn most_bits(&self, count: &impl Fn(usize) -> u64) -> u64 {
        match self {
            Self::Empty => 0,
            Self::Leaf(leaf) => count(*leaf),
            Self::Range(first, last) => (last - first).saturating_add(1),
            Self::Combine(operator, inputs) => most_bits_of(*operator, inputs, count),
            Self::Values(node) => node.leaves.iter().copied().map(count).sum(),
        }
    }
}

fn most_bits_of(operator: Operator, inputs: &[Node], count: &impl Fn(usize) -> u64) -> u64 {
    let mut each = inputs.iter().map(|input| input.most_bits(count));
    match operator {
        Operator::All => each.min().unwrap_or(0),
        Operator::Minus => each.next().unwrap_or(0),
        _ => each.fold(0, u64::saturating_add),
    }
}
