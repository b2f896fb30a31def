//! Bounds the bytes of the batches that wait for the writer. Up to that bound, workers go on while
//! it is in the dictionary.

use parking_lot::{Condvar, Mutex};

pub(super) struct Backlog {
    /// `None` once the writer takes no more.
    bytes: Mutex<Option<usize>>,
    shrunk: Condvar,
    limit: usize,
}

/// The writer's end. However the writer stops, no worker goes on waiting for it.
pub(super) struct Drain<'a>(pub &'a Backlog);

impl Backlog {
    pub fn new(limit: usize) -> Backlog {
        Backlog {
            bytes: Mutex::new(Some(0)),
            shrunk: Condvar::new(),
            limit,
        }
    }

    pub fn wait_for_room(&self) {
        let is_full = |bytes: &mut Option<usize>| *bytes > Some(self.limit);
        self.shrunk.wait_while(&mut self.bytes.lock(), is_full);
    }

    pub fn add(&self, added: usize) {
        if let Some(bytes) = &mut *self.bytes.lock() {
            *bytes += added;
        }
    }
}

impl Drain<'_> {
    pub fn remove(&self, removed: usize) {
        if let Some(bytes) = &mut *self.0.bytes.lock() {
            *bytes -= removed;
        }
        self.0.shrunk.notify_all();
    }
}

impl Drop for Drain<'_> {
    fn drop(&mut self) {
        *self.0.bytes.lock() = None;
        self.0.shrunk.notify_all();
    }
}
