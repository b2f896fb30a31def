//! The one evaluator behind counting, listing, storing and every report.
//!
//! A [`Plan`] is an expression with its keys looked up. A [`Walker`] steps through its page
//! numbers, skips those that cannot contribute, and folds all inputs of a page while they are in
//! the processor's cache. No intermediate bitmap is built.

mod cursor;
mod node;
mod parallel;
mod plan;
mod pool;
mod slots;
mod walker;

pub use plan::{MAX_SPELLED_BITS, Plan};
pub use slots::{Direction, Slots};
pub use walker::{Frame, Walker};

use crate::page::{LAST_PAGE, page_of};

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

    pub fn hull(self, other: Self) -> Self {
        Self {
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        }
    }
}
