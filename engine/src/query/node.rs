//! The tree of a plan, and its value at one place.

use smallvec::SmallVec;

use super::Span;
use super::cursor::{Cursor, NO_PAGE};
use crate::page::{Operator, Page, PageBuf, Run, first_offset, last_offset, page_of};
use crate::sorted;

/// Room for the value of one node.
#[derive(Default)]
pub struct Scratch {
    page: PageBuf,
    list: Vec<u64>,
}

pub enum Node {
    Empty,
    /// An index into the plan's leaves and the walker's cursors.
    Leaf(usize),
    /// The first and last offset.
    Range(u64, u64),
    Combine {
        operator: Operator,
        inputs: Vec<Node>,
        scratch_needed: usize,
    },
}

impl Node {
    pub fn combine(operator: Operator, mut inputs: Vec<Self>) -> Self {
        let is_empty = |node: &Self| matches!(node, Self::Empty);
        if (0..inputs.len()).any(|index| is_required(operator, index) && is_empty(&inputs[index])) {
            return Self::Empty;
        }
        inputs.retain(|input| !is_empty(input));
        let operator = match operator {
            Operator::Between { min, .. } if min as usize > inputs.len() => return Self::Empty,
            Operator::Between { min, .. } if min as usize == inputs.len() => Operator::All,
            Operator::Between { min: 1, max } if max as usize >= inputs.len() => Operator::Any,
            other => other,
        };
        if inputs.len() <= 1 {
            return inputs.pop().unwrap_or(Self::Empty);
        }
        let scratch_needed = 1 + inputs.iter().map(Self::scratch_needed).sum::<usize>();
        Self::Combine {
            operator,
            inputs,
            scratch_needed,
        }
    }

    pub fn scratch_needed(&self) -> usize {
        match self {
            Self::Empty | Self::Leaf(_) => 0,
            Self::Range(..) => 1,
            Self::Combine { scratch_needed, .. } => *scratch_needed,
        }
    }

    /// How many offsets that no key holds the result can have.
    pub fn spelled_bits(&self) -> u64 {
        match self {
            Self::Empty | Self::Leaf(_) => 0,
            Self::Range(first, last) => (last - first).saturating_add(1),
            Self::Combine {
                operator, inputs, ..
            } => {
                let mut each = inputs.iter().map(Self::spelled_bits);
                match operator {
                    Operator::All => each.min().unwrap_or(0),
                    Operator::Minus => each.next().unwrap_or(0),
                    _ => each.fold(0, u64::saturating_add),
                }
            }
        }
    }

    pub fn has_range_in(&self, span: Span) -> bool {
        match self {
            Self::Empty | Self::Leaf(_) => false,
            Self::Range(first, last) => span.overlap(Span::of_offsets(*first, *last)).is_some(),
            Self::Combine { inputs, .. } => inputs.iter().any(|input| input.has_range_in(span)),
        }
    }

    /// The part of `window` that can hold results, judging by directories alone.
    pub fn bounds(&self, cursors: &[Cursor], window: Span) -> Option<Span> {
        match self {
            Self::Empty => None,
            Self::Leaf(index) => cursors[*index].span()?.overlap(window),
            Self::Range(first, last) => window.overlap(Span::of_offsets(*first, *last)),
            Self::Combine {
                operator, inputs, ..
            } => match operator {
                Operator::All => inputs
                    .iter()
                    .try_fold(window, |span, input| input.bounds(cursors, span)),
                Operator::Minus => inputs[0].bounds(cursors, window),
                _ => inputs
                    .iter()
                    .filter_map(|input| input.bounds(cursors, window))
                    .reduce(Span::hull),
            },
        }
    }

    /// No page before this one, from `from` on, has results. The cursors must be at `from`.
    #[inline]
    pub fn next_page(&self, cursors: &[Cursor], from: u64) -> u64 {
        match self {
            Self::Leaf(index) => cursors[*index].number(),
            Self::Range(first, last) if from <= page_of(*last) => from.max(page_of(*first)),
            Self::Empty | Self::Range(..) => NO_PAGE,
            Self::Combine {
                operator, inputs, ..
            } => Self::next_page_of(*operator, inputs, cursors, from),
        }
    }

    fn next_page_of(operator: Operator, inputs: &[Self], cursors: &[Cursor], from: u64) -> u64 {
        let mut each = inputs.iter().map(|input| input.next_page(cursors, from));
        let next = match operator {
            Operator::All => each.max(),
            Operator::Minus => each.next(),
            _ => each.min(),
        };
        next.unwrap_or(NO_PAGE)
    }

    /// The node's page `number`, where the cursors must be.
    #[inline]
    pub fn page<'a>(
        &self,
        cursors: &'a [Cursor],
        number: u64,
        scratch: &'a mut [Scratch],
    ) -> Option<Page<'a>> {
        match self {
            Self::Empty => None,
            Self::Leaf(index) => cursors[*index].page(number),
            Self::Range(first, last) => {
                let (first, last) = (
                    first_offset(number).max(*first),
                    last_offset(number).min(*last),
                );
                let run = Run {
                    first: first as u16,
                    last: last as u16,
                };
                (first <= last).then(|| scratch[0].page.run(run))
            }
            Self::Combine {
                operator, inputs, ..
            } => Self::page_of(*operator, inputs, cursors, number, scratch),
        }
    }

    fn page_of<'a>(
        operator: Operator,
        inputs: &[Self],
        cursors: &'a [Cursor],
        number: u64,
        scratch: &'a mut [Scratch],
    ) -> Option<Page<'a>> {
        let (own, rest) = scratch.split_first_mut()?;
        let mut pages = SmallVec::<[Page<'a>; 32]>::new();
        for (index, (input, scratch)) in with_scratch(inputs, rest).enumerate() {
            match input.page(cursors, number, scratch) {
                Some(page) => pages.push(page),
                None if is_required(operator, index) => return None,
                None => {}
            }
        }
        let page = (!pages.is_empty()).then(|| own.page.combine(operator, &mut pages));
        page.filter(|page| page.encoded_len() > 0)
    }

    /// The node's offsets in a window where every cursor holds a list and no range applies.
    pub fn list<'a>(&self, cursors: &'a [Cursor], scratch: &'a mut [Scratch]) -> &'a [u64] {
        match (self, scratch) {
            (Self::Leaf(index), _) => cursors[*index].list(),
            (
                Self::Combine {
                    operator, inputs, ..
                },
                [own, rest @ ..],
            ) => {
                let lists =
                    with_scratch(inputs, rest).map(|(input, scratch)| input.list(cursors, scratch));
                sorted::combine(
                    *operator,
                    &mut lists.collect::<SmallVec<[_; 32]>>(),
                    &mut own.list,
                );
                &own.list
            }
            _ => &[],
        }
    }
}

/// Whether the result is empty wherever this input is.
fn is_required(operator: Operator, input: usize) -> bool {
    operator == Operator::All || (operator == Operator::Minus && input == 0)
}

/// Pairs each node with its share of `scratch`.
#[inline]
pub fn with_scratch<'n, 's>(
    nodes: &'n [Node],
    mut scratch: &'s mut [Scratch],
) -> impl Iterator<Item = (&'n Node, &'s mut [Scratch])> {
    nodes.iter().map(move |node| {
        (
            node,
            scratch
                .split_off_mut(..node.scratch_needed())
                .unwrap_or_default(),
        )
    })
}
