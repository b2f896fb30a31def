//! The options that name the database, and the ways in which commands open it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use bitshelf::{Db, Error, Options, Snapshot, Transaction};
use bytesize::ByteSize;

use crate::{allocator, interrupt, output};

/// How long a writing command may spend on upkeep that is due. It exits too soon for the
/// background thread to get to it.
const UPKEEP: Duration = Duration::from_millis(200);
const ONE_PASS_CACHE: ByteSize = ByteSize::mib(8);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Database")]
pub struct Database {
    /// The database's directory
    #[arg(
        long = "db",
        id = "db",
        value_name = "DIR",
        env = "BITSHELF_DB",
        default_value = "bitshelf.db",
        value_hint = clap::ValueHint::DirPath,
        global = true
    )]
    pub path: PathBuf,
    /// The memory budget, such as 64MiB [default: 512MiB, taken only as needed]
    #[arg(long, value_name = "SIZE", global = true)]
    cache: Option<ByteSize>,
    /// Whether the cache is to stay small, unless a budget was given.
    #[arg(skip)]
    is_one_pass: bool,
    /// The most threads to use, where 0 is one for each core.
    #[arg(skip)]
    threads: usize,
}

impl Database {
    /// The engine's options, as far as the global flags set them.
    pub fn options(&self) -> Options {
        // A command takes few snapshots, so it need not risk a bus error to make them quicker.
        let options = Options::new().threads(self.threads).memory_map(false);
        match self.cache {
            Some(size) => options.cache_size(size.as_u64()),
            None if self.is_one_pass => options.cache_size(ONE_PASS_CACHE.as_u64()),
            None => options,
        }
    }

    /// Splits the memory budget: this database with half of it, and the bytes of the other half.
    pub fn share_memory(&self) -> (Self, usize) {
        self.lend_memory(2)
    }

    /// Takes one of `parts` equal parts out of the budget: this database with the rest, and the
    /// bytes of that part.
    pub fn lend_memory(&self, parts: u64) -> (Self, usize) {
        let budget = self.budget();
        let lent = budget / parts;
        let cache = Some(ByteSize(budget - lent));
        (
            Self {
                cache,
                ..self.clone()
            },
            lent.try_into().unwrap_or(usize::MAX),
        )
    }

    /// For a command that reads each chunk once. Reusing a little memory is over twice as fast as
    /// filling a cache that nothing will read.
    pub fn for_one_pass(&self) -> Self {
        Self {
            is_one_pass: true,
            ..self.clone()
        }
    }

    /// For a command that changes the dictionary batch after batch. Each batch replaces many chunks,
    /// and an allocator keeps what a thread frees for that thread. A second thread would save a fifth
    /// of the time, but take up to 30 MiB more memory.
    pub fn for_many_ids(&self) -> Self {
        Self {
            threads: 1,
            ..self.clone()
        }
    }

    fn budget(&self) -> u64 {
        self.cache.unwrap_or(ByteSize::mib(512)).as_u64()
    }

    fn open(&self) -> Result<Db> {
        Ok(match self.path.as_os_str() == ":memory:" {
            true => self.options().open_in_memory()?,
            false => self.options().open(&self.path)?,
        })
    }

    /// Opens an existing database without changing it, even while another process writes it.
    pub fn open_read_only(&self) -> Result<Db> {
        Ok(self.options().read_only(true).open(&self.path)?)
    }

    /// Runs `work` on one snapshot of an existing database.
    pub fn read<T>(&self, work: impl FnOnce(&Snapshot) -> Result<T>) -> Result<T> {
        allocator::keep_freed_memory();
        let db = self.open_read_only()?;
        work(&db.snapshot()?.with_query_budget(self.budget()))
    }

    /// Opens or creates the database, runs `work` until it is done or interrupted, does upkeep and
    /// closes it.
    pub fn write<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        let db = self.open()?;
        write_and_close(db.cancellable(&interrupt::watch()?), work)
    }

    /// The same for work that sees to Ctrl-C itself.
    pub fn write_until_stopped(&self, work: impl FnOnce(&Db) -> Result<()>) -> Result<()> {
        write_and_close(self.open()?, work)
    }

    /// Runs `work` as one atomic, durable write.
    pub fn transaction<T>(&self, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        self.write(|db| db.transaction(work))
    }
}

fn write_and_close<T>(db: Db, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
    let value = work(&db)?;
    interrupt::note_commit();
    match db.maintain(UPKEEP) {
        // The process that has the turn does the upkeep.
        Ok(()) | Err(Error::Busy { .. } | Error::Cancelled) => {}
        Err(error) => output::note(format_args!(
            "warning: the write is done, but upkeep failed: {error}"
        )),
    }
    db.close()?;
    Ok(value)
}
