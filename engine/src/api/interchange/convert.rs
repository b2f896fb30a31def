//! Conversions to and from the `roaring` crate's types. That crate keeps its containers private,
//! so the portable format is the quickest way in and out.

use roaring::{RoaringBitmap, RoaringTreemap};

use super::Format;
use crate::{Error, Expr, Key, Result, Transaction, View};

impl View {
    /// The result of `expr` in memory. An offset of 2³² or more is an error.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set_many("seen", &[1, 2])?;
    /// assert_eq!(db.snapshot()?.to_roaring("seen")?, [1, 2].into());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn to_roaring(&self, expr: impl Into<Expr>) -> Result<RoaringBitmap> {
        let mut bytes = Vec::new();
        self.export(expr, Format::Roaring32, &mut bytes)?;
        RoaringBitmap::deserialize_unchecked_from(&bytes[..]).map_err(Error::stream)
    }

    /// The result of `expr` in memory, with offsets of any size.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("seen", u64::MAX)?;
    /// assert!(db.snapshot()?.to_treemap("seen")?.contains(u64::MAX));
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn to_treemap(&self, expr: impl Into<Expr>) -> Result<RoaringTreemap> {
        let mut bytes = Vec::new();
        self.export(expr, Format::Roaring64, &mut bytes)?;
        RoaringTreemap::deserialize_unchecked_from(&bytes[..]).map_err(Error::stream)
    }
}

impl Transaction<'_> {
    /// Replaces `key` with `bitmap`, as [`load`](Self::load) does, and returns its count.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let bitmap = bitshelf::roaring::RoaringBitmap::from([1, 2]);
    /// assert_eq!(db.transaction(|tx| tx.load_roaring("seen", &bitmap))?, 2);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn load_roaring(&mut self, key: impl Into<Key>, bitmap: &RoaringBitmap) -> Result<u64> {
        let mut bytes = Vec::with_capacity(bitmap.serialized_size());
        bitmap.serialize_into(&mut bytes).map_err(Error::stream)?;
        self.load(key, Format::Roaring32, &bytes[..])
    }

    /// Replaces `key` with `treemap`, as [`load`](Self::load) does, and returns its count.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let treemap = bitshelf::roaring::RoaringTreemap::from([1, u64::MAX]);
    /// assert_eq!(db.transaction(|tx| tx.load_treemap("seen", &treemap))?, 2);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn load_treemap(&mut self, key: impl Into<Key>, treemap: &RoaringTreemap) -> Result<u64> {
        let mut bytes = Vec::with_capacity(treemap.serialized_size());
        treemap.serialize_into(&mut bytes).map_err(Error::stream)?;
        self.load(key, Format::Roaring64, &bytes[..])
    }
}
