use crate::page::{Page, first_offset, last_offset, page_of};
use crate::sorted;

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

    /// How many offsets lie from `first` to `last`. `count` gives the number of them all.
    pub fn count_within(self, first: u64, last: u64, count: impl FnOnce() -> u64) -> u64 {
        match self {
            Self::Page(number, _)
                if first <= first_offset(number) && last_offset(number) <= last =>
            {
                count()
            }
            Self::Page(number, _) if last_offset(number) < first => 0,
            _ => self.rank(last) - first.checked_sub(1).map_or(0, |before| self.rank(before)),
        }
    }

    /// How many offsets are at most `offset`.
    pub fn rank(self, offset: u64) -> u64 {
        match self {
            Self::Page(number, _) if page_of(offset) < number => 0,
            Self::Page(number, page) => page.rank(offset.min(last_offset(number)) as u16).into(),
            Self::List(list) => list.partition_point(|held| *held <= offset) as u64,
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
                let start = out.len();
                page.append_offsets(number, out);
                out.truncate(start + out[start..].partition_point(|offset| *offset <= last));
                out.drain(start..start + out[start..].partition_point(|offset| *offset < first));
            }
            Self::List(list) => {
                let later = &list[sorted::search(list, first)..];
                out.extend_from_slice(&later[..sorted::gallop(later, |offset| *offset <= last)]);
            }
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
