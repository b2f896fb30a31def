use crate::bitmap::page::{Page, Run, first_offset, last_offset, page_of};
use crate::bitmap::sorted;

/// A guess at the distance between the suffixes of a page.
const USUAL_GAP: u64 = 8;

/// Part of a set, as chunks hold it and as the evaluator yields it. No page spans two pieces.
#[derive(Clone, Copy, Debug)]
pub enum Piece<'a> {
    /// A page and its number.
    Page(u64, Page<'a>),
    /// Ascending offsets.
    List(&'a [u64]),
}

impl Piece<'_> {
    pub fn count(self) -> u64 {
        match self {
            Self::Page(_, page) => page.count().into(),
            Self::List(list) => list.len() as u64,
        }
    }

    /// How many offsets lie from `first` to `last`.
    pub fn count_between(self, first: u64, last: u64) -> u64 {
        match self {
            Self::Page(number, page) => within(number, first, last)
                .map_or(0, |suffixes| page.count_between(suffixes).into()),
            Self::List(list) => between(list, first, last).len() as u64,
        }
    }

    /// The first offset that is at least `from`.
    pub fn first_from(self, from: u64) -> Option<u64> {
        match self {
            Self::Page(number, page) => {
                let suffix = page.first_from(within(number, from, u64::MAX)?.first)?;
                Some(first_offset(number) | u64::from(suffix))
            }
            Self::List(list) => list.get(sorted::search(list, from)).copied(),
        }
    }

    pub fn last(self) -> Option<u64> {
        match self {
            Self::Page(number, page) => Some(first_offset(number) | u64::from(page.last()?)),
            Self::List(list) => list.last().copied(),
        }
    }

    /// The offset with `n` smaller ones.
    pub fn select(self, n: u64) -> Option<u64> {
        match self {
            Self::Page(number, page) => {
                Some(first_offset(number) | u64::from(page.select(n as u32)?))
            }
            Self::List(list) => list.get(n as usize).copied(),
        }
    }

    /// Appends the offsets from `first` to `last`.
    pub fn append_between(self, first: u64, last: u64, out: &mut Vec<u64>) {
        match self {
            Self::Page(number, page) => {
                if let Some(suffixes) = within(number, first, last) {
                    page.append_between(suffixes, out, move |suffix| {
                        first_offset(number) | u64::from(suffix)
                    });
                }
            }
            Self::List(list) => out.extend_from_slice(between(list, first, last)),
        }
    }

    /// An offset some `n` offsets above `from`, unless the piece ends about there.
    pub fn ahead(self, from: u64, n: usize) -> Option<u64> {
        match self {
            Self::Page(_, Page::Array(suffixes)) if suffixes.len() <= n => None,
            Self::Page(number, _) => (from.max(first_offset(number)))
                .checked_add(n as u64 * USUAL_GAP)
                .filter(|offset| *offset < last_offset(number)),
            Self::List(list) => list
                .get(sorted::search(list, from) + n + 1)
                .map(|next| next - 1),
        }
    }

    /// An offset some `n` offsets below `from`, unless the piece starts about there.
    pub fn behind(self, from: u64, n: usize) -> Option<u64> {
        match self {
            Self::Page(_, Page::Array(suffixes)) if suffixes.len() <= n => None,
            Self::Page(number, _) => (from.min(last_offset(number)))
                .checked_sub(n as u64 * USUAL_GAP)
                .filter(|offset| *offset > first_offset(number)),
            Self::List(list) => Some(list[sorted::search(list, from).checked_sub(n + 1)?] + 1),
        }
    }

    /// The first offset from `from` on that the piece lacks, if it has those before; `None` if
    /// that would be past `u64::MAX`.
    pub fn end_of_run(self, from: u64) -> Option<u64> {
        match self {
            Self::Page(number, page) if page_of(from) == number => {
                first_offset(number).checked_add(page.first_absent(from as u16).into())
            }
            Self::Page(..) => Some(from),
            Self::List(list) => {
                let later = list[sorted::search(list, from)..].iter().zip(0..);
                from.checked_add(
                    later
                        .take_while(|(offset, n)| **offset - from == *n)
                        .count() as u64,
                )
            }
        }
    }
}

/// The suffixes of page `number` that lie from `first` to `last`.
fn within(number: u64, first: u64, last: u64) -> Option<Run> {
    let (first, last) = (
        first.max(first_offset(number)),
        last.min(last_offset(number)),
    );
    (first <= last).then_some(Run {
        first: first as u16,
        last: last as u16,
    })
}

fn between(list: &[u64], first: u64, last: u64) -> &[u64] {
    let later = match list.first() {
        Some(lowest) if *lowest < first => &list[sorted::search(list, first)..],
        _ => list,
    };
    match later.last() {
        Some(highest) if *highest > last => &later[..sorted::search(later, last + 1)],
        _ => later,
    }
}
