//! Looking many keys up together.

use std::sync::Arc;

use crate::bitmap::entry::Entry;
use crate::{Key, KeyInfo, Result, View};

/// A key that has been found, for a read or two. See [`View::find_each`].
#[derive(Debug)]
pub struct Found<'a> {
    view: &'a View,
    entry: Arc<Entry>,
}

impl View {
    /// Each of `keys`, if it exists. Among very many keys this is far sooner than one by one, since
    /// the waits for memory overlap.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("days:ada", 3)?;
    /// let (view, keys) = (db.snapshot()?, ["days:ada".into(), "days:bo".into()]);
    /// let mut found = view.find_each(&keys);
    /// assert!(found.next().unwrap()?.unwrap().get(3)?);
    /// assert!(found.next().unwrap()?.is_none());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn find_each(&self, keys: &[Key]) -> impl Iterator<Item = Result<Option<Found<'_>>>> {
        self.state.entries_of(keys).map(|entry| {
            let live = entry?.filter(|entry| entry.is_live(self.now));
            Ok(live.map(|entry| Found { view: self, entry }))
        })
    }
}

impl Found<'_> {
    /// See [`View::info`].
    pub fn info(&self) -> KeyInfo {
        KeyInfo::from(&*self.entry)
    }

    /// See [`View::get`].
    pub fn get(&self, offset: u64) -> Result<bool> {
        self.entry.check_bits(self.view.raw)?;
        self.entry.contains(&self.view.state.settled, offset)
    }

    /// See [`View::read_bytes`].
    pub fn read_bytes(&self, start: u64, out: &mut [u8]) -> Result<()> {
        self.entry.check_bits(self.view.raw)?;
        self.entry.read_bytes(&self.view.state.settled, start, out)
    }
}
