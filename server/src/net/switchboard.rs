//! The thread that accepts clients, does the server's small periodic jobs, and ends it.

use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::agenda::Agenda;
use super::connection::Connection;
use super::crew::Crew;
use super::listener::{self, Listener, Listeners};
use super::socket::{Socket, unless_blocked};
use crate::limits::FAREWELL;
use crate::shared::Shared;

/// A signal handler can do no more than set a flag, so the flags are looked at this often.
const TICK: Duration = Duration::from_millis(100);
/// How often a server that stops looks whether its clients have gone.
const LAST_TICKS: Duration = Duration::from_millis(2);
/// Clients accepted before the flags are looked at again.
const ARRIVALS_AT_A_TIME: usize = 256;

/// Serves until the server is told to stop, and its clients have had their last replies.
pub fn run(server: &Shared, Listeners { sockets, poller }: Listeners) {
    let crew = Crew::new(poller);
    thread::scope(|threads| {
        let mut board = Switchboard {
            server,
            crew: &crew,
            threads,
            last_id: 0,
        };
        let mut last_tick = Instant::now();
        while !server.is_stopping() {
            if let Err(error) = board.await_arrivals(&sockets) {
                // Out of descriptors or memory, most likely, until some clients leave.
                log::warn!("cannot accept a client: {error}");
                thread::sleep(TICK);
            }
            if last_tick.elapsed() >= TICK {
                last_tick = Instant::now();
                server.tick();
            }
        }
        server.clients.shut_down(Shutdown::Read);
        crew.assign(threads, Agenda::tell_all);
        let stopped = Instant::now();
        while server.clients.count() > 0 && stopped.elapsed() < FAREWELL {
            thread::sleep(LAST_TICKS);
        }
        server.clients.shut_down(Shutdown::Both);
        crew.close();
    });
}

struct Switchboard<'a, 'scope, 'env> {
    server: &'a Shared,
    crew: &'scope Crew<'a>,
    threads: &'scope Scope<'scope, 'env>,
    last_id: u64,
}

impl Switchboard<'_, '_, '_> {
    /// Waits for a tick at most, and lets in the clients that have come.
    fn await_arrivals(&mut self, listeners: &[Listener]) -> io::Result<()> {
        let readable = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
        let mut awaited = Vec::from_iter(listeners.iter().map(|one| readable(one.descriptor())));
        match poll(&mut awaited, Timespec::try_from(TICK).ok().as_ref()) {
            Ok(0) | Err(Errno::INTR) => Ok(()),
            Ok(_) => listeners.iter().try_for_each(|one| self.accept_from(one)),
            Err(error) => Err(error.into()),
        }
    }

    fn accept_from(&mut self, listener: &Listener) -> io::Result<()> {
        for _ in 0..ARRIVALS_AT_A_TIME {
            match unless_blocked(listener.accept()) {
                Ok(Some(socket)) => self.admit(socket),
                Ok(None) => break,
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn admit(&mut self, mut socket: Socket) {
        let server = self.server;
        if server.clients.count() >= server.config.max_clients || listener::is_reserved(&socket) {
            return self.turn_away(&socket);
        }
        let id = self.last_id + 1;
        if let Err(error) = self.crew.poller.watch(&mut socket, id) {
            log::warn!("cannot watch a client's socket: {error}");
            return self.turn_away(&socket);
        }
        let seat = server.clients.seat(id, socket);
        let client = Arc::clone(&seat.client);
        match Connection::open(server, seat) {
            Ok(Some(connection)) => {
                self.last_id = id;
                server.stats.totals.connections.add(1);
                (self.crew).assign(self.threads, |agenda| agenda.add(connection));
            }
            Ok(None) => self.turn_away(&client.socket),
            Err(error) => log::debug!("lost a new client: {error}"),
        }
    }

    fn turn_away(&self, mut socket: &Socket) {
        let rejected = &self.server.stats.totals.rejected_connections;
        if rejected.get() == 0 {
            let connected = self.server.clients.count();
            log::warn!("turning clients away, with {connected} connected");
        }
        rejected.add(1);
        // A courtesy: the client may have gone already.
        (socket.write_all(b"-ERR max number of clients reached\r\n")).ok();
    }
}
