//! A plan's result as a lazy sequence of slots, from either end.

use std::sync::Arc;

use super::{Plan, Span, Walker};
use crate::Result;
use crate::chunk::{Builder, Chunk};
use crate::entry::Slot;
use crate::page::LAST_PAGE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

/// A single key yields its own slots, unread, so callers can skip them by their counts. They may
/// reach outside the span.
pub struct Slots {
    plan: Plan,
    walker: Option<Walker>,
    direction: Direction,
    /// The pages not yet evaluated.
    rest: Option<Span>,
    /// The slots of one window, the next one last.
    ready: Vec<Slot>,
    /// Starts at one page and grows, since many callers want only the first few offsets.
    reach: u64,
}

impl Slots {
    pub fn new(plan: Plan, span: Span, direction: Direction) -> Self {
        Self {
            walker: None,
            plan,
            direction,
            rest: Some(span),
            ready: Vec::new(),
            reach: 0,
        }
    }

    pub fn next(&mut self) -> Result<Option<Slot>> {
        while self.ready.is_empty()
            && let Some(rest) = self.rest
        {
            let done = match self.plan.only_entry() {
                Some(entry) => {
                    let slots = &entry.slots()[entry.slots_within(rest.first, rest.last)];
                    let next = if self.direction == Direction::Ascending {
                        slots.first()
                    } else {
                        slots.last()
                    };
                    self.ready.extend(next.cloned());
                    next.map_or(rest, Slot::span)
                }
                None => self.evaluate_window(rest)?,
            };
            self.rest = match self.direction {
                Direction::Ascending => rest.overlap(Span {
                    first: done.last + 1,
                    ..rest
                }),
                Direction::Descending => done
                    .first
                    .checked_sub(1)
                    .and_then(|last| rest.overlap(Span { last, ..rest })),
            };
        }
        Ok(self.ready.pop())
    }

    /// Passes over as many ascending slots as a directory shows to hold at most `limit` offsets,
    /// and returns how many they hold.
    pub fn skip(&mut self, limit: u64) -> u64 {
        let (Some(entry), Some(rest)) = (self.plan.only_entry(), &mut self.rest) else {
            return 0;
        };
        let mut skipped = 0;
        for slot in &entry.slots()[entry.slot_from(rest.first)..] {
            if skipped + slot.count > limit || slot.last >= rest.last {
                break;
            }
            (skipped, rest.first) = (skipped + slot.count, slot.last + 1);
        }
        skipped
    }

    pub fn load(&self, slot: &Slot) -> Result<Arc<Chunk>> {
        self.plan
            .stored
            .chunk(slot)
            .map_err(|error| match self.plan.only_entry() {
                Some(entry) => error.in_key(&entry.key),
                None => error,
            })
    }

    /// Evaluates the next window of `rest`, and returns it.
    fn evaluate_window(&mut self, rest: Span) -> Result<Span> {
        let walker = self.walker.get_or_insert_with(|| Walker::new(&self.plan));
        if self.direction == Direction::Ascending {
            let mut builder = Builder::default();
            let last = walker.walk_window(&self.plan, rest, self.reach, &mut |frame| {
                builder.push(frame.piece())
            })?;
            self.reach = LAST_PAGE.min(self.reach * 8 + 7);
            self.ready
                .extend(builder.finish().into_iter().rev().map(Slot::from));
            return Ok(Span { last, ..rest });
        }
        let borders = self.plan.leaves.iter().filter_map(|leaf| {
            let begun = &leaf.slots()[leaf.slots_within(0, rest.last)];
            Some(begun.get(1..)?.last()?.first)
        });
        let window = Span {
            first: borders.fold(rest.first, u64::max),
            ..rest
        };
        self.ready.extend(
            walker
                .build(&self.plan, window)?
                .into_iter()
                .map(Slot::from),
        );
        Ok(window)
    }
}
