//! Reads the keys of a Redis, to copy them or to check their copies.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bitshelf::KeyKind;
use redis::{InfoDict, RedisError};

use super::identity::{Identity, vet};
use crate::remote::Link;
use crate::{Error, Remote};

/// Keeps each `GETRANGE` to about a millisecond of the source's time.
const PIECE_BYTES: u64 = 1024 * 1024;
/// Bounds what the source has to buffer for one round trip.
const PIPELINE_BYTES: u64 = 4 * PIECE_BYTES;
const KEYS_PER_SCAN: usize = 1000;
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct RedisServer {
    pub(super) connection: Link,
    pub database: i64,
    pub identity: Identity,
    /// Missing if the source does not allow `INFO`.
    info: Option<InfoDict>,
    /// Redis before 7 tells only the time left, from which deadlines come out slightly late.
    has_deadlines: bool,
    /// Whether some field of some hash might have an expiry of its own.
    pub(super) may_expire_fields: bool,
}

/// A key as the source last described it.
pub struct Entry {
    pub name: Vec<u8>,
    pub kind: KeyKind,
    /// A string's bytes, or a hash's fields.
    pub len: u64,
    pub expires_at: Option<SystemTime>,
}

impl From<RedisError> for Error {
    fn from(error: RedisError) -> Self {
        Self::Source(error.to_string())
    }
}

impl RedisServer {
    pub fn connect(redis: &Remote) -> Result<Self, Error> {
        let mut connection = redis.connect(REPLY_TIMEOUT, drop)?;
        // Shows a missing password now, before the caller creates a database.
        redis::cmd("SCAN").arg(0).exec(&mut connection)?;
        let probe = redis::cmd("PEXPIRETIME").arg("").exec(&mut connection);
        let (database, info) = (redis.database(), vet(&mut connection)?);
        let keyspace = info
            .as_ref()
            .and_then(|info| info.get::<String>(&format!("db{database}")));
        let has_none = keyspace.is_some_and(|line| line.split(',').any(|it| it == "subexpiry=0"));
        let mut field_probe = redis::cmd("HPTTL");
        field_probe.arg("").arg("FIELDS").arg(1).arg("");
        // A bitshelf would count the probe among the unsupported commands.
        let is_shelf = info
            .as_ref()
            .is_some_and(|info| info.contains_key(&"bitshelf_version"));
        Ok(Self {
            may_expire_fields: !(has_none || is_shelf) && field_probe.exec(&mut connection).is_ok(),
            connection,
            database,
            identity: Identity::new(&format!("{redis}/{database}"), info.as_ref()),
            info,
            has_deadlines: probe.is_ok(),
        })
    }

    /// How far a deadline may be from the source's and still count as the same.
    pub fn expiry_slack(&self) -> Duration {
        Duration::from_secs(if self.has_deadlines { 0 } else { 2 })
    }

    /// The other databases that hold keys, if the source allows `INFO`.
    pub fn other_databases(&self) -> Vec<i64> {
        let lines = self.info.iter().flat_map(|info| info.keys());
        let mut numbers: Vec<i64> = lines
            .filter_map(|line| line.strip_prefix("db")?.parse().ok())
            .filter(|&number| number != self.database)
            .collect();
        numbers.sort_unstable();
        numbers
    }

    /// The next cursor, 0 at the end, and some keys with their types.
    pub fn scan(&mut self, cursor: u64, glob: &[u8]) -> Result<(u64, Vec<Typed>), Error> {
        let mut scan = redis::cmd("SCAN");
        scan.arg(cursor).arg("MATCH").arg(glob);
        scan.arg("COUNT").arg(KEYS_PER_SCAN);
        let (next, names): (u64, Vec<Vec<u8>>) = scan.query(&mut self.connection)?;
        let types = self.types(&names)?;
        Ok((next, names.into_iter().zip(types).collect()))
    }

    pub fn types(&mut self, names: &[Vec<u8>]) -> Result<Vec<String>, Error> {
        self.ask_each("TYPE", names)
    }

    pub fn vet_again(&mut self) -> Result<(), Error> {
        vet(&mut self.connection).map(drop)
    }

    /// Describes the keys that still exist, and returns the names of the others too.
    pub fn describe(
        &mut self,
        kind: KeyKind,
        names: Vec<Vec<u8>>,
    ) -> Result<(Vec<Entry>, Vec<Vec<u8>>), Error> {
        let measure = if kind == KeyKind::Hash {
            "HLEN"
        } else {
            "STRLEN"
        };
        let lens: Vec<u64> = self.ask_each(measure, &names)?;
        let (command, origin) = if self.has_deadlines {
            ("PEXPIRETIME", UNIX_EPOCH)
        } else {
            ("PTTL", SystemTime::now())
        };
        let expiries: Vec<i64> = self.ask_each(command, &names)?;
        let (mut entries, mut gone) = (Vec::new(), Vec::new());
        for ((name, len), millis) in names.into_iter().zip(lens).zip(expiries) {
            let after = u64::try_from(millis).ok().map(Duration::from_millis);
            let expires_at = after.and_then(|after| origin.checked_add(after));
            match millis {
                -2 => gone.push(name),
                _ => entries.push(Entry {
                    name,
                    kind,
                    len,
                    expires_at,
                }),
            }
        }
        Ok((entries, gone))
    }

    /// Whether each string is a HyperLogLog, which Redis calls a string too. Its header is `HYLL`, a
    /// byte for the encoding, three zeros and a cached count.
    pub fn are_hyperloglogs(&mut self, names: &[Vec<u8>]) -> Result<Vec<bool>, Error> {
        let headers: Vec<Vec<u8>> = self.ask_each_with("GETRANGE", names, &[0, 15])?;
        let is_one = |header: &Vec<u8>| {
            header.len() == 16 && matches!(header[..8], [b'H', b'Y', b'L', b'L', 0 | 1, 0, 0, 0])
        };
        Ok(headers.iter().map(is_one).collect())
    }

    /// Passes every piece of every entry to `take`, with the entry's index and the piece's start.
    pub fn read(
        &mut self,
        entries: &[Entry],
        mut take: impl FnMut(usize, u64, &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let pieces = entries.iter().enumerate().flat_map(|(index, entry)| {
            let starts = (0..entry.len).step_by(PIECE_BYTES as usize);
            starts.map(move |start| (index, start, PIECE_BYTES.min(entry.len - start)))
        });
        let mut pieces = pieces.peekable();
        while pieces.peek().is_some() {
            let (mut pipeline, mut places, mut bytes) = (redis::pipe(), Vec::new(), 0);
            while let Some((index, start, len)) = pieces.next_if(|_| bytes < PIPELINE_BYTES) {
                let name = &entries[index].name;
                pipeline
                    .cmd("GETRANGE")
                    .arg(name)
                    .arg(start)
                    .arg(start + len - 1);
                places.push((index, start));
                bytes += len;
            }
            let replies: Vec<Vec<u8>> = pipeline.query(&mut self.connection)?;
            for ((index, start), piece) in places.into_iter().zip(replies) {
                take(index, start, &piece)?;
            }
        }
        Ok(())
    }

    fn ask_each<T: redis::FromRedisValue>(
        &mut self,
        command: &str,
        names: &[Vec<u8>],
    ) -> Result<Vec<T>, Error> {
        self.ask_each_with(command, names, &[])
    }

    fn ask_each_with<T: redis::FromRedisValue>(
        &mut self,
        command: &str,
        names: &[Vec<u8>],
        numbers: &[u64],
    ) -> Result<Vec<T>, Error> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let mut pipeline = redis::pipe();
        for name in names {
            pipeline.cmd(command).arg(name).arg(numbers);
        }
        Ok(pipeline.query(&mut self.connection)?)
    }
}

/// What a key of this Redis type is copied as, if it is copied.
pub fn kind_named(name: &str) -> Option<KeyKind> {
    match name {
        "string" => Some(KeyKind::Bitmap),
        "hash" => Some(KeyKind::Hash),
        _ => None,
    }
}

/// A key's name and its Redis type.
pub type Typed = (Vec<u8>, String);
