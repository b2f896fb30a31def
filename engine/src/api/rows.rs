//! Keys of rows: writing them, and reading them chunk by chunk.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::api::write::Added;
use crate::apply::Op;
use crate::base::BlobId;
use crate::bitmap::chunk::Chunk;
use crate::bitmap::entry::{Entry, Slot};
use crate::bitmap::rows::{Gatherer, chunks_of};
use crate::bitmap::{ChunkSource, sorted};
use crate::{Error, Key, KeyKind, Result, RowChunk, Rows, Transaction, View};

impl Transaction<'_> {
    /// Makes a missing key an empty key of rows, so that it can be declared or given an expiry
    /// before its first row. It refuses a key of another kind.
    pub fn create_rows(&mut self, key: impl Into<Key>) -> Result<()> {
        self.create(&key.into().writable()?, KeyKind::Rows)
    }

    /// Adds rows, in any order. A missing key is created as a key of rows.
    ///
    /// While the key has rows, a column stays one of texts or one of integers. A key has up to 1,024
    /// columns with names of up to 1,024 bytes, and a text takes up to 1 MiB.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let visits = bitshelf::Rows { offsets: vec![7, 2, 7], times: vec![50, 10, 20], ..Default::default() };
    /// let mut tx = db.begin()?;
    /// tx.add_rows("visits", &visits)?;
    /// assert_eq!(tx.rows("visits")?.read_at(&[7])?.times, [20, 50]);
    /// assert_eq!(tx.clear_rows("visits", &[7, 8])?, 2);
    /// tx.commit()?;
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn add_rows(&mut self, key: impl Into<Key>, rows: &Rows) -> Result<()> {
        let key = key.into().writable()?;
        rows.check()?;
        self.admit(&key, Added::These(&rows.offsets))?;
        let chunks = chunks_of(rows, self.threads)?;
        self.run(&key, Op::AddRows(chunks)).map(drop)
    }

    /// Removes all rows of some offsets, in any order, and returns how many rows went. The key stays,
    /// empty, when its last row goes. See [`add_rows`](Self::add_rows).
    pub fn clear_rows(&mut self, key: impl Into<Key>, offsets: &[u64]) -> Result<u64> {
        let op = Op::ClearRows(sorted::distinct(offsets));
        self.run(&key.into().writable()?, op)
    }
}

impl View {
    /// Opens a key of rows. A missing key has none. See [`Transaction::add_rows`].
    pub fn rows(&self, key: impl Into<Key>) -> Result<StoredRows> {
        let key = key.into();
        Ok(StoredRows {
            entry: Entry::or_empty(self.entry_of(&key, KeyKind::Rows)?, &key),
            view: Some(Arc::new(self.duplicate())),
        })
    }
}

/// The rows that a key had at one moment. See [`View::rows`], and [`RowChunk`] for an example.
///
/// It is cheap to clone, and outlives its view. While one from a transaction lives, that
/// transaction's next write has to copy its list of changes.
#[derive(Clone)]
pub struct StoredRows {
    entry: Arc<Entry>,
    /// Where the chunks are loaded from, unless they belong to no database.
    view: Option<Arc<View>>,
}

/// Loads one chunk for a reader who goes through a key in order.
struct Scan<'a> {
    view: Option<&'a View>,
    /// Whether the reader has come to the chunk's end.
    is_done: bool,
}

impl ChunkSource for Scan<'_> {
    fn load(&self, id: BlobId) -> Result<Arc<Chunk>> {
        let view = self.view.expect("only a database has blobs");
        view.state.settled.load_for_scan(id, self.is_done)
    }
}

impl StoredRows {
    /// The same rows as a key would hold them, but in memory and in no database.
    pub fn of(rows: &Rows) -> Result<Self> {
        rows.check()?;
        let mut entry = Entry::new(Key::new(""));
        entry.add_rows(&chunks_of(rows, 1)?);
        Ok(Self {
            entry: Arc::new(entry),
            view: None,
        })
    }

    /// The number of rows.
    pub fn len(&self) -> u64 {
        self.entry.count()
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether some row may have the time `i64::MIN`, which counts as missing. It reads no chunk.
    pub fn may_lack_times(&self) -> bool {
        self.entry.may_lack_times
    }

    /// Each chunk's first and last offset, and its number of rows. It reads no chunk.
    pub fn outline(&self) -> impl Iterator<Item = (RangeInclusive<u64>, u64)> {
        let slots = self.entry.slots().iter();
        slots.map(|slot| (slot.first..=slot.last, slot.count))
    }

    /// Each chunk that may hold some of these offsets, whole. Chunks may overlap, so an offset may
    /// have rows in several. Of rows with one offset and time, the older come first.
    ///
    /// Reading a key in ascending ranges fills the cache only from the third time on.
    pub fn chunks(&self, offsets: RangeInclusive<u64>) -> impl Iterator<Item = Result<RowChunk>> {
        let (slots, last) = (self.entry.slots().iter(), *offsets.end());
        (slots.filter(move |slot| slot.overlaps(&offsets))).map(move |slot| self.load(slot, last))
    }

    /// Like [`chunks`](Self::chunks), for a list of ascending offsets. Each chunk comes with those of
    /// them that it may hold, of which there is at least one.
    pub fn chunks_at<'a>(
        &self,
        offsets: &'a [u64],
    ) -> impl Iterator<Item = Result<(RowChunk, &'a [u64])>> {
        let first = offsets.first().copied().unwrap_or(u64::MAX);
        let (slots, last) = (
            self.entry.slots().iter(),
            offsets.last().copied().unwrap_or(0),
        );
        (slots.filter(move |slot| slot.overlaps(&(first..=last))))
            .map(|slot| (slot, slot.offsets_among(offsets)))
            .filter(|(_, offsets)| !offsets.is_empty())
            .map(move |(slot, offsets)| Ok((self.load(slot, last)?, offsets)))
    }

    /// The rows of these offsets, sorted by offset and time, and then by age. A column that all of
    /// them lack is left out.
    pub fn read(&self, offsets: RangeInclusive<u64>) -> Result<Rows> {
        let mut gatherer = Gatherer::default();
        for chunk in self.chunks(offsets.clone()) {
            let chunk = chunk?;
            gatherer.push(&chunk, &chunk.within(offsets.clone()))?;
        }
        Ok(sorted_rows(gatherer))
    }

    /// Like [`read`](Self::read), for a list of offsets, which must ascend.
    pub fn read_at(&self, offsets: &[u64]) -> Result<Rows> {
        if !offsets.is_sorted() {
            return Err(Error::invalid("the offsets to read rows at must ascend"));
        }
        let mut gatherer = Gatherer::default();
        for found in self.chunks_at(offsets) {
            let (chunk, offsets) = found?;
            gatherer.push(&chunk, &chunk.among(offsets))?;
        }
        Ok(sorted_rows(gatherer))
    }

    /// The chunk of a slot, for a reader who wants offsets up to `last`.
    fn load(&self, slot: &Slot, last: u64) -> Result<RowChunk> {
        let (view, is_done) = (self.view.as_deref(), slot.last <= last);
        view.map_or(Ok(()), View::check_cancelled)?;
        self.entry.rows(&Scan { view, is_done }, slot)
    }
}

fn sorted_rows(mut gatherer: Gatherer) -> Rows {
    let mut rows = gatherer.take();
    rows.sort();
    rows
}

impl fmt::Debug for StoredRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredRows")
            .field("key", &self.entry.key)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
