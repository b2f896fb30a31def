//! Stopping long work from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Error, Result};

/// A flag that stops long work. Clones share it, and once set it stays set.
///
/// Give it to [`Db::cancellable`](crate::Db::cancellable). A query, a transaction or a compaction
/// of that handle then ends with [`Error::Cancelled`], having changed nothing.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// let cancel = bitshelf::Cancel::new();
/// let job = db.cancellable(&cancel);
/// cancel.cancel();
/// assert!(matches!(job.set("seen", 1), Err(bitshelf::Error::Cancelled)));
/// assert!(db.set("seen", 1)?);
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    is_set: Arc<AtomicBool>,
    should_stop: Option<fn() -> bool>,
}

impl Cancel {
    /// A flag that is not set.
    pub fn new() -> Self {
        Self::default()
    }

    /// A flag that also counts as set for as long as `should_stop` says so. It is for a host that
    /// has to be asked, such as an interpreter that handles signals itself. Each thread at work
    /// calls it often, so it must be quick.
    ///
    /// ```
    /// assert!(bitshelf::Cancel::asking(|| true).check().is_err());
    /// ```
    pub fn asking(should_stop: fn() -> bool) -> Self {
        Self {
            should_stop: Some(should_stop),
            ..Self::default()
        }
    }

    /// Sets the flag. It is safe to call this from a signal handler.
    pub fn cancel(&self) {
        self.is_set.store(true, Relaxed);
    }

    /// Fails with [`Error::Cancelled`] once the flag is set.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_set.load(Relaxed) || self.should_stop.is_some_and(|ask| ask()) {
            return Err(Error::Cancelled);
        }
        Ok(())
    }
}
