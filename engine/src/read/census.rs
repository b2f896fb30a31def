//! Counting keys without listing them.

use std::ops::ControlFlow;
use std::time::Duration;

use crate::options::Millis;
use crate::state::Stretch;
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
        let (mut census, mut millis_left) = (Census::default(), 0u128);
        let mut count = |keys: usize, expiry: Millis| {
            census.keys += keys as u64 * u64::from(expiry > self.now);
            if self.now < expiry && expiry < Millis::MAX {
                census.expiring += 1;
                millis_left += u128::from(expiry - self.now);
            }
        };
        let blocks = &self.state.stored.checkpoint.root.blocks;
        let mut count_stretch = |stretch: Stretch<'_>| -> Result<()> {
            match stretch {
                Stretch::Changed(record) => count(1, record.value.expiry().unwrap_or(0)),
                Stretch::Stored(index, _, records) if blocks[index].due.expiry == Millis::MAX => {
                    count(records.len(), Millis::MAX);
                }
                Stretch::Stored(index, block, records) => {
                    for record in records {
                        count(1, self.state.expiry_in(index, block, record)?);
                    }
                }
                Stretch::Lost(_, error) => return Err(error),
            }
            Ok(())
        };
        let first = Key::in_space(space, "");
        let failure = self.state.visit(&first, &first, |stretch| {
            count_stretch(stretch).map_or_else(ControlFlow::Break, ControlFlow::Continue)
        });
        let mean = millis_left.checked_div(census.expiring.into()).unwrap_or(0);
        census.mean_time_left = Duration::from_millis(mean as u64);
        failure.break_value().map_or(Ok(census), Err)
    }
}
