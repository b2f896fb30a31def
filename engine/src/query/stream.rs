//! A node of a plan under evaluation: one thread's place in it, and room for its result there.
//!
//! For each window a stream is entered and loaded, and then asked for its list or for its pages in
//! ascending order. An input is moved only when its result is wanted.

use smallvec::SmallVec;

use super::cursor::Cursor;
use super::node::Node;
use super::values::ValueStream;
use super::{NO_PAGE, Plan, Reach};
use crate::Result;
use crate::bitmap::chunk::Piece;
use crate::bitmap::page::{
    Operator, Page, PageBuf, Run, STREAMS, count_bitsets, first_offset, last_offset, page_of,
};
use crate::bitmap::{Span, sorted};

pub enum Stream {
    Empty,
    Key(Cursor),
    /// The first and last offset, and the part of them in the current page.
    Range(u64, u64, Run),
    Combination(Box<Combination>),
    Values(Box<ValueStream>),
}

pub struct Combination {
    operator: Operator,
    inputs: Vec<Stream>,
    /// Where it can have results in the window. If that is nowhere, its inputs are not loaded.
    bounds: Option<Span>,
    page: PageBuf,
    list: Vec<u64>,
}

impl Stream {
    #[inline]
    pub fn new(node: &Node) -> Self {
        match node {
            Node::Empty => Self::Empty,
            Node::Leaf(leaf) => Self::Key(Cursor::new(*leaf)),
            Node::Range(first, last) => Self::Range(*first, *last, Run::FULL),
            Node::Combine(operator, inputs) => {
                Self::Combination(Combination::new(*operator, inputs))
            }
            Node::Values(node) => Self::Values(ValueStream::new(node)),
        }
    }

    /// Moves to a window that starts at `page`, judging by slot lists alone.
    #[inline]
    pub fn enter(&mut self, plan: &Plan, page: u64) -> Reach {
        match self {
            Self::Empty => Reach::NOWHERE,
            Self::Key(cursor) => cursor.enter(plan, page),
            Self::Range(first, last, _) => Reach {
                bounds: (page <= page_of(*last)).then(|| Span::of_offsets(*first, *last)),
                border: NO_PAGE,
            },
            Self::Combination(combination) => combination.enter(plan, page),
            Self::Values(values) => values.enter(plan, page),
        }
    }

    /// Loads the chunks of `window`, and says whether it has to be walked page by page.
    #[inline]
    pub fn load(&mut self, plan: &Plan, window: Span) -> Result<bool> {
        match self {
            Self::Empty => Ok(false),
            Self::Key(cursor) => cursor.load(plan, window),
            Self::Range(first, last, _) => {
                Ok(window.overlap(Span::of_offsets(*first, *last)).is_some())
            }
            Self::Combination(combination) => combination.load(plan, window),
            Self::Values(values) => values.load(plan, window),
        }
    }

    /// The first page from `from` on that may have results.
    #[inline(always)]
    pub fn next_page(&mut self, from: u64) -> u64 {
        match self {
            Self::Key(cursor) => cursor.seek(from),
            Self::Range(first, last, _) if from <= page_of(*last) => from.max(page_of(*first)),
            Self::Empty | Self::Range(..) => NO_PAGE,
            Self::Combination(combination) => combination.next_page(from),
            Self::Values(values) => values.next_page(from),
        }
    }

    #[inline(always)]
    pub fn page(&mut self, number: u64) -> Option<Page<'_>> {
        match self {
            Self::Empty => None,
            Self::Key(cursor) => cursor.page(number),
            Self::Range(first, last, run) => {
                let first = first_offset(number).max(*first);
                let last = last_offset(number).min(*last);
                (run.first, run.last) = (first as u16, last as u16);
                (first <= last).then_some(Page::Runs(std::slice::from_ref(run)))
            }
            Self::Combination(combination) => combination.page(number),
            Self::Values(values) => values.page(number),
        }
    }

    /// Its offsets in the page with this number, or else in a window of lists, if it has any.
    pub fn piece(&mut self, number: Option<u64>) -> Option<Piece<'_>> {
        match number {
            Some(number) => Some(Piece::Page(number, self.page(number)?)),
            None => Some(self.list())
                .filter(|list| !list.is_empty())
                .map(Piece::List),
        }
    }

    pub fn values(&mut self) -> Option<&mut ValueStream> {
        match self {
            Self::Values(values) => Some(values),
            _ => None,
        }
    }

    /// The count of [`page`](Self::page), for which the page may not have to be made.
    pub fn count(&mut self, number: u64) -> u32 {
        match self {
            Self::Combination(combination) => combination.count(number),
            Self::Values(values) => values.count(number),
            _ => self.page(number).map_or(0, Page::count),
        }
    }

    /// The count of some pages of the window, if it is a union or an intersection of a few keys that
    /// all have bitsets there. One pass over them all never lets the memory go idle.
    #[inline]
    pub fn count_bitsets(&mut self, pages: Span) -> Option<u64> {
        let Self::Combination(combination) = self else {
            return None;
        };
        let (operator, mut inputs) = (combination.operator, SmallVec::<[_; STREAMS]>::new());
        if !matches!(operator, Operator::Any | Operator::All) || combination.inputs.len() > STREAMS
        {
            return None;
        }
        for input in combination.live_inputs() {
            let Self::Key(cursor) = input else {
                return None;
            };
            inputs.push(Page::Bits(cursor.bitsets(pages)?));
        }
        count_bitsets(operator, &inputs)
    }

    /// Whether that count is above zero, which the first few suffixes may show.
    #[inline]
    pub fn has_any(&mut self, number: u64) -> bool {
        match self {
            Self::Combination(combination) => combination.has_any(number),
            _ => self.count(number) > 0,
        }
    }

    /// The offsets of a window that is not walked page by page.
    #[inline]
    pub fn list(&mut self) -> &[u64] {
        match self {
            Self::Empty | Self::Range(..) => &[],
            Self::Key(cursor) => cursor.list(),
            Self::Combination(combination) => combination.list(),
            Self::Values(values) => values.list(),
        }
    }
}

impl Combination {
    fn new(operator: Operator, inputs: &[Node]) -> Box<Self> {
        Box::new(Self {
            operator,
            inputs: inputs.iter().map(Stream::new).collect(),
            bounds: None,
            page: PageBuf::default(),
            list: Vec::new(),
        })
    }

    fn enter(&mut self, plan: &Plan, page: u64) -> Reach {
        let mut reach = self.inputs[0].enter(plan, page);
        for input in &mut self.inputs[1..] {
            if reach.bounds.is_none() && self.operator.requires(0) {
                break;
            }
            let next = input.enter(plan, page);
            reach = match self.operator {
                Operator::All => reach.and(next),
                Operator::Minus => Reach {
                    bounds: reach.bounds,
                    ..reach.or(next)
                },
                _ => reach.or(next),
            };
        }
        self.bounds = reach.bounds;
        reach
    }

    fn load(&mut self, plan: &Plan, window: Span) -> Result<bool> {
        self.bounds = self.bounds.and_then(|bounds| bounds.overlap(window));
        let mut paged = false;
        for input in self.live_inputs() {
            paged |= input.load(plan, window)?;
        }
        Ok(paged)
    }

    fn next_page(&mut self, from: u64) -> u64 {
        let (operator, inputs) = (self.operator, self.live_inputs());
        // Sparse keys seldom share an offset, so the two smallest inputs decide which pages are
        // worth a stop, and the other inputs are not even moved to the rest.
        if let (Operator::All, [Stream::Key(a), Stream::Key(b), ..]) = (operator, &mut *inputs) {
            return a.seek_shared(b, from);
        }
        let mut each = inputs.iter_mut().map(|input| input.next_page(from));
        let next = match operator {
            Operator::All => each.take(2).max(),
            Operator::Minus => each.next(),
            _ => each.min(),
        };
        next.unwrap_or(NO_PAGE)
    }

    fn page(&mut self, number: u64) -> Option<Page<'_>> {
        self.bounds?;
        let pages = self.inputs.iter_mut().map(|input| input.page(number));
        Some(self.page.combine(self.operator, pages)).filter(|page| page.encoded_len() > 0)
    }

    fn count(&mut self, number: u64) -> u32 {
        match (self.bounds, self.operator, &mut self.inputs[..]) {
            (None, ..) => 0,
            (_, Operator::All, [a, b]) => {
                let pages = a.page(number).and_then(|a| Some((a, b.page(number)?)));
                pages.map_or(0, |(a, b)| self.page.count_shared(a, b))
            }
            (_, operator, inputs) => {
                let pages = inputs.iter_mut().map(|input| input.page(number));
                self.page.count(operator, pages)
            }
        }
    }

    #[inline]
    fn has_any(&mut self, number: u64) -> bool {
        match (self.bounds, self.operator, &mut self.inputs[..]) {
            (Some(_), Operator::All | Operator::Minus, [a, b]) => a.page(number).is_some_and(|a| {
                let b = b.page(number).unwrap_or(Page::EMPTY);
                self.page.has_any(a, b, self.operator == Operator::All)
            }),
            _ => self.count(number) > 0,
        }
    }

    fn list(&mut self) -> &[u64] {
        if self.bounds.is_none() {
            return &[];
        }
        let mut lists: SmallVec<[_; 32]> = self.inputs.iter_mut().map(Stream::list).collect();
        sorted::combine(self.operator, &mut lists, &mut self.list);
        &self.list
    }

    fn live_inputs(&mut self) -> &mut [Stream] {
        let live = self.bounds.map_or(0, |_| self.inputs.len());
        &mut self.inputs[..live]
    }
}
