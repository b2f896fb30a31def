//! How much may pile up between checkpoints.

use crate::base::time::Millis;
use crate::catalog::State;

/// Replay work at which a checkpoint begins, and at which writers wait for one.
const REPLAY_NANOS_DUE: u64 = 100_000_000;
const REPLAY_NANOS_FULL: u64 = 2_000_000_000;
/// Less replay work than this, and fewer bytes to read or hold, are never worth a checkpoint.
const REPLAY_NANOS_SLOW: u64 = 5_000_000;
const SLOW_BYTES: u64 = 1 << 20;
/// Nor is freeing less disk than this.
const WORTH_FREEING_BYTES: u64 = 1 << 20;
/// A longer record might not fit a recycled log segment.
const MAX_RECORD_BYTES: u64 = 4_000_000;

/// When the changes of a state should be written. It goes by what they would cost to replay and to
/// hold, never by their age: a checkpoint writes hundreds of times as much as a small commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    Never,
    /// Once writes have paused, at this time or later.
    InPause(Millis),
    /// Once the background has rested after the last checkpoint.
    Soon,
    /// Now, so that no writer has to wait for a checkpoint.
    Now,
}

#[derive(Clone, Copy)]
pub struct Limits {
    budget: u64,
    /// Frozen changes, newer ones and a transaction may each take this much at once.
    pub memory_bytes: u64,
    log_bytes: u64,
    /// A larger transaction commits by a checkpoint, and skips the log.
    pub record_bytes: u64,
}

impl Limits {
    pub fn new(budget: u64) -> Self {
        let log_bytes = (budget / 8).clamp(1 << 20, 32 << 20);
        Self {
            budget,
            memory_bytes: (budget / 4).max(16 << 10),
            log_bytes,
            record_bytes: (log_bytes / 2).min(MAX_RECORD_BYTES),
        }
    }

    #[inline]
    pub fn urgency(&self, state: &State) -> Urgency {
        let (backlog, weight) = (&state.backlog, state.changed.weight());
        if weight > self.memory_bytes / 2
            || backlog.log_bytes > self.log_bytes / 2
            || backlog.replay_nanos > REPLAY_NANOS_FULL / 2
        {
            Urgency::Now
        } else if backlog.replay_nanos > REPLAY_NANOS_DUE {
            Urgency::Soon
        } else if backlog.replay_nanos > REPLAY_NANOS_SLOW
            || weight.max(backlog.log_bytes) > SLOW_BYTES
        {
            Urgency::InPause(0)
        } else if backlog.released_bytes > WORTH_FREEING_BYTES {
            (backlog.released_from).map_or(Urgency::Never, Urgency::InPause)
        } else {
            Urgency::Never
        }
    }

    /// The unwritten bytes at which a transaction that begins on `state` stages them.
    pub fn ceiling(&self, state: &State) -> u64 {
        (state.unwritten_bytes() + self.memory_bytes).max(self.budget / 4 * 3)
    }

    /// Whether a transaction has to wait for a checkpoint before it begins.
    pub fn is_full(&self, state: &State) -> bool {
        let backlog = state.backlog;
        state.changed.weight() > self.memory_bytes
            || state.unwritten_bytes() > 2 * self.memory_bytes
            || backlog.log_bytes > self.log_bytes
            || backlog.replay_nanos > REPLAY_NANOS_FULL
    }
}
