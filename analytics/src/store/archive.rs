//! What remains of dropped days: one bitmap of everyone seen on them, or week and month totals.

use std::collections::BTreeMap;

use bitshelf::{Key, Transaction};
use serde::{Deserialize, Serialize};

use super::keys;
use crate::Result;
use crate::calendar::{Day, Period, Span};

const TOTALS: [Period; 2] = [Period::Month, Period::WEEK];

/// Each span runs from the first to the last day that went into its kind of bitmap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Archive {
    pub merged: Option<Span>,
    pub totals: Option<Span>,
    pub uses_ids: bool,
}

fn merged_key(event: &str) -> Key {
    keys::hidden("dropped:all:", event)
}

fn total(event: &str, period: Period, day: Day) -> (Span, Key) {
    let span = period.around(day, Span::SUPPORTED);
    let name = format!("{}:{}:{event}", period.noun(), span.first);
    (span, keys::hidden("dropped:", name))
}

fn widen(span: &mut Option<Span>, by: Span) {
    *span = Some(span.map_or(by, |span| span.hull(by)));
}

fn merge_into(tx: &mut Transaction, into: Key, mut sources: Vec<Key>) -> Result<()> {
    sources.push(into.clone());
    tx.store(into, keys::union(sources))?;
    Ok(())
}

impl Archive {
    pub fn span(&self) -> Option<Span> {
        self.merged
            .into_iter()
            .chain(self.totals)
            .reduce(Span::hull)
    }

    /// Moves the users of day keys into the archive. The caller deletes the keys.
    pub fn absorb<'a>(
        &mut self,
        tx: &mut Transaction,
        event: &str,
        days: impl Iterator<Item = (Day, &'a Key)>,
        totals: bool,
    ) -> Result<()> {
        let mut sources: BTreeMap<Key, Vec<Key>> = BTreeMap::new();
        for (day, key) in days {
            let mut add = |into| sources.entry(into).or_default().push(key.clone());
            if totals {
                widen(&mut self.totals, Span::day(day));
                for period in TOTALS {
                    add(total(event, period, day).1);
                }
            } else {
                widen(&mut self.merged, Span::day(day));
                add(merged_key(event));
            }
        }
        sources
            .into_iter()
            .try_for_each(|(into, keys)| merge_into(tx, into, keys))
    }

    /// Every bitmap that it may have.
    pub fn keys(&self, event: &str) -> Vec<Key> {
        let mut keys = Vec::from_iter(self.merged.map(|_| merged_key(event)));
        let Some(span) = self.totals else {
            return keys;
        };
        for period in TOTALS {
            let mut day = span.first;
            while day <= span.last {
                let (whole, key) = total(event, period, day);
                keys.push(key);
                day = whole.last + 1;
            }
        }
        keys
    }

    /// Gives up the week and month totals, remembering only who was in them.
    pub fn merge_totals(&mut self, tx: &mut Transaction, event: &str) -> Result<()> {
        let all = self.keys(event);
        let Some(span) = self.totals.take() else {
            return Ok(());
        };
        let merged = merged_key(event);
        tx.store(&merged, keys::union(all.clone()))?;
        for key in all.into_iter().filter(|key| *key != merged) {
            tx.delete(key)?;
        }
        widen(&mut self.merged, span);
        Ok(())
    }

    /// Bitmaps that hold exactly the users of the dropped days in `wanted`, if there are such.
    pub fn cover(&self, event: &str, wanted: Span) -> Option<Vec<Key>> {
        let mut cover = Vec::new();
        if let Some(merged) = self.merged.filter(|span| span.overlap(wanted).is_some()) {
            cover.push(wanted.contains(merged).then(|| merged_key(event))?);
        }
        let Some(totals) = self.totals else {
            return Some(cover);
        };
        let mut rest = totals.overlap(wanted);
        while let Some(Span { first, last }) = rest {
            let fitting = TOTALS.into_iter().filter_map(|period| {
                let (span, key) = total(event, period, first);
                let held = span.overlap(totals)?;
                wanted.contains(held).then_some((held.last, key))
            });
            let (reach, key) = fitting.max()?;
            cover.push(key);
            rest = (reach < last).then(|| Span::new(reach + 1, last));
        }
        Some(cover)
    }
}
