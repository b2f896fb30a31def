//! A walker's place in one input.

use std::ops::Range;
use std::sync::Arc;

use super::Span;
use crate::Result;
use crate::chunk::Chunk;
use crate::entry::{Entry, Slot};
use crate::page::{Page, page_of};
use crate::sorted::gallop;
use crate::state::Stored;

/// Greater than every page number.
pub const NO_PAGE: u64 = u64::MAX;

#[derive(Default)]
pub struct Cursor {
    /// The first slot that does not end before the window, and its pages.
    slot: usize,
    span: Option<Span>,
    /// That slot's contents, once needed.
    chunk: Option<Arc<Chunk>>,
    /// The pages, or the offsets of a list, that are in the window and have not been passed.
    remaining: Range<usize>,
    /// The page that `remaining` starts with.
    number: u64,
    /// That page's values, if the chunk is a list.
    values: Vec<u16>,
}

impl Cursor {
    /// Moves to the slot for a window that starts at `page`, and returns the first page of the slot
    /// after it, which the window must not reach.
    pub fn enter(&mut self, entry: &Entry, page: u64) -> u64 {
        let slots = entry.slots();
        let went_back = self.slot > 0 && slots[self.slot - 1].last >= page;
        let from = if went_back { 0 } else { self.slot };
        let slot = from + gallop(&slots[from..], |slot| slot.last < page);
        if slot != self.slot {
            (self.slot, self.chunk) = (slot, None);
        }
        self.span = slots.get(slot).map(Slot::span);
        slots.get(slot + 1).map_or(NO_PAGE, |next| next.first)
    }

    pub fn span(&self) -> Option<Span> {
        self.span
    }

    /// Loads what the input has in `window`, and says whether that is held in pages.
    pub fn load(&mut self, entry: &Entry, stored: &Stored, window: Span) -> Result<bool> {
        (self.remaining, self.number) = (0..0, NO_PAGE);
        if self.span.and_then(|span| span.overlap(window)).is_none() {
            return Ok(false);
        }
        let chunk = match &self.chunk {
            Some(chunk) => chunk,
            None => {
                let loaded = stored.chunk(&entry.slots()[self.slot]);
                self.chunk
                    .insert(loaded.map_err(|error| error.in_key(&entry.key))?)
            }
        };
        let start = |page: u64| match &**chunk {
            Chunk::List(list) => list.partition_point(|offset| page_of(*offset) < page),
            Chunk::Paged(pages) => pages.position(page),
        };
        self.remaining = start(window.first)..start(window.last + 1);
        Ok(matches!(**chunk, Chunk::Paged(_)) && !self.remaining.is_empty())
    }

    /// Moves to the first page from `page` on.
    #[inline]
    pub fn seek(&mut self, page: u64) {
        if self.remaining.is_empty() || (page..NO_PAGE).contains(&self.number) {
            return;
        }
        match self.chunk.as_deref() {
            Some(Chunk::Paged(pages)) => {
                self.remaining.start = pages.seek(self.remaining.start, page);
                self.number = if self.remaining.is_empty() {
                    NO_PAGE
                } else {
                    pages.number(self.remaining.start)
                };
            }
            Some(Chunk::List(list)) => {
                self.remaining.start += gallop(&list[self.remaining.clone()], |offset| {
                    page_of(*offset) < page
                });
                let rest = &list[self.remaining.clone()];
                self.number = rest.first().map_or(NO_PAGE, |offset| page_of(*offset));
                let offsets = rest
                    .iter()
                    .take_while(|offset| page_of(**offset) == self.number);
                self.values.clear();
                self.values.extend(offsets.map(|offset| *offset as u16));
            }
            None => {}
        }
    }

    #[inline]
    pub fn number(&self) -> u64 {
        self.number
    }

    #[inline]
    pub fn page(&self, number: u64) -> Option<Page<'_>> {
        Some(
            match self.chunk.as_deref().filter(|_| self.number == number)? {
                Chunk::Paged(pages) => pages.page(self.remaining.start),
                Chunk::List(_) => Page::Array(&self.values),
            },
        )
    }

    pub fn list(&self) -> &[u64] {
        match self.chunk.as_deref() {
            Some(Chunk::List(list)) => &list[self.remaining.clone()],
            _ => &[],
        }
    }
}
