//! What is known of each day of an event, besides its users and rows.

use std::collections::BTreeMap;

use bitshelf::{Key, Transaction, View};

use super::keys;
use crate::Result;
use crate::calendar::{Day, Span};

pub(super) const RECORD: &str = "days:";
const FLAGS: u32 = 4;

/// An event's states are one key of values, by day. A day that was only imported as a bitmap has none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct DayState {
    /// Whether a row was stored for each of its events.
    pub is_whole: bool,
    /// Whether some of those rows are now summaries, in which a row cannot be looked up.
    pub has_summaries: bool,
    /// Whether it has events that came from no file of this database, by `track` or `merge`.
    pub has_unfiled: bool,
    /// Whether a merge has added to it.
    pub is_merged: bool,
    /// The version at which its bitmap was last known to have the users of its rows. Any other
    /// version makes a report compare the two.
    pub checked: u64,
}

fn key(event: &str) -> Key {
    keys::hidden(RECORD, event)
}

/// The number of a day among all that are supported.
pub(super) fn offset(day: Day) -> u64 {
    day.0.abs_diff(Span::SUPPORTED.first.0).into()
}

pub(super) fn day_at(offset: u64) -> Day {
    Span::SUPPORTED.first + offset as i32
}

impl DayState {
    pub fn load(view: &View, event: &str, day: Day) -> Result<DayState> {
        Ok(DayState::decode(
            view.value(key(event), offset(day))?.unwrap_or(0),
        ))
    }

    pub fn all(view: &View, event: &str) -> Result<BTreeMap<Day, DayState>> {
        let mut all = BTreeMap::new();
        view.for_each_value(key(event), |days, states| {
            let states = states.iter().copied().map(DayState::decode);
            all.extend(days.iter().copied().map(day_at).zip(states));
            Ok::<_, bitshelf::Error>(())
        })?;
        Ok(all)
    }

    pub fn save(self, tx: &mut Transaction, event: &str, day: Day) -> Result<()> {
        match self.encode() {
            0 => tx.clear_values(key(event), &[offset(day)])?,
            value => tx.set_values(key(event), &[(offset(day), value)])?,
        };
        Ok(())
    }

    pub fn delete_all(tx: &mut Transaction, event: &str) -> Result<()> {
        tx.delete(key(event))?;
        Ok(())
    }

    fn encode(self) -> i64 {
        let flags = [
            self.is_merged,
            self.has_unfiled,
            self.has_summaries,
            self.is_whole,
        ];
        (flags.into_iter()).fold(self.checked as i64, |value, flag| {
            value << 1 | i64::from(flag)
        })
    }

    fn decode(value: i64) -> DayState {
        let flag = |place: u32| value >> place & 1 == 1;
        DayState {
            is_whole: flag(0),
            has_summaries: flag(1),
            has_unfiled: flag(2),
            is_merged: flag(3),
            checked: value as u64 >> FLAGS,
        }
    }
}
