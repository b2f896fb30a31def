//! Asks the system which sockets have news: epoll, kqueue or Windows's completion ports, through mio.
//!
//! The system tells of each change once. So a connection remembers that its socket has input, until
//! a read shows that none is left.

use std::io::{self, ErrorKind};
use std::thread;
use std::time::Duration;

use mio::{Events, Poll, Registry, Token, Waker};

use super::Socket;

/// The sockets that one round hears of. Any others are in the next round.
const NEWS_AT_A_TIME: usize = 1024;
/// No client has this id.
const INTERRUPTION: Token = Token(0);
const REST_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// The end at which one thread at a time waits.
pub struct Poller {
    poll: Poll,
    events: Events,
}

/// The end that any thread may use meanwhile.
pub struct PollerHandle {
    registry: Registry,
    waker: Waker,
}

/// What has happened to a socket.
#[derive(Clone, Copy, Default)]
pub struct News {
    pub is_readable: bool,
    pub is_writable: bool,
    /// Its input has an end, which a read meets only after all that has arrived.
    pub is_hung_up: bool,
}

impl News {
    pub const HUNG_UP: Self = Self {
        is_readable: true,
        is_writable: true,
        is_hung_up: true,
    };

    pub fn add(&mut self, later: Self) {
        self.is_readable |= later.is_readable;
        self.is_writable |= later.is_writable;
        self.is_hung_up |= later.is_hung_up;
    }
}

impl Poller {
    pub fn new() -> io::Result<(Self, PollerHandle)> {
        let (poll, events) = (Poll::new()?, Events::with_capacity(NEWS_AT_A_TIME));
        let handle = PollerHandle {
            registry: poll.registry().try_clone()?,
            waker: Waker::new(poll.registry(), INTERRUPTION)?,
        };
        Ok((Self { poll, events }, handle))
    }

    pub fn wait(&mut self, limit: Option<Duration>) {
        if let Err(error) = self.poll.poll(&mut self.events, limit)
            && error.kind() != ErrorKind::Interrupted
        {
            log::warn!("cannot wait for clients: {error}");
            thread::sleep(REST_AFTER_FAILURE);
        }
    }

    /// What the last wait found.
    pub fn news(&self) -> impl Iterator<Item = (Token, News)> {
        self.events.iter().map(|event| {
            let news = match event.is_error() || event.is_write_closed() {
                true => News::HUNG_UP,
                false => News {
                    is_readable: event.is_readable() || event.is_read_closed(),
                    is_writable: event.is_writable(),
                    is_hung_up: event.is_read_closed(),
                },
            };
            (event.token(), news)
        })
    }
}

impl PollerHandle {
    /// The socket is watched until it is closed.
    pub fn watch(&self, socket: &mut Socket, client_id: u64) -> io::Result<()> {
        socket.register(&self.registry, token_of(client_id))
    }

    /// Ends the wait under way, or else the next one.
    pub fn interrupt(&self) {
        if let Err(error) = self.waker.wake() {
            log::warn!("cannot wake the thread that waits for clients: {error}");
        }
    }
}

pub fn token_of(client_id: u64) -> Token {
    Token(client_id as usize)
}
