//! One client: reads, runs and replies in turn, and says what to wait for when it can do no more.

use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::Token;

use super::inbox::Inbox;
use super::poller::{News, token_of};
use super::socket::unless_blocked;
use super::stream::{self, Stream};
use crate::clients::{Client, Seat};
use crate::memory::{Lease, Need};
use crate::pipeline::Unsynced;
use crate::protocol::{FIRST_BUFFER_BYTES, Malformed};
use crate::session::Session;
use crate::shared::Shared;
use crate::{limits, pipeline};

/// How soon a request that waits for memory, for its turn to write or for standbys tries again.
const RETRY: Duration = Duration::from_millis(20);
/// What a client takes besides its [`Connection`]: its place in the lists, and its names.
const CLIENT_OVERHEAD_BYTES: usize = 512;
/// The most that a client's first buffer and the tail of its replies take.
const BUFFER_BYTES: usize = 3 * FIRST_BUFFER_BYTES;
/// Quiet after which a client that has sent long pipelines gives back their buffers.
const REST: Duration = Duration::from_secs(1);

/// What a connection needs before it can do more.
pub enum Awaited {
    /// News of its socket, or its deadline.
    News,
    /// A call of [`Connection::settle`].
    Sync,
}

pub struct Connection<'a> {
    session: Session<'a>,
    stream: Box<dyn Stream>,
    inbox: Inbox,
    /// The first parsed request that has not run.
    next: usize,
    /// What follows the parsed requests, if it is no request.
    malformed: Option<Malformed>,
    /// Since when the client has taken none of the replies that wait for it.
    stalled_since: Option<Instant>,
    /// Set once a request has been refused half-way. The rest of it is read and dropped until
    /// then, since a client that cannot finish sending never reads why.
    draining_until: Option<Instant>,
    /// The writes that have run. No reply is sent while there are any.
    unsynced: Option<Unsynced>,
    /// Set if a panic has left it unknown whether its replies are true.
    is_abandoned: bool,
    /// What is known of the socket, and not yet acted on.
    news: News,
    /// Whether a read has found the socket empty. Until then, it may have had news that nobody heard.
    has_run_dry: bool,
    wants_input: bool,
    wants_output: bool,
    /// When [`Connection::advance`] is due even without news.
    pub deadline: Option<Instant>,
    lease: Lease,
    _seat: Seat<'a>,
}

impl<'a> Connection<'a> {
    /// `None` means that there is no memory for another client.
    pub fn open(server: &'a Shared, seat: Seat<'a>) -> io::Result<Option<Box<Self>>> {
        let mut connection = Box::new(Self {
            session: Session::new(server, Arc::clone(&seat.client)),
            stream: stream::open(server, Arc::clone(&seat.client))?,
            inbox: Inbox::new(server.pool.empty_lease()),
            next: 0,
            malformed: None,
            stalled_since: None,
            draining_until: None,
            unsynced: None,
            is_abandoned: false,
            news: News {
                is_readable: true,
                ..News::default()
            },
            has_run_dry: false,
            wants_input: true,
            wants_output: false,
            deadline: None,
            lease: server.pool.empty_lease(),
            _seat: seat,
        });
        Ok((connection.lease_itself(0, Need::Vital)).then_some(connection))
    }

    pub fn client(&self) -> &Client {
        &self.session.client
    }

    pub fn token(&self) -> Token {
        token_of(self.client().id)
    }

    pub fn hear(&mut self, news: News) {
        self.news.add(news);
    }

    /// Whether it has heard the news that it waits for.
    pub fn can_advance(&self) -> bool {
        (self.wants_input && self.news.is_readable) || (self.wants_output && self.news.is_writable)
    }

    /// Does all that it can without waiting for the socket or a sync. `None` means that the
    /// connection has ended. It calls `call_relief` before anything that is known to be slow.
    pub fn advance(&mut self, call_relief: &dyn Fn()) -> io::Result<Option<Awaited>> {
        if self.is_abandoned {
            return Ok(None);
        }
        if std::mem::take(&mut self.wants_input) && self.news.is_readable {
            self.receive()?;
        }
        loop {
            self.send()?;
            let has_progressed = self.run_requests(call_relief);
            if self.unsynced.is_some() && self.lease_itself(BUFFER_BYTES, Need::Optional) {
                return Ok(Some(Awaited::Sync));
            }
            // With no memory to wait for other clients' writes, it syncs at once.
            self.settle();
            if !has_progressed {
                return Ok(self.prepare_to_wait()?.then_some(Awaited::News));
            }
        }
    }

    /// Waits until its writes are durable, after which their replies may be sent.
    pub fn settle(&mut self) {
        if let Some(unsynced) = self.unsynced.take() {
            unsynced.settle(&mut self.session);
        }
    }

    /// Makes the next [`Connection::advance`] end it, with no further reply.
    pub fn abandon(&mut self) {
        self.is_abandoned = true;
    }

    /// Decides what to wait for. Returns whether the connection goes on.
    fn prepare_to_wait(&mut self) -> io::Result<bool> {
        // Nobody is left to hear the end of a `WAIT`, which may never come.
        self.session.closing |= self.inbox.has_ended && self.session.waiting.is_some();
        let has_unsent = self.session.reply.unsent_bytes() > 0 || self.stream.has_unsent();
        let is_draining = self.draining_until.is_some() && !self.inbox.has_ended;
        let is_answered = self.inbox.has_ended && !self.has_requests();
        if (self.session.closing || is_answered) && !has_unsent {
            self.stream.finish();
            if !is_draining {
                return Ok(false);
            }
            self.client().socket.shut_down(Shutdown::Write);
        }
        let listening = !(self.inbox.has_ended || self.session.closing) && self.inbox.has_room();
        (self.wants_input, self.wants_output) = (listening || is_draining, has_unsent);

        self.deadline = self.end_of_patience();
        if self.deadline.is_some_and(|end| end <= Instant::now()) {
            return Err(ErrorKind::TimedOut.into());
        }
        if self.inbox.starved_since.is_some() || self.session.is_put_off() {
            self.deadline = Some(Instant::now() + RETRY);
        }
        self.rest()?;
        Ok(true)
    }

    /// Gives back its buffers. Those that long pipelines have made large are kept for the next one.
    fn rest(&mut self) -> io::Result<()> {
        let rests_at = self.inbox.has_grown().then(|| self.inbox.last_input + REST);
        let is_leased = match rests_at.filter(|at| Instant::now() < *at) {
            Some(at) => {
                self.deadline = Some(self.deadline.map_or(at, |other| other.min(at)));
                true
            }
            None => {
                self.session.reply.rest().map_err(io::Error::other)?;
                self.inbox.rest()
            }
        };
        match is_leased && self.lease_itself(0, Need::Vital) {
            true => Ok(()),
            false => Err(ErrorKind::OutOfMemory.into()),
        }
    }

    fn lease_itself(&mut self, buffer_bytes: usize, need: Need) -> bool {
        let bytes = size_of::<Self>() + CLIENT_OVERHEAD_BYTES + self.stream.memory_bytes();
        let labels = self.client().profile.lock().label_bytes();
        self.lease.resize(bytes + labels + buffer_bytes, need)
    }

    fn has_requests(&self) -> bool {
        self.next < self.inbox.parser.requests().len()
    }

    /// Returns whether there was anything to do.
    fn run_requests(&mut self, call_relief: &dyn Fn()) -> bool {
        self.session.closing |= self.session.server.is_stopping();
        // If this fails, requests wait until the client has read.
        self.session.reply.relieve().ok();
        if self.session.closing || self.session.is_backed_up() {
            return false;
        }
        let allowance = self.session.allowance();
        if !self.has_requests() && self.malformed.is_none() {
            self.inbox.parser.clear();
            self.next = 0;
            self.malformed = self.inbox.parser.parse(allowance).err();
        }
        if self.has_requests() {
            self.session.client.profile.lock().last_active = Some(Instant::now());
            let (requests, first) = (self.inbox.parser.requests(), self.next);
            (self.next, self.unsynced) =
                pipeline::run(&mut self.session, requests, first, call_relief);
            return self.next > first;
        }
        if let Some(malformed) = &self.malformed {
            return self.refuse_input(format!("ERR Protocol error: {malformed}"));
        }
        if self.inbox.has_room() {
            self.inbox.trim(allowance.batch_bytes);
            return false;
        }
        self.inbox.grow_for_request();
        let waited = self.inbox.starved_since.map(|since| since.elapsed());
        waited > Some(limits::MEMORY_WAIT)
            && self.refuse_input("OOM other clients hold the memory that this request needs".into())
    }

    fn refuse_input(&mut self, error: String) -> bool {
        if !self.session.is_stranger() {
            log::warn!("client {}: {error}", self.client().id);
            self.draining_until = Some(Instant::now() + limits::FAREWELL);
        }
        self.session.reply_error(error);
        self.session.closing = true;
        self.inbox = Inbox::new(self.session.server.pool.empty_lease());
        self.next = 0;
        true
    }

    fn send(&mut self) -> io::Result<()> {
        self.news.is_writable = false;
        let session = &mut self.session;
        while session.reply.unsent_bytes() > 0
            && let Some(sent) = unless_blocked(session.reply.send(&mut self.stream))?
        {
            session.server.stats.totals.output_bytes.add(sent);
            self.stalled_since = None;
        }
        unless_blocked(self.stream.flush())?;
        if session.reply.unsent_bytes() > 0 || self.stream.has_unsent() {
            self.stalled_since.get_or_insert_with(Instant::now);
        } else {
            self.stalled_since = None;
        }
        Ok(())
    }

    fn receive(&mut self) -> io::Result<()> {
        let read = if self.draining_until.is_some() {
            let read = unless_blocked(self.stream.read(&mut vec![0; 4 * FIRST_BUFFER_BYTES]))?;
            self.inbox.has_ended = read == Some(0);
            read.unwrap_or(0)
        } else {
            let batch_bytes = self.session.allowance().batch_bytes;
            self.inbox.receive(&mut self.stream, batch_bytes)?
        };
        self.session.server.stats.totals.input_bytes.add(read);
        // On Unix, a read that leaves room has taken all that has arrived, which saves asking again.
        self.has_run_dry |= read == 0 && self.inbox.has_room();
        let may_have_end = self.news.is_hung_up || !self.has_run_dry;
        let is_sure = cfg!(unix) && !may_have_end && self.draining_until.is_none();
        let has_taken_all = self.inbox.has_room() && (read == 0 || is_sure);
        self.news.is_readable = !has_taken_all || self.stream.has_unread();
        Ok(())
    }

    /// When the client must have read, logged in or finished its request.
    fn end_of_patience(&self) -> Option<Instant> {
        let owes_input = self.inbox.holds_much() && self.inbox.has_room() && !self.has_requests();
        let ends = [
            self.stalled_since.map(|since| since + limits::STALL),
            (self.session.stranger_since).map(|since| since + limits::LOGIN),
            (owes_input && self.stalled_since.is_none())
                .then(|| self.inbox.last_input + limits::STALL),
            self.draining_until,
        ];
        ends.into_iter().flatten().min()
    }
}
