//! One client's thread: reads, runs and replies in turn.
//!
//! The socket never blocks, because many clients send a whole pipeline before they read anything.
//! A server that blocked on its replies would wait for them while they waited for it.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::AsFd;
use rustix::io::Errno;
use rustix::net::sockopt;

use crate::clients::Client;
use crate::protocol::{Malformed, Parser};
use crate::session::Session;
use crate::shared::Shared;
use crate::{limits, pipeline};

/// Input gathered before running it. More shares a sync more widely; less answers sooner.
const BATCH_BYTES: usize = 4 * 1024 * 1024;
/// Quiet after which a client's buffers are given back.
const REST: Duration = Duration::from_secs(1);
/// Quiet after which the system checks that the client's machine is still there.
const KEEPALIVE: Duration = Duration::from_secs(300);

struct Connection<'a> {
    session: Session<'a>,
    parser: Parser,
    /// The first parsed request that has not run.
    next: usize,
    /// What follows the parsed requests, if it is no request.
    malformed: Option<Malformed>,
    input_ended: bool,
    /// Since when the client has taken none of the replies that wait for it.
    stalled_since: Option<Instant>,
}

/// Serves a client until either side ends the connection.
pub fn serve(server: &Shared, client: &Client) -> io::Result<()> {
    client.socket.set_nonblocking(true)?;
    client.socket.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&client.socket, true)?;
    sockopt::set_tcp_keepidle(&client.socket, KEEPALIVE)?;
    let mut connection = Connection {
        session: Session::new(server, client),
        parser: Parser::default(),
        next: 0,
        malformed: None,
        input_ended: false,
        stalled_since: None,
    };
    connection.run()
}

impl Connection<'_> {
    fn run(&mut self) -> io::Result<()> {
        loop {
            self.send()?;
            if self.run_requests() {
                continue;
            }
            let finished = self.session.closing || self.input_ended;
            if finished && self.session.reply.unsent_bytes() == 0 {
                return Ok(());
            }
            self.wait()?;
        }
    }

    /// Returns whether there was anything to do.
    fn run_requests(&mut self) -> bool {
        let session = &mut self.session;
        session.closing |= session.server.is_stopping();
        if session.closing || session.is_backed_up() {
            return false;
        }
        if self.next == self.parser.requests().len() && self.malformed.is_none() {
            self.parser.clear();
            self.next = 0;
            self.malformed = self.parser.parse(session.allowance()).err();
        }
        if self.next < self.parser.requests().len() {
            session.client.profile.lock().last_active = Some(Instant::now());
            self.next = pipeline::run(session, self.parser.requests(), self.next);
        } else if let Some(malformed) = &self.malformed {
            session.reply_error(format!("ERR Protocol error: {malformed}"));
            session.closing = true;
        } else {
            return false;
        }
        true
    }

    fn send(&mut self) -> io::Result<()> {
        let session = &mut self.session;
        while session.reply.unsent_bytes() > 0 {
            let Some(sent) = unless_blocked(session.reply.send(&session.client.socket))? else {
                self.stalled_since.get_or_insert_with(Instant::now);
                return Ok(());
            };
            session.server.totals.output_bytes.add(sent);
            self.stalled_since = None;
        }
        Ok(())
    }

    /// Sleeps until the client sends or takes something, and reads what it sent.
    fn wait(&mut self) -> io::Result<()> {
        let session = &self.session;
        let overfed = session.is_backed_up()
            && self.parser.buffered_bytes() >= session.allowance().backlog_bytes;
        let listening = !(self.input_ended || session.closing || overfed);
        let mut events = PollFlags::empty();
        events.set(PollFlags::IN, listening);
        events.set(PollFlags::OUT, session.reply.unsent_bytes() > 0);

        let client = session.client;
        let socket = &client.socket;
        self.shrink_buffers(2 * BATCH_BYTES);
        if !wait_for(socket, events, Some(REST))? {
            self.shrink_buffers(0);
            wait_for(socket, events, self.patience()?)?;
        }
        self.patience()?;
        if listening { self.receive() } else { Ok(()) }
    }

    fn shrink_buffers(&mut self, keep: usize) {
        self.parser.shrink(keep);
        self.session.reply.shrink(keep);
    }

    /// The time left until the client must have read or logged in; an error once there is none.
    fn patience(&self) -> io::Result<Option<Duration>> {
        let to_read = self.stalled_since.map(|since| since + limits::STALL);
        let to_log_in = (self.session.stranger_since).map(|since| since + limits::LOGIN);
        let deadline = to_read.into_iter().chain(to_log_in).min();
        let left = |deadline: Instant| deadline.checked_duration_since(Instant::now());
        (deadline.map(|deadline| left(deadline).ok_or(ErrorKind::TimedOut.into()))).transpose()
    }

    fn receive(&mut self) -> io::Result<()> {
        let session = &self.session;
        let enough = BATCH_BYTES.min(session.allowance().backlog_bytes);
        while let Some(read) = unless_blocked(self.parser.fill(&session.client.socket))? {
            session.server.totals.input_bytes.add(read);
            self.input_ended = read == 0;
            if !self.parser.is_full() || self.parser.buffered_bytes() >= enough {
                break;
            }
        }
        Ok(())
    }
}

fn unless_blocked(transfer: io::Result<usize>) -> io::Result<Option<usize>> {
    match transfer {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}

/// Returns whether one of `events` happened before the timeout or a signal.
pub fn wait_for(socket: impl AsFd, events: PollFlags, limit: Option<Duration>) -> io::Result<bool> {
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    match poll(&mut [PollFd::new(&socket, events)], limit.as_ref()) {
        Err(Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}
