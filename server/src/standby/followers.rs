//! The primary's end: the standbys that follow it, and which writes each of them has.
//!
//! A standby fetches an update with `SHELF.SHIP`, stores it durably, and then sends `SHELF.ACK`. An
//! update has every write that was acknowledged before it began, so times are enough to tell
//! which writes a standby has.

use std::net::Shutdown;
use std::sync::{Arc, Weak};
use std::time::Instant;

use bitshelf::Feed;
use parking_lot::{Condvar, Mutex};

use super::REST;
use crate::clients::Client;
use crate::commands::{Outcome, parse, refuse};
use crate::limits::STANDBYS;
use crate::protocol::Args;
use crate::session::Session;

/// A standby, as its primary sees it. It belongs to its session, and ends with that.
pub struct Follower {
    client: Arc<Client>,
    feed: Mutex<Feed>,
    progress: Mutex<Progress>,
}

#[derive(Clone, Copy)]
pub struct Progress {
    /// When the update under way began.
    began: Instant,
    /// The standby has every write that was acknowledged before this time.
    pub current_at: Option<Instant>,
    /// The version of its copy.
    pub version: u64,
    /// The port on which it serves.
    pub port: u64,
}

#[derive(Default)]
pub struct Followers {
    state: Mutex<State>,
    /// Signalled when a standby has stored an update, and when a client begins to wait for one.
    changed: Condvar,
}

#[derive(Default)]
struct State {
    followers: Vec<Weak<Follower>>,
    /// The time of the latest write that a client has waited for.
    wanted: Option<Instant>,
}

impl State {
    fn all(&self) -> impl Iterator<Item = Arc<Follower>> {
        self.followers.iter().filter_map(Weak::upgrade)
    }

    fn count_having(&self, write: Option<Instant>) -> usize {
        (self
            .all()
            .filter(|one| one.progress.lock().current_at > write))
        .count()
    }
}

impl Followers {
    /// Each standby's host, and how far it has come.
    pub fn list(&self) -> Vec<(String, Progress)> {
        let describe = |follower: Arc<Follower>| {
            let [address, _] = follower.client.socket.addresses();
            let host = address.rsplit_once(':').map_or(&*address, |(host, _)| host);
            let host = host.trim_matches(['[', ']']).to_owned();
            (host, *follower.progress.lock())
        };
        self.state.lock().all().map(describe).collect()
    }

    /// How many standbys have a write that was acknowledged at this time. With no write, it is
    /// those that have had any update.
    pub fn count_having(&self, write: Option<Instant>) -> usize {
        self.state.lock().count_having(write)
    }

    /// Hurries the standbys, and returns whether `quorum` of them have the write by `deadline`.
    pub fn wait_for(&self, write: Option<Instant>, quorum: usize, deadline: Instant) -> bool {
        let mut state = self.state.lock();
        if write > state.wanted {
            state.wanted = write;
            self.changed.notify_all();
        }
        let is_short = |state: &mut State| state.count_having(write) < quorum;
        (self.changed).wait_while_until(&mut state, is_short, deadline);
        !is_short(&mut state)
    }

    /// A standby that has stalled sends nothing, so this has to be called for it.
    pub fn limit_disk(&self) {
        let followers: Vec<_> = self.state.lock().all().collect();
        for mut feed in followers.iter().filter_map(|one| one.feed.try_lock()) {
            feed.limit_disk();
        }
    }

    /// Ends their connections. They come back by themselves, and get new feeds.
    pub fn dismiss(&self) {
        (self.state.lock().all()).for_each(|one| one.client.socket.shut_down(Shutdown::Both));
    }

    fn admit(&self, session: &Session) -> Outcome<Arc<Follower>> {
        let followers = &mut self.state.lock().followers;
        followers.retain(|follower| follower.strong_count() > 0);
        if followers.len() == STANDBYS {
            return refuse(format!("ERR a server may have at most {STANDBYS} standbys"));
        }
        let follower = Arc::new(Follower {
            client: Arc::clone(&session.client),
            feed: Mutex::new(session.server.db().feed()),
            progress: Mutex::new(Progress {
                began: Instant::now(),
                current_at: None,
                version: 0,
                port: 0,
            }),
        });
        followers.push(Arc::downgrade(&follower));
        Ok(follower)
    }
}

/// `SHELF.SHIP request` answers one request of a standby's replica.
pub fn ship(session: &mut Session, args: Args) -> Outcome {
    let follower = match &session.follower {
        Some(follower) => follower,
        None => (session.follower).insert(session.server.followers.admit(session)?),
    };
    let mut feed = follower.feed.lock();
    feed.limit_disk();
    Ok(session.reply.long_bulk(&feed.answer(&args[1])?)?)
}

/// `SHELF.ACK version port` says that a standby has stored its update. The reply is the signal for
/// the next, and comes after a rest, or as soon as a client waits for a write that it lacks.
pub fn acknowledge(session: &mut Session, args: Args) -> Outcome {
    let (version, port) = (parse::offset(&args[1])?, parse::offset(&args[2])?);
    let (Some(follower), followers) = (&session.follower, &session.server.followers) else {
        return refuse("ERR only a standby that has fetched an update can acknowledge one");
    };
    let mut state = followers.state.lock();
    let current_at = {
        let mut progress = follower.progress.lock();
        (progress.current_at, progress.version, progress.port) =
            (Some(progress.began), version, port);
        progress.current_at
    };
    followers.changed.notify_all();
    (followers.changed).wait_while_for(&mut state, |state| state.wanted < current_at, REST);
    follower.progress.lock().began = Instant::now();
    session.reply.ok();
    Ok(())
}
