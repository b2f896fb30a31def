//! Steps through a plan, one window at a time. In a window, each input is one chunk or nothing.

use smallvec::SmallVec;

use super::cursor::{Cursor, NO_PAGE};
use super::node::{Scratch, with_scratch};
use super::{Plan, Span};
use crate::Result;
use crate::chunk::{Builder, Chunk, Piece};
use crate::page::{LAST_PAGE, Page};

/// The results of a plan's expressions at one place.
#[derive(Clone, Copy)]
pub enum Frame<'a> {
    /// One page number.
    Pages(u64, &'a [Option<Page<'a>>]),
    /// A whole window of scattered offsets.
    Lists(&'a [&'a [u64]]),
}

impl<'a> Frame<'a> {
    /// The result of the first expression.
    pub fn piece(self) -> Piece<'a> {
        match self {
            Self::Pages(number, pages) => Piece::Page(number, pages[0].unwrap_or(Page::Array(&[]))),
            Self::Lists(lists) => Piece::List(lists[0]),
        }
    }
}

/// One thread's cursors and scratch space for one plan.
pub struct Walker {
    cursors: Vec<Cursor>,
    scratch: Vec<Scratch>,
}

impl Walker {
    pub fn new(plan: &Plan) -> Self {
        let scratch = plan.roots.iter().map(|root| root.scratch_needed()).sum();
        Self {
            cursors: plan.leaves.iter().map(|_| Cursor::default()).collect(),
            scratch: (0..scratch).map(|_| Scratch::default()).collect(),
        }
    }

    /// Shows `visit` the results in `span`, in order.
    pub fn walk(
        &mut self,
        plan: &Plan,
        mut span: Span,
        visit: &mut impl FnMut(Frame<'_>),
    ) -> Result<()> {
        while span.first <= span.last {
            span.first = self.walk_window(plan, span, LAST_PAGE, visit)? + 1;
        }
        Ok(())
    }

    /// The first expression's result in `span`.
    pub fn build(&mut self, plan: &Plan, span: Span) -> Result<Vec<Chunk>> {
        let mut builder = Builder::default();
        self.walk(plan, span, &mut |frame| builder.push(frame.piece()))?;
        Ok(builder.finish())
    }

    /// Walks the first window of `span`, or only `reach` pages past the first that can have results,
    /// and returns the last page it has dealt with.
    pub fn walk_window(
        &mut self,
        plan: &Plan,
        span: Span,
        reach: u64,
        visit: &mut impl FnMut(Frame<'_>),
    ) -> Result<u64> {
        let inputs = self.cursors.iter_mut().zip(&plan.leaves);
        let border = inputs
            .map(|(cursor, entry)| cursor.enter(entry, span.first))
            .min();
        let last = span.last.min(border.unwrap_or(NO_PAGE) - 1);

        let bounds = plan
            .roots
            .iter()
            .filter_map(|root| root.bounds(&self.cursors, Span { last, ..span }));
        let Some(window) = bounds.reduce(Span::hull) else {
            return Ok(last);
        };
        let last = last.min(window.first + reach);
        let window = Span {
            last: last.min(window.last),
            ..window
        };
        let mut paged = false;
        for (cursor, entry) in self.cursors.iter_mut().zip(&plan.leaves) {
            paged |= cursor.load(entry, &plan.stored, window)?;
        }
        if paged || plan.roots.iter().any(|root| root.has_range_in(window)) {
            self.walk_pages(plan, window, visit);
        } else {
            let roots = with_scratch(&plan.roots, &mut self.scratch);
            let lists: SmallVec<[_; 1]> = roots
                .map(|(root, scratch)| root.list(&self.cursors, scratch))
                .collect();
            visit(Frame::Lists(&lists));
        }
        Ok(last)
    }

    fn walk_pages(&mut self, plan: &Plan, window: Span, visit: &mut impl FnMut(Frame<'_>)) {
        let mut number = window.first;
        while number <= window.last {
            self.cursors
                .iter_mut()
                .for_each(|cursor| cursor.seek(number));
            let next = plan
                .roots
                .iter()
                .map(|root| root.next_page(&self.cursors, number))
                .min();
            if next != Some(number) {
                number = next.unwrap_or(NO_PAGE);
                continue;
            }
            let roots = with_scratch(&plan.roots, &mut self.scratch);
            let pages = roots.map(|(root, scratch)| root.page(&self.cursors, number, scratch));
            visit(Frame::Pages(number, &pages.collect::<SmallVec<[_; 32]>>()));
            number += 1;
        }
    }
}
