//! The commonest calls, each as a snapshot or a transaction of its own.

use crate::bitmap::sorted;
use crate::{Db, Expr, Key, Result};

/// Each of these is one durable transaction or one snapshot.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// # let db = bitshelf::Db::open(&dir)?;
/// db.set_many("mon", &[1, 2, 3])?;
/// db.clear("mon", 2)?;
/// db.store("copy", "mon")?;
/// db.delete("mon")?;
/// assert_eq!((db.count("copy")?, db.get("copy", 3)?), (2, true));
/// # Ok::<(), bitshelf::Error>(())
/// ```
impl Db {
    /// Sets a bit, and returns whether it was clear.
    pub fn set(&self, key: impl Into<Key>, offset: u64) -> Result<bool> {
        self.transaction(|tx| tx.set(key, offset))
    }

    /// Clears a bit, and returns whether it was set.
    pub fn clear(&self, key: impl Into<Key>, offset: u64) -> Result<bool> {
        self.transaction(|tx| tx.clear(key, offset))
    }

    /// Sets bits given in any order, and returns how many were clear.
    pub fn set_many(&self, key: impl Into<Key>, offsets: &[u64]) -> Result<u64> {
        let offsets = sorted::distinct_on(self.writer()?.options.threads, offsets)?;
        self.transaction(|tx| tx.set_many(key, &offsets))
    }

    /// Clears bits given in any order, and returns how many were set.
    pub fn clear_many(&self, key: impl Into<Key>, offsets: &[u64]) -> Result<u64> {
        let offsets = sorted::distinct_on(self.writer()?.options.threads, offsets)?;
        self.transaction(|tx| tx.clear_many(key, &offsets))
    }

    /// Replaces `dest` with the result of `expr`, and returns its count. Other writers go on while
    /// it is evaluated.
    pub fn store(&self, dest: impl Into<Key>, expr: impl Into<Expr>) -> Result<u64> {
        self.writer()?;
        let prepared = self.view()?.prepare(expr)?;
        self.transaction(|tx| tx.store_prepared(dest, prepared))
    }

    /// Removes a key, and returns whether it existed.
    pub fn delete(&self, key: impl Into<Key>) -> Result<bool> {
        self.transaction(|tx| tx.delete(key))
    }

    /// Whether the bit is set.
    pub fn get(&self, key: impl Into<Key>, offset: u64) -> Result<bool> {
        self.view()?.get(key, offset)
    }

    /// The number of offsets in `expr`. For a single key it takes constant time.
    pub fn count(&self, expr: impl Into<Expr>) -> Result<u64> {
        self.view()?.count(expr)
    }
}
