//! The state that one client's commands build up.

use std::time::Instant;

use bitshelf::{Key, Space};

use crate::clients::Client;
use crate::limits::{AUTHENTICATED, Allowance, STRANGER};
use crate::protocol::{Reply, Requests};
use crate::shared::Shared;
use crate::watches::WatchList;

pub struct Session<'a> {
    pub server: &'a Shared,
    pub client: &'a Client,
    pub reply: Reply,
    pub space: Space,
    /// Set while the client has yet to give the password.
    pub stranger_since: Option<Instant>,
    pub multi: Option<Multi>,
    pub watched: WatchList<'a>,
    /// No further request runs; the connection ends once the replies have gone.
    pub closing: bool,
}

/// The requests between `MULTI` and `EXEC`.
#[derive(Default)]
pub struct Multi {
    pub queue: Requests,
    pub writes: bool,
    /// A request could not be queued, so none will run.
    pub spoiled: bool,
}

impl<'a> Session<'a> {
    pub fn new(server: &'a Shared, client: &'a Client) -> Self {
        Self {
            server,
            client,
            reply: Reply::default(),
            space: Space::MAIN,
            stranger_since: server.config.has_password().then(Instant::now),
            multi: None,
            watched: WatchList::new(&server.watches),
            closing: false,
        }
    }

    pub fn is_stranger(&self) -> bool {
        self.stranger_since.is_some()
    }

    pub fn allowance(&self) -> &'static Allowance {
        if self.is_stranger() {
            &STRANGER
        } else {
            &AUTHENTICATED
        }
    }

    /// Whether requests must wait for the client to read.
    pub fn is_backed_up(&self) -> bool {
        self.reply.unsent_bytes() >= self.allowance().backlog_bytes as u64
    }

    pub fn key(&self, name: &[u8]) -> Key {
        Key::in_space(self.space, name)
    }

    /// Records `changes` to a key, for `WATCH` and `INFO`.
    pub fn note_changes(&self, key: &Key, changes: usize) {
        if changes > 0 {
            self.server.changes.add(changes);
            self.server.watches.note_write(key);
        }
    }

    pub fn reply_error(&mut self, message: impl ToString) {
        self.server.totals.errors.add(1);
        self.reply.error(&message.to_string());
    }

    pub fn end_multi(&mut self) {
        self.multi = None;
        self.watched.clear();
    }
}
