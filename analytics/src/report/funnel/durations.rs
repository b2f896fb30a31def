//! How long users took, in a form that adds up over threads, shards and machines.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// How many users needed each number of whole seconds. Those of different users add up with `+=`,
/// which a median does not. See [`ExactStep`](crate::ExactStep).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Durations(Vec<(u64, u64)>);

impl Durations {
    /// From each user's seconds, which it sorts.
    pub(super) fn of(seconds: &mut [u64]) -> Durations {
        seconds.sort_unstable();
        let same = seconds.chunk_by(u64::eq);
        Durations(same.map(|same| (same[0], same.len() as u64)).collect())
    }

    /// Of users who needed no time.
    pub(super) fn instant(users: u64) -> Durations {
        Durations(Vec::from_iter((users > 0).then_some((0, users))))
    }

    /// Each number of seconds that someone needed, in order, and how many users did.
    pub fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().copied()
    }

    /// The middle user's seconds, or the mean of the two in the middle, if there are users.
    pub fn median_seconds(&self) -> Option<f64> {
        let users: u64 = self.iter().map(|(_, users)| users).sum();
        let seconds_of = |rank: u64| {
            let mut passed = 0;
            let found = self.iter().find(|(_, users)| {
                passed += users;
                passed > rank
            });
            found.map(|(seconds, _)| seconds as f64)
        };
        Some(seconds_of(users.checked_sub(1)? / 2)?.midpoint(seconds_of(users / 2)?))
    }
}

impl AddAssign<&Durations> for Durations {
    fn add_assign(&mut self, other: &Durations) {
        let (a, b) = (&self.0, &other.0);
        let (mut sum, mut i, mut j) = (Vec::with_capacity(a.len() + b.len()), 0, 0);
        while let (Some(own), Some(other)) = (a.get(i), b.get(j)) {
            let (takes_own, takes_other) = (own.0 <= other.0, other.0 <= own.0);
            let users = own.1 * u64::from(takes_own) + other.1 * u64::from(takes_other);
            sum.push((own.0.min(other.0), users));
            (i, j) = (i + usize::from(takes_own), j + usize::from(takes_other));
        }
        sum.extend(a[i..].iter().chain(&b[j..]));
        self.0 = sum;
    }
}
