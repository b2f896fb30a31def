//! The reading half of the API, shared by snapshots and transactions.

mod bitmap;
mod census;
mod count;
mod facets;
mod keys;
mod many;
mod matrix;
mod offsets;
mod order;
mod pairs;
mod query;
mod runs;
mod sample;
mod scan;

pub use bitmap::Bitmap;
pub use census::Census;
pub use keys::{KeyInfo, KeySize, Keys};
pub use many::Found;
pub use offsets::Offsets;
pub use query::Query;
pub use runs::Runs;
pub use scan::Block;

use crate::View;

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

impl Snapshot {
    /// Sizes this snapshot's queries as if the cache budget were `bytes`. A program that reads each
    /// chunk once is quickest with a small cache, and can still combine very many keys this way.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// let db = bitshelf::Options::new().cache_size(8 << 20).open(&dir)?;
    /// let snapshot = db.snapshot()?.with_query_budget(512 << 20);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    #[must_use]
    pub fn with_query_budget(mut self, bytes: u64) -> Self {
        self.0.budget = Some(bytes);
        self
    }
}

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
