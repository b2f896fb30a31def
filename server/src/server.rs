//! The listener: accepts clients, gives each a thread, and sees them off when told to stop.

use std::io::{self, ErrorKind, Write};
use std::net::{SocketAddr, TcpListener};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::{self, Scope};
use std::time::Duration;

use bitshelf::Db;
use rustix::event::PollFlags;

use crate::connection::{self, wait_for};
use crate::shared::Shared;
use crate::{Config, Error, limits, upkeep};

/// A signal handler can do no more than set a flag, so the listener looks at it this often.
const STOP_CHECK: Duration = Duration::from_millis(100);
/// Connections that may wait to be accepted, as when a pool of workers starts at once.
const BACKLOG: i32 = 1024;

/// A database behind a listening socket. See the [crate's example](crate).
pub struct Server {
    listener: TcpListener,
    shared: Shared,
}

impl Server {
    /// Starts listening. Clients wait until [`Server::run`] is called.
    ///
    /// # Errors
    ///
    /// Fails if the address is taken, or if it is not loopback and there is no password.
    pub fn bind(db: Db, mut config: Config) -> Result<Self, Error> {
        config.check()?;
        let address = config.address;
        let mut listen = || {
            let listener = TcpListener::bind(address)?;
            rustix::net::listen(&listener, BACKLOG)?;
            listener.set_nonblocking(true)?;
            config.address = listener.local_addr()?;
            Ok(listener)
        };
        let listener = listen().map_err(|cause| Error::Listen { address, cause })?;
        let shared = Shared::new(db, config);
        Ok(Self { listener, shared })
    }

    /// The address listened on, with the port that was picked if it was 0.
    pub fn address(&self) -> SocketAddr {
        self.shared.config.address
    }

    /// A flag that makes [`Server::run`] return once set, from any thread or a signal handler.
    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.shared.stop)
    }

    /// Serves until the stop flag is set or a client sends `SHUTDOWN`. Commands under way finish
    /// and are answered first. The database stays open for its other handles.
    pub fn run(self) {
        let Self { listener, shared } = self;
        thread::scope(|scope| {
            let upkeep = scope.spawn(|| upkeep::run(&shared, upkeep::INTERVAL));
            let mut last_id = 0;
            while !shared.is_stopping() {
                match accept(&listener, &shared, last_id + 1, scope) {
                    Ok(seated) => last_id += u64::from(seated),
                    // Out of descriptors or threads, most likely, until some clients leave.
                    Err(error) => {
                        log::warn!("cannot accept a client: {error}");
                        thread::sleep(STOP_CHECK);
                    }
                }
            }
            drop(listener);
            upkeep.thread().unpark();
            shared.clients.dismiss(limits::FAREWELL);
        });
    }
}

/// Returns whether a client came and was let in.
fn accept<'scope>(
    listener: &TcpListener,
    shared: &'scope Shared,
    id: u64,
    scope: &'scope Scope<'scope, '_>,
) -> io::Result<bool> {
    wait_for(listener, PollFlags::IN, Some(STOP_CHECK))?;
    let (mut socket, address) = match listener.accept() {
        Ok(accepted) => accepted,
        Err(error) => {
            return match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::ConnectionAborted => Ok(false),
                _ => Err(error),
            };
        }
    };
    if shared.clients.count() >= shared.config.max_clients {
        shared.totals.rejected_connections.add(1);
        // A courtesy: the client may have gone already.
        let _ = socket.write_all(b"-ERR max number of clients reached\r\n");
        return Ok(false);
    }
    shared.totals.connections.add(1);
    let seat = shared.clients.seat(id, socket, address);
    let thread = thread::Builder::new().name(format!("client-{id}"));
    thread.spawn_scoped(scope, move || {
        // A bug that one client meets should cost only that client its connection.
        match catch_unwind(AssertUnwindSafe(|| connection::serve(shared, &seat.client))) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => log::debug!("lost client {address}: {error}"),
            Err(_) => log::error!("dropped client {address} after a panic"),
        }
        drop(seat);
    })?;
    Ok(true)
}
