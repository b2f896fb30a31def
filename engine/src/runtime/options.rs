//! The settings that a database is opened with.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bitshelf_wal::{Dir, FileSystem, OsFileSystem, Process};

use crate::View;
use crate::base::time::{Millis, to_millis};
use crate::catalog::State;

/// What a write has survived by the time it returns.
///
/// At every level, a crash leaves a prefix of the commits and never part of one. The weaker levels
/// are synced in the background within about a second, and at once by [`Db::flush`](crate::Db::flush).
///
/// ```
/// # use bitshelf::{Durability, Options};
/// # let dir = tempfile::tempdir().unwrap();
/// let db = Options::new().durability(Durability::ProcessCrash).open(&dir)?;
/// db.set("seen", 1)?;
/// db.flush()?;
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// It is synced to the disk.
    #[default]
    PowerLoss,
    /// The operating system has it.
    ProcessCrash,
    /// It is in memory. It survives closing or dropping the database, and nothing else.
    Close,
}

/// How to open a database.
///
/// ```
/// # let dir = tempfile::tempdir().unwrap();
/// let db = bitshelf::Options::new().cache_size(64 << 20).threads(1).open(&dir)?;
/// # Ok::<(), bitshelf::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) cache_size: u64,
    pub(crate) durability: Durability,
    pub(crate) threads: usize,
    pub(crate) read_only: bool,
    pub(crate) create: bool,
    pub(crate) exclusive: bool,
    pub(crate) cold_after: Duration,
    pub(crate) lock_timeout: Duration,
    pub(crate) background: bool,
    pub(crate) memory_map: bool,
    clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
    file_system: Arc<dyn FileSystem>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            cache_size: 512 << 20,
            durability: Durability::default(),
            threads: 0,
            read_only: false,
            create: true,
            exclusive: false,
            cold_after: Duration::from_hours(32 * 24),
            lock_timeout: Duration::from_secs(5),
            background: true,
            memory_map: true,
            clock: Arc::new(SystemTime::now),
            file_system: Arc::new(OsFileSystem),
        }
    }
}

impl Options {
    /// The defaults, as [`Db::open`](crate::Db::open) uses them.
    pub fn new() -> Self {
        Self::default()
    }

    /// The bytes of memory for cached and unwritten pages together, taken only as needed.
    /// 512 MiB by default.
    pub fn cache_size(self, bytes: u64) -> Self {
        Self {
            cache_size: bytes,
            ..self
        }
    }

    /// What a write survives once it has returned. Power loss by default.
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// The most threads that one query uses. 0, the default, means one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Opens without changing anything on disk. See [`Db::open_read_only`](crate::Db::open_read_only).
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Whether a writer creates a missing database. It does by default.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// How long a key goes unwritten before it is compressed, which makes it about a quarter
    /// smaller and slower to read from disk. 32 days by default.
    pub fn cold_after(self, cold_after: Duration) -> Self {
        Self { cold_after, ..self }
    }

    /// Whether to be the only writer for as long as the database is open. Opening then fails with
    /// [`Error::Locked`](crate::Error::Locked) if another writer has it open, and so do other writers
    /// afterwards. By default any number of writers take turns.
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// How long to wait for a writer in another process to finish its transaction, or for an
    /// exclusive one to close. 5 seconds by default.
    pub fn lock_timeout(self, lock_timeout: Duration) -> Self {
        Self {
            lock_timeout,
            ..self
        }
    }

    /// Whether threads work in the background, as they do by default. Without them, writers
    /// checkpoint when they must, awaiting a commit blocks, and the rest waits for [`Db::maintain`](crate::Db::maintain).
    pub fn background(self, background: bool) -> Self {
        Self { background, ..self }
    }

    /// Whether a writer maps the few bytes of the file `turn` into memory, as it does by default. That
    /// saves a system call for each snapshot and transaction. As with any mapped file, the process
    /// dies of a bus error if another program empties it. Without the mapping, calls fail instead.
    pub fn memory_map(self, memory_map: bool) -> Self {
        Self { memory_map, ..self }
    }

    /// The clock for expiry and for the age of keys.
    pub fn clock(self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self {
            clock: Arc::new(clock),
            ..self
        }
    }

    /// The file system that all I/O goes through.
    pub fn file_system(self, file_system: Arc<dyn FileSystem>) -> Self {
        Self {
            file_system,
            ..self
        }
    }

    pub(crate) fn dir(&self, path: &Path) -> Dir {
        Dir::new(self.file_system.clone(), path)
    }

    #[inline(always)]
    pub(crate) fn view(&self, state: Arc<State>) -> View {
        View {
            state,
            now: self.now(),
            threads: self.threads,
            budget: None,
            raw: false,
            cancel: None,
            keep_open: None,
        }
    }

    /// Whether a commit can return before it is synced.
    pub(crate) fn defers_syncs(&self) -> bool {
        self.durability != Durability::PowerLoss
    }

    /// A random number to tell one database or history from all others. `fastrand` alone would
    /// repeat itself in each forked child, and in a program that seeds it. A test that also sets
    /// the clock still gets the same number each time.
    pub(crate) fn unique_number(&self) -> u64 {
        let child = Process::current().is_forked().then(std::process::id);
        let sources = (fastrand::u64(..), (self.clock)(), child);
        BuildHasherDefault::<DefaultHasher>::default().hash_one(sources)
    }

    pub(crate) fn now(&self) -> Millis {
        to_millis((self.clock)())
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("cache_size", &self.cache_size)
            .field("durability", &self.durability)
            .field("read_only", &self.read_only)
            .finish_non_exhaustive()
    }
}
