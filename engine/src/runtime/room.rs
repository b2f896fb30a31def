//! Keeps a database on a full disk able to delete, and then to write again.
//!
//! The reserve always holds a base, which is for deleting. On top of that it covers the checkpoint of
//! all logged commits, so the log never accepts what the page file could not take.
//!
//! | When the disk has no room for | Then |
//! |---|---|
//! | A commit's cover or its record | The commit is written by a checkpoint, which may take the cover |
//! | That checkpoint | The commit fails. One that only deletes may take the base too |
//! | Either | The next transaction first empties the log, and shrinks the page file in place |
//!
//! A deletion moves room from the reserve into the page file, where redb writes new leaves before it
//! frees the old ones. Only shrinking moves that room back, and the base lasts for just two or three
//! deletions without it. So a transaction shrinks the file and begins under one hold of the head, it
//! waits a little for readers that are in the way, and the reserve at once takes whatever comes free.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::files::Files;
use super::head::Head;
use super::rewrite::free_bytes;
use super::upkeep::Job;
use crate::blobs::Reserve;
use crate::catalog::State;
use crate::{Error, Result};

/// Cover that is held in advance, so that small commits never have to touch the reserve.
const HEADROOM_BYTES: u64 = 64 << 10;
/// How long transactions wait for a reader that keeps the page file from shrinking.
const WAIT_FOR_READERS: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// How much of the reserve a commit may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Cover,
    /// For a commit that deletes keys, and adds next to nothing.
    Everything,
}

pub struct Room {
    pub reserve: Arc<Reserve>,
    /// Whether the disk has been found full since room was last made.
    is_short: AtomicBool,
    was_ever_short: AtomicBool,
    /// Since when readers have been in the way. All transactions share one wait for them.
    blocked_since: Mutex<Option<Instant>>,
}

/// What each commit of redb's writes: the root twice, and a map of the file's free pages.
#[inline]
fn commit_bytes(state: &State) -> u64 {
    let root = &state.settled.checkpoint.root;
    (48 << 10) + root.sections.len() as u64 * 96 + root.live_bytes / 1024
}

/// What deleting a few keys takes. Removing a blob copies the leaf that it shares with others.
#[inline]
fn least_bytes(state: &State) -> u64 {
    commit_bytes(state) + (state.settled.checkpoint.root.live_bytes / 128).min(8 << 20)
}

/// The same with room to delete a few hundred keys that lie far apart.
#[inline]
fn base_bytes(state: &State) -> u64 {
    least_bytes(state) + (state.settled.checkpoint.root.live_bytes / 8).clamp(96 << 10, 1 << 20)
}

/// What the logged commits will take. Deletions count for more than they need, so that on a disk
/// which is nearly full they are written at once, and their space is free for the next commit.
#[inline]
fn cover_bytes(state: &State) -> u64 {
    let removed = state.backlog.removed_bytes;
    state.unwritten_disk_bytes() + (removed * 8).min((16 << 20) + removed / 16)
}

/// The size that the reserve is given for `state`, which leaves room for later commits.
fn ample_bytes(state: &State) -> u64 {
    base_bytes(state) + (cover_bytes(state) / 2 * 3).max(HEADROOM_BYTES)
}

impl Room {
    /// `before` is the room of the files that a recovery replaces.
    pub fn new(reserve: Arc<Reserve>, is_short: bool, before: Option<&Room>) -> Self {
        let was_short = before.is_some_and(|it| it.was_ever_short.load(Relaxed));
        Self {
            reserve,
            is_short: is_short.into(),
            was_ever_short: (is_short || was_short).into(),
            blocked_since: before.and_then(|it| *it.blocked_since.lock()).into(),
        }
    }

    /// Sets aside the disk that checkpoints will take for `state`, or says that there is too little.
    #[inline]
    pub fn cover(&self, state: &State) -> Result<bool> {
        let needed = base_bytes(state) + cover_bytes(state);
        if needed <= self.reserve.bytes() || self.reserve.grow_to(ample_bytes(state))? {
            return Ok(true);
        }
        self.note_shortage();
        self.reserve.grow_to(needed)
    }

    /// What the checkpoint of a transaction that has reached `state` must leave of the reserve. It
    /// fails if the checkpoint could use up the last room for deleting.
    pub fn floor_for(&self, state: &State, claim: Claim) -> Result<u64> {
        let base = base_bytes(state);
        if claim == Claim::Everything {
            return Ok(0);
        }
        if !self.reserve.grow_to(base)? {
            self.note_shortage();
            if free_bytes(&state.settled.checkpoint) < base + state.unwritten_disk_bytes() {
                return Err(self.reserve.refusal());
            }
        }
        Ok(base)
    }

    /// Fails if the disk has been full, and would be again with a copy of the page file and some
    /// writes beside it.
    pub fn check_room_for_copy(&self, state: &State) -> Result<()> {
        if !self.was_ever_short.load(Relaxed) {
            return Ok(());
        }
        let (held, root) = (self.reserve.bytes(), &state.settled.checkpoint.root);
        match self.reserve.grow_to(held + 2 * root.live_bytes)? {
            true => self.reserve.shrink_to(held),
            false => Err(self.reserve.refusal()),
        }
    }

    /// Whether the reserve is far larger than `state` needs.
    pub fn has_surplus(&self, state: &State) -> bool {
        self.reserve.bytes() > 2 * ample_bytes(state)
    }

    /// Gives the reserve the size that `state` calls for, as far as the disk allows.
    pub fn settle(&self, state: &State) -> Result<()> {
        self.reserve.shrink_to(ample_bytes(state))?;
        if !self.reserve.grow_to(ample_bytes(state))? {
            self.reserve.grow_towards(base_bytes(state))?;
        }
        Ok(())
    }

    /// A closed database keeps only the least, unless the disk is so full that it may need more.
    pub fn settle_for_closing(&self, state: &State) -> Result<()> {
        match self.was_ever_short.load(Relaxed) {
            true => Ok(()),
            false => self.reserve.shrink_to(least_bytes(state)),
        }
    }

    pub fn note_shortage(&self) {
        self.is_short.store(true, Relaxed);
        self.was_ever_short.store(true, Relaxed);
    }

    /// Records whether readers keep the room short, and returns for how long they have.
    fn note_readers(&self, are_in_the_way: bool) -> Option<Duration> {
        self.is_short.store(are_in_the_way, Relaxed);
        let mut since = self.blocked_since.lock();
        *since = are_in_the_way.then(|| since.unwrap_or_else(Instant::now));
        since.map(|since| since.elapsed())
    }

    #[inline]
    pub fn is_short(&self) -> bool {
        self.is_short.load(Relaxed)
    }
}

/// Takes the head on a full disk, with as much room as can be made. However little that is, the
/// caller goes on, since its transaction may be the one that deletes something.
#[cold]
pub fn lock_on_full_disk(job: Job<'_>) -> Result<(Head, Arc<Files>)> {
    loop {
        // A copy that is under way takes the room, and its source keeps pages from being reused.
        if let Some(mut upkeep) = job.writer.upkeep.try_lock() {
            upkeep.abandon_rewrite();
        }
        let (mut head, files) = job.writer.lock(job.patience)?;
        let room = &files.room;
        let Ok(is_made) = make_room(&mut head, &files) else {
            drop(head);
            return job.writer.lock(job.patience);
        };
        let is_blocked = !is_made && room.reserve.bytes() < base_bytes(head.state());
        let Some(waited) = (room.note_readers(is_blocked)).filter(|it| *it < WAIT_FOR_READERS)
        else {
            return Ok((head, files));
        };
        if job.patience.has_run_out() {
            return Err(Error::Busy {
                path: job.writer.dir.path().to_owned(),
                process: Some(std::process::id()),
            });
        }
        // The reader may be upkeep, waiting for the head.
        drop(head);
        std::thread::sleep(waited.clamp(Duration::from_millis(1), LONGEST_PAUSE));
    }
}

/// Returns to the file system what the log and the page file can do without. Returns `false` if a
/// reader keeps the page file from shrinking.
fn make_room(head: &mut Head, files: &Files) -> Result<bool> {
    head.empty_log(files, files.log.has_grown())?;
    let (state, reserve) = (head.state(), &files.room.reserve);
    // Shrinking goes through the whole file, so it has to be worth that, or be the only way on.
    // Punching holes is cheap, and is needed early: redb may write into a hole while pages are free.
    let worthwhile = if reserve.bytes() < base_bytes(state) {
        HEADROOM_BYTES
    } else if files.lock_pages()?.pages.can_punch_holes()? {
        HEADROOM_BYTES + commit_bytes(state)
    } else {
        base_bytes(state) + state.settled.checkpoint.root.live_bytes / 64
    };
    Ok(free_bytes(&state.settled.checkpoint) <= worthwhile || head.shrink_in_place(files)?)
}
