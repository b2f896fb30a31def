//! The turn: the right of one process at a time to write.
//!
//! The turn is a file lock, and only that decides who writes. Beside it is a board of a few numbers,
//! from which a process learns without a system call whether another has written or is waiting.

use std::time::{Duration, Instant, SystemTime};

use bitshelf_wal::{Access, Board, Dir, Lock};

use super::{LockFile, Patience};
use crate::{Error, Result};

pub const TURN_LOCK: &str = "turn.lock";
pub const BOARD_FILE: &str = "turn";
/// Held by a process that has the turn and acknowledges a commit only once it is synced. Readers
/// then leave out the commits that are not.
pub const SYNCING_LOCK: &str = "syncing.lock";

/// The places on the board. The count goes up whenever the turn is taken or given back in good
/// order. So it is odd while a process has the turn, and stays odd if that process dies or fails.
const COUNT: usize = 0;
const HOLDER: usize = 1;
/// When the process that has waited longest began to, and when it last said so, in microseconds.
const WAITING_SINCE: usize = 2;
const WAITER_SEEN: usize = 3;

/// How long a process may go on writing while others wait. Changing hands after every commit would
/// leave the disk idle for as long as it is busy.
const SLICE: Duration = Duration::from_millis(25);
/// How long a process counts on company after the turn has changed hands.
const COMPANY: Duration = Duration::from_secs(10);
/// A transaction that follows the last one this closely is part of a burst.
const BURST_GAP: Duration = Duration::from_micros(100);
/// A waiter that has been silent this long has died or been stopped, and loses its place.
const SILENCE_MICROS: u64 = 50_000;
/// Far longer than a reader holds the syncing lock, which is only to test it.
const PATIENCE_WITH_READERS: Duration = Duration::from_millis(200);

/// What any thread may know of the turn.
pub struct TurnBoard(Board<4>);

impl TurnBoard {
    pub fn open(dir: &Dir) -> Result<Self> {
        Ok(Self(Board::new(dir.open(BOARD_FILE, Access::Create)?)?))
    }

    /// While it stays the same even number, nothing is written.
    #[inline]
    pub fn count(&self) -> Result<u64> {
        Ok(self.0.get(COUNT)?)
    }

    /// When the process that is next in line began to wait, if one is.
    #[inline]
    pub fn waiter(&self) -> Option<u64> {
        let seen = self.0.get(WAITER_SEEN).ok()?;
        let is_there = seen != 0 && seen.abs_diff(micros()) < SILENCE_MICROS;
        is_there.then(|| self.0.get(WAITING_SINCE).ok())?
    }

    /// Whether `dir` still leads to this board, which the caller's process has just written.
    pub fn is_in(&self, dir: &Dir) -> Result<bool> {
        let found = match dir.open(BOARD_FILE, Access::Read) {
            Err(error) if error.is_not_found() => return Ok(false),
            other => Board::<2>::new(other?)?,
        };
        Ok(found.get(COUNT)? == self.count()? && found.get(HOLDER)? == self.0.get(HOLDER)?)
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

/// Who had the turn last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Predecessor {
    ThisHandle,
    /// Another handle, which left the files in order.
    Orderly,
    /// One that died or failed, or no one is known to have.
    Unknown,
}

/// One handle's hold on the turn.
pub struct Turn {
    lock: LockFile,
    syncing_lock: LockFile,
    /// The count as this handle last set it.
    count: Option<u64>,
    /// When it last got the turn from another handle.
    changed_hands: Option<Instant>,
    /// When it last gave the turn back, and whether it then asked for it again at once.
    released: Option<Instant>,
    is_in_burst: bool,
}

impl Turn {
    pub fn new(dir: &Dir) -> Self {
        Self {
            lock: LockFile::new(dir, TURN_LOCK),
            syncing_lock: LockFile::new(dir, SYNCING_LOCK),
            count: None,
            changed_hands: None,
            released: None,
            is_in_burst: false,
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
    pub fn is_in_burst(&self) -> bool {
        self.is_in_burst
    }

    /// Notes that a transaction is about to wait for the turn.
    pub fn note_request(&mut self) {
        self.is_in_burst = self.released.is_some_and(|at| at.elapsed() < BURST_GAP);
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
    pub fn announce(
        &mut self,
        board: &TurnBoard,
        is_alone: bool,
    ) -> Result<(u64, u64, Predecessor)> {
        let before = board.count()?;
        let after = before.wrapping_add(1) | 1;
        board.0.set(COUNT, [after, std::process::id().into()])?;
        let own = self.count.replace(after);
        if own != Some(before) && !is_alone {
            self.changed_hands = Some(Instant::now());
        }
        let predecessor = match own {
            Some(own) if before.is_multiple_of(2) && own == before => Predecessor::ThisHandle,
            Some(_) if before.is_multiple_of(2) => Predecessor::Orderly,
            _ => Predecessor::Unknown,
        };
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
        if let Some(next) = self.count.map(|count| count.wrapping_add(1))
            && in_order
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
