//! Where each connection waits, and what a free thread does next.
//!
//! The work goes in rounds. A thread asks the system which sockets have news, their connections run
//! their requests, and one sync covers the writes of them all.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mio::Token;

use super::connection::Connection;
use super::poller::{News, Poller};

pub type Task<'a> = Box<Connection<'a>>;

pub enum Job<'a> {
    Advance(Task<'a>),
    /// Waits until the writes of these connections are durable.
    Sync(Vec<Task<'a>>),
    /// Waits for news of the sockets, for this long at most.
    Poll(Poller, Option<Duration>),
}

pub struct Agenda<'a> {
    places: HashMap<Token, Place<'a>>,
    /// The deadlines of the sleeping connections that have one.
    deadlines: BTreeSet<(Instant, Token)>,
    this_round: VecDeque<Task<'a>>,
    /// Connections that have had their turn and have more to do. They let the others go first.
    next_round: Vec<Task<'a>>,
    unsynced: Vec<Task<'a>>,
    /// Whether the sockets have had a last look, for writes that can share the coming sync.
    has_gathered: bool,
    is_syncing: bool,
    /// `None` while a thread has it. That thread returns by `polling_until`, if there is such a time.
    poller: Option<Poller>,
    polling_until: Option<Instant>,
}

enum Place<'a> {
    Asleep(Task<'a>),
    /// The connection is in a queue or with a thread, and has yet to hear this news.
    Awake(News),
}

impl<'a> Agenda<'a> {
    pub fn new(poller: Poller) -> Self {
        Self {
            places: HashMap::default(),
            deadlines: BTreeSet::new(),
            this_round: VecDeque::new(),
            next_round: Vec::new(),
            unsynced: Vec::new(),
            has_gathered: false,
            is_syncing: false,
            poller: Some(poller),
            polling_until: None,
        }
    }

    pub fn has_job(&self) -> bool {
        self.poller.is_some() || self.has_queue() || self.is_sync_due()
    }

    /// Whether connections are waiting for a thread.
    pub fn has_queue(&self) -> bool {
        !(self.this_round.is_empty() && self.next_round.is_empty())
    }

    fn is_sync_due(&self) -> bool {
        !(self.is_syncing || self.unsynced.is_empty())
    }

    pub fn take_job(&mut self) -> Option<Job<'a>> {
        if let Some(connection) = self.this_round.pop_front() {
            return Some(Job::Advance(connection));
        }
        if self.is_sync_due() {
            if let Some(poller) = self.poller.take_if(|_| !self.has_gathered) {
                self.has_gathered = true;
                return Some(Job::Poll(poller, Some(Duration::ZERO)));
            }
            (self.has_gathered, self.is_syncing) = (false, true);
            return Some(Job::Sync(mem::take(&mut self.unsynced)));
        }
        let Some(poller) = self.poller.take() else {
            self.this_round.extend(self.next_round.drain(..));
            return self.this_round.pop_front().map(Job::Advance);
        };
        self.polling_until = match self.next_round.is_empty() {
            true => self.deadlines.first().map(|(deadline, _)| *deadline),
            false => Some(Instant::now()),
        };
        let limit = (self.polling_until).map(|end| end.saturating_duration_since(Instant::now()));
        Some(Job::Poll(poller, limit))
    }

    /// Ends a [`Job::Poll`].
    pub fn begin_round(&mut self, poller: Poller) {
        (poller.news()).for_each(|(token, news)| self.tell(token, news));
        self.poller = Some(poller);
        while let Some(&(deadline, token)) = self.deadlines.first()
            && deadline <= Instant::now()
        {
            self.wake(token);
        }
        self.this_round.extend(self.next_round.drain(..));
    }

    /// Ends a [`Job::Sync`]. Its connections go first, since their clients have waited longest.
    pub fn end_sync(&mut self, connections: Vec<Task<'a>>) {
        self.is_syncing = false;
        (connections.into_iter().rev()).for_each(|one| self.this_round.push_front(one));
    }

    pub fn await_sync(&mut self, connection: Task<'a>) {
        self.unsynced.push(connection);
    }

    /// Lets the connection sleep, unless it has more to do. Returns whether the polling thread has to
    /// be interrupted, because it would return too late for the connection's deadline.
    pub fn await_news(&mut self, mut connection: Task<'a>) -> bool {
        let (token, deadline) = (connection.token(), connection.deadline);
        let place = self.places.get_mut(&token).expect("it has been added");
        if let Place::Awake(news) = place {
            connection.hear(mem::take(news));
        }
        if connection.can_advance() {
            self.next_round.push(connection);
            return false;
        }
        *place = Place::Asleep(connection);
        deadline.is_some_and(|deadline| {
            self.deadlines.insert((deadline, token));
            self.poller.is_none() && self.polling_until.is_none_or(|end| deadline < end)
        })
    }

    /// A new connection does not wait for news, since its first may have come before it had a place.
    pub fn add(&mut self, connection: Task<'a>) {
        (self.places).insert(connection.token(), Place::Awake(News::default()));
        self.next_round.push(connection);
    }

    pub fn remove(&mut self, token: Token) {
        self.places.remove(&token);
    }

    /// Has every connection look at its socket.
    pub fn tell_all(&mut self) {
        let tokens: Vec<Token> = self.places.keys().copied().collect();
        (tokens.into_iter()).for_each(|token| self.tell(token, News::HUNG_UP));
    }

    fn tell(&mut self, token: Token, news: News) {
        match self.places.get_mut(&token) {
            Some(Place::Asleep(connection)) => {
                connection.hear(news);
                if connection.can_advance() {
                    self.wake(token);
                }
            }
            Some(Place::Awake(earlier)) => earlier.add(news),
            None => {}
        }
    }

    fn wake(&mut self, token: Token) {
        let awake = Place::Awake(News::default());
        if let Some(Place::Asleep(connection)) = self.places.insert(token, awake) {
            if let Some(deadline) = connection.deadline {
                self.deadlines.remove(&(deadline, token));
            }
            self.this_round.push_back(connection);
        }
    }
}
