//! The database handle.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bitshelf_wal::{Dir, MemoryFileSystem};

use crate::blobs::Pace;
use crate::runtime::upkeep::{Activity, Job};
use crate::runtime::{Handle, Patience, Writer, checkpoint};
use crate::{Cancel, Durability, Error, Options, Progress, Result, Snapshot, Transaction, View};

/// An open database. Clones share it, and it closes when the last of them and of its snapshots is
/// dropped.
///
/// Any number of processes can open it for writing, and take turns a transaction at a time. After a
/// failed write the handle recovers by itself once the cause has gone. A forked child cannot use
/// its parent's handle, and opens the database again.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// let db = bitshelf::Db::open(dir.path().join("activity.db"))?;
/// db.set("login:2025-01-01", 42)?;
/// assert_eq!(db.count("login:2025-01-01")?, 1);
/// db.close()?;
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Clone)]
pub struct Db {
    pub(super) handle: Arc<Handle>,
    cancel: Option<Cancel>,
    is_in_memory: bool,
}

impl Db {
    /// Opens the database in the directory `path`, creating it if there is none, and recovering it
    /// if its last writer crashed. [`Options`] has the settings.
    ///
    /// A directory that holds something else is refused. So is, after a few seconds, a database
    /// that an [exclusive](Options::exclusive) writer has open.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }

    /// Opens a database without changing anything on disk, even while another process writes it.
    /// Each snapshot sees every write that was acknowledged before it was taken.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let writer = bitshelf::Db::open(&dir)?;
    /// let reader = bitshelf::Db::open_read_only(&dir)?;
    /// writer.set("seen", 1)?;
    /// assert!(reader.get("seen", 1)?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().read_only(true).open(path)
    }

    /// Makes an empty database that touches no file, and is gone once it has closed. Every call
    /// works on it, and [`backup`](Self::backup) saves it to disk. It holds its data once in the
    /// stored form, and what is in use once more in the [cache](Options::cache_size).
    ///
    /// ```
    /// let db = bitshelf::Db::open_in_memory()?;
    /// db.set("selected", 7)?;
    /// # let dir = tempfile::tempdir().unwrap();
    /// db.backup(&dir)?;
    /// assert!(db.is_in_memory() && bitshelf::Db::open(&dir)?.get("selected", 7)?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn open_in_memory() -> Result<Self> {
        Options::new().open_in_memory()
    }

    fn open_in(dir: Dir, options: &Options, is_in_memory: bool) -> Result<Self> {
        Ok(Self {
            handle: Arc::new(Handle::open(options, dir)?),
            cancel: None,
            is_in_memory,
        })
    }

    /// Whether it was made by [`open_in_memory`](Self::open_in_memory), and so has no directory.
    pub fn is_in_memory(&self) -> bool {
        self.is_in_memory
    }

    /// A handle on the same database whose queries, transactions and compactions stop once `cancel`
    /// is set. See [`Cancel`].
    pub fn cancellable(&self, cancel: &Cancel) -> Self {
        Self {
            cancel: Some(cancel.clone()),
            ..self.clone()
        }
    }

    /// The database's directory, as it was given, or `:memory:`.
    pub fn path(&self) -> &Path {
        self.handle.dir.path()
    }

    /// The database as it is now. See [`Snapshot`].
    #[inline]
    pub fn snapshot(&self) -> Result<Snapshot> {
        let mut view = self.view()?;
        view.keep_open = Some(self.handle.clone());
        Ok(Snapshot(view))
    }

    /// Starts a [`Transaction`], once no other is under way. It waits for other threads as long as
    /// it takes, and for another process as long as [`Options::lock_timeout`] says.
    #[inline]
    pub fn begin(&self) -> Result<Transaction<'_>> {
        Transaction::begin_on(&self.handle, self.patience())
    }

    /// Like [`begin`](Self::begin), but fails with [`Error::Busy`] after waiting `timeout` for any
    /// other writer.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// let first = db.begin()?.into_owned();
    /// let second = db.begin_timeout(std::time::Duration::from_millis(10));
    /// assert!(matches!(second, Err(bitshelf::Error::Busy { .. })));
    /// # drop(first);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn begin_timeout(&self, timeout: Duration) -> Result<Transaction<'_>> {
        Transaction::begin_on(&self.handle, self.patience().or_timeout(timeout))
    }

    /// Runs `work` in a [`Transaction`], and commits unless it returns an error.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| {
    ///     tx.clear("trial", 7)?;
    ///     tx.set("paid", 7)
    /// })?;
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn transaction<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut transaction = self.begin()?;
        let outcome = work(&mut transaction)?;
        transaction.commit()?;
        Ok(outcome)
    }

    /// Makes every write so far survive power loss. See [`Durability`](crate::Durability).
    pub fn flush(&self) -> Result<()> {
        self.writer()?.flush(self.patience())
    }

    /// Fails if the handle cannot write: it is read-only or closed, or a write has failed and it
    /// has not been able to recover since. It touches no file and waits for nothing.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// assert!(db.check_writable().is_ok());
    /// assert!(bitshelf::Db::open_read_only(&dir)?.check_writable().is_err());
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn check_writable(&self) -> Result<()> {
        self.writer()?.check_writable()
    }

    /// Writes all changes to the page file now, so that reopening has no log to replay. It
    /// happens in the background once replaying them would take a few milliseconds, and on closing.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// db.checkpoint()?;
    /// assert_eq!(db.stats()?.unwritten_bytes, 0);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn checkpoint(&self) -> Result<()> {
        checkpoint::write(self.job()?, Pace::Plain)
    }

    /// Gives back the memory that the database can do without, as when the system runs short or an
    /// application goes to the background. It empties the cache, which fills again with use. Unwritten
    /// changes of over 256 KiB are written first, and that waits for an open transaction.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # db.set_many("mon", &[1, 2, 3])?;
    /// db.release_memory()?;
    /// assert_eq!(db.stats()?.cache_bytes, 0);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn release_memory(&self) -> Result<()> {
        const WORTH_WRITING: u64 = 256 << 10;
        let is_worth_writing = self.handle.latest()?.unwritten_bytes() > WORTH_WRITING;
        let written = match self.writer() {
            Ok(_) if is_worth_writing => self.checkpoint(),
            _ => Ok(()),
        };
        self.handle.latest()?.settled.checkpoint.empty_caches();
        bitshelf_wal::host::trim_heap();
        written
    }

    /// Makes the files as small as they can be, now: drops expired keys, compresses every key and
    /// rewrites the page file. Reads and writes go on meanwhile. On a disk with no room for a second
    /// copy it shrinks the file in place instead, and writes wait for that.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// db.compact(|progress| println!("{:?}: {} of {}", progress.phase, progress.done, progress.total))?;
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn compact(&self, progress: impl FnMut(Progress)) -> Result<()> {
        self.job()?.compact(progress)
    }

    /// Leaves nothing that has been deleted, cleared or forgotten in any of the database's files, by
    /// starting a fresh log and rewriting the page file. It needs room for a second copy. A backup
    /// follows with its next update. What the file system keeps of removed files is beyond its reach.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.delete("secret")?;
    /// db.purge()?;
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn purge(&self) -> Result<()> {
        self.job()?.purge()
    }

    /// Whether a user has been forgotten since the last [purge](Self::purge). Upkeep purges a quarter
    /// of an hour later, so a program that is about to end may want to do so now.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.transaction(|tx| tx.set_ids("paid", &["ada"]))?;
    /// db.transaction(|tx| tx.forget("ada"))?;
    /// assert!(db.owes_purge()?);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn owes_purge(&self) -> Result<bool> {
        Ok(self.handle.latest()?.notes.owes_purge())
    }

    /// Does upkeep that is due, for about `time`; a rewrite of the page file, once begun, is
    /// finished. A process too short-lived for background work calls this before it closes.
    /// Given under a second, it begins a rewrite only if a third of the file is free space.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// db.maintain(std::time::Duration::from_millis(50))?;
    /// db.close()?;
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn maintain(&self, time: Duration) -> Result<()> {
        let (job, start) = (self.job()?, Instant::now());
        let activity = match time.as_secs() {
            0 => Activity::Leaving,
            _ => Activity::Idle,
        };
        while job.step(activity)? && (start.elapsed() < time || job.must_go_on(activity)?) {}
        Ok(())
    }

    /// Does one short step of the upkeep that is due, and returns `false` if there was none. With
    /// [`Options::background`] off, it lets a test decide when upkeep happens.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// while db.maintain_step()? {}
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn maintain_step(&self) -> Result<bool> {
        self.job()?.step(Activity::Idle)
    }

    /// Closes the database for all its clones. The last writer first does a purge that is owed.
    ///
    /// It fails only if a write that has returned may not
    /// be durable, as when the directory has been removed. Dropping it would only log that. Snapshots and iterators that are still around
    /// may fail from then on.
    pub fn close(self) -> Result<()> {
        self.handle.close()
    }

    /// A snapshot for use within one call.
    #[inline(always)]
    pub(super) fn view(&self) -> Result<View> {
        let mut view = self.handle.options.view(self.handle.latest()?);
        view.cancel.clone_from(&self.cancel);
        Ok(view)
    }

    pub(super) fn writer(&self) -> Result<&Arc<Writer>> {
        self.handle.writer()
    }

    fn patience(&self) -> Patience<'_> {
        Patience::until_cancelled(self.cancel.as_ref())
    }

    fn job(&self) -> Result<Job<'_>> {
        Ok(Job {
            writer: self.writer()?,
            patience: self.patience(),
        })
    }
}

impl Options {
    /// Opens the database in the directory `path`.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Db> {
        Db::open_in(self.dir(path.as_ref()), self, false)
    }

    /// Makes an empty database in memory. See [`Db::open_in_memory`].
    pub fn open_in_memory(&self) -> Result<Db> {
        if self.read_only {
            return Err(Error::invalid(
                "a database in memory starts empty, so it cannot be opened read-only",
            ));
        }
        // A sync of memory costs nothing, and deferring it would take a thread.
        let options = self.clone().create(true).durability(Durability::PowerLoss);
        let dir = Dir::new(Arc::new(MemoryFileSystem::default()), ":memory:");
        Db::open_in(dir, &options, true)
    }
}

impl std::fmt::Debug for Db {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Db").field(&self.handle.dir.path()).finish()
    }
}
