//! Steps through a plan, one window at a time. In a window, each input is one chunk or nothing.

use smallvec::SmallVec;

use super::stream::Stream;
use super::{Plan, Reach};
use crate::Result;
use crate::bitmap::Span;
use crate::bitmap::chunk::{Builder, Chunk, Piece};
use crate::bitmap::page::{Page, first_offset, last_offset};

/// One thread's way through one plan.
pub struct Walker {
    roots: SmallVec<[Stream; 1]>,
    /// What is left of the current window, if that is walked page by page.
    pages: Option<Span>,
    /// What is left after the current window.
    rest: Option<Span>,
}

/// A place where a plan can have results. They are computed when asked for.
pub struct Stop<'a> {
    roots: &'a mut [Stream],
    /// A page number, or `None` for a whole window of scattered offsets.
    pub number: Option<u64>,
}

impl<'a> Stop<'a> {
    /// The result of the first expression.
    pub fn piece(self) -> Piece<'a> {
        let root = &mut self.roots[0];
        match self.number {
            Some(number) => Piece::Page(number, root.page(number).unwrap_or(Page::EMPTY)),
            None => Piece::List(root.list()),
        }
    }

    /// The stream of each root.
    pub(super) fn streams(self) -> &'a mut [Stream] {
        self.roots
    }

    /// How many offsets from `first` to `last` the first expression has.
    pub fn count_within(self, first: u64, last: u64) -> u64 {
        match self.number {
            Some(number) if first <= first_offset(number) && last_offset(number) <= last => {
                self.roots[0].count(number).into()
            }
            _ => self.piece().count_between(first, last),
        }
    }

    /// Whether the first expression has any offset.
    fn has_any(self) -> bool {
        match self.number {
            Some(number) => self.roots[0].has_any(number),
            None => !self.roots[0].list().is_empty(),
        }
    }

    /// Each expression's result, where `number` is the stop's.
    pub fn pages(self, number: u64) -> impl Iterator<Item = Option<Page<'a>>> {
        self.roots.iter_mut().map(move |root| root.page(number))
    }

    /// Each expression's result, where the stop has no number.
    pub fn lists(self) -> impl Iterator<Item = &'a [u64]> {
        self.roots.iter_mut().map(Stream::list)
    }
}

impl Walker {
    #[inline]
    pub fn new(plan: &Plan, span: Span) -> Self {
        let mut roots = SmallVec::with_capacity(plan.roots.len());
        for root in &plan.roots {
            roots.push(Stream::new(root));
        }
        Self {
            roots,
            pages: None,
            rest: Some(span),
        }
    }

    /// Starts over in `span`, keeping its chunks and its room.
    pub fn restart(&mut self, span: Span) -> &mut Self {
        (self.pages, self.rest) = (None, Some(span));
        self
    }

    /// The next stop, in ascending order.
    pub fn next(&mut self, plan: &Plan) -> Result<Option<Stop<'_>>> {
        let number = loop {
            plan.check_cancelled()?;
            if let Some(number) = self.next_page() {
                break Some(number);
            }
            let Some(rest) = self.rest else {
                return Ok(None);
            };
            let Some(window) = self.enter(plan, rest) else {
                continue;
            };
            let mut paged = false;
            for root in &mut self.roots {
                paged |= root.load(plan, window)?;
            }
            if !paged {
                break None;
            }
            self.pages = Some(window);
        };
        let roots = &mut self.roots;
        Ok(Some(Stop { roots, number }))
    }

    /// How many offsets from `first` to `last` the first expression has at the remaining stops.
    pub fn count_between(&mut self, plan: &Plan, first: u64, last: u64) -> Result<u64> {
        let mut count = 0;
        while let Some(stop) = self.next(plan)? {
            let Some(number) = stop.number else {
                count += stop.count_within(first, last);
                continue;
            };
            let pages = Span {
                first: number,
                last: self.pages.map_or(number, |rest| rest.last),
            };
            let is_within = first <= first_offset(number) && last_offset(pages.last) <= last;
            if is_within && let Some(all) = self.roots[0].count_bitsets(pages) {
                (count, self.pages) = (count + all, None);
            } else {
                let (roots, number) = (&mut self.roots[..], Some(number));
                count += Stop { roots, number }.count_within(first, last);
            }
        }
        Ok(count)
    }

    /// The first expression's result at all the remaining stops. If `stops` is given, it ends after
    /// that many, or sooner once a chunk is full.
    pub fn build(&mut self, plan: &Plan, stops: Option<usize>) -> Result<Vec<Chunk>> {
        let (mut builder, mut built) = (Builder::default(), 0);
        while stops.is_none_or(|stops| built < stops && !builder.has_full())
            && let Some(stop) = self.next(plan)?
        {
            builder.push(stop.piece());
            built += 1;
        }
        Ok(builder.finish())
    }

    /// Starts over, and returns the first expression's first offset that is at least `from`.
    pub fn first_from(&mut self, plan: &Plan, from: u64) -> Result<Option<u64>> {
        self.restart(Span::of_offsets(from, u64::MAX));
        while let Some(stop) = self.next(plan)? {
            if let Some(found) = stop.piece().first_from(from) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Starts over, and returns whether the first expression has no offset.
    pub fn finds_nothing(&mut self, plan: &Plan) -> Result<bool> {
        self.restart(Span::ALL);
        while let Some(stop) = self.next(plan)? {
            if stop.has_any() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn is_done(&self) -> bool {
        self.pages.is_none() && self.rest.is_none()
    }

    fn next_page(&mut self) -> Option<u64> {
        let pages = self.pages.take()?;
        let each = self.roots.iter_mut();
        let number = each.map(|root| root.next_page(pages.first)).min()?;
        self.pages = pages.after(number);
        (number <= pages.last).then_some(number)
    }

    /// Takes a window off `rest`, and returns the part of it that can have results.
    fn enter(&mut self, plan: &Plan, rest: Span) -> Option<Span> {
        let each = self.roots.iter_mut();
        let reach = each
            .map(|root| root.enter(plan, rest.first))
            .fold(Reach::NOWHERE, Reach::or);
        let last = rest.last.min(reach.border - 1);
        self.rest = rest.after(last);
        reach.bounds?.overlap(Span { last, ..rest })
    }
}
