//! A server's life: bind, run, stop.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;

use bitshelf::Db;

use crate::net::{self, Listeners};
use crate::shared::Shared;
use crate::standby::Updater;
use crate::{Config, Error, Standby, upkeep};

/// A database behind a listening socket. See the [crate's example](crate).
pub struct Server {
    listeners: Listeners,
    shared: Shared,
    updater: Option<Updater>,
}

impl Server {
    /// Starts listening. Clients wait until [`Server::run`] is called.
    ///
    /// # Errors
    ///
    /// Fails if the address is taken, if it is not loopback and there is no password, or if the
    /// files for TLS cannot be used.
    pub fn bind(db: Db, mut config: Config) -> Result<Self, Error> {
        config.check()?;
        config.max_clients = config.max_clients.min(net::most_clients());
        let listeners = Listeners::bind(&mut config)?;
        let shared = Shared::new(db, config)?;
        Ok(Self {
            listeners,
            shared,
            updater: None,
        })
    }

    /// Like [`Server::bind`], for a copy that follows its source while it is served. Writes are
    /// refused with `READONLY`, until a client sends `REPLICAOF NO ONE`.
    ///
    /// # Errors
    ///
    /// As [`Server::bind`].
    pub fn bind_standby(standby: Standby, config: Config) -> Result<Self, Error> {
        let mut server = Self::bind(standby.db, config)?;
        server.shared.standby = Some(Arc::clone(&standby.updater.following));
        server.updater = Some(standby.updater);
        Ok(server)
    }

    /// The address listened on, with the port that was picked if it was 0. The port stays 0 if
    /// there is [only a Unix socket](Config::unix_only).
    pub fn address(&self) -> SocketAddr {
        self.shared.config.address
    }

    /// A flag that makes [`Server::run`] return once set, from any thread or a signal handler.
    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.shared.stop)
    }

    /// A flag that makes the server read its TLS certificate and key again, and is then cleared.
    pub fn reload_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.shared.reload)
    }

    /// Serves until the stop flag is set or a client sends `SHUTDOWN`. Commands under way finish
    /// and are answered first, and forgotten users are [purged](Db::purge) from the files. The
    /// database stays open for its other handles.
    pub fn run(self) {
        let Self {
            listeners,
            shared,
            updater,
        } = self;
        thread::scope(|scope| {
            let background = scope.spawn(|| {
                updater.into_iter().for_each(|updater| updater.run(&shared));
                upkeep::run(&shared, upkeep::INTERVAL);
            });
            net::run(&shared, listeners);
            shared.standby.iter().for_each(|link| link.hang_up());
            background.thread().unpark();
        });
        upkeep::purge_if_owed(&shared);
    }
}
