//! A plan's result as a lazy sequence of slots, from either end.

use std::ops::Range;
use std::sync::Arc;

use super::{Plan, Walker};
use crate::Result;
use crate::bitmap::ChunkSource;
use crate::bitmap::Span;
use crate::bitmap::chunk::Chunk;
use crate::bitmap::entry::Slot;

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
    plan: Plan,
    direction: Direction,
    origin: Origin,
}

enum Origin {
    /// The indices of the plan's only entry that are yet to come.
    SlotList(Range<usize>),
    Evaluation(Box<Evaluation>),
}

struct Evaluation {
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
    #[inline]
    pub fn new(plan: Plan, span: Span, direction: Direction) -> Self {
        let origin = match plan.only_entry() {
            Some(entry) => Origin::SlotList(entry.slots_within(span.first, span.last)),
            None => Origin::Evaluation(Box::new(Evaluation {
                walker: Walker::new(&plan, span),
                rest: Some(span),
                stops: 1,
                ready: Vec::new(),
            })),
        };
        Self {
            plan,
            direction,
            origin,
        }
    }

    pub fn next(&mut self) -> Result<Option<Slot>> {
        let chunk = match (&mut self.origin, self.direction) {
            (Origin::SlotList(indices), direction) => {
                let next = self.plan.only_entry().zip(direction.take(indices));
                return Ok(next.and_then(|(entry, index)| entry.slot(index).cloned()));
            }
            (Origin::Evaluation(rest), Direction::Ascending) => rest.next(&self.plan)?,
            (Origin::Evaluation(rest), Direction::Descending) => rest.next_back(&self.plan)?,
        };
        Ok(chunk.map(Slot::from))
    }

    /// Skips the next slots for as long as they hold at most `limit` offsets in all, and returns
    /// how many they hold. It skips nothing of a result that has to be evaluated.
    pub fn skip(&mut self, limit: u64) -> u64 {
        let (Some(entry), Origin::SlotList(indices)) = (self.plan.only_entry(), &mut self.origin)
        else {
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
        self.plan.check_cancelled()
    }

    pub fn load(&self, slot: &Slot) -> Result<Arc<Chunk>> {
        self.check_cancelled()?;
        match self.plan.only_entry() {
            Some(entry) => entry.chunk(&self.plan.settled, slot),
            None => self.plan.settled.chunk(slot),
        }
    }
}

impl Evaluation {
    fn next(&mut self, plan: &Plan) -> Result<Option<Chunk>> {
        while self.ready.is_empty() && !self.walker.is_done() {
            self.ready = self.walker.build(plan, Some(self.stops))?;
            self.ready.reverse();
            self.stops = self.stops.saturating_mul(8);
        }
        Ok(self.ready.pop())
    }

    fn next_back(&mut self, plan: &Plan) -> Result<Option<Chunk>> {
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
