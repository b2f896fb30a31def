//! The one evaluator behind counting, listing, storing and every report.
//!
//! A [`Plan`] is an expression with its keys looked up; each key is a *leaf* of it. A [`Walker`]
//! cuts the page numbers into *windows*, in each of which every leaf has at most one chunk, and
//! skips the windows that cannot have results. It *stops* at each page of a window, and combines
//! all inputs of that page while they are in the processor's cache. A window that holds only lists
//! of scattered offsets is one stop. No intermediate bitmap is built.

mod computed;
mod cursor;
mod expand;
pub mod expr;
mod inputs;
mod memory;
mod node;
mod parallel;
mod plan;
mod pool;
mod shortcuts;
mod slots;
mod stream;
mod users;
pub mod values;
mod view;
mod walker;

pub use computed::MemoryLoan;
pub use expand::Match;
pub use parallel::NANOS_PER_TASK;
pub use plan::{MAX_RANGE_BITS, Plan};
pub use shortcuts::KeyPair;
pub use slots::{Direction, ResultSlots};
pub use view::View;
use walker::Stop;
pub use walker::Walker;

use crate::bitmap::Span;

/// Greater than every page number.
const NO_PAGE: u64 = u64::MAX;

/// Where a node can have results from some page on, as far as slot lists tell without reading
/// chunks.
#[derive(Clone, Copy)]
struct Reach {
    /// Every result before `border` lies in these pages. `None` means that there is no such result.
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
