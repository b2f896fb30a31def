//! Looks up an expression's keys and simplifies it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Span;
use super::memory::{self, Fit, Needs};
use super::node::Node;
use super::users::InputUsers;
use crate::base::error::check_limit;
use crate::base::threads;
use crate::bitmap::entry::{Entry, Slot};
use crate::bitmap::page::{Operator, PAGE_WORDS};
use crate::catalog::{Loan, Settled};
use crate::query::expr::{Kind, MAX_DEPTH};
use crate::{Cancel, Error, Expr, Key, KeyKind, PerUser, Result, View};

/// The most offsets that ranges may add to a result: a million pages, some 30 MB of runs.
pub const MAX_RANGE_BITS: u64 = 1 << 36;

pub struct Plan {
    pub(super) roots: SmallVec<[Node; 1]>,
    pub(super) leaves: SmallVec<[Arc<Entry>; 8]>,
    pub settled: Settled,
    /// The longest input, as Redis sizes the result of `BITOP`.
    pub byte_len: u64,
    pub(super) threads: usize,
    /// The most offsets that ranges add to the results.
    range_bits: u64,
    has_ranges: bool,
    /// The offsets that the caller will look at.
    within: (u64, u64),
    pub(super) users: InputUsers,
    pub(super) needs: Needs,
    /// The memory that the walk should stay within, and that past which the plan is refused.
    pub(super) allowance: u64,
    pub(super) memory_limit: u64,
    pub(super) fit: Fit,
    /// The part of the budget that the cache leaves to a large walk.
    loan: Option<Loan>,
    /// About how long its globs took to expand.
    pub listing_nanos: u64,
    pub(super) cancel: Option<Cancel>,
}

impl Plan {
    /// A plan with one result for each expression.
    pub fn new(view: &View, exprs: &[Expr]) -> Result<Self> {
        Self::within(view, exprs, (0, u64::MAX))
    }

    /// A plan that is right only for the offsets from the first to the last of `within`.
    #[inline]
    pub fn within(view: &View, exprs: &[Expr], within: (u64, u64)) -> Result<Self> {
        let mut plan = Self::empty(view, within);
        for expr in exprs {
            let root = plan.add(view, expr)?;
            plan.add_root(root)?;
        }
        plan.finish()?;
        Ok(plan)
    }

    /// A plan for one operator on `inputs`, without making that an expression.
    #[inline]
    pub fn combination(view: &View, operator: Operator, inputs: &[Expr]) -> Result<Self> {
        let mut plan = Self::empty(view, (0, u64::MAX));
        let root = plan.add_combination(view, operator, inputs)?;
        plan.add_root(root)?;
        plan.finish()?;
        Ok(plan)
    }

    /// A plan for the offsets that two keys share, given what was found for each.
    #[inline]
    pub(super) fn of_both(view: &View, entries: &[Option<Arc<Entry>>; 2]) -> Result<Self> {
        let mut plan = Self::empty(view, (0, u64::MAX));
        let inputs = entries.iter().map(|entry| plan.add_found(entry.clone()));
        let root = Node::combine(Operator::All, inputs.collect(), &plan.leaves);
        plan.needs.add_page(plan.byte_len);
        plan.roots.push(root);
        plan.finish()?;
        Ok(plan)
    }

    /// A plan with one result for each of `exprs` and for each key that a glob among them stands
    /// for, and the number of those. If they are very many, it has one result instead, whose
    /// [`counts`](Self::counts) say how many of them hold each offset.
    pub fn spread(view: &View, exprs: &[Expr]) -> Result<(Self, u64)> {
        let mut plan = Self::empty(view, (0, u64::MAX));
        let (min, max) = (1, u32::MAX);
        let mut inputs = plan.gather(view, Operator::Between { min, max }, exprs)?;
        if plan.add_pool(&mut inputs)?.is_none() {
            inputs
                .nodes
                .into_iter()
                .try_for_each(|root| plan.add_root(root))?;
        }
        plan.finish().map(|()| (plan, inputs.count))
    }

    /// The key of values into which [`spread`](Self::spread) has pooled its inputs, if it has.
    pub fn counts(&self) -> Option<&Entry> {
        self.leaves
            .first()
            .filter(|_| self.roots.is_empty())
            .map(Arc::as_ref)
    }

    /// Leaves most of the budget to the result, which a transaction holds until it is staged.
    pub fn for_storing(mut self) -> Self {
        self.fit_into(memory::while_storing(self.allowance));
        self
    }

    /// Makes room for `bytes` more on each thread, or refuses the plan.
    pub fn reserve(&mut self, bytes: u64) -> Result<()> {
        self.needs.add_per_thread(bytes);
        self.finish()
    }

    /// Checks the inputs as a whole, and settles how to walk them.
    #[inline]
    pub(super) fn finish(&mut self) -> Result<()> {
        self.users.check(&self.leaves)?;
        memory::check(self.needs.least(), self.memory_limit)?;
        self.fit_into(self.allowance);
        Ok(())
    }

    #[inline]
    fn fit_into(&mut self, bytes: u64) {
        let wanted = self.needs.most(threads::allowed(self.threads));
        let uncounted = memory::uncounted(self.allowance);
        if wanted > uncounted {
            let cache = &self.settled.checkpoint.cache;
            let lent = wanted.min(bytes).saturating_sub(uncounted);
            (self.fit, self.loan) = (self.needs.fit(bytes), None);
            self.loan = Some(cache.lend(lent.min(cache.budget() / 4 * 3)));
        }
    }

    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        self.cancel.as_ref().map_or(Ok(()), Cancel::check)
    }

    /// A plan for an expression in the log. What was accepted once must not be refused now.
    pub fn for_replay(view: &View, expr: &Expr) -> Result<Self> {
        let mut plan = Self::empty(view, (0, u64::MAX));
        plan.memory_limit = u64::MAX;
        let root = plan.add(view, expr)?;
        plan.add_root(root).map(|()| plan.for_storing())
    }

    /// A plan for the offsets that all of `entries` hold.
    pub fn intersection(view: &View, entries: impl IntoIterator<Item = Arc<Entry>>) -> Self {
        let mut plan = Self::empty(view, (0, u64::MAX));
        let inputs = entries.into_iter().map(|it| plan.add_entry(it)).collect();
        let root = Node::combine(Operator::All, inputs, &plan.leaves);
        plan.roots.push(root);
        plan
    }

    /// A plan for `entry`, without the offsets of the range `cleared` and with those of `added`.
    pub fn patch(
        view: &View,
        entry: Arc<Entry>,
        cleared: Option<(u64, u64)>,
        added: Entry,
    ) -> Self {
        let mut plan = Self::empty(view, (0, u64::MAX));
        let cleared = cleared.map_or(Node::Empty, |(first, last)| Node::Range(first, last));
        let (own, added) = (plan.add_entry(entry), plan.add_entry(Arc::new(added)));
        let kept = Node::combine(Operator::Minus, vec![own, cleared], &plan.leaves);
        let root = Node::combine(Operator::Any, vec![kept, added], &plan.leaves);
        plan.roots.push(root);
        plan
    }

    #[inline(always)]
    fn empty(view: &View, within: (u64, u64)) -> Self {
        let allowance = memory::allowance(view);
        Self {
            roots: SmallVec::new(),
            leaves: SmallVec::new(),
            settled: view.state.settled.clone(),
            byte_len: 0,
            threads: view.threads,
            range_bits: 0,
            has_ranges: false,
            within,
            users: InputUsers::default(),
            needs: Needs::default(),
            allowance,
            memory_limit: memory::limit(view),
            fit: Fit::ROOMY,
            loan: None,
            listing_nanos: 0,
            cancel: view.cancel.clone(),
        }
    }

    /// The entry, if the plan is nothing more. Its slot list answers many questions unread.
    pub fn only_entry(&self) -> Option<&Arc<Entry>> {
        match self.roots[..] {
            [Node::Leaf(index)] => Some(&self.leaves[index]),
            _ => None,
        }
    }

    /// How many results it has.
    pub fn results(&self) -> usize {
        self.roots.len()
    }

    /// Whether the result is known to be empty without reading any chunk.
    pub fn is_empty(&self) -> bool {
        matches!(self.roots[..], [Node::Empty])
    }

    /// An entry to store the result in.
    pub fn empty_result(&self, key: Key) -> Entry {
        let mut entry = Entry::new(key);
        (entry.byte_len, entry.per_user) = (self.byte_len, self.per_user());
        entry
    }

    pub fn per_user(&self) -> Option<PerUser> {
        self.users.per_user
    }

    /// About the memory of the inputs in `span`.
    pub fn input_bytes(&self, span: Span) -> u64 {
        self.leaves
            .iter()
            .map(|leaf| bytes_within(leaf, span))
            .sum()
    }

    /// The pages from the first of any input to the last.
    pub(super) fn hull(&self) -> Option<Span> {
        let ends = self
            .leaves
            .iter()
            .flat_map(|leaf| [leaf.slots().first(), leaf.slots().last()]);
        ends.flatten().map(Slot::span).reduce(Span::hull)
    }

    /// About the most memory that the result can take.
    pub fn result_bytes(&self) -> u64 {
        let as_bitsets = self.hull().map_or(0, |hull| {
            (hull.last - hull.first + 1) * PAGE_WORDS as u64 * 8
        });
        self.input_bytes(Span::ALL).min(as_bitsets) + self.range_bits / 1024
    }

    /// About how long one thread takes over `span`.
    pub fn nanos(&self, span: Span) -> u64 {
        let nanos = self.leaves.iter().map(|leaf| {
            // Bitsets go at the speed of memory, and arrays, lists and runs item by item. The bits
            // for each byte tell which a key is mostly made of.
            let (bits, bytes) = (leaf.count(), bytes_within(leaf, span));
            match bits * 2 {
                _ if leaf.kind == KeyKind::Values => bytes / 2,
                doubled if doubled < leaf.bytes() => bytes / 3,
                doubled if doubled / 17 < leaf.bytes() => bytes / 32,
                _ => bytes,
            }
        });
        nanos.sum::<u64>() + self.range_bits / 1024
    }

    /// The pages in which this plan's result may differ from that of `old`, a plan for the same
    /// expression in another view. `None` means that it may differ anywhere.
    pub fn differences(&self, old: &Self) -> Option<Vec<Span>> {
        let pairs = || self.leaves.iter().zip(&old.leaves);
        if self.leaves.len() != old.leaves.len() || pairs().any(|(new, old)| new.key != old.key) {
            return None;
        }
        let mut spans = Vec::new();
        for (new, old) in pairs().filter(|(new, old)| !Arc::ptr_eq(new, old)) {
            for (one, other) in [(new, old), (old, new)] {
                let twin = |slot: &Slot| other.slots().get(other.slot_from(slot.first));
                let changed = one
                    .slots()
                    .iter()
                    .filter(|slot| !twin(slot).is_some_and(|twin| twin.is_same(slot)));
                spans.extend(changed.map(Slot::span));
            }
        }
        spans.sort_unstable_by_key(|span| span.first);
        spans.dedup_by(|next, kept| {
            let touches = next.first <= kept.last + 1;
            if touches {
                *kept = kept.hull(*next);
            }
            touches
        });
        Some(spans)
    }

    #[inline]
    fn add_root(&mut self, root: Node) -> Result<()> {
        let range_bits = if self.has_ranges {
            root.range_bits()
        } else {
            0
        };
        check_limit(
            "the number of bits that ranges add to a result",
            range_bits,
            MAX_RANGE_BITS,
        )?;
        self.range_bits += range_bits;
        self.roots.push(root);
        Ok(())
    }

    pub(super) fn add(&mut self, view: &View, expr: &Expr) -> Result<Node> {
        Ok(match &expr.kind {
            Kind::Key(key) => self.add_found(view.bits_entry(key)?),
            Kind::Glob(..) => {
                self.add_combination(view, Operator::Any, std::slice::from_ref(expr))?
            }
            Kind::Range(first, last) => {
                self.has_ranges = true;
                self.byte_len = self.byte_len.max(last / 8 + 1);
                let (first, last) = (self.within.0.max(*first), self.within.1.min(*last));
                if first <= last {
                    Node::Range(first, last)
                } else {
                    Node::Empty
                }
            }
            Kind::Combine(Operator::Between { min: 0, .. }, _) => {
                return Err(Error::invalid(
                    "`atleast` and `exactly` take a number of inputs from 1",
                ));
            }
            Kind::Combine(operator, inputs) => self.add_combination(view, *operator, inputs)?,
            Kind::Compare(comparison) => self.add_comparison(view, comparison)?,
            Kind::Computed(computed) => self.add_found(Some(computed.entry().clone())),
            Kind::TooDeep => {
                return Err(Error::TooLarge {
                    what: "an expression's nesting",
                    limit: MAX_DEPTH.into(),
                });
            }
        })
    }

    #[inline(always)]
    fn add_found(&mut self, entry: Option<Arc<Entry>>) -> Node {
        entry.map_or(Node::Empty, |entry| {
            self.users.add(&entry);
            self.add_entry(entry)
        })
    }

    #[inline(always)]
    pub(super) fn add_entry(&mut self, entry: Arc<Entry>) -> Node {
        self.byte_len = self.byte_len.max(entry.byte_len);
        let node = if entry.count() == 0 {
            Node::Empty
        } else {
            Node::Leaf(self.leaves.len())
        };
        self.needs.add_input(&entry);
        self.leaves.push(entry);
        node
    }
}

fn bytes_within(entry: &Entry, span: Span) -> u64 {
    if span == Span::ALL {
        return entry.bytes();
    }
    let slots = &entry.slots()[entry.slots_within(span.first, span.last)];
    slots.iter().map(|slot| u64::from(slot.bytes)).sum()
}
