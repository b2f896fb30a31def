//! A walker's place in one key.

use std::ops::Range;
use std::sync::Arc;

use super::{NO_PAGE, Plan, Reach};
use crate::bitmap::Span;
use crate::bitmap::chunk::{Chunk, Piece};
use crate::bitmap::entry::Slot;
use crate::bitmap::page::{PAGE_WORDS, Page, page_of, skip_disjoint};
use crate::bitmap::sorted::gallop;
use crate::bitmap::values::{Items, ValueChunk};
use crate::{KeyKind, Result};

#[derive(Default)]
pub struct Cursor {
    /// The key's index among the plan's leaves.
    leaf: usize,
    /// The first slot that does not end before the window.
    slot: usize,
    /// That slot's contents, once needed.
    chunk: Option<Arc<Chunk>>,
    /// If `chunk` is only an excerpt, the pages that it covers.
    excerpt: Option<Range<u64>>,
    /// In a key of values, `chunk` is the members of this.
    numbers: Option<Arc<ValueChunk>>,
    /// The pages, or the offsets of a list, that are in the window and have not been passed.
    remaining: Range<usize>,
    /// The page that `remaining` starts with.
    number: u64,
    /// That page's suffixes, if the chunk is a list.
    suffixes: Vec<u16>,
}

impl Cursor {
    pub fn new(leaf: usize) -> Self {
        Self {
            leaf,
            ..Self::default()
        }
    }

    /// Moves to the slot for a window that starts at `page`.
    #[inline]
    pub fn enter(&mut self, plan: &Plan, page: u64) -> Reach {
        let slots = plan.leaves[self.leaf].slots();
        let went_back = self.slot > 0 && slots[self.slot - 1].last >= page;
        let from = if went_back { 0 } else { self.slot };
        let slot = from + gallop(&slots[from..], |slot| slot.last < page);
        if slot != self.slot {
            (self.slot, self.chunk, self.excerpt) = (slot, None, None);
        }
        let mut reach = Reach {
            bounds: slots.get(slot).map(Slot::span),
            border: slots.get(slot + 1).map_or(NO_PAGE, |next| next.first),
        };
        if let Some(bytes) = plan.fit.excerpt_bytes {
            reach.border = reach.border.min(self.hold_excerpt(plan, page, bytes));
        }
        reach
    }

    /// Holds about `bytes` of the slot's chunk from `page` on, and returns where that excerpt ends.
    #[cold]
    fn hold_excerpt(&mut self, plan: &Plan, page: u64, bytes: usize) -> u64 {
        if let Some(pages) = self.excerpt.as_ref().filter(|pages| pages.contains(&page)) {
            return pages.end;
        }
        let entry = &plan.leaves[self.leaf];
        let is_large = |slot: &&Slot| slot.bytes as usize > bytes && entry.kind != KeyKind::Values;
        let Some(slot) = entry.slots().get(self.slot).filter(is_large) else {
            return NO_PAGE;
        };
        (self.chunk, self.excerpt) = (None, None);
        // If the chunk cannot be read, `load` tries again and reports it.
        let Ok(chunk) = entry.chunk(&plan.settled, slot) else {
            return NO_PAGE;
        };
        let (excerpt, next) = chunk.excerpt(page, bytes);
        self.chunk = Some(Arc::new(excerpt));
        self.excerpt.insert(page..next.unwrap_or(NO_PAGE)).end
    }

    /// Loads what the key has in `window`, and says whether that is held in pages.
    #[inline]
    pub fn load(&mut self, plan: &Plan, window: Span) -> Result<bool> {
        (self.remaining, self.number) = (0..0, NO_PAGE);
        let entry = &plan.leaves[self.leaf];
        let overlaps = |slot: &&Slot| slot.span().overlap(window).is_some();
        let Some(slot) = entry.slots().get(self.slot).filter(overlaps) else {
            return Ok(false);
        };
        let chunk = match &self.chunk {
            Some(chunk) => chunk,
            None => {
                let mut chunk = entry.chunk(&plan.settled, slot)?;
                if let Chunk::Values(values) = &*chunk {
                    chunk = self.numbers.insert(values.clone()).members().clone();
                }
                self.chunk.insert(chunk)
            }
        };
        let position = |page: u64| match &**chunk {
            Chunk::List(list) if page > slot.last => list.len(),
            Chunk::Paged(pages) if page > slot.last => pages.len(),
            _ if page <= slot.first => 0,
            Chunk::List(list) => list.partition_point(|offset| page_of(*offset) < page),
            Chunk::Paged(pages) => pages.position(page),
            Chunk::Values(_) | Chunk::Rows(_) => 0,
        };
        self.remaining = position(window.first)..position(window.last + 1);
        let paged = matches!(**chunk, Chunk::Paged(_));
        self.pass(window.first);
        Ok(paged && !self.remaining.is_empty())
    }

    /// Moves to the first page from `page` on, and returns its number.
    #[inline(always)]
    pub fn seek(&mut self, page: u64) -> u64 {
        if self.number < page {
            self.pass(page);
        }
        self.number
    }

    /// The first page from `from` on in which the two keys may share an offset.
    pub fn seek_shared(&mut self, other: &mut Self, from: u64) -> u64 {
        let number = self.seek(from).max(other.seek(from));
        let (Some(Chunk::Paged(own)), Some(Chunk::Paged(others))) =
            (self.chunk.as_deref(), other.chunk.as_deref())
        else {
            return number;
        };
        let (mut a, mut b, mut number) = (self.remaining.clone(), other.remaining.clone(), number);
        skip_disjoint(
            #[inline(always)]
            || {
                while !a.is_empty() && !b.is_empty() {
                    let (at_a, at_b) = (a.start, b.start);
                    number = own.number(at_a);
                    a.start += usize::from(number <= others.number(at_b));
                    b.start += usize::from(number >= others.number(at_b));
                    if number == others.number(at_b) {
                        return Some((own.page(at_a), others.page(at_b)));
                    }
                }
                number = NO_PAGE;
                None
            },
        );
        self.seek(number).max(other.seek(number))
    }

    #[inline(always)]
    fn pass(&mut self, page: u64) {
        let Range { start, end } = &mut self.remaining;
        self.number = match self.chunk.as_deref() {
            Some(Chunk::Paged(pages)) => {
                *start = pages.seek(*start, page);
                (start < end).then(|| pages.number(*start))
            }
            Some(Chunk::List(list)) => {
                *start += gallop(&list[*start..*end], |offset| page_of(*offset) < page);
                (start < end).then(|| page_of(list[*start]))
            }
            _ => None,
        }
        .unwrap_or(NO_PAGE);
    }

    #[inline(always)]
    pub fn page(&mut self, number: u64) -> Option<Page<'_>> {
        if self.seek(number) != number {
            return None;
        }
        Some(match self.chunk.as_deref()? {
            Chunk::Paged(pages) => pages.page(self.remaining.start),
            Chunk::List(list) => {
                let offsets = list[self.remaining.clone()]
                    .iter()
                    .take_while(|offset| page_of(**offset) == number);
                self.suffixes.clear();
                self.suffixes.extend(offsets.map(|offset| *offset as u16));
                Page::Array(&self.suffixes)
            }
            Chunk::Values(_) | Chunk::Rows(_) => return None,
        })
    }

    /// The words of these pages of the window, if each of them is a bitset of full length.
    pub fn bitsets(&mut self, span: Span) -> Option<&[u64]> {
        if self.seek(span.first) != span.first {
            return None;
        }
        let Chunk::Paged(pages) = self.chunk.as_deref()? else {
            return None;
        };
        let first = self.remaining.start;
        let last = first.checked_add(usize::try_from(span.last - span.first).ok()?)?;
        let has_all = last < self.remaining.end && pages.number(last) == span.last;
        let words = pages.full_bitsets().filter(|_| has_all)?;
        Some(&words[first * PAGE_WORDS..(last + 1) * PAGE_WORDS])
    }

    /// What a key of values has in the page with this number, or else in a window of lists.
    pub fn items(&mut self, number: Option<u64>) -> Option<Items<'_>> {
        let len = match number {
            Some(number) => self.page(number)?.encoded_len(),
            None => self.list().len(),
        };
        let (numbers, at) = (self.numbers.as_deref()?, self.remaining.start);
        let (members, range) = match (self.chunk.as_deref()?, number) {
            _ if len == 0 => return None,
            (Chunk::Paged(_), _) => (numbers.members().piece(at), numbers.items_of(at)),
            (_, Some(number)) => (
                Piece::Page(number, Page::Array(&self.suffixes)),
                at..at + len,
            ),
            (_, None) => (Piece::List(self.list()), at..at + len),
        };
        let column = numbers.column();
        Some(Items {
            members,
            column,
            range,
        })
    }

    pub fn list(&self) -> &[u64] {
        match self.chunk.as_deref() {
            Some(Chunk::List(list)) => &list[self.remaining.clone()],
            _ => &[],
        }
    }
}
