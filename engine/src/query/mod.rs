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
mod stream;
mod walker;

pub use parallel::NANOS_PER_TASK;
pub use plan::{MAX_SPELLED_BITS, Plan};
pub use slots::{Direction, Slots};
use walker::Frame;
pub use walker::Walker;

use crate::page::{LAST_PAGE, page_of};

/// Greater than every page number.
const NO_PAGE: u64 = u64::MAX;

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

/// What directories say of the pages from some page on.
#[derive(Clone, Copy)]
struct Reach {
    /// Before `border`, every result lies within these.
    bounds: Option<Span>,
    /// The page at which some input's next chunk starts.
    border: u64,
}

impl Reach {
    const NOWHERE: Self = Self {
        bounds: None,
        border: NO_PAGE,
    };

    fn or(self, other: Self) -> Self {
        let bounds = match (self.bounds, other.bounds) {
            (Some(a), Some(b)) => Some(a.hull(b)),
            (a, b) => a.or(b),
        };
        let border = self.border.min(other.border);
        Self { bounds, border }
    }

    fn and(self, other: Self) -> Self {
        let both = self.bounds.zip(other.bounds);
        Self {
            bounds: both.and_then(|(a, b)| a.overlap(b)),
            border: self.border.min(other.border),
        }
    }
}
