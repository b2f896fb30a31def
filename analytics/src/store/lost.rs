//! The days of an event that have been dropped, and not imported again since.

use std::collections::BTreeMap;

use bitshelf::{Key, Transaction, View};

use super::archive::Archive;
use super::{keys, record};
use crate::Result;
use crate::calendar::{Day, Span};

/// The users of a day that was dropped before they were counted, as format 1 did.
const UNCOUNTED: u64 = u64::MAX;

/// Each day with the number of its users, by which the whole day is told from a late event when
/// its key comes back.
#[derive(Clone, Debug, Default)]
pub(crate) struct LostDays(BTreeMap<Day, u64>);

fn key(event: &str) -> Key {
    keys::hidden("lost:", event)
}

impl LostDays {
    pub fn load(view: &View, event: &str, archive: &Archive) -> Result<LostDays> {
        let Some(span) = archive.span() else {
            return Ok(LostDays::default());
        };
        let uncounted = || span.days().map(|day| (day, UNCOUNTED)).collect();
        let days = record::read_json(view, &key(event))?;
        Ok(LostDays(days.unwrap_or_else(uncounted)))
    }

    pub fn save(&self, tx: &mut Transaction, event: &str) -> Result<()> {
        if self.0.is_empty() {
            tx.delete(key(event))?;
            return Ok(());
        }
        record::write_json(tx, &key(event), &self.0)
    }

    pub fn last_in(&self, span: Span) -> Option<Day> {
        let mut days = self.0.range(span.first..=span.last.max(span.first));
        days.next_back().map(|(day, _)| *day)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_uncounted(&self) -> bool {
        self.0.values().any(|users| *users == UNCOUNTED)
    }

    pub fn users_on(&self, day: Day) -> Option<u64> {
        self.0.get(&day).copied()
    }

    pub fn insert(&mut self, day: Day, users: u64) {
        self.0.insert(day, users);
    }

    pub fn remove(&mut self, day: Day) {
        self.0.remove(&day);
    }
}
