//! A plan's result as a lazy sequence of slots, from either end.

use std::ops::Range;
use std::sync::Arc;

use super::{Plan, Walker};
use crate::bitmap::ChunkSource;
use crate::bitmap::Span;
use crate::bitmap::chunk::Chunk;
use crate::bitmap::entry::{Entry, Slot};
use crate::catalog::Settled;
use crate::{Cancel, Result, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    pub fn take(self, indices: &mut Range<usize>) -> Option<usize> {
        match self {
            Self::Ascending => indices.next(),
            Self::Descending => indices.next_back(),
        }
    }
}

/// The slots of a plan's result. If the plan is a single key they are that key's own, so a caller
/// can skip them by their counts without reading them. Those may reach outside the span.
pub struct ResultSlots {
    direction: Direction,
    origin: Origin,
    settled: Settled,
    cancel: Option<Cancel>,
}

enum Origin {
    /// A key, and the indices of its slots that are yet to come.
    SlotList(Arc<Entry>, Range<usize>),
    Evaluation(Box<Evaluation>),
}

struct Evaluation {
    plan: Plan,
    walker: Walker,
    /// When going down, the pages that have not been evaluated yet.
    rest: Option<Span>,
    /// When going up, how many stops to evaluate next. It starts at one and grows, since many
    /// callers want only the first few offsets.
    stops: usize,
    /// Chunks that have been evaluated and not yet taken. The next one to take is at the end.
    ready: Vec<Chunk>,
}

impl ResultSlots {
    pub fn new(plan: Plan, span: Span, direction: Direction) -> Self {
        let (settled, cancel) = (plan.settled.clone(), plan.cancel.clone());
        let origin = match plan.only_entry() {
            Some(entry) => Origin::of_entry(entry.clone(), span),
            None => Origin::Evaluation(Box::new(Evaluation {
                walker: Walker::new(&plan, span),
                plan,
                rest: Some(span),
                stops: 1,
                ready: Vec::new(),
            })),
        };
        Self {
            direction,
            origin,
            settled,
            cancel,
        }
    }

    /// Like [`new`](Self::new), for one key, which needs no plan.
    #[inline]
    pub fn of_entry(view: &View, entry: Arc<Entry>, span: Span, direction: Direction) -> Self {
        Self {
            direction,
            origin: Origin::of_entry(entry, span),
            settled: view.state.settled.clone(),
            cancel: view.cancel.clone(),
        }
    }

    pub fn next(&mut self) -> Result<Option<Slot>> {
        let chunk = match (&mut self.origin, self.direction) {
            (Origin::SlotList(entry, indices), direction) => {
                return Ok(direction
                    .take(indices)
                    .and_then(|at| entry.slot(at).cloned()));
            }
            (Origin::Evaluation(rest), Direction::Ascending) => rest.next()?,
            (Origin::Evaluation(rest), Direction::Descending) => rest.next_back()?,
        };
        Ok(chunk.map(Slot::from))
    }

    /// Skips the next slots for as long as they hold at most `limit` offsets in all, and returns
    /// how many they hold. It skips nothing of a result that has to be evaluated.
    pub fn skip(&mut self, limit: u64) -> u64 {
        let Origin::SlotList(entry, indices) = &mut self.origin else {
            return 0;
        };
        let mut skipped = 0;
        for slot in &entry.slots()[indices.clone()] {
            if skipped + slot.count > limit {
                break;
            }
            skipped += slot.count;
            indices.start += 1;
        }
        skipped
    }

    pub fn check_cancelled(&self) -> Result<()> {
        self.cancel.as_ref().map_or(Ok(()), Cancel::check)
    }

    pub fn load(&self, slot: &Slot) -> Result<Arc<Chunk>> {
        self.check_cancelled()?;
        match &self.origin {
            Origin::SlotList(entry, _) => entry.chunk(&self.settled, slot),
            Origin::Evaluation(_) => self.settled.chunk(slot),
        }
    }
}

impl Origin {
    #[inline]
    fn of_entry(entry: Arc<Entry>, span: Span) -> Self {
        let indices = entry.slots_within(span.first, span.last);
        Self::SlotList(entry, indices)
    }
}

impl Evaluation {
    fn next(&mut self) -> Result<Option<Chunk>> {
        let plan = &self.plan;
        while self.ready.is_empty() && !self.walker.is_done() {
            self.ready = self.walker.build(plan, Some(self.stops))?;
            self.ready.reverse();
            self.stops = self.stops.saturating_mul(8);
        }
        Ok(self.ready.pop())
    }

    fn next_back(&mut self) -> Result<Option<Chunk>> {
        let plan = &self.plan;
        while self.ready.is_empty()
            && let Some(rest) = self.rest
        {
            let borders = plan.leaves.iter().filter_map(|leaf| {
                let begun = &leaf.slots()[leaf.slots_within(0, rest.last)];
                Some(begun.get(1..)?.last()?.first)
            });
            let first = borders.fold(rest.first, u64::max);
            let window = Span { first, ..rest };
            self.ready = self.walker.restart(window).build(plan, None)?;
            self.rest = rest.before(first);
        }
        Ok(self.ready.pop())
    }
}
