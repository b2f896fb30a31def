//! What all connections of one server have in common.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

use bitshelf::Db;
use parking_lot::{Mutex, RwLock};

use crate::clients::Clients;
use crate::cursors::Cursors;
use crate::limits::Allowance;
use crate::memory::Pool;
#[cfg(feature = "tls")]
use crate::net::Tls;
use crate::protocol::Spool;
#[cfg(feature = "lua")]
use crate::scripts::Scripts;
use crate::slowlog::SlowLog;
use crate::standby::{Followers, Following};
use crate::stats::{Counter, Stats};
use crate::waiters::Waiters;
use crate::watches::Watches;
use crate::{Config, Error};

pub struct Shared {
    /// A standby's is read-only, and is replaced when it is promoted.
    db: RwLock<Db>,
    pub cache_budget: u64,
    /// Tells this run of the server from any other that has its address.
    pub run_id: String,
    pub config: Config,
    #[cfg(feature = "tls")]
    pub tls: Option<Tls>,
    pub stop: Arc<AtomicBool>,
    pub reload: Arc<AtomicBool>,
    pub pool: Arc<Pool>,
    pub spool: Arc<Spool>,
    /// The limits of a client that has authenticated.
    pub allowance: Allowance,
    pub clients: Clients,
    /// Held by the one client that keeps asking for the turn, of those that have been put off.
    pub turn_watch: Mutex<()>,
    pub watches: Watches,
    pub followers: Followers,
    pub waiters: Waiters,
    /// Present if this server was started as a standby. See [`Shared::following`].
    pub standby: Option<Arc<Following>>,
    pub cursors: Mutex<Cursors>,
    pub started: Instant,
    pub last_save: Mutex<SystemTime>,
    /// Changes since the last `SAVE`, counted as Redis counts them.
    pub changes: Counter,
    pub stats: Stats,
    pub slowlog: SlowLog,
    #[cfg(feature = "lua")]
    pub scripts: Scripts,
}

impl Shared {
    pub fn new(db: Db, config: Config) -> Result<Self, Error> {
        let pool = Pool::new(config.client_memory);
        Ok(Self {
            cache_budget: db.stats()?.cache_budget,
            run_id: (0..40).map(|_| fastrand::digit(16)).collect(),
            db: RwLock::new(db),
            #[cfg(feature = "tls")]
            tls: config.tls.clone().map(Tls::load).transpose()?,
            stop: Arc::default(),
            reload: Arc::default(),
            spool: Spool::new(config.spool_folder.clone()),
            allowance: Allowance::within(pool.largest_request()),
            clients: Clients::default(),
            turn_watch: Mutex::default(),
            watches: Watches::default(),
            followers: Followers::default(),
            waiters: Waiters::default(),
            standby: None,
            cursors: Mutex::default(),
            started: Instant::now(),
            last_save: Mutex::new(SystemTime::now()),
            changes: Counter::default(),
            stats: Stats::default(),
            slowlog: SlowLog::default(),
            #[cfg(feature = "lua")]
            scripts: Scripts::default(),
            config,
            pool,
        })
    }

    pub fn db(&self) -> Db {
        self.db.read().clone()
    }

    pub fn replace_db(&self, db: Db) {
        let _old = std::mem::replace(&mut *self.db.write(), db);
    }

    /// Present while this server is a standby.
    pub fn following(&self) -> Option<&Following> {
        self.standby.as_deref().filter(|link| !link.is_promoted())
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.load(Relaxed)
    }

    /// Why the database refuses writes, if it does.
    pub fn write_refusal(&self) -> Option<bitshelf::Error> {
        let refusal = self.db.read().check_writable().err();
        refusal.filter(|error| !matches!(error, bitshelf::Error::ReadOnly))
    }

    /// The small jobs that are done several times a second.
    pub fn tick(&self) {
        self.pool.forget_demand();
        self.followers.limit_disk();
        self.stats.sample_calls();
        if self.reload.swap(false, Relaxed) {
            #[cfg(feature = "tls")]
            if let Some(Err(error)) = self.tls.as_ref().map(Tls::reload) {
                log::error!("keeping the old certificate: {error}");
            }
        }
    }
}
