//! A read-only copy that follows a served database. The engine's [`Replica`] does the copying;
//! this carries its requests to the source, whose end is in `feeds`.

mod feeds;
mod upstream;

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bitshelf::{Db, Options, Replica};
pub(crate) use feeds::{Feeds, SharedFeed, ship};
use parking_lot::Mutex;
use redis::Connection;
pub use upstream::Upstream;

use crate::Error;
use crate::shared::Shared;

/// The rest between two updates, in which the source's commits gather to share a sync here.
const REST: Duration = Duration::from_millis(25);
/// The rest doubles with each failure, up to these. Asking whether the source is back costs nothing,
/// but each update that begins compares all blobs.
const LONGEST_REST_WHILE_AWAY: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);

/// A directory that is kept a read-only copy of a served database, for
/// [`Server::bind_standby`](crate::Server::bind_standby).
///
/// It always holds a state that the source has had. Opened in the usual way, it is an ordinary
/// database again.
///
/// ```no_run
/// # use bitshelf_server::{Config, Server, Standby, Upstream};
/// let upstream = Upstream::new("redis://primary:6379")?.password("a long secret");
/// let standby = Standby::open(upstream, &bitshelf::Options::new(), "standby.db")?;
/// Server::bind_standby(standby, Config::new(([127, 0, 0, 1], 6379)))?.run();
/// # Ok::<(), bitshelf_server::Error>(())
/// ```
pub struct Standby {
    pub(crate) db: Db,
    link: Link,
}

/// What `INFO` says of a standby.
pub(crate) struct Status {
    pub host: String,
    pub port: u16,
    /// The copy has every write that the source had acknowledged by this time.
    pub current_at: Option<Instant>,
    /// Why the last update failed, if it did.
    pub problem: Option<String>,
}

struct Link {
    replica: Replica,
    upstream: Upstream,
    connection: Option<Connection>,
    status: Arc<Mutex<Status>>,
    /// How long to wait before the next update.
    rest: Duration,
}

impl Standby {
    /// Opens the copy at `path`, and tries once to bring it up to date. If there is none yet, it
    /// makes one first, however often the connection breaks.
    ///
    /// # Errors
    ///
    /// [`Error::Upstream`] if there is no copy, and the source cannot be reached. [`Error::Database`]
    /// if `path` holds another database, or has writes that the source lacks.
    pub fn open(
        upstream: Upstream,
        options: &Options,
        path: impl AsRef<Path>,
    ) -> Result<Self, Error> {
        let (path, reading) = (path.as_ref(), options.clone().read_only(true));
        // A mistyped address must not leave half a database behind.
        let connection = match upstream.connect() {
            Err(error) if reading.open(path).is_err() => return Err(error),
            connected => connected.ok(),
        };
        let mut link = Link {
            replica: options.open_replica(path)?,
            status: Arc::new(Mutex::new(upstream.status())),
            upstream,
            connection,
            rest: REST,
        };
        while let Err(error) = link.update() {
            match error {
                Error::Upstream(_) if link.replica.is_whole()? => break,
                Error::Upstream(_) => thread::sleep(link.rest),
                other => return Err(other),
            }
        }
        let db = reading.open(path)?;
        Ok(Self { db, link })
    }

    pub(crate) fn status(&self) -> Arc<Mutex<Status>> {
        self.link.status.clone()
    }

    /// Follows until the server stops and this thread is unparked.
    pub(crate) fn run(mut self, server: &Shared) {
        while !server.is_stopping() {
            // A source that has lost writes cannot make up for them.
            if let Err(Error::Database(bitshelf::Error::NotADatabase { .. })) = self.link.update() {
                log::error!("no longer following; the copy stays as it is");
                break;
            }
            // This replays the update before a client has to, and lets go of the last checkpoint.
            if let Err(error) = self.db.snapshot() {
                log::error!("cannot read the copy: {error}");
            }
            thread::park_timeout(self.link.rest);
        }
        // Until the server stops, the replica keeps writers out.
        while !server.is_stopping() {
            thread::park();
        }
        if let Err(error) = self.link.replica.close() {
            log::warn!("cannot tidy the copy's files: {error}");
        }
    }
}

impl Link {
    fn update(&mut self) -> Result<(), Error> {
        let (start, outcome) = (Instant::now(), self.try_update());
        let problem = outcome.as_ref().err().map(Error::to_string);
        let mut status = self.status.lock();
        match &problem {
            None => (status.current_at, self.rest) = (Some(start), REST),
            Some(new) if status.problem.as_ref() != Some(new) => log::warn!("{new}"),
            Some(_) => {}
        }
        status.problem = problem;
        outcome
    }

    /// A connection is kept only while its updates succeed, since each has a feed of its own.
    fn try_update(&mut self) -> Result<(), Error> {
        let longer_rest = self.rest * 2;
        self.rest = longer_rest.min(LONGEST_REST_WHILE_AWAY);
        let mut connection =
            (self.connection.take()).map_or_else(|| self.upstream.connect(), Ok)?;
        self.rest = longer_rest.min(LONGEST_REST);
        let updated = self.replica.update(|request| {
            let answer = redis::cmd("SHELF.SHIP").arg(request).query(&mut connection);
            answer.map_err(|error| bitshelf::Error::Stream {
                cause: Arc::new(std::io::Error::other(error)),
            })
        });
        updated.map_err(|error| match error {
            bitshelf::Error::Stream { cause } => self.upstream.failure(cause),
            other => other.into(),
        })?;
        self.connection = Some(connection);
        Ok(())
    }
}
