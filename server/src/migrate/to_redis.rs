//! The way back: copies strings and hashes, with their expiry, into a running Redis.

use std::time::SystemTime;

use bitshelf::{Db, Key, KeyInfo, KeyKind, Space, View};

use super::contents::sort_out;
use super::source::{RedisServer, kind_named};
use super::upload::Upload;
use crate::limits::{DATABASES, STRING_BYTES};
use crate::{Error, Remote};

const KEYS_AT_A_TIME: usize = 1000;

/// A connection to a Redis that is to get a database's strings and hashes.
///
/// All keys come from one snapshot. Each appears in Redis atomically, and is then read back and
/// compared byte for byte. Keys that are equal already are left alone, and so are those that differ,
/// unless [`MigrationToRedis::overwrite`] is set.
///
/// ```no_run
/// # use bitshelf_server::{MigrationToRedis, Remote};
/// let db = bitshelf::Db::open_read_only("visits.db")?;
/// let report = MigrationToRedis::connect(&Remote::new("redis://localhost")?)?.run(&db, |_| {})?;
/// assert!(report.differing.is_empty() && report.left.is_empty());
/// # Ok::<(), bitshelf_server::Error>(())
/// ```
pub struct MigrationToRedis {
    redis: RedisServer,
    glob: Vec<u8>,
    overwrite: bool,
    report: ToRedisReport,
}

/// What a [`MigrationToRedis`] has done so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToRedisReport {
    /// Keys written and found equal afterwards.
    pub copied: u64,
    /// Keys that were equal already.
    pub unchanged: u64,
    /// Keys that Redis has with other contents: they were not to be overwritten, or something else
    /// has written them meanwhile.
    pub differing: Vec<Key>,
    /// Keys that Redis cannot hold, each with the reason.
    pub left: Vec<(Key, &'static str)>,
    /// How many of the keys hold offsets from the id dictionary, which is not copied.
    pub keys_of_ids: u64,
    /// The other databases that hold keys here. Each needs a run of its own.
    pub other_databases: Vec<u8>,
}

impl MigrationToRedis {
    /// Connects. The keys will be those of the database that has the number in the URL.
    ///
    /// # Errors
    ///
    /// [`Error::Target`] if Redis is out of reach, or refuses to be read.
    pub fn connect(redis: &Remote) -> Result<Self, Error> {
        Ok(Self {
            redis: RedisServer::connect(redis).map_err(of_target)?,
            glob: b"*".to_vec(),
            overwrite: false,
            report: ToRedisReport::default(),
        })
    }

    /// Copies only the keys that match a pattern.
    #[must_use]
    pub fn matching(mut self, glob: impl Into<Vec<u8>>) -> Self {
        self.glob = glob.into();
        self
    }

    /// Whether to replace the keys that Redis has with other contents, whatever their type.
    #[must_use]
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.overwrite = overwrite;
        self
    }

    /// Copies the keys, and calls `progress` after each group of them.
    ///
    /// # Errors
    ///
    /// Fails if Redis or the database does. Each key is then either as it was or wholly copied.
    pub fn run(
        mut self,
        db: &Db,
        mut progress: impl FnMut(&ToRedisReport),
    ) -> Result<ToRedisReport, Error> {
        let (view, number) = (db.snapshot()?, self.redis.database);
        let space = u8::try_from(number).ok().filter(|&n| n < DATABASES);
        let space = Space(space.ok_or(Error::NoSuchDatabase(number))?);
        let is_other = |&n: &u8| n != space.0 && view.keys(Space(n), "*").next().is_some();
        self.report.other_databases = (0..DATABASES).filter(is_other).collect();
        let mut listing = view
            .keys_matching(space, bitshelf::Glob::new(&self.glob))
            .peekable();
        while listing.peek().is_some() {
            let keys = listing.by_ref().take(KEYS_AT_A_TIME);
            (self.copy(&view, space, keys.collect::<Result<_, _>>()?)).map_err(of_target)?;
            progress(&self.report);
        }
        Ok(self.report)
    }

    fn copy(&mut self, view: &View, space: Space, listed: Vec<Listed>) -> Result<(), Error> {
        let mut fitting = Vec::new();
        for (key, info) in listed {
            match info.kind {
                KeyKind::Bitmap if info.byte_len > STRING_BYTES => {
                    self.report
                        .left
                        .push((key, "it has offsets of 2^32 or more"));
                }
                KeyKind::Bitmap | KeyKind::Hash => {
                    self.report.keys_of_ids += u64::from(info.is_mapped());
                    fitting.push((key, info));
                }
                _ => self.report.left.push((key, "Redis has no such type")),
            }
        }
        let (mut upload, mut written) = (Upload::new(view), Vec::new());
        for (standing, (key, info)) in self.compare(view, space, fitting)? {
            match standing {
                Standing::Equal => self.report.unchanged += 1,
                Standing::Different if !self.overwrite => self.report.differing.push(key),
                Standing::Different | Standing::Missing => {
                    upload.add(&mut self.redis.connection, &key, &info)?;
                    written.push((key, info));
                }
            }
        }
        upload.flush(&mut self.redis.connection)?;
        for (standing, (key, info)) in self.compare(view, space, written)? {
            match standing {
                Standing::Equal => self.report.copied += 1,
                Standing::Missing if info.expires_at.is_some_and(|at| at <= SystemTime::now()) => {}
                _ => self.report.differing.push(key),
            }
        }
        Ok(())
    }

    fn compare(
        &mut self,
        view: &View,
        space: Space,
        keys: Vec<Listed>,
    ) -> Result<Vec<(Standing, Listed)>, Error> {
        let names: Vec<_> = keys.iter().map(|(key, _)| key.name().to_vec()).collect();
        let (types, mut equal) = (self.redis.types(&names)?, foldhash::HashSet::default());
        for kind in [KeyKind::Bitmap, KeyKind::Hash] {
            let typed = names.iter().zip(&types);
            let of_kind = typed.filter(|(_, name)| kind_named(name) == Some(kind));
            let (entries, _) =
                (self.redis).describe(kind, of_kind.map(|it| it.0.clone()).collect())?;
            let (_, same) = sort_out(&mut self.redis, view, space, entries)?;
            equal.extend(same.into_iter().map(|entry| entry.name));
        }
        let standings = names.iter().zip(types).map(|(name, kind)| match &*kind {
            _ if equal.contains(name) => Standing::Equal,
            "none" => Standing::Missing,
            _ => Standing::Different,
        });
        Ok(standings.zip(keys).collect())
    }
}

type Listed = (Key, KeyInfo);

/// How Redis's key compares with its namesake here.
enum Standing {
    Missing,
    Equal,
    Different,
}

fn of_target(error: Error) -> Error {
    match error {
        Error::Source(cause) => Error::Target(cause),
        other => other,
    }
}
