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
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// A flag that is not set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the flag. It is safe to call this from a signal handler.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Fails with [`Error::Cancelled`] once the flag is set.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.0.load(Relaxed) {
            return Err(Error::Cancelled);
        }
        Ok(())
    }
}
