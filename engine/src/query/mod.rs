//! The one evaluator behind counting, listing, storing and every report.
//!
//! A [`Plan`] is an expression with its keys looked up. A [`Walker`] steps through its page
//! numbers, skips those that cannot contribute, and folds all inputs of a page while they are in
//! the processor's cache. No intermediate bitmap is built.

mod cursor;
mod expand;
pub mod expr;
mod inputs;
mod memory;
mod node;
mod parallel;
mod plan;
mod pool;
mod slots;
mod stream;
mod users;
pub mod values;
mod view;
mod walker;

pub use expand::Match;
pub use parallel::NANOS_PER_TASK;
pub use plan::{MAX_SPELLED_BITS, Plan};
pub use slots::{Direction, Slots};
pub use view::View;
use walker::Frame;
pub use walker::Walker;

use crate::bitmap::Span;

/// Greater than every page number.
const NO_PAGE: u64 = u64::MAX;

/// What slot lists say of the pages from some page on.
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
