//! Holds encoded replies until the client takes them, in bounded memory.
//!
//! New bytes go to a short tail. A tail that has grown becomes a fragment: in memory while the pool
//! has plenty, and otherwise in the spool. A large value is a fragment that holds only its snapshot.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use bitshelf::{Key, Snapshot};

use super::spool::{BLOCK_BYTES, Block, Spool};
use crate::limits::REPLY_BYTES;
use crate::memory::{Lease, Need, Pool};

/// What one client may keep in memory, so that one large reply leaves the pool to the others.
const IN_MEMORY_BYTES: u64 = 4 << 20;
/// How much of a large value is spelled out for one write to the socket.
const STREAM_STEP_BYTES: usize = 256 * 1024;
/// About what it takes to remember a fragment.
const PART_OVERHEAD_BYTES: usize = 128;

/// Why no more of a reply can be kept.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Overflow {
    #[error("ERR the reply would exceed {} MiB; ask for less at a time", .0 >> 20)]
    TooLong(usize),
    #[error("OOM there is no room for the reply: {0}")]
    NoRoom(String),
}

/// A place among the replies, valid until the next [`Outbox::send`].
#[derive(Clone, Copy)]
pub struct Mark(u64);

pub struct Outbox {
    fragments: VecDeque<Fragment>,
    /// The unsent bytes of all fragments, and how many of those are streamed.
    part_bytes: u64,
    streamed_bytes: u64,
    pub(super) tail: Vec<u8>,
    /// For the list of fragments.
    lease: Lease,
    pool: Arc<Pool>,
    spool: Arc<Spool>,
}

#[derive(Clone)]
struct Fragment {
    contents: Arc<Contents>,
    unsent: Range<u64>,
}

enum Contents {
    Memory { bytes: Vec<u8>, _lease: Lease },
    Spooled(Block),
    Streamed(Box<(Snapshot, Key)>),
}

impl Fragment {
    fn new(contents: Contents, unsent: Range<u64>) -> Self {
        let contents = Arc::new(contents);
        Self { contents, unsent }
    }

    fn in_memory(bytes: Vec<u8>, _lease: Lease) -> Self {
        let all = 0..bytes.len() as u64;
        Self::new(Contents::Memory { bytes, _lease }, all)
    }

    fn len(&self) -> u64 {
        self.unsent.end - self.unsent.start
    }

    fn is_streamed(&self) -> bool {
        matches!(*self.contents, Contents::Streamed(_))
    }

    /// Writes some of it. What the socket does not take is read again next time, so that a slow
    /// client holds no buffer.
    fn send(&self, mut socket: impl Write, pool: &Arc<Pool>) -> io::Result<usize> {
        let Range { start, end } = self.unsent;
        let buffer = |most: usize| vec![0; self.len().min(most as u64) as usize];
        match &*self.contents {
            Contents::Memory { bytes, .. } => socket.write(&bytes[start as usize..end as usize]),
            Contents::Spooled(block) => {
                let mut bytes = buffer(BLOCK_BYTES);
                block.read(start, &mut bytes)?;
                socket.write(&bytes)
            }
            Contents::Streamed(value) => {
                let lease = pool.lease(STREAM_STEP_BYTES, Need::Optional);
                let mut bytes = buffer(lease.as_ref().map_or(BLOCK_BYTES, Lease::bytes));
                let (snapshot, key) = &**value;
                // The string's length has been sent, so a failure can only end the connection.
                (snapshot.read_bytes(key, start, &mut bytes))
                    .inspect_err(|error| log::error!("cannot send {key}: {error}"))
                    .map_err(io::Error::other)?;
                socket.write(&bytes)
            }
        }
    }
}

impl Outbox {
    pub fn new(pool: &Arc<Pool>, spool: &Arc<Spool>) -> Self {
        Self {
            fragments: VecDeque::new(),
            part_bytes: 0,
            streamed_bytes: 0,
            tail: Vec::new(),
            lease: pool.empty_lease(),
            pool: Arc::clone(pool),
            spool: Arc::clone(spool),
        }
    }

    pub fn unsent_bytes(&self) -> u64 {
        self.part_bytes + self.tail.len() as u64
    }

    /// The unsent bytes that will be read from snapshots.
    pub fn streamed_bytes(&self) -> u64 {
        self.streamed_bytes
    }

    /// Whether [`Outbox::relieve`] has work to do.
    #[inline]
    pub fn is_swollen(&self) -> bool {
        self.tail.len() >= BLOCK_BYTES
    }

    /// Moves a long tail out of the way. Whatever adds a reply of unbounded size calls this often.
    #[inline]
    pub fn relieve(&mut self) -> Result<(), Overflow> {
        match self.is_swollen() {
            true => self.seal_tail(),
            false => Ok(()),
        }
    }

    /// Leaves nothing in memory that the pool does not know of.
    pub fn seal_tail(&mut self) -> Result<(), Overflow> {
        let kept = self.unsent_bytes() - self.streamed_bytes;
        if kept > REPLY_BYTES as u64 {
            return Err(Overflow::TooLong(REPLY_BYTES));
        }
        self.lease_parts(self.tail.len().div_ceil(BLOCK_BYTES) + 1)?;
        let fits = !self.tail.is_empty() && kept <= IN_MEMORY_BYTES;
        if !(fits && self.keep_tail(Need::Optional))
            && let Err(error) = self.spool_tail()
            && !self.keep_tail(Need::Required)
        {
            return Err(Overflow::NoRoom(error.to_string()));
        }
        Ok(())
    }

    fn keep_tail(&mut self, need: Need) -> bool {
        let Some(lease) = self.pool.lease(self.tail.len(), need) else {
            return false;
        };
        self.tail.shrink_to_fit();
        let bytes = std::mem::take(&mut self.tail);
        self.push(Fragment::in_memory(bytes, lease));
        true
    }

    fn spool_tail(&mut self) -> io::Result<()> {
        let store = |bytes: &[u8]| {
            let block = self.spool.store(bytes)?;
            Ok(Fragment::new(
                Contents::Spooled(block),
                0..bytes.len() as u64,
            ))
        };
        let fragments: io::Result<Vec<_>> = self.tail.chunks(BLOCK_BYTES).map(store).collect();
        fragments?
            .into_iter()
            .for_each(|fragment| self.push(fragment));
        self.tail = Vec::new();
        Ok(())
    }

    fn lease_parts(&mut self, more: usize) -> Result<(), Overflow> {
        let bytes = (self.fragments.len() + more) * PART_OVERHEAD_BYTES;
        match self.lease.resize(bytes, Need::Vital) {
            true => Ok(()),
            false => Err(Overflow::NoRoom("too many replies are unread".into())),
        }
    }

    /// Adds some of a key's bytes, to be read from `snapshot` when their turn comes.
    pub fn stream(&mut self, value: (Snapshot, Key), bytes: Range<u64>) -> Result<(), Overflow> {
        self.seal_tail()?;
        self.push(Fragment::new(Contents::Streamed(Box::new(value)), bytes));
        Ok(())
    }

    fn push(&mut self, fragment: Fragment) {
        self.part_bytes += fragment.len();
        self.streamed_bytes += fragment.len() * u64::from(fragment.is_streamed());
        self.fragments.push_back(fragment);
    }

    pub fn mark(&self) -> Mark {
        Mark(self.unsent_bytes())
    }

    /// Takes back everything after `mark`.
    pub fn rewind(&mut self, Mark(position): Mark) {
        self.tail
            .truncate(position.saturating_sub(self.part_bytes) as usize);
        self.split_off(position);
    }

    /// Puts a few bytes at `mark`, which makes later marks invalid.
    pub fn insert(&mut self, Mark(position): Mark, bytes: Vec<u8>) {
        if let Some(at) = position.checked_sub(self.part_bytes) {
            self.tail.splice(at as usize..at as usize, bytes);
            return;
        }
        let later = self.split_off(position);
        self.push(Fragment::in_memory(bytes, self.pool.empty_lease()));
        later
            .into_iter()
            .rev()
            .for_each(|fragment| self.push(fragment));
    }

    /// Removes what the fragments hold from `position` on, and returns it last first.
    fn split_off(&mut self, position: u64) -> Vec<Fragment> {
        let mut later = Vec::new();
        while self.part_bytes > position
            && let Some(mut last) = self.fragments.pop_back()
        {
            self.part_bytes -= last.len();
            self.streamed_bytes -= last.len() * u64::from(last.is_streamed());
            if self.part_bytes < position {
                let mut kept = last.clone();
                kept.unsent.end = kept.unsent.start + (position - self.part_bytes);
                last.unsent.start = kept.unsent.end;
                self.push(kept);
            }
            later.push(last);
        }
        later
    }

    /// Writes once, and returns how many bytes went.
    pub fn send(&mut self, mut socket: impl Write) -> io::Result<usize> {
        let Some(first) = self.fragments.front_mut() else {
            let written = socket.write(&self.tail)?;
            self.tail.drain(..written);
            return Ok(written);
        };
        let written = first.send(socket, &self.pool)?;
        first.unsent.start += written as u64;
        self.part_bytes -= written as u64;
        self.streamed_bytes -= written as u64 * u64::from(first.is_streamed());
        self.fragments.pop_front_if(|first| first.unsent.is_empty());
        if self.fragments.is_empty() {
            self.fragments = VecDeque::new();
            self.lease.release();
        }
        Ok(written)
    }

    /// Gives back the memory of a client that goes to sleep.
    pub fn rest(&mut self) -> Result<(), Overflow> {
        if !self.tail.is_empty() {
            self.seal_tail()?;
        }
        self.tail = Vec::new();
        Ok(())
    }
}
