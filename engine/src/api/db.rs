//! The database handle, and what stands behind it: a writer with its upkeep, or a reader.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::runtime::reader::Reader;
use crate::runtime::{Background, Progress, Writer, directory, upkeep};
use crate::{Cancel, Error, Options, Result, Snapshot, Transaction, View};

/// An open database. Clones share it, and it closes when the last of them and of its snapshots is
/// dropped.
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
}

pub(super) struct Handle {
    pub dir: bitshelf_wal::Dir,
    pub options: Options,
    pub role: Role,
}

pub(super) enum Role {
    Writer(Arc<Writer>, Background),
    Reader(Reader),
}

impl Db {
    /// Opens the database in the directory `path`, creating it if there is none, and recovering it
    /// if its last writer crashed. [`Options`] has the settings.
    ///
    /// A directory that holds something else is refused. So is, after a few seconds, a database
    /// that another writer has open.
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

    fn open_with(options: &Options, path: &Path) -> Result<Self> {
        let dir = options.dir(path);
        let role = if options.read_only {
            Role::Reader(Reader::open(&dir, options)?)
        } else {
            let writer = Writer::open(&dir, options, directory::claim(&dir, options)?)?;
            Role::Writer(writer.clone(), Background::start(writer)?)
        };
        Ok(Self {
            cancel: None,
            handle: Arc::new(Handle {
                dir,
                options: options.clone(),
                role,
            }),
        })
    }

    /// A handle on the same database whose queries, transactions and compactions stop once `cancel`
    /// is set. See [`Cancel`].
    pub fn cancellable(&self, cancel: &Cancel) -> Self {
        Self {
            handle: self.handle.clone(),
            cancel: Some(cancel.clone()),
        }
    }

    /// The database as it is now. See [`Snapshot`].
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot(View {
            keep_open: Some(self.handle.clone()),
            ..self.view()?
        }))
    }

    /// Starts a [`Transaction`], once no other is under way.
    pub fn begin(&self) -> Result<Transaction<'_>> {
        Transaction::begin(self.writer()?, self.cancel.clone())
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
        self.writer()?.flush()
    }

    /// Writes all changes to the page file now, so that reopening has no log to replay. It
    /// happens in the background anyway.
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
        self.writer()?.checkpoint()
    }

    /// Makes the files as small as they can be, now: drops expired keys, compresses every key and
    /// rewrites the page file. Reads and writes go on meanwhile. It needs room for a second copy.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// # for (day, users) in [("mon", &[1, 2, 3][..]), ("tue", &[2, 3, 4]), ("wed", &[3, 9])] { db.set_many(day, users)?; }
    /// db.compact(|progress| println!("{:?}: {} of {}", progress.phase, progress.done, progress.total))?;
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn compact(&self, progress: impl FnMut(Progress)) -> Result<()> {
        upkeep::compact(self.writer()?, progress)
    }

    /// Does upkeep that is due, for about `time`; a rewrite of the page file, once begun, is
    /// finished. A process too short-lived for background work calls this before it closes.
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
        let (writer, start) = (self.writer()?, Instant::now());
        while self.maintain_step()?
            && (start.elapsed() < time || writer.upkeep.lock().must_go_on(writer))
        {}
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
        let writer = self.writer()?;
        let mut upkeep = writer.upkeep.lock();
        let had_changes = writer.latest()?.has_changes();
        writer.checkpoint()?;
        Ok(upkeep.step(writer, false)? || had_changes)
    }

    /// Writes everything out and closes the database for all its clones, reporting what dropping it
    /// would only log. Snapshots and iterators that are still around may fail from then on.
    pub fn close(self) -> Result<()> {
        self.handle.close()
    }

    /// A snapshot for use within one call.
    pub(super) fn view(&self) -> Result<View> {
        let state = match &self.handle.role {
            Role::Writer(writer, _) => writer.latest()?,
            Role::Reader(reader) => reader.latest(&self.handle.dir, &self.handle.options)?,
        };
        Ok(View {
            cancel: self.cancel.clone(),
            ..self.handle.options.view(state)
        })
    }

    pub(super) fn writer(&self) -> Result<&Arc<Writer>> {
        match &self.handle.role {
            Role::Writer(writer, _) => Ok(writer),
            Role::Reader(_) => Err(Error::ReadOnly),
        }
    }
}

impl Options {
    /// Opens the database in the directory `path`.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Db> {
        Db::open_with(self, path.as_ref())
    }
}

impl std::fmt::Debug for Db {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Db").field(&self.handle.dir.path()).finish()
    }
}

impl Handle {
    fn close(&self) -> Result<()> {
        match &self.role {
            Role::Writer(writer, background) => {
                writer.check_not_in_transaction()?;
                background.stop(writer);
                writer.close()
            }
            Role::Reader(reader) => reader.close(),
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            log::error!("closing {}: {error}", self.dir.path().display());
        }
    }
}
