//! The days of an event that have been dropped, and not imported again since.

use std::collections::BTreeMap;

use bitshelf::{Expr, Key, Transaction, View};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::archive::Archive;
use super::{keys, record};
use crate::Result;
use crate::calendar::{Day, Span};

/// The users of a day that was dropped before they were counted, as format 1 did.
const UNCOUNTED: u64 = u64::MAX;
/// The users of a dropped day that came with a merge, which other sources may have too.
const BEYOND_COUNTING: u64 = 1 << 62;

#[derive(Clone, Debug, Default)]
pub(crate) struct LostDays(BTreeMap<Day, LostDay>);

/// What tells the whole day from a late event, when its key comes back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum LostDay {
    /// The number of its users, which is all that older formats kept.
    Counted(u64),
    /// That number, and their [`fingerprint`] unless late events have left it in doubt.
    Fingerprinted(u64, Option<u32>),
}

/// A hash of a set of users. That of two sets that share no user is the sum of theirs.
pub(crate) fn fingerprint(view: &View, users: Expr) -> Result<u32> {
    let (mut offsets, mut sum) = (view.iter(users)?, 0u32);
    while let Some(batch) = offsets.next_batch()? {
        let hashes = batch
            .iter()
            .map(|offset| xxh3_64(&offset.to_le_bytes()) as u32);
        sum = hashes.fold(sum, u32::wrapping_add);
    }
    Ok(sum)
}

fn key(event: &str) -> Key {
    keys::hidden("lost:", event)
}

impl LostDays {
    pub fn load(view: &View, event: &str, archive: &Archive) -> Result<LostDays> {
        let Some(span) = archive.span() else {
            return Ok(LostDays::default());
        };
        let uncounted = || {
            span.days()
                .map(|day| (day, LostDay::Counted(UNCOUNTED)))
                .collect()
        };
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

    /// Its days in `span`, oldest first.
    pub fn days_in(&self, span: Span) -> impl DoubleEndedIterator<Item = Day> {
        let days = self.0.range(span.first..=span.last.max(span.first));
        days.map(|(day, _)| *day)
    }

    pub fn last_in(&self, span: Span) -> Option<Day> {
        self.days_in(span).next_back()
    }

    pub fn holds(&self, day: Day) -> bool {
        self.0.contains_key(&day)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_uncounted(&self) -> bool {
        self.0
            .values()
            .any(|day| *day == LostDay::Counted(UNCOUNTED))
    }

    /// The number of a day's users, and their fingerprint if that is known.
    pub fn users_on(&self, day: Day) -> Option<(u64, Option<u32>)> {
        self.0.get(&day).map(|lost| match *lost {
            LostDay::Counted(users) => (users, None),
            LostDay::Fingerprinted(users, fingerprint) => (users, fingerprint),
        })
    }

    pub(super) fn get(&self, day: Day) -> Option<LostDay> {
        self.0.get(&day).copied()
    }

    pub(super) fn insert(&mut self, day: Day, lost: LostDay) {
        self.0.insert(day, lost);
    }

    /// Adds a day of whose users nothing is known.
    pub fn insert_unknown(&mut self, day: Day) {
        self.insert(day, LostDay::Fingerprinted(BEYOND_COUNTING, None));
    }

    pub fn remove(&mut self, day: Day) {
        self.0.remove(&day);
    }
}
