//! Everything stored about one event, and the fewest bitmaps that answer for a range of its days.

use bitshelf::{Expr, Key, KeyInfo, View};

use super::manifest::{Manifest, within};
use super::{EventRecord, keys};
use crate::calendar::{Day, Span};
use crate::{Error, Result};

pub(crate) struct DayKey {
    pub day: Day,
    pub key: Key,
    pub info: KeyInfo,
}

pub(crate) struct History {
    pub event: String,
    /// The days with users, oldest first.
    pub days: Vec<DayKey>,
    pub record: EventRecord,
    /// The roll-ups that are exact in this view.
    pub(super) rollups: Vec<Span>,
}

impl History {
    /// Reads an event, or else a key pattern such as `login:%Y%m%d`.
    pub fn load(view: &View, event: &str) -> Result<History> {
        let mut found = keys::days(view, event)?;
        if found.is_empty() && event.contains('%') {
            found = keys::days_of_pattern(view, event)?;
        }
        let days = found
            .into_iter()
            .map(|(day, key, info)| DayKey { day, key, info });
        let days: Vec<DayKey> = days.filter(|day| day.info.count > 0).collect();
        let manifest = Manifest::load(view, event)?;
        let stored = manifest.exact(&days).filter(|union| union.stored);
        Ok(History {
            event: event.to_owned(),
            record: EventRecord::load(view, event)?,
            rollups: stored.map(|union| union.span).collect(),
            days,
        })
    }

    /// From the first to the last day with users, dropped days included.
    pub fn span(&self) -> Option<Span> {
        let kept = self.days.first().zip(self.days.last());
        let kept = kept.map(|(first, last)| Span::new(first.day, last.day));
        kept.into_iter()
            .chain(self.record.archive.span())
            .reduce(Span::hull)
    }

    pub fn uses_ids(&self) -> bool {
        self.record.archive.uses_ids || self.days.iter().any(|day| day.info.uses_ids)
    }

    /// The day keys in `span`, or an error if some of its days were dropped.
    pub fn days_in(&self, span: Span) -> Result<&[DayKey]> {
        match self
            .record
            .archive
            .span()
            .and_then(|dropped| dropped.overlap(span))
        {
            Some(_) => Err(self.dropped()),
            None => Ok(within(&self.days, span, |day| day.day)),
        }
    }

    /// Everyone who did the event in `span`.
    pub fn users(&self, span: Span) -> Result<Expr> {
        Ok(keys::union(self.cover(span)?))
    }

    /// Bitmaps whose union is exactly the users of `span`.
    pub fn cover(&self, span: Span) -> Result<Vec<Key>> {
        let archived = self.record.archive.cover(&self.event, span);
        let mut cover = archived.ok_or_else(|| self.dropped())?;
        cover.extend(self.cover_kept(span));
        Ok(cover)
    }

    /// A union may count a day twice, so the roll-up that reaches furthest is always a best choice.
    pub(super) fn cover_kept(&self, span: Span) -> Vec<Key> {
        let mut cover = Vec::new();
        let mut days = within(&self.days, span, |day| day.day);
        while let [next, rest @ ..] = days {
            let fitting = self.rollups.iter().copied();
            let fitting = fitting.filter(|rollup| rollup.holds(next.day) && span.contains(*rollup));
            match fitting.max_by_key(|rollup| rollup.last) {
                Some(rollup) if rollup.last > next.day => {
                    cover.push(keys::rollup(&self.event, rollup));
                    days = &days[days.partition_point(|day| day.day <= rollup.last)..];
                }
                _ => {
                    cover.push(next.key.clone());
                    days = rest;
                }
            }
        }
        cover
    }

    pub fn dropped(&self) -> Error {
        let archive = &self.record.archive;
        Error::Dropped {
            event: self.event.clone(),
            last: archive.span().unwrap_or(Span::SUPPORTED).last.date(),
            totals: archive.totals.is_some(),
        }
    }
}
