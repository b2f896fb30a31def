//! The reading half of the API, shared by snapshots and transactions.

mod bitmap;
mod census;
mod count;
mod keys;
mod matrix;
mod offsets;
mod order;
mod pairs;
mod scan;

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

pub use bitmap::Bitmap;
pub use census::Census;
pub use keys::{KeyInfo, KeySize, Keys};
pub use offsets::Offsets;
pub use scan::Block;

use crate::entry::Entry;
use crate::options::{Millis, from_millis};
use crate::state::State;
use crate::{Db, Key, Result};

/// The database at one moment. [`Snapshot`] and [`Transaction`](crate::Transaction) both
/// dereference to it, so every read works on either.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// fn visitors(view: &bitshelf::View) -> bitshelf::Result<u64> {
///     view.count("visitors")
/// }
/// let mut tx = db.begin()?;
/// tx.set("visitors", 7)?;
/// let snapshot = db.snapshot()?;
/// assert_eq!((visitors(&tx)?, visitors(&snapshot)?), (1, 0));
/// # Ok::<(), bitshelf::Error>(())
/// ```
pub struct View {
    pub(crate) state: Arc<State>,
    pub(crate) now: Millis,
    pub(crate) threads: usize,
    /// Keeps the database open while something still reads it.
    pub(crate) db: Option<Db>,
}

impl View {
    /// The time by which this view judges expiry. It does not advance.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let snapshot = db.snapshot()?;
    /// assert_eq!(snapshot.now(), snapshot.now());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn now(&self) -> SystemTime {
        from_millis(self.now)
    }

    /// The key's entry, unless it has expired.
    pub(crate) fn entry(&self, key: &Key) -> Result<Option<Arc<Entry>>> {
        Ok(self
            .state
            .entry(key)?
            .filter(|entry| entry.is_live(self.now)))
    }

    pub(crate) fn duplicate(&self) -> Self {
        Self {
            state: self.state.clone(),
            db: self.db.clone(),
            ..*self
        }
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View")
            .field("version", &self.state.version)
            .finish_non_exhaustive()
    }
}

/// A [`View`] that never changes. Taking one is cheap, and it neither waits for writers nor makes
/// them wait. While it lives, the disk space of what it sees cannot be reused.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// db.set("seen", 1)?;
/// let snapshot = db.snapshot()?;
/// db.set("seen", 2)?;
/// assert_eq!(snapshot.count("seen")?, 1);
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Debug)]
pub struct Snapshot(pub(crate) View);

impl Clone for Snapshot {
    fn clone(&self) -> Self {
        Self(self.0.duplicate())
    }
}

impl std::ops::Deref for Snapshot {
    type Target = View;

    fn deref(&self) -> &View {
        &self.0
    }
}
