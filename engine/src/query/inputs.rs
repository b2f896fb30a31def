//! Gathers the inputs of one operator: keys, the matches of globs, and other expressions.

use std::sync::Arc;

use super::expand::Match;
use super::expr::Kind;
use super::memory::{self, Needs};
use super::node::Node;
use super::pool::Pool;
use super::{Plan, values};
use crate::bitmap::entry::Entry;
use crate::bitmap::page::Operator;
use crate::{Expr, Result, View};

/// From this many inputs on, a union pools those with at most `TINY_COUNT` offsets.
const MANY_INPUTS: usize = 16;
const TINY_COUNT: u64 = 32;
/// Inputs with more offsets than this are walked for as long as memory allows.
const SMALL_COUNT: u64 = 4096;
/// From this many inputs on, or once they take half the query's memory, all small ones are pooled.
const CROWD: usize = 10_000;

/// The inputs of an operator so far.
pub struct Inputs {
    operator: Operator,
    /// Those that will be walked side by side.
    pub nodes: Vec<Node>,
    pool: Option<Box<Pool>>,
    /// How many there are, empty and pooled ones included. Globs without a match are left out.
    pub count: u64,
    has_empty: bool,
    /// Whether all are keys and globs. Counts can be pooled only then.
    are_names: bool,
    is_many: bool,
    /// The plan as it was before the first.
    first_leaf: usize,
    needs_before: Needs,
}

impl Plan {
    pub(super) fn add_combination(
        &mut self,
        view: &View,
        operator: Operator,
        exprs: &[Expr],
    ) -> Result<Node> {
        let mut inputs = self.gather(view, operator, exprs)?;
        if let Some((leaf, pooled)) = self.add_pool(&mut inputs)? {
            let held_by =
                |min: u64, max: u64| values::node(vec![leaf], None, min.into()..=max.into());
            inputs.nodes.push(match operator {
                Operator::Between { min, max } => return Ok(held_by(min.into(), max.into())),
                Operator::All => held_by(pooled, pooled),
                _ => Node::Leaf(leaf),
            });
        }
        self.needs.add_page(self.byte_len);
        Ok(Node::combine(operator, inputs.nodes, &self.leaves))
    }

    #[inline(always)]
    pub(super) fn gather(
        &mut self,
        view: &View,
        operator: Operator,
        exprs: &[Expr],
    ) -> Result<Inputs> {
        let mut inputs = Inputs {
            operator,
            nodes: Vec::with_capacity(exprs.len()),
            pool: None,
            count: 0,
            has_empty: false,
            are_names: exprs.iter().all(Expr::is_name),
            is_many: exprs.len() >= MANY_INPUTS,
            first_leaf: self.leaves.len(),
            needs_before: self.needs,
        };
        self.leaves.reserve(exprs.len());
        for expr in exprs {
            match &expr.kind {
                Kind::Key(key) => self.add_input(&mut inputs, view.bits_entry(key)?)?,
                Kind::Glob(space, glob) => {
                    self.listing_nanos += view.nanos_to_list(*space, glob);
                    view.expand(*space, glob, |found| {
                        match found {
                            Match::Found(entry) => {
                                entry.check_bits(view.raw)?;
                                self.add_input(&mut inputs, Some(entry))?;
                            }
                            Match::Missing(_) => self.add_input(&mut inputs, None)?,
                            Match::Unmatched(_) => inputs.add_empty(),
                        }
                        Ok(true)
                    })?;
                }
                _ => {
                    inputs.count += 1;
                    inputs.nodes.push(self.add(view, expr)?);
                }
            }
        }
        Ok(inputs)
    }

    #[inline]
    fn add_input(&mut self, inputs: &mut Inputs, entry: Option<Arc<Entry>>) -> Result<()> {
        inputs.count += 1;
        if let Some(entry) = &entry {
            self.users.add(entry);
            self.byte_len = self.byte_len.max(entry.byte_len);
        }
        match entry.filter(|entry| entry.count() > 0) {
            None => inputs.add_empty(),
            Some(entry) if inputs.pools(&entry, self.needs.least() > self.allowance / 2) => {
                self.pool(inputs, &entry)?
            }
            Some(entry) => inputs.nodes.push(self.add_entry(entry)),
        }
        let pooled = inputs.pool.as_ref().map_or(0, |pool| pool.bytes());
        memory::check(self.needs.least() + pooled, self.memory_limit)
    }

    fn pool(&mut self, inputs: &mut Inputs, entry: &Entry) -> Result<()> {
        let counts = inputs.operator != Operator::Any;
        let pool = inputs
            .pool
            .get_or_insert_with(|| Box::new(Pool::new(counts, self.allowance)));
        // A threshold needs one count for each offset, so the earlier inputs join the pool too.
        if pool.inputs == 0 && matches!(inputs.operator, Operator::Between { .. }) {
            for earlier in self.leaves.drain(inputs.first_leaf..) {
                pool.take(&self.settled, &earlier)?;
            }
            (inputs.nodes, self.needs) = (Vec::new(), inputs.needs_before);
        }
        pool.take(&self.settled, entry)
    }

    /// Makes the pool a leaf, if there is one. Returns that leaf, and how many inputs it stands for.
    #[inline]
    pub(super) fn add_pool(&mut self, inputs: &mut Inputs) -> Result<Option<(usize, u64)>> {
        let Some(pool) = inputs.pool.take() else {
            return Ok(None);
        };
        let (leaf, pooled) = (self.leaves.len(), pool.inputs);
        let merged = pool.finish(&self.settled)?;
        self.needs.add_shared(merged.unwritten());
        self.add_entry(Arc::new(merged));
        Ok(Some((leaf, pooled)))
    }
}

impl Inputs {
    /// One empty node stands for all empty inputs: only the first input of a difference has a
    /// place that matters.
    fn add_empty(&mut self) {
        if !std::mem::replace(&mut self.has_empty, true) {
            self.nodes.push(Node::Empty);
        }
    }

    #[inline]
    fn pools(&self, entry: &Entry, is_memory_short: bool) -> bool {
        let is_crowded =
            (self.nodes.len() >= CROWD || is_memory_short) && entry.count() <= SMALL_COUNT;
        match self.operator {
            Operator::Any => {
                let is_many = self.is_many || self.nodes.len() >= MANY_INPUTS;
                (is_many && entry.count() <= TINY_COUNT) || is_crowded
            }
            Operator::All => is_crowded,
            Operator::Between { .. } => self.pool.is_some() || (self.are_names && is_crowded),
            Operator::Odd | Operator::Minus => false,
        }
    }
}
