//! What a standby's clients can see of its link to the primary, and how one of them ends it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use bitshelf::{Claim, Db, Options, Replica};
use parking_lot::Mutex;

use crate::Remote;
use crate::remote::Hangup;
use crate::shared::Shared;

pub struct Following {
    pub primary: Remote,
    pub status: Mutex<Status>,
    /// Held during an update. It keeps writers out of the folder, so promotion takes it away.
    pub(super) replica: Mutex<Option<Replica>>,
    pub(super) hangup: Mutex<Option<Hangup>>,
    /// Set once a promotion has begun. No update starts from then on.
    pub(super) is_ending: AtomicBool,
    is_promoted: AtomicBool,
    /// Keeps a second server off the folder once it is writable. Promotions take turns on it.
    only_server: Mutex<Option<Claim>>,
    path: PathBuf,
    options: Options,
}

#[derive(Clone, Default)]
pub struct Status {
    /// The copy has every write that the primary had acknowledged by this time.
    pub current_at: Option<Instant>,
    /// Why the last update failed, if it did.
    pub problem: Option<String>,
}

impl Following {
    pub(super) fn new(primary: Remote, options: Options, path: PathBuf) -> Self {
        Self {
            primary,
            status: Mutex::default(),
            replica: Mutex::default(),
            hangup: Mutex::default(),
            is_ending: AtomicBool::new(false),
            is_promoted: AtomicBool::new(false),
            only_server: Mutex::default(),
            path,
            options,
        }
    }

    pub fn is_promoted(&self) -> bool {
        self.is_promoted.load(SeqCst)
    }

    /// Stops following, without waiting for a primary that has fallen silent.
    pub fn hang_up(&self) {
        self.is_ending.store(true, SeqCst);
        if let Some(hang_up) = &*self.hangup.lock() {
            hang_up();
        }
    }

    /// Makes `server` a primary, with all the updates that it has stored. After a failure it
    /// follows nobody and goes on serving reads, and this can be tried again.
    pub fn promote(&self, server: &Shared) -> bitshelf::Result<()> {
        let mut only_server = self.only_server.lock();
        if self.is_promoted() {
            return Ok(());
        }
        self.hang_up();
        drop(self.replica.lock().take());
        let (db, claim) = self.open_for_writing().inspect_err(|error| {
            self.status.lock().problem = Some(format!("REPLICAOF NO ONE failed: {error}"));
        })?;
        *only_server = Some(claim);
        server.replace_db(db);
        self.is_promoted.store(true, SeqCst);
        // Their feeds would keep the read-only handle and its cache alive.
        server.followers.dismiss();
        log::warn!(
            "this server is now a primary; leave out --follow when it next starts. If {} is to \
             follow it, move that server's folder aside and start it with --follow",
            self.primary
        );
        Ok(())
    }

    fn open_for_writing(&self) -> bitshelf::Result<(Db, Claim)> {
        let db = self.options.open(&self.path)?;
        db.claim("serve").map(|claim| (db, claim))
    }
}
