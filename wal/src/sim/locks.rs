//! Advisory locks. They belong to a handle, so handles stand for processes.

use std::ops::RangeInclusive;

use super::directory::NodeId;
use super::volume::HandleId;
use crate::Lock;

#[derive(Clone)]
pub struct Claim {
    pub handle: HandleId,
    pub node: NodeId,
    /// `None` is the lock on the whole file, which has nothing to do with those on bytes.
    pub bytes: Option<RangeInclusive<u64>>,
    pub lock: Lock,
}

#[derive(Clone, Default)]
pub struct Locks(Vec<Claim>);

impl Locks {
    pub fn prevent(&self, claim: &Claim) -> bool {
        self.0.iter().any(|held| {
            let overlaps = match (&held.bytes, &claim.bytes) {
                (Some(a), Some(b)) => a.start() <= b.end() && b.start() <= a.end(),
                (a, b) => a == b,
            };
            let excludes = held.lock == Lock::Exclusive || claim.lock == Lock::Exclusive;
            held.node == claim.node && held.handle != claim.handle && overlaps && excludes
        })
    }

    pub fn take(&mut self, claim: Claim) -> bool {
        let is_free = !self.prevent(&claim);
        if is_free {
            self.release(claim.handle, |held| held.bytes == claim.bytes);
            self.0.push(claim);
        }
        is_free
    }

    pub fn release(&mut self, handle: HandleId, which: impl Fn(&Claim) -> bool) {
        self.0.retain(|held| held.handle != handle || !which(held));
    }
}
