//! What a query runs on: a state, the time by which it judges expiry, and what it may use.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use crate::base::time::{Millis, from_millis};
use crate::bitmap::entry::Entry;
use crate::catalog::{Entries, State};
use crate::{Cancel, Glob, Key, KeyKind, Result, Space};

/// The database at one moment. [`Snapshot`](crate::Snapshot) and [`Transaction`](crate::Transaction) both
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
    /// The memory budget by which queries are sized, if it is not that of the cache.
    pub(crate) budget: Option<u64>,
    /// Whether the bits that hashes are made of can be read and written like those of bitmaps.
    pub(crate) raw: bool,
    pub(crate) cancel: Option<Cancel>,
    /// Keeps the database open while something still reads it.
    pub(crate) keep_open: Option<Arc<dyn Send + Sync>>,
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

    /// Fails once the [`Cancel`] of the handle that this view came from is set. Queries call it by
    /// themselves; it is for long loops of your own.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let cancel = bitshelf::Cancel::new();
    /// let snapshot = db.cancellable(&cancel).snapshot()?;
    /// cancel.cancel();
    /// assert!(snapshot.check_cancelled().is_err());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        self.cancel.as_ref().map_or(Ok(()), Cancel::check)
    }

    /// The entries in `space` whose names match `glob` and that have not expired, in order.
    pub(crate) fn matching(
        &self,
        space: Space,
        glob: &Glob,
    ) -> impl Iterator<Item = Result<Arc<Entry>>> + use<> {
        let (prefix, now) = (Key::in_space(space, glob.prefix()), self.now);
        Entries::new(self.state.clone(), prefix, Some(glob.clone()))
            .filter(move |entry| !matches!(entry, Ok(entry) if !entry.is_live(now)))
    }

    /// The key's entry, unless it has expired.
    #[inline]
    pub(crate) fn entry(&self, key: &Key) -> Result<Option<Arc<Entry>>> {
        Ok(self
            .state
            .entry(key)?
            .filter(|entry| entry.is_live(self.now)))
    }

    /// Like [`entry`](Self::entry), for a call on bits or bytes.
    #[inline]
    pub(crate) fn bits_entry(&self, key: &Key) -> Result<Option<Arc<Entry>>> {
        let entry = self.entry(key)?;
        let checked = entry.map(|entry| entry.check_bits(self.raw).map(|()| entry));
        checked.transpose()
    }

    /// Like [`entry`](Self::entry), for a call on keys of one kind.
    pub(crate) fn entry_of(&self, key: &Key, kind: KeyKind) -> Result<Option<Arc<Entry>>> {
        let entry = self.entry(key)?;
        let checked = entry.map(|entry| entry.check_kind(kind).map(|()| entry));
        checked.transpose()
    }

    /// Another view of the same moment, which borrows nothing and can go to another thread.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let mut tx = db.begin()?;
    /// let before = tx.duplicate();
    /// tx.set("visitors", 7)?;
    /// assert_eq!((before.count("visitors")?, tx.count("visitors")?), (0, 1));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn duplicate(&self) -> Self {
        Self {
            state: self.state.clone(),
            cancel: self.cancel.clone(),
            keep_open: self.keep_open.clone(),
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
