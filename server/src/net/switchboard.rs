//! The one thread that accepts clients and watches over those that sleep.

use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags};

use super::connection::Connection;
use super::listener::{self, Listener, Listeners};
use super::socket::{Socket, unless_blocked, wait_for};
use super::workers::{Task, Workers};
use crate::limits::FAREWELL;
use crate::shared::Shared;

/// A signal handler can do no more than set a flag, so the flags are looked at this often.
const TICK: Duration = Duration::from_millis(100);
/// Clients accepted before the sleeping ones are looked at again.
const ARRIVALS_AT_A_TIME: usize = 256;

/// Serves until the server is told to stop, and its clients have had their last replies.
pub fn run(server: &Shared, listeners: Listeners) {
    let (workers, returned) = (Workers::default(), Mutex::new(Vec::new()));
    let put_to_sleep = |connection| {
        let mut returned = returned.lock();
        returned.push(connection);
        if returned.len() == 1 {
            listeners.bell.ring();
        }
    };
    let mut board = Switchboard {
        server,
        listeners: &listeners,
        sleeping: Vec::new(),
        last_id: 0,
    };
    thread::scope(|scope| {
        let (mut last_tick, mut stopped) = (Instant::now(), None);
        while stopped
            .is_none_or(|at: Instant| at.elapsed() < FAREWELL && server.clients.count() > 0)
        {
            board.sleeping.append(&mut returned.lock());
            match board.wait() {
                Ok(woken) => (woken.into_iter())
                    .for_each(|connection| workers.wake(connection, scope, &put_to_sleep)),
                // Out of descriptors or memory, most likely, until some clients leave.
                Err(error) => {
                    log::warn!("cannot wait for clients: {error}");
                    thread::sleep(TICK);
                }
            }
            if last_tick.elapsed() >= TICK {
                last_tick = Instant::now();
                server.tick();
            }
            if server.is_stopping() && stopped.is_none() {
                stopped = Some(Instant::now());
                server.clients.shut_down(Shutdown::Read);
                let now = |connection: &mut Task| connection.deadline = stopped;
                board.sleeping.iter_mut().for_each(now);
            }
        }
        server.clients.shut_down(Shutdown::Both);
        workers.close();
    });
}

struct Switchboard<'a> {
    server: &'a Shared,
    listeners: &'a Listeners,
    sleeping: Vec<Task<'a>>,
    last_id: u64,
}

impl<'a> Switchboard<'a> {
    /// Waits for a while, lets new clients in, and returns the sleepers that have something to do.
    fn wait(&mut self) -> io::Result<Vec<Task<'a>>> {
        let Listeners { sockets, bell } = self.listeners;
        let listening = if self.server.is_stopping() {
            &[]
        } else {
            &sockets[..]
        };
        let readable = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
        let mut awaited = vec![readable(bell.descriptor())];
        awaited.extend(listening.iter().map(|one| readable(one.descriptor())));
        awaited.extend(self.sleeping.iter().map(|connection| connection.awaited()));
        let soonest = self.sleeping.iter().filter_map(|one| one.deadline).min();
        let limit = soonest.map_or(TICK, |at| at.saturating_duration_since(Instant::now()));
        wait_for(&mut awaited, limit.min(TICK))?;
        let ready: Vec<bool> = (awaited.iter().map(|one| !one.revents().is_empty())).collect();

        let (own, sleepers) = ready.split_at(1 + listening.len());
        if own[0] {
            bell.silence();
        }
        let (now, mut sleepers) = (Instant::now(), sleepers.iter());
        let is_due = |one: &mut Task| {
            sleepers.next() == Some(&true) || one.deadline.is_some_and(|at| at <= now)
        };
        let woken = self.sleeping.extract_if(.., is_due).collect();
        for (listener, _) in listening.iter().zip(&own[1..]).filter(|(_, ready)| **ready) {
            if let Err(error) = self.accept_from(listener) {
                log::warn!("cannot accept a client: {error}");
                thread::sleep(TICK);
            }
        }
        Ok(woken)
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

    fn admit(&mut self, socket: Socket) {
        let server = self.server;
        if server.clients.count() >= server.config.max_clients || listener::is_reserved(&socket) {
            return self.turn_away(&socket);
        }
        let seat = server.clients.seat(self.last_id + 1, socket);
        let client = Arc::clone(&seat.client);
        match Connection::open(server, seat) {
            Ok(Some(connection)) => {
                self.last_id += 1;
                server.stats.totals.connections.add(1);
                self.sleeping.push(connection);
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
