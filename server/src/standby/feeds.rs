//! The source's end: `SHELF.SHIP`, and a feed for each connection that sends it.

use std::sync::{Arc, Weak};

use bitshelf::{Db, Feed};
use parking_lot::Mutex;

use crate::commands::{Outcome, refuse};
use crate::limits::STANDBYS;
use crate::protocol::Args;
use crate::session::Session;

pub type SharedFeed = Arc<Mutex<Feed>>;

/// Each belongs to its session, and ends with it.
#[derive(Default)]
pub struct Feeds(Mutex<Vec<Weak<Mutex<Feed>>>>);

impl Feeds {
    pub fn count(&self) -> usize {
        let feeds = self.0.lock();
        feeds.iter().filter(|feed| feed.strong_count() > 0).count()
    }

    /// A standby that has stalled sends nothing, so this has to be called for it.
    pub fn limit_disk(&self) {
        for feed in self.0.lock().iter().filter_map(Weak::upgrade) {
            if let Some(mut feed) = feed.try_lock() {
                feed.limit_disk();
            }
        }
    }

    fn open(&self, db: &Db) -> Outcome<SharedFeed> {
        let mut feeds = self.0.lock();
        feeds.retain(|feed| feed.strong_count() > 0);
        if feeds.len() == STANDBYS {
            return refuse(format!("ERR a server may have at most {STANDBYS} standbys"));
        }
        let feed = Arc::new(Mutex::new(db.feed()));
        feeds.push(Arc::downgrade(&feed));
        Ok(feed)
    }
}

pub fn ship(session: &mut Session, args: Args) -> Outcome {
    let server = session.server;
    let feed = match &session.feed {
        Some(feed) => feed,
        None => session.feed.insert(server.feeds.open(&server.db)?),
    };
    let mut feed = feed.lock();
    feed.limit_disk();
    Ok(session.reply.long_bulk(&feed.answer(&args[1])?)?)
}
