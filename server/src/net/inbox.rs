//! A client's input, and the memory that it may take.

use std::io::{self, Read};
use std::time::Instant;

use super::socket::unless_blocked;
use crate::memory::{Lease, Need};
use crate::protocol::{FIRST_BUFFER_BYTES, Parser};

/// Many short requests, parsed and grouped for the engine, take this multiple of their bytes.
const BATCH_FACTOR: usize = 4;

/// While a client is being served, it has a buffer of [`FIRST_BUFFER_BYTES`] for free. Anything more,
/// and anything that it keeps between its turns, is leased.
pub struct Inbox {
    pub parser: Parser,
    /// The size to which the parser's buffer may grow.
    room: usize,
    lease: Lease,
    pub has_ended: bool,
    pub last_input: Instant,
    /// Since when a request has waited for memory.
    pub starved_since: Option<Instant>,
}

impl Inbox {
    pub fn new(lease: Lease) -> Self {
        Self {
            parser: Parser::default(),
            room: FIRST_BUFFER_BYTES,
            lease,
            has_ended: false,
            last_input: Instant::now(),
            starved_since: None,
        }
    }

    pub fn has_room(&self) -> bool {
        self.parser.buffered_bytes() < self.room
    }

    /// Whether it has leased more than the first buffer.
    pub fn has_grown(&self) -> bool {
        self.room > FIRST_BUFFER_BYTES
    }

    /// Whether it keeps memory from other clients while it waits for the rest of a request.
    pub fn holds_much(&self) -> bool {
        self.parser.buffered_bytes() > FIRST_BUFFER_BYTES
    }

    /// Reads what has arrived, up to about `batch_bytes` if memory is plentiful. Returns how much.
    pub fn receive(&mut self, mut stream: impl Read, batch_bytes: usize) -> io::Result<usize> {
        let mut total = 0;
        while (self.has_room() || self.grow_batch(batch_bytes))
            && let Some(read) = unless_blocked(self.parser.fill(&mut stream, self.room))?
        {
            total += read;
            self.has_ended = read == 0;
            if !self.parser.is_full() {
                break;
            }
        }
        if total > 0 && self.has_grown() {
            self.last_input = Instant::now();
        }
        Ok(total)
    }

    fn grow_batch(&mut self, batch_bytes: usize) -> bool {
        let room = self.room * 2;
        let cost = self.lease.bytes().max(room * BATCH_FACTOR);
        let grown = room <= batch_bytes && self.lease.resize(cost, Need::Optional);
        self.room = if grown { room } else { self.room };
        grown
    }

    /// Makes room for the one unfinished request that fills the buffer, if the pool has it.
    ///
    /// A long argument is leased whole as soon as its length is known. Otherwise several clients
    /// could each get a part of what they need, and none could finish.
    pub fn grow_for_request(&mut self) {
        let (known_bytes, overhead) = self.parser.unfinished();
        let step = self.room + (self.room / 16).max(FIRST_BUFFER_BYTES);
        let room = step.max(known_bytes + FIRST_BUFFER_BYTES);
        if self.lease.resize(room + overhead, Need::Required) {
            (self.room, self.starved_since) = (room, None);
            self.last_input = Instant::now();
        } else {
            self.starved_since.get_or_insert_with(Instant::now);
        }
    }

    /// After requests have run, keeps a large buffer only while nobody else needs the memory.
    pub fn trim(&mut self, batch_bytes: usize) {
        if self.has_grown()
            && self.parser.buffered_bytes() < FIRST_BUFFER_BYTES
            && (self.room > batch_bytes
                || !self.lease.resize(self.room * BATCH_FACTOR, Need::Optional))
        {
            self.shrink(FIRST_BUFFER_BYTES);
        }
    }

    /// Gives back all that a sleeping client can do without. Returns whether the rest is leased.
    pub fn rest(&mut self) -> bool {
        if self.parser.buffered_bytes() < FIRST_BUFFER_BYTES || !self.has_grown() {
            self.shrink(0);
            return self.lease.resize(self.parser.memory_bytes(), Need::Vital);
        }
        true
    }

    fn shrink(&mut self, keep: usize) {
        self.parser.shrink(keep);
        self.room = FIRST_BUFFER_BYTES;
        self.lease.release();
    }
}
