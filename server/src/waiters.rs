//! Counts the clients that are in a `WAIT`.

use std::sync::Arc;
use std::time::Instant;

#[derive(Default)]
pub struct Waiters(Arc<()>);

/// A client's place among them, given up when dropped.
pub struct Waiter {
    pub since: Instant,
    _counted: Arc<()>,
}

impl Waiters {
    pub fn join(&self) -> Waiter {
        Waiter {
            since: Instant::now(),
            _counted: Arc::clone(&self.0),
        }
    }

    pub fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}
