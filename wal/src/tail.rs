//! The end of the log: frames on their way to the disk, and the syncs that writers share.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use crate::crowding::give_way;
use crate::frame::{self, Header, Kind};
use crate::segment::{self, Segment};
use crate::{Error, Position, Result};

/// A sync this short is waited for awake. It is also the longest that one is put off for more
/// writers to join it.
const QUICK_SYNC: Duration = Duration::from_micros(200);

#[derive(Debug)]
pub struct Tail {
    pub segment: Arc<Segment>,
    /// When this process began to write that segment.
    pub segment_begun: Instant,
    /// Frames not yet written, which belong at `written`, with room left for their headers.
    buffer: Vec<u8>,
    headers: Vec<Header>,
    pub written: u32,
    pub synced: u32,
    /// Present during a sync, and set at its end. It wakes all waiters at once, where a condition
    /// variable would hand the lock from one to the next.
    syncing: Option<Arc<OnceLock<()>>>,
    /// Threads that wait for the next sync.
    waiting: usize,
    /// How many were writing at the end of the last, and how long it took.
    writers: usize,
    sync_time: Duration,
    /// Number and size of the earlier segments that recovery still needs.
    pub needed: Vec<(u64, u32)>,
    /// Numbers of full-size segments that it does not.
    pub spare: Vec<u64>,
    /// Unset while another process may be writing the log.
    pub is_ours: bool,
    failure: Option<Error>,
}

impl Tail {
    /// The log ends, and is synced, at offset `end` of `segment`.
    pub fn new(segment: Segment, end: u32, needed: Vec<(u64, u32)>) -> Self {
        Self {
            segment: Arc::new(segment),
            segment_begun: Instant::now(),
            buffer: Vec::new(),
            headers: Vec::new(),
            written: end,
            synced: end,
            syncing: None,
            waiting: 0,
            writers: 0,
            sync_time: Duration::ZERO,
            needed,
            spare: Vec::new(),
            is_ours: true,
            failure: None,
        }
    }

    pub fn push(&mut self, header: Header, payload: &[u8]) {
        let start = self.buffer.len();
        self.buffer.extend_from_slice(&[0; frame::HEADER_LEN]);
        self.buffer.extend_from_slice(payload);
        self.buffer
            .resize(start + frame::frame_len(payload.len()), 0);
        self.headers.push(header);
    }

    pub fn at(&self, offset: u32) -> Position {
        let segment = self.segment.number;
        Position { segment, offset }
    }

    pub fn end(&self) -> Position {
        self.at(self.written + self.buffer.len() as u32)
    }

    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        if !self.is_ours {
            let cause = Arc::new(std::io::Error::other("this process has let go of the log"));
            return Err(Error::Io {
                path: self.segment.file.path().to_owned(),
                cause,
            });
        }
        Ok(())
    }

    /// Runs `io` unless the log has failed, and remembers its failure.
    pub fn attempt(&mut self, io: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.check()?;
        io(self).inspect_err(|error| self.failure = Some(error.clone()))
    }

    pub fn write_buffer(&mut self) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let mut at = 0;
        for mut header in self.headers.drain(..) {
            header.synced = self.synced;
            let bytes = header.encode(self.segment.salt, self.written + at as u32);
            self.buffer[at..at + bytes.len()].copy_from_slice(&bytes);
            at += frame::frame_len(header.payload_len);
        }
        let end = self.end().offset;
        self.buffer.extend(self.last_frame(Kind::Mark, end));
        let written = self
            .segment
            .file
            .write_at(self.written.into(), &self.buffer);
        self.buffer.truncate(at);
        written?;
        self.written = end;
        self.buffer.clear();
        self.buffer.shrink_to(segment::FULL_SIZE as usize);
        Ok(())
    }

    /// Ends the log with a frame that says it is synced up to `offset`. Waiting writers count on
    /// that only once readers can too.
    pub fn announce_sync(&mut self, offset: u32, kind: Kind) -> Result<()> {
        let before = std::mem::replace(&mut self.synced, offset);
        self.write_last_frame(kind)
            .inspect_err(|_| self.synced = before)
    }

    pub fn write_last_frame(&mut self, kind: Kind) -> Result<()> {
        let bytes = self.last_frame(kind, self.written);
        self.segment.file.write_at(self.written.into(), &bytes)
    }

    fn last_frame(&self, kind: Kind, offset: u32) -> [u8; frame::HEADER_LEN] {
        Header::new(kind, &[], self.synced).encode(self.segment.salt, offset)
    }
}

/// Makes the frames before `upto` durable, by a sync of its own or by waiting for another's.
pub fn sync(mut tail: MutexGuard<'_, Tail>, upto: Position) -> Result<()> {
    tail.waiting += usize::from(tail.at(tail.written) < upto);
    while tail.at(tail.synced) < upto {
        if wait_for_sync(&mut tail) {
            continue;
        }
        let done = tail.syncing.insert(Arc::default()).clone();
        gather_group(&mut tail);
        let outcome = sync_group(&mut tail);
        tail.syncing = None;
        drop(tail);
        done.get_or_init(|| ());
        return outcome;
    }
    Ok(())
}

/// Waits for the sync under way, and says whether there was one.
pub fn wait_for_sync(tail: &mut MutexGuard<'_, Tail>) -> bool {
    let Some(done) = tail.syncing.clone() else {
        return false;
    };
    // On a fast disk, putting threads to sleep and waking them takes longer than the sync.
    let patience = if tail.sync_time < QUICK_SYNC {
        2 * QUICK_SYNC
    } else {
        Duration::ZERO
    };
    MutexGuard::unlocked(tail, || {
        let deadline = Instant::now() + patience;
        while done.get().is_none() && Instant::now() < deadline && give_way() {}
        done.wait();
    });
    true
}

/// Writers that shared the last sync are about to come back. Starting without them would split the
/// writers into two groups that take turns, each waiting for two syncs.
fn gather_group(tail: &mut MutexGuard<'_, Tail>) {
    if tail.waiting < tail.writers {
        let deadline = Instant::now() + tail.sync_time.min(QUICK_SYNC);
        while tail.waiting < tail.writers
            && Instant::now() < deadline
            && MutexGuard::unlocked(tail, give_way)
        {}
    }
}

fn sync_group(tail: &mut MutexGuard<'_, Tail>) -> Result<()> {
    let waiting = std::mem::take(&mut tail.waiting);
    tail.attempt(Tail::write_buffer)?;
    let (segment, written, start) = (tail.segment.clone(), tail.written, Instant::now());
    let outcome = MutexGuard::unlocked(tail, || segment.file.sync());
    (tail.writers, tail.sync_time) = (waiting + tail.waiting, start.elapsed());
    tail.attempt(|tail| {
        outcome?;
        tail.announce_sync(written, Kind::Mark)
    })
}
