//! Long calls, which release the GIL and which a signal can stop.
//!
//! Python runs a signal's handler only when asked. The engine keeps asking whether to stop, and now
//! and then the calling thread passes that question on. So a call needs no second thread, and a short
//! one never takes the GIL back.

use std::cell::Cell;
use std::time::{Duration, Instant};

use bitshelf::Cancel;
use bitshelf_analytics::Result;
use pyo3::prelude::*;

use crate::errors::Outcome;

pub const LOOK_EVERY: Duration = Duration::from_millis(100);

thread_local! {
    /// During a long call, when to look for signals next.
    static NEXT_LOOK: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The exception that is stopping the call.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// What every database is opened with.
pub fn cancel() -> Cancel {
    Cancel::asking(should_stop)
}

/// Whether an exception is stopping this thread's long call.
pub fn should_stop() -> bool {
    let Some(next_look) = NEXT_LOOK.get() else {
        return false;
    };
    if Instant::now() >= next_look {
        call_python(|py| py.check_signals());
        NEXT_LOOK.set(Some(Instant::now() + LOOK_EVERY));
    }
    let raised = RAISED.take();
    let is_stopping = raised.is_some();
    RAISED.set(raised);
    is_stopping
}

/// Runs Python code from within a long call, on its thread. An exception stops the call.
pub fn call_python(code: impl FnOnce(Python<'_>) -> PyResult<()>) {
    let (raised, next_look) = (RAISED.take(), NEXT_LOOK.take());
    RAISED.set(raised.or_else(|| Python::try_attach(code)?.err()));
    NEXT_LOOK.set(next_look);
}

/// Runs `work` without the GIL.
pub fn long<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> Outcome<T> {
    watched(py, work).0
}

/// Like [`long`], and also says whether an exception stopped it.
pub fn watched<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send,
) -> (Outcome<T>, bool) {
    let outer = NEXT_LOOK.replace(Some(Instant::now() + LOOK_EVERY));
    let outcome = py.detach(work);
    NEXT_LOOK.set(outer);
    match RAISED.take() {
        Some(exception) => (Err(exception.into()), true),
        None => (outcome.map_err(Into::into), false),
    }
}
