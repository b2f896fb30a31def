//! Copies strings and hashes, with their expiry, out of a running Redis. `to_redis` is the way back.

mod contents;
mod copier;
mod hashes;
mod identity;
mod ledger;
mod leftovers;
mod source;
mod to_redis;
mod upload;

use bitshelf::{Db, Key, Space};
use copier::Copier;
pub(crate) use identity::{HIDDEN_STATE_FIELD, has_hidden_state};
use ledger::Ledger;
use source::RedisServer;
pub use to_redis::{MigrationToRedis, ToRedisReport};

use crate::limits::DATABASES;
use crate::{Error, Remote};

/// A connection to a Redis whose strings and hashes are to be copied. Nothing is written to it.
///
/// Each key replaces its namesake in one atomic write, and is then compared with the source byte
/// for byte. Keys that are equal already are left alone, so a second run writes only what changed.
/// So are keys that were written here since the first run: see [`MigrationReport::newer`].
///
/// ```no_run
/// # use bitshelf_server::Migration;
/// let db = bitshelf::Db::open("visits.db")?;
/// let migration = Migration::connect("redis://localhost:6379/0")?.matching("login:*");
/// let report = migration.run(&db, |_| {})?;
/// println!("{} keys copied", report.copied);
/// # Ok::<(), bitshelf_server::Error>(())
/// ```
pub struct Migration {
    source: RedisServer,
    glob: Vec<u8>,
    database: i64,
    overwrite: bool,
    prune: bool,
}

/// What a [`Migration`] has done so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MigrationReport {
    /// Keys written and found equal to the source afterwards.
    pub copied: u64,
    /// The length in Redis of the strings among them.
    pub bytes: u64,
    /// Keys that were equal already.
    pub unchanged: u64,
    /// Keys not copied; see [`MigrationEvent::Left`].
    pub left: u64,
    /// Keys copied but not confirmed; see [`MigrationEvent::Changing`].
    pub changing: u64,
    /// Keys not copied, since they were written here after the database's first migration.
    /// [`Migration::overwrite`] copies them all the same.
    pub newer: Vec<Key>,
    /// Keys that an earlier run copied from this server, and that it has deleted since. They
    /// stay, unless [`Migration::prune`] removes them. One written here since is never among them.
    pub deleted: Vec<Key>,
    /// Keys that the source lacks, and that an earlier run copied from its address. They always
    /// stay, since that was another server, or this one before a restart, or it would not say.
    pub unconfirmed: Vec<Key>,
    /// The source's other databases that hold keys. Each needs a run of its own.
    pub other_databases: Vec<i64>,
}

/// What [`Migration::run`] tells its caller along the way.
#[derive(Debug)]
pub enum MigrationEvent<'a> {
    /// Another group of keys is done.
    Progress(&'a MigrationReport),
    /// A key was not copied, since it is of this `kind`, such as `list`.
    Left {
        /// The key.
        key: Key,
        /// Its Redis type, or what else is wrong with it, such as `oversized string`.
        kind: &'a str,
    },
    /// A key changed in Redis each time it was copied. The last copy is kept, and is out of date.
    Changing {
        /// The key.
        key: Key,
    },
}

impl Migration {
    /// Connects to `redis://[[user]:password@]host[:port][/database]` or `unix://path`. With the
    /// `tls` feature it also takes `rediss://`, and trusts the system's certificate authorities.
    ///
    /// # Errors
    ///
    /// [`Error::Source`] if the URL is malformed, or Redis is out of reach or refuses to be read.
    /// [`Error::SourceBehind`] or [`Error::SourceHasIds`] if a copy would be incomplete.
    pub fn connect(url: &str) -> Result<Self, Error> {
        let redis = Remote::new(url).map_err(|error| Error::Source(error.to_string()))?;
        Self::from_remote(&redis)
    }

    /// Like [`Migration::connect`] to a `rediss://` URL, trusting only the authorities in a PEM file.
    ///
    /// # Errors
    ///
    /// As [`Migration::connect`], and [`Error::Tls`] if the file cannot be read.
    #[cfg(feature = "tls")]
    pub fn connect_trusting(url: &str, authorities: &std::path::Path) -> Result<Self, Error> {
        Self::from_remote(&Remote::trusting(url, authorities)?)
    }

    /// Like [`Migration::connect`], with all the settings of a [`Remote`].
    ///
    /// # Errors
    ///
    /// As [`Migration::connect`].
    pub fn from_remote(redis: &Remote) -> Result<Self, Error> {
        let source = RedisServer::connect(redis)?;
        Ok(Self {
            database: source.database,
            glob: b"*".to_vec(),
            overwrite: false,
            prune: false,
            source,
        })
    }

    /// Copies only the keys that match a `SCAN` pattern.
    #[must_use]
    pub fn matching(mut self, glob: impl Into<Vec<u8>>) -> Self {
        self.glob = glob.into();
        self
    }

    /// Copies into this database, 0 to 15, and not the one with the source's number.
    #[must_use]
    pub fn into_database(mut self, number: u8) -> Self {
        self.database = number.into();
        self
    }

    /// Whether to replace the keys that would be [newer](MigrationReport::newer), losing what was
    /// written to them here.
    #[must_use]
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.overwrite = overwrite;
        self
    }

    /// Whether to remove the copies of keys that Redis has [deleted](MigrationReport::deleted).
    #[must_use]
    pub fn prune(mut self, prune: bool) -> Self {
        self.prune = prune;
        self
    }

    /// Copies the keys. Other writers of `db` wait while a group of keys is being fetched.
    ///
    /// # Errors
    ///
    /// Fails if Redis or the database does. Each key is then either as it was or wholly copied.
    pub fn run(
        mut self,
        db: &Db,
        mut observe: impl FnMut(MigrationEvent),
    ) -> Result<MigrationReport, Error> {
        let number = u8::try_from(self.database).ok().filter(|&n| n < DATABASES);
        let ledger = Ledger::load(&*db.snapshot()?)?;
        let mut copier = Copier {
            ledger,
            overwrite: self.overwrite,
            space: Space(number.ok_or(Error::NoSuchDatabase(self.database))?),
            report: MigrationReport {
                other_databases: self.source.other_databases(),
                ..MigrationReport::default()
            },
            source: &mut self.source,
            observe: &mut observe,
            db,
        };
        let mut cursor = 0;
        loop {
            let (next, keys) = copier.source.scan(cursor, &self.glob)?;
            copier.copy_keys(keys)?;
            cursor = next;
            if cursor == 0 {
                break;
            }
        }
        copier.find_leftovers(&self.glob, self.prune)?;
        Ok(copier.report)
    }
}
