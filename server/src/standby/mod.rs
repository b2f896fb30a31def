//! A read-only copy that follows a served database. The engine's [`bitshelf::Replica`] does the
//! copying. This file carries its requests to the primary, whose end is in `followers`, and
//! `following` promotes it.

mod followers;
mod following;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use bitshelf::{Db, Options};
pub(crate) use followers::{Follower, Followers, acknowledge, ship};
pub(crate) use following::Following;
use redis::InfoDict;

use crate::remote::Link;
use crate::shared::Shared;
use crate::{Error, Remote};

/// The rest between two updates, in which the primary's commits gather to share a sync here.
const REST: Duration = Duration::from_millis(25);
/// The rest doubles with each failure, up to these. Asking whether the primary is back costs
/// little, but each update that begins compares all blobs.
const LONGEST_REST_WHILE_AWAY: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);
/// How long the primary may be silent.
const PATIENCE: Duration = Duration::from_secs(10);

/// The server that a [`Standby`] follows.
pub type Upstream = Remote;

/// A directory that is kept a read-only copy of a served database, for
/// [`Server::bind_standby`](crate::Server::bind_standby).
///
/// It always holds a state that the primary has had. After `REPLICAOF NO ONE`, or opened in the
/// usual way, it is an ordinary database again.
///
/// ```no_run
/// # use bitshelf_server::{Config, Remote, Server, Standby};
/// let primary = Remote::new("redis://primary:6379")?.password("a long secret");
/// let standby = Standby::open(primary, &bitshelf::Options::new(), "standby.db")?;
/// Server::bind_standby(standby, Config::new(([127, 0, 0, 1], 6379)))?.run();
/// # Ok::<(), bitshelf_server::Error>(())
/// ```
pub struct Standby {
    pub(crate) db: Db,
    pub(crate) updater: Updater,
}

pub(crate) struct Updater {
    pub following: Arc<Following>,
    /// It is kept only while its updates succeed, since each link has a feed of its own.
    link: Option<Link>,
    /// How long to wait before the next update.
    rest: Duration,
}

impl Standby {
    /// Opens the copy at `path`, and tries once to bring it up to date. If there is none yet, it
    /// makes one first, however often the connection breaks.
    ///
    /// # Errors
    ///
    /// [`Error::Upstream`] if there is no copy, and the primary cannot be reached.
    /// [`Error::Database`] if `path` holds another database, or has writes that the primary lacks.
    pub fn open(primary: Remote, options: &Options, path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, reading) = (path.as_ref(), options.clone().read_only(true));
        let following = Arc::new(Following::new(primary, options.clone(), path.to_owned()));
        let mut updater = Updater {
            following: Arc::clone(&following),
            link: None,
            rest: REST,
        };
        // A mistyped address must not leave half a database behind.
        updater.link = match updater.connect() {
            Err(error) if reading.open(path).is_err() => return Err(error),
            connected => connected.ok(),
        };
        let replica = options.open_replica(path)?;
        let is_whole = replica.is_whole()?;
        *following.replica.lock() = Some(replica);
        while let Err(error) = updater.update() {
            match error {
                Error::Upstream(_) if is_whole => break,
                Error::Upstream(_) => thread::sleep(updater.rest),
                other => return Err(other),
            }
        }
        let db = reading.open(path)?;
        Ok(Self { db, updater })
    }
}

impl Updater {
    /// Follows until the server is promoted, or until it stops and this thread is unparked.
    pub fn run(mut self, server: &Shared) {
        let following = Arc::clone(&self.following);
        while !server.is_stopping() && !following.is_promoted() {
            let is_updated = self.update().is_ok();
            // This replays the update before a client has to, and lets go of the last checkpoint.
            let version = server.db().snapshot().map(|snapshot| snapshot.version());
            let version = version.inspect_err(|error| log::error!("cannot read the copy: {error}"));
            if !(is_updated && self.acknowledge(version.unwrap_or(0), server.config.port())) {
                thread::park_timeout(self.rest);
            }
        }
        if let Some(Err(error)) = following.replica.lock().take().map(|it| it.close()) {
            log::warn!("cannot tidy the copy's files: {error}");
        }
    }

    /// Returns whether the primary has answered, which it does when the next update is due. An
    /// earlier release has no such command.
    fn acknowledge(&mut self, version: u64, port: u16) -> bool {
        let Some(link) = &mut self.link else {
            return false;
        };
        let answer = redis::cmd("SHELF.ACK").arg(version).arg(port).exec(link);
        if answer.as_ref().is_err_and(|error| error.code().is_none()) {
            self.link = None;
        }
        answer.is_ok()
    }

    fn update(&mut self) -> Result<(), Error> {
        let (start, outcome) = (Instant::now(), self.try_update());
        // A failure is then only that the link was ended from this side.
        if self.following.is_ending.load(SeqCst) {
            return outcome;
        }
        let problem = outcome.as_ref().err().map(Error::to_string);
        let mut status = self.following.status.lock();
        match &problem {
            None => (status.current_at, self.rest) = (Some(start), REST),
            Some(new) if status.problem.as_ref() != Some(new) => log::warn!("{new}"),
            Some(_) => {}
        }
        status.problem = problem;
        outcome
    }

    fn try_update(&mut self) -> Result<(), Error> {
        let longer_rest = self.rest * 2;
        self.rest = longer_rest.min(LONGEST_REST_WHILE_AWAY);
        self.check_following()?;
        let mut link = self.link.take().map_or_else(|| self.connect(), Ok)?;
        let mut replica = self.following.replica.lock();
        self.check_following()?;
        let replica = replica.as_mut().expect("it is taken only after a hang-up");
        let updated = replica.update(|request| {
            let answer = redis::cmd("SHELF.SHIP").arg(request).query(&mut link);
            answer.map_err(|error| bitshelf::Error::Stream {
                cause: Arc::new(std::io::Error::other(error)),
            })
        });
        match updated {
            Ok(()) => self.link = Some(link),
            // The wrong server has the address, and the right one may come back to it.
            Err(refusal @ bitshelf::Error::NotADatabase { .. }) => return Err(refusal.into()),
            Err(error) => {
                self.rest = longer_rest.min(LONGEST_REST);
                return Err(match error {
                    bitshelf::Error::Stream { cause } => self.failure(cause),
                    other => other.into(),
                });
            }
        }
        Ok(())
    }

    fn check_following(&self) -> Result<(), Error> {
        match self.following.is_ending.load(SeqCst) {
            true => Err(self.failure("this server has hung up")),
            false => Ok(()),
        }
    }

    fn connect(&self) -> Result<Link, Error> {
        let keep = |hangup| *self.following.hangup.lock() = Some(hangup);
        let greeted = (self.following.primary.connect(PATIENCE, keep)).and_then(|mut link| {
            let info: InfoDict = redis::cmd("INFO").arg("server").query(&mut link)?;
            Ok(info.contains_key(&"bitshelf_version").then_some(link))
        });
        (greeted.map_err(|error| self.failure(error))?)
            .ok_or_else(|| self.failure("it is no bitshelf; `bitshelf migrate` copies from Redis"))
    }

    fn failure(&self, cause: impl Display) -> Error {
        Error::Upstream(format!("{}: {cause}", self.following.primary))
    }
}
