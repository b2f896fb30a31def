//! Counting keys without listing them.

use std::time::Duration;

use crate::base::time::Millis;
use crate::catalog::Headcount;
use crate::{Key, Result, Space, View};

/// How many keys a space has. See [`View::census`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Census {
    /// All of them.
    pub keys: u64,
    /// Those that have an expiry.
    pub expiring: u64,
    /// The mean of the time that those have left.
    pub mean_time_left: Duration,
}

impl View {
    /// Counts the keys of `space` without decoding them.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let db = bitshelf::Db::open(&dir)?;
    /// db.set("mon", 1)?;
    /// db.set("tue", 1)?;
    /// assert_eq!(db.snapshot()?.census(bitshelf::Space::MAIN)?.keys, 2);
    /// # Ok::<(), bitshelf::Error>(())
    /// ```
    pub fn census(&self, space: Space) -> Result<Census> {
        let (checkpoint, now) = (&self.state.settled.checkpoint, self.now);
        let mut count = checkpoint.headcount(space, now)?;
        let prefix = Key::in_space(space, "");
        let mut stored_expiry = checkpoint.expiries();
        for row in self.state.changes(&prefix, &prefix) {
            count -= Headcount::of(stored_expiry(row.key)?.unwrap_or(0), now);
            count += Headcount::of(row.body.expiry().unwrap_or(0), now);
        }
        let mean = count.expiries.checked_div(count.expiring.into());
        Ok(Census {
            keys: count.keys,
            expiring: count.expiring,
            mean_time_left: Duration::from_millis(mean.map_or(0, |mean| mean as Millis - now)),
        })
    }
}
