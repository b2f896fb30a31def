//! A few bytes of each of some ascending keys, side by side. A search among these touches a few
//! cache lines at once, where comparing the keys would wait for two at each step.

use std::ops::Range;

use smallvec::SmallVec;

use crate::page::prefetch;
use crate::sorted::gallop;

#[derive(Debug, Default)]
pub struct Hints {
    /// What all keys start with.
    shared: SmallVec<[u8; 24]>,
    /// Each key's next bytes.
    hints: Vec<u64>,
}

impl Hints {
    pub fn new<'a>(len: usize, key: impl Fn(usize) -> &'a [u8]) -> Self {
        let Some(last) = len.checked_sub(1) else {
            return Self::default();
        };
        let pairs = key(0).iter().zip(key(last));
        let shared = pairs.take_while(|(first, last)| first == last).count();
        Self {
            shared: SmallVec::from_slice(&key(0)[..shared]),
            hints: (0..len).map(|index| hint(key(index), shared)).collect(),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.hints) + self.shared.len()
    }

    /// The indices that it cannot tell from `key`. The keys before them are lower, and those after
    /// them higher.
    #[inline]
    pub fn alike(&self, key: &[u8]) -> Range<usize> {
        const PER_LINE: usize = 8;
        if !key.starts_with(&self.shared) {
            return 0..self.hints.len();
        }
        for hint in self
            .hints
            .iter()
            .step_by(PER_LINE.max(self.hints.len() / 16))
        {
            prefetch(hint);
        }
        let hint = hint(key, self.shared.len());
        let start = self.hints.partition_point(|other| *other < hint);
        start..start + gallop(&self.hints[start..], |other| *other == hint)
    }
}

#[inline]
fn hint(key: &[u8], shared: usize) -> u64 {
    let byte = |at: usize| key.get(shared + at).copied().unwrap_or(0);
    u64::from_be_bytes(std::array::from_fn(byte))
}
