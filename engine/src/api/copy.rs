//! Copies that are kept up to date: backups and standbys.

use std::path::Path;

use crate::{Db, Feed, Lineage, Options, Replica, Result, View};

impl Db {
    /// Makes the directory `to` a copy of the database as it is now. Writes go on meanwhile, and a
    /// read-only handle can do it too.
    ///
    /// If `to` holds an earlier backup, it is read, and only what has changed or is damaged is
    /// written. An interruption leaves the old state or the new. A first copy that did not finish refuses to open, and the next call
    /// goes on with it. Another database is refused, as is a backup that has been written to.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// # let elsewhere = tempfile::tempdir().unwrap();
    /// db.backup(&elsewhere)?;
    /// db.set("mon", 7)?;
    /// db.backup(&elsewhere)?;
    /// assert_eq!(bitshelf::Db::open_read_only(&elsewhere)?.count("mon")?, 4);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn backup(&self, to: impl AsRef<Path>) -> Result<()> {
        let (options, view) = (&self.handle.options, self.view()?);
        let page_file = view.state.settled.checkpoint.blobs.file();
        let dir = page_file.as_model_for(&options.dir(to.as_ref()));
        let mut replica = Replica::open(dir, options, Some(&self.handle.dir))?;
        replica.checks_every_byte = true;
        let mut feed = self.feed();
        replica.update(|request| view.check_cancelled().and_then(|()| feed.answer(request)))?;
        replica.close()
    }

    /// The source's end of a link to one [`Replica`], which may be on another machine.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # let standby = tempfile::tempdir().unwrap();
    /// let (mut feed, mut replica) = (db.feed(), bitshelf::Options::new().open_replica(&standby)?);
    /// for user in 0..3 {
    ///     db.set("seen", user)?;
    ///     replica.update(|request| feed.answer(request))?;
    /// }
    /// assert_eq!(bitshelf::Db::open_read_only(&standby)?.count("seen")?, 3);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn feed(&self) -> Feed {
        Feed::new(self.handle.clone())
    }
}

impl Options {
    /// Opens the directory `path` to keep a copy of another database in. It must be new, or hold a
    /// copy that has not been written to. See [`Db::feed`].
    pub fn open_replica(&self, path: impl AsRef<Path>) -> Result<Replica> {
        Replica::open(self.dir(path.as_ref()), self, None)
    }
}

impl View {
    /// Where this state stands in history. See [`continues`](Self::continues).
    pub fn lineage(&self) -> Result<Lineage> {
        Lineage::of(self)
    }

    /// Whether this state is the `earlier` one, or has come of it by further writes. Either may be
    /// of a backup, or of a database whose files were copied.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # let elsewhere = tempfile::tempdir().unwrap();
    /// db.backup(&elsewhere)?;
    /// db.set("seen", 1)?;
    /// let (copy, now) = (bitshelf::Db::open_read_only(&elsewhere)?.snapshot()?, db.snapshot()?);
    /// assert!(now.continues(&copy.lineage()?)? && !copy.continues(&now.lineage()?)?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn continues(&self, earlier: &Lineage) -> Result<bool> {
        earlier.leads_to(self)
    }

    /// For each handle that has written to the database, the version that it began with and a random
    /// number. With these, two states can be compared when neither is at hand.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("seen", 1)?;
    /// assert_eq!(db.snapshot()?.epochs()?.len(), 1);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn epochs(&self) -> Result<Vec<(u64, u32)>> {
        Lineage::all_epochs(self)
    }
}
