//! A range of page numbers.

use super::page::{LAST_PAGE, page_of};

/// The page numbers from `first` to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub first: u64,
    pub last: u64,
}

impl Span {
    pub const ALL: Self = Self {
        first: 0,
        last: LAST_PAGE,
    };

    pub fn of_offsets(first: u64, last: u64) -> Self {
        Self {
            first: page_of(first),
            last: page_of(last),
        }
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        let (first, last) = (self.first.max(other.first), self.last.min(other.last));
        (first <= last).then_some(Self { first, last })
    }

    /// The part after `page`.
    pub fn after(self, page: u64) -> Option<Self> {
        (page < self.last).then(|| Self {
            first: self.first.max(page + 1),
            ..self
        })
    }

    /// The part before `page`.
    pub fn before(self, page: u64) -> Option<Self> {
        (page > self.first).then(|| Self {
            last: self.last.min(page - 1),
            ..self
        })
    }

    pub fn hull(self, other: Self) -> Self {
        Self {
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        }
    }
}
