//! The state that snapshots see.
//!
//! While this process has the turn, that is its own last durable commit. Otherwise it follows the
//! other processes' commits, as a read-only handle does.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use arc_swap::ArcSwap;
use bitshelf_wal::Dir;
use parking_lot::{Mutex, MutexGuard};

use super::background::Background;
use super::reader;
use super::turn::{TurnBoard, Watcher};
use crate::catalog::State;
use crate::{Options, Result};

/// No count on the board, in practice.
const NEVER: u64 = u64::MAX - 1;

pub struct Published {
    pub state: ArcSwap<State>,
    has_turn: AtomicBool,
    /// While the board shows this count, no other process has written since `state`.
    current_at: AtomicU64,
    /// The count at which this handle last gave back the turn.
    left_at: AtomicU64,
    /// Locked to catch up, and to change the three fields above.
    follower: Mutex<Follower>,
    last_sequence: AtomicU64,
    board: Arc<TurnBoard>,
    background: Arc<Background>,
}

pub struct Follower {
    /// Whether the state has to be loaded anew, since a failure may have left it ahead of the files.
    pub must_reload: bool,
    dir: Dir,
    options: Options,
    watcher: Watcher,
}

impl Published {
    pub fn new(
        state: Arc<State>,
        (dir, options): (&Dir, &Options),
        board: Arc<TurnBoard>,
        background: Arc<Background>,
    ) -> Self {
        Self {
            state: ArcSwap::new(state),
            has_turn: false.into(),
            current_at: NEVER.into(),
            left_at: NEVER.into(),
            follower: Mutex::new(Follower {
                must_reload: false,
                dir: dir.clone(),
                options: options.clone(),
                watcher: Watcher::new(dir),
            }),
            last_sequence: 0.into(),
            board,
            background,
        }
    }

    /// The state, with all that other processes have acknowledged.
    #[inline]
    pub fn latest(&self) -> Result<Arc<State>> {
        if !self.is_current() {
            self.follow()?;
        }
        Ok(self.state.load_full())
    }

    /// Shows `state` to snapshots, unless they see a later one.
    pub fn show(&self, state: &Arc<State>) {
        let mut current = self.state.load();
        while current.sequence < state.sequence {
            let previous = self.state.compare_and_swap(&current, state.clone());
            if Arc::ptr_eq(&previous, &current) {
                return self.background.notice(&previous, state);
            }
            current = previous;
        }
    }

    /// The number for a state that comes after all others so far.
    pub fn next_sequence(&self) -> u64 {
        self.last_sequence.fetch_add(1, Relaxed) + 1
    }

    #[inline]
    pub fn has_turn(&self) -> bool {
        self.has_turn.load(Acquire)
    }

    /// Whether no other process has had the turn since this one.
    pub fn was_last_to_write(&self) -> bool {
        self.has_turn() || self.board_shows(&self.left_at)
    }

    #[inline]
    fn is_current(&self) -> bool {
        self.has_turn() || self.board_shows(&self.current_at)
    }

    #[inline]
    fn board_shows(&self, count: &AtomicU64) -> bool {
        (self.board.count()).is_ok_and(|shown| shown == count.load(Acquire))
    }

    /// Replays what it can before this process has the turn, so that no other waits for that.
    pub fn replay_ahead(&self) {
        if !self.is_current() && !self.follower.lock().must_reload {
            self.follow().ok();
        }
    }

    #[cold]
    fn follow(&self) -> Result<()> {
        let follower = &mut *self.follower.lock();
        if self.is_current() {
            return Ok(());
        }
        let quiet_at = follower.watcher.count_while_quiet(&self.board)?;
        let old = self.state.load_full();
        let newer = if follower.must_reload {
            let state = reader::load(&follower.dir, &follower.options, None)?;
            old.settled.checkpoint.cache.retire();
            Some(state)
        } else {
            reader::catch_up(&follower.dir, &follower.options, &old)?
        };
        if let Some(mut state) = newer {
            Arc::make_mut(&mut state).sequence = self.next_sequence();
            self.show(&state);
        }
        follower.must_reload = false;
        if let Some(count) = quiet_at {
            self.current_at.store(count, Release);
        }
        Ok(())
    }

    /// Keeps other threads from following while the turn changes hands.
    pub fn stop_following(&self) -> MutexGuard<'_, Follower> {
        self.follower.lock()
    }

    /// This process has moved the board's count. Snapshots that were up to date still are, and need
    /// not wait for a recovery.
    pub fn note_announcement(&self, before: u64, after: u64) {
        _ = (self.current_at).compare_exchange(before, after, Release, Relaxed);
    }

    pub fn note_turn_taken(&self, follower: &mut Follower, count: u64) {
        follower.must_reload = false;
        self.current_at.store(count, Release);
        self.has_turn.store(true, Release);
    }

    /// `release` gives the turn back, and returns the count that it leaves on the board.
    pub fn note_turn_given_back(&self, has_failed: bool, release: impl FnOnce() -> Option<u64>) {
        let mut follower = self.follower.lock();
        follower.must_reload |= has_failed;
        self.has_turn.store(false, SeqCst);
        let count = release().unwrap_or(NEVER);
        self.current_at.store(count, Release);
        self.left_at.store(count, Relaxed);
    }
}
