//! The turn: the right of one process at a time to write.
//!
//! The turn is a file lock, and only that decides who writes. Beside it is a board of a few numbers,
//! from which a process learns without a system call whether another has written or is waiting.
//!
//! The board's count is odd while a write is possible, and changes whenever another process has to
//! know of one. A process that is alone leaves it odd between its turns, so that a rare write does
//! not cost the board's page as well.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bitshelf_wal::{Access, Board, Dir, Lock};

use super::{LockFile, Patience};
use crate::{Error, Options, Result};

pub const TURN_LOCK: &str = "turn.lock";
pub const BOARD_FILE: &str = "turn";
/// Held by a process that has the turn and acknowledges a commit only once it is synced. Readers
/// then leave out the commits that are not.
pub const SYNCING_LOCK: &str = "syncing.lock";

/// The places on the board. The count goes up when the turn is taken, and when it is given back in
/// good order. It stays odd if the holder dies, fails, or knows of no other process.
const COUNT: usize = 0;
const HOLDER: usize = 1;
/// When the process that has waited longest began to, and when it last said so, in microseconds.
const WAITING_SINCE: usize = 2;
const WAITER_SEEN: usize = 3;
/// An odd count that some process has seen with the turn free, and relies on to change.
const WATCHED: usize = 4;

/// How long a process may go on writing while others wait. Changing hands after every commit would
/// leave the disk idle for as long as it is busy.
const SLICE: Duration = Duration::from_millis(25);
/// How long a process counts on company after the turn has changed hands.
const COMPANY: Duration = Duration::from_secs(10);
/// How long it goes on writing to the board after any sign of another process.
const ACQUAINTANCE: Duration = Duration::from_hours(1);
/// A transaction that follows the last one this closely is part of a burst. In company, keeping the
/// turn through a pause makes another process wait.
const BURST_GAP: Duration = Duration::from_millis(1);
const BURST_GAP_IN_COMPANY: Duration = Duration::from_micros(100);
/// A waiter that has been silent this long has died or been stopped, and loses its place.
const SILENCE_MICROS: u64 = 50_000;
/// Far longer than a reader holds the syncing lock, which is only to test it.
const PATIENCE_WITH_READERS: Duration = Duration::from_millis(200);

/// What any thread may know of the turn.
pub struct TurnBoard(Board<5>);

impl TurnBoard {
    pub fn open(dir: &Dir, options: &Options) -> Result<Arc<Self>> {
        let file = dir.open(BOARD_FILE, Access::Create)?;
        Ok(Arc::new(Self(Board::new(file, options.memory_map)?)))
    }

    #[inline]
    pub fn count(&self) -> Result<u64> {
        self.0.get(COUNT).map_err(|error| match Error::from(error) {
            Error::Io { path, cause } if cause.kind() == ErrorKind::UnexpectedEof => {
                Error::damaged(path, "it has been emptied; open the database again")
            }
            other => other,
        })
    }

    /// When the process that is next in line began to wait, if one is.
    #[inline]
    pub fn waiter(&self) -> Option<u64> {
        let seen = self.0.get(WAITER_SEEN).ok()?;
        let is_there = seen != 0 && seen.abs_diff(micros()) < SILENCE_MICROS;
        is_there.then(|| self.0.get(WAITING_SINCE).ok())?
    }

    /// Whether `dir` still leads to this board.
    pub fn is_in(&self, dir: &Dir) -> Result<bool> {
        match dir.open(BOARD_FILE, Access::Read) {
            Err(error) if error.is_not_found() => Ok(false),
            found => Ok(self.0.is_kept_in(&found?)?),
        }
    }

    /// The error for a waiter that gives up.
    pub fn busy(&self, dir: &Dir) -> Error {
        let process = self.0.get(HOLDER).ok().and_then(|id| id.try_into().ok());
        Error::Busy {
            path: dir.path().to_owned(),
            process: process.filter(|id| *id != 0),
        }
    }
}

/// Learns from the board that no process is writing, for a handle that lacks the turn.
pub struct Watcher(LockFile);

impl Watcher {
    pub fn new(dir: &Dir) -> Self {
        Self(LockFile::new(dir, TURN_LOCK))
    }

    /// The count, if nothing will be written until it has changed.
    pub fn count_while_quiet(&mut self, board: &TurnBoard) -> Result<Option<u64>> {
        let count = board.count()?;
        if count.is_multiple_of(2) {
            return Ok(Some(count));
        }
        // If any of this fails, the next snapshot reads the log again.
        if board.waiter().is_some() || !self.0.try_lock(Lock::Exclusive).unwrap_or(false) {
            return Ok(None);
        }
        let count = board.count().ok();
        let watched = count.filter(|count| board.0.set(WATCHED, [*count]).is_ok());
        self.0.unlock();
        Ok(watched)
    }
}

/// Who had the turn last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Predecessor {
    ThisHandle,
    /// Another handle, which left the files in order.
    Orderly,
    /// No handle that is still open.
    Nobody,
    /// One that died, failed or thought itself alone, or no one is known to have.
    Unknown,
}

/// One handle's hold on the turn.
pub struct Turn {
    lock: LockFile,
    syncing_lock: LockFile,
    /// The count as this handle last set it.
    count: Option<u64>,
    /// The count when it opened the database, if no other writer had it open then.
    opened_alone_at: Option<u64>,
    /// When it last got the turn from another handle, and when it last had any sign of one.
    changed_hands: Option<Instant>,
    noticed_other: Option<Instant>,
    released: Option<Instant>,
    /// Set on closing, when it has to leave the board as the next process expects it.
    pub is_leaving: bool,
}

impl Turn {
    pub fn new(dir: &Dir, opened_alone_at: Option<u64>) -> Self {
        Self {
            lock: LockFile::new(dir, TURN_LOCK),
            syncing_lock: LockFile::new(dir, SYNCING_LOCK),
            count: None,
            opened_alone_at,
            changed_hands: None,
            noticed_other: None,
            released: None,
            is_leaving: false,
        }
    }

    pub fn is_held(&self) -> bool {
        self.lock.is_held()
    }

    /// Whether another process has written lately, and so is likely to want the turn again.
    pub fn has_company(&self) -> bool {
        self.changed_hands_within(COMPANY)
    }

    /// Whether this handle is writing without a pause, and so will want the turn again at once.
    pub fn was_just_released(&self) -> bool {
        let gap = match self.has_company() {
            true => BURST_GAP_IN_COMPANY,
            false => BURST_GAP,
        };
        self.released.is_some_and(|at| at.elapsed() < gap)
    }

    fn changed_hands_within(&self, time: Duration) -> bool {
        self.changed_hands.is_some_and(|at| at.elapsed() < time)
    }

    /// Whether another process is waiting, and this one has had its share.
    #[inline]
    pub fn is_owed(&self, board: &TurnBoard) -> bool {
        board.waiter().is_some() && !self.changed_hands_within(SLICE)
    }

    /// Takes the lock after those who have waited longer, and says whether that was in time. The
    /// order is a courtesy: a race on the board costs fairness and nothing else. While this
    /// handle is next in line, it calls `prepare` between its attempts.
    pub fn wait(
        &mut self,
        board: &TurnBoard,
        patience: Patience<'_>,
        prepare: impl Fn(),
    ) -> Result<bool> {
        if !self.is_owed(board) && self.lock.try_lock(Lock::Exclusive)? {
            return Ok(true);
        }
        let (since, mut seen) = (micros(), 0);
        let outcome = patience.retry(|| {
            let waiter = board.waiter();
            let is_next = waiter.is_none_or(|other| other >= since);
            if (is_next || patience.has_run_out()) && self.lock.try_lock(Lock::Exclusive)? {
                return Ok(true);
            }
            if is_next {
                if waiter != Some(since) || micros().abs_diff(seen) > SILENCE_MICROS / 4 {
                    seen = micros();
                    board.0.set(WAITING_SINCE, [since, seen])?;
                }
                prepare();
            }
            Ok(false)
        });
        if board.waiter() == Some(since) {
            board.0.set(WAITING_SINCE, [0, 0]).ok();
        }
        outcome
    }

    /// Tells the board that this handle has the turn, before it writes anything. Returns the count
    /// before and after, and who had the turn.
    pub fn announce(&mut self, board: &TurnBoard) -> Result<(u64, u64, Predecessor)> {
        let before = board.count()?;
        let predecessor = match self.count {
            Some(own) if own == before => Predecessor::ThisHandle,
            Some(_) if before.is_multiple_of(2) => Predecessor::Orderly,
            None if self.opened_alone_at == Some(before) => Predecessor::Nobody,
            _ => Predecessor::Unknown,
        };
        let is_still_announced = predecessor == Predecessor::ThisHandle && before % 2 == 1;
        if is_still_announced && board.0.get(WATCHED)? != before {
            return Ok((before, before, predecessor));
        }
        let after = before.wrapping_add(1) | 1;
        board.0.set(COUNT, [after, std::process::id().into()])?;
        self.count = Some(after);
        if matches!(predecessor, Predecessor::Orderly | Predecessor::Unknown) {
            self.changed_hands = Some(Instant::now());
            self.noticed_other = self.changed_hands;
        } else if is_still_announced {
            self.noticed_other = Some(Instant::now());
        }
        Ok((before, after, predecessor))
    }

    /// Has readers leave out what the log does not mark as synced. So everything before must be.
    pub fn hide_unsynced_commits(&mut self) -> Result<()> {
        let patience = Patience::default().or_timeout(PATIENCE_WITH_READERS);
        if !patience.retry(|| self.syncing_lock.try_lock(Lock::Exclusive))? {
            log::warn!(
                "a reader holds {SYNCING_LOCK}, so readers may see commits before their sync"
            );
        }
        Ok(())
    }

    /// Gives the turn back, and returns the count that it leaves. Unless the files are `in_order`,
    /// the next holder recovers them as after a crash.
    pub fn release(&mut self, board: &TurnBoard, in_order: bool) -> Option<u64> {
        self.syncing_lock.unlock();
        let is_alone = (self.noticed_other).is_none_or(|at| at.elapsed() > ACQUAINTANCE);
        if let Some(next) = self.count.map(|count| count.wrapping_add(1))
            && in_order
            && (self.is_leaving || !is_alone || board.waiter().is_some())
            && board.0.set(COUNT, [next, 0]).is_ok()
        {
            self.count = Some(next);
        }
        self.lock.unlock();
        self.released = Some(Instant::now());
        self.count
    }
}

/// The system's own clock, which all processes share whatever their options say.
fn micros() -> u64 {
    let since = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
    since.unwrap_or_default().as_micros() as u64
}
