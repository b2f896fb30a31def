//! How much may pile up between checkpoints.

use crate::catalog::State;

/// Replay work at which a checkpoint begins, and at which writers wait for one.
const REPLAY_NANOS_DUE: u64 = 100_000_000;
const REPLAY_NANOS_FULL: u64 = 2_000_000_000;
/// A longer record might not fit a recycled log segment.
const MAX_RECORD_BYTES: u64 = 4_000_000;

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

    /// Whether a checkpoint should begin soon, so that no writer has to wait for one.
    pub fn is_half_full(&self, state: &State) -> bool {
        let backlog = state.backlog;
        state.changed.weight() > self.memory_bytes / 2
            || backlog.log_bytes > self.log_bytes / 2
            || backlog.replay_nanos > REPLAY_NANOS_FULL / 2
    }

    pub fn is_due(&self, state: &State) -> bool {
        self.is_half_full(state) || state.backlog.replay_nanos > REPLAY_NANOS_DUE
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
