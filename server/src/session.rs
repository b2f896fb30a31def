//! The state that one client's commands build up.

use std::sync::Arc;
use std::time::Instant;

use bitshelf::{Key, Space};

use crate::clients::Client;
use crate::commands::{Failure, Outcome, parse};
use crate::limits::{Allowance, STRANGER};
use crate::memory::{Lease, Need};
use crate::protocol::{Outbox, Reply, Requests};
use crate::shared::Shared;
use crate::standby::Follower;
use crate::waiters::Waiter;
use crate::watches::WatchList;

pub struct Session<'a> {
    pub server: &'a Shared,
    pub client: Arc<Client>,
    pub reply: Reply,
    pub space: Space,
    /// Set while the client has yet to give the password.
    pub stranger_since: Option<Instant>,
    pub multi: Option<Multi>,
    pub watched: WatchList<'a>,
    /// Present if the client is a standby.
    pub follower: Option<Arc<Follower>>,
    /// No further request runs; the connection ends once the replies have gone.
    pub closing: bool,
    /// Since when the next request has waited for its turn to write.
    pub put_off_since: Option<Instant>,
    pub written: Written,
    /// Present while the next request is a `WAIT` that has begun.
    pub waiting: Option<Waiter>,
}

/// How far the client's writes have come.
#[derive(Clone, Copy, PartialEq)]
pub enum Written {
    /// All of them were durable at this time, if it has made any.
    Durable(Option<Instant>),
    Pending,
}

/// The requests between `MULTI` and `EXEC`.
pub struct Multi {
    pub queue: Requests,
    pub lease: Lease,
    pub writes: bool,
    /// A request could not be queued, so none will run.
    pub spoiled: bool,
}

impl<'a> Session<'a> {
    pub fn new(server: &'a Shared, client: Arc<Client>) -> Self {
        Self {
            server,
            client,
            reply: Reply::new(Outbox::new(&server.pool, &server.spool)),
            space: Space::MAIN,
            stranger_since: server.config.has_password().then(Instant::now),
            multi: None,
            watched: WatchList::new(&server.watches, server.pool.empty_lease()),
            follower: None,
            closing: false,
            put_off_since: None,
            written: Written::Durable(None),
            waiting: None,
        }
    }

    pub fn is_stranger(&self) -> bool {
        self.stranger_since.is_some()
    }

    pub fn allowance(&self) -> &'a Allowance {
        if self.is_stranger() {
            &STRANGER
        } else {
            &self.server.allowance
        }
    }

    /// Whether requests must wait for the client to read.
    pub fn is_backed_up(&self) -> bool {
        let (reply, allowance) = (&self.reply, self.allowance());
        reply.unsent_bytes() >= allowance.backlog_bytes as u64
            || reply.streamed_bytes() >= allowance.streamed_backlog_bytes as u64
            || reply.is_swollen()
    }

    pub fn is_put_off(&self) -> bool {
        self.put_off_since.is_some() || self.waiting.is_some()
    }

    /// Memory that a command needs while it runs. A little comes with the thread.
    pub fn lease(&self, bytes: usize) -> Outcome<Option<Lease>> {
        const FREE_BYTES: usize = 64 * 1024;
        if bytes <= FREE_BYTES {
            return Ok(None);
        }
        let lease = self.server.pool.lease(bytes, Need::Required);
        lease
            .map(Some)
            .ok_or(Failure::out_of_memory("this command"))
    }

    pub fn key(&self, name: &[u8]) -> Key {
        Key::in_space(self.space, name)
    }

    /// An offset of one of Redis's own commands, which the server may limit as Redis does.
    pub fn offset(&self, word: &[u8]) -> Outcome<u64> {
        self.check_offset(parse::offset(word)?)
    }

    pub fn check_offset(&self, offset: u64) -> Outcome<u64> {
        match offset <= self.server.config.largest_offset {
            true => Ok(offset),
            false => Err(parse::BAD_OFFSET),
        }
    }

    /// Records that keys were looked up in order to read them, and how many of them exist.
    pub fn note_lookups(&self, keys: usize, found: usize) {
        let totals = &self.server.stats.totals;
        for (counter, count) in [(&totals.hits, found), (&totals.misses, keys - found)] {
            if count > 0 {
                counter.add(count);
            }
        }
    }

    /// Records `changes` to a key, for `WATCH` and `INFO`.
    pub fn note_changes(&self, key: &Key, changes: usize) {
        if changes > 0 {
            self.server.changes.add(changes);
            self.server.watches.note_write(key);
        }
    }

    /// Records that all of the client's writes are durable.
    pub fn note_durable(&mut self) {
        if self.written == Written::Pending {
            self.written = Written::Durable(Some(Instant::now()));
        }
    }

    pub fn reply_error(&mut self, message: impl ToString) {
        let message = message.to_string();
        self.server.stats.note_error(&message);
        self.reply.error(&message);
    }

    pub fn end_multi(&mut self) {
        self.multi = None;
        self.watched.clear();
    }
}
