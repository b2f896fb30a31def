//! Two ways to count with less than a walk through the whole expression.

use std::sync::Arc;

use smallvec::SmallVec;

use super::expr::Kind;
use super::node::Node;
use super::{Plan, Walker};
use crate::bitmap::chunk::{Chunk, SMALL_BYTES};
use crate::bitmap::entry::Entry;
use crate::bitmap::page::{Operator, PageBuf};
use crate::bitmap::sorted;
use crate::{Expr, Result, View};

const FEW_INPUTS: usize = 8;

/// A union, difference or symmetric difference of two keys. Its count follows from theirs, which
/// their slot lists have, and from that of their intersection, which is the cheapest walk.
pub struct KeyPair {
    operator: Operator,
    entries: [Option<Arc<Entry>>; 2],
    pub intersection: Plan,
}

impl KeyPair {
    #[inline(always)]
    pub fn of(view: &View, expr: &Expr) -> Result<Option<Self>> {
        use Operator::{Any, Minus, Odd};
        if let Kind::Combine(operator @ (Any | Minus | Odd), inputs) = &expr.kind
            && let [a, b] = &inputs[..]
            && let (Kind::Key(a), Kind::Key(b)) = (&a.kind, &b.kind)
        {
            let entries = [view.bits_entry(a)?, view.bits_entry(b)?];
            return Ok(Some(Self {
                operator: *operator,
                intersection: Plan::of_both(view, &entries)?,
                entries,
            }));
        }
        Ok(None)
    }

    /// See [`Plan::count_between`]. The walker is one of the intersection.
    pub fn count_between(&self, walker: Option<&mut Walker>, first: u64, last: u64) -> Result<u64> {
        let count = |side: usize| match &self.entries[side] {
            Some(entry) => entry.count_between(&self.intersection.settled, first, last),
            None => Ok(0),
        };
        let both = self.intersection.count_between(walker, first, last)?;
        let only_first = count(0)? - both;
        Ok(match self.operator {
            Operator::Minus => only_first,
            Operator::Odd => only_first + (count(1)? - both),
            _ => only_first + count(1)?,
        })
    }
}

impl Plan {
    /// Counts one operator on a few keys that are short lists, or that all lie in one page, as those
    /// of up to 65,536 users do. Setting up a walk would take longer than combining them.
    pub(super) fn count_without_walking(&self) -> Result<Option<u64>> {
        let (operator, inputs) = match &self.roots[..] {
            [Node::Combine(operator, inputs)] if inputs.len() <= FEW_INPUTS => (*operator, inputs),
            _ => return Ok(None),
        };
        let mut chunks = SmallVec::<[_; FEW_INPUTS]>::new();
        for input in inputs {
            if let Node::Leaf(leaf) = input
                && let entry = &self.leaves[*leaf]
                && let [slot] = entry.slots()
                && (slot.first == slot.last || slot.bytes as usize <= SMALL_BYTES)
            {
                chunks.push(entry.chunk(&self.settled, slot)?);
            } else {
                return Ok(None);
            }
        }
        self.check_cancelled()?;
        let (mut lists, mut pages) =
            <(SmallVec<[_; FEW_INPUTS]>, SmallVec<[_; FEW_INPUTS]>)>::default();
        let (number, _) = chunks[0].span();
        for chunk in &chunks {
            match &**chunk {
                Chunk::List(list) => lists.push(&list[..]),
                Chunk::Paged(own) if own.len() == 1 && own.number(0) == number => {
                    pages.push(Some(own.page(0)));
                }
                _ => return Ok(None),
            }
        }
        Ok(if lists.is_empty() {
            Some(PageBuf::default().count(operator, pages).into())
        } else if pages.is_empty() {
            let mut combined = Vec::with_capacity(lists.iter().map(|list| list.len()).sum());
            sorted::combine(operator, &mut lists, &mut combined);
            Some(combined.len() as u64)
        } else {
            None
        })
    }
}
