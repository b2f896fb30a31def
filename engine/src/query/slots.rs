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

/// A single key yields its own slots, unread, so callers can skip them by their counts. They may
/// reach outside the span.
pub struct Slots {
    plan: Plan,
    direction: Direction,
    source: Source,
}

enum Source {
    /// The indices of the plan's only entry that are yet to come.
    SlotList(Range<usize>),
    Evaluation(Box<Evaluation>),
}

struct Evaluation {
    walker: Walker,
    /// Descending, the pages not yet evaluated.
    rest: Option<Span>,
    /// Ascending, how many frames to evaluate next. It starts at one and grows, since many callers
    /// want only the first few offsets.
    frames: usize,
    /// The next one last.
    ready: Vec<Chunk>,
}

impl Slots {
    #[inline]
    pub fn new(plan: Plan, span: Span, direction: Direction) -> Self {
        let source = match plan.only_entry() {
            Some(entry) => Source::SlotList(entry.slots_within(span.first, span.last)),
            None => Source::Evaluation(Box::new(Evaluation {
                walker: Walker::new(&plan, span),
                rest: Some(span),
                frames: 1,
                ready: Vec::new(),
            })),
        };
        Self {
            plan,
            direction,
            source,
        }
    }

    pub fn next(&mut self) -> Result<Option<Slot>> {
        let chunk = match (&mut self.source, self.direction) {
            (Source::SlotList(indices), direction) => {
                let next = self.plan.only_entry().zip(direction.take(indices));
                return Ok(next.and_then(|(entry, index)| entry.slot(index).cloned()));
            }
            (Source::Evaluation(rest), Direction::Ascending) => rest.next(&self.plan)?,
            (Source::Evaluation(rest), Direction::Descending) => rest.next_back(&self.plan)?,
        };
        Ok(chunk.map(Slot::from))
    }

    /// Passes over as many ascending slots as a slot list shows to hold at most `limit` offsets,
    /// and returns how many they hold.
    pub fn skip(&mut self, limit: u64) -> u64 {
        let (Some(entry), Source::SlotList(indices)) = (self.plan.only_entry(), &mut self.source)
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
            self.ready = self.walker.build(plan, Some(self.frames))?;
            self.ready.reverse();
            self.frames = self.frames.saturating_mul(8);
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
