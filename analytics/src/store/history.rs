//! Everything stored about one event, and the fewest bitmaps that answer for a range of its days.

use std::sync::Arc;

use bitshelf::{Expr, Key, KeyInfo, PerUser, Space, View};

use super::lost::LostDays;
use super::manifest::{Manifest, within};
use super::rows::Narrowed;
use super::{EventRecord, keys};
use crate::calendar::{Day, Span};
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct DayKey {
    pub day: Day,
    pub key: Key,
    pub info: KeyInfo,
}

impl DayKey {
    /// Whether the day's own key has expired, and this is its stand-in.
    pub(super) fn has_expired(&self) -> bool {
        self.key.space() != Space::MAIN
    }
}

#[derive(Clone)]
pub(crate) struct History {
    pub event: String,
    /// The days with users or guests, oldest first.
    pub days: Vec<DayKey>,
    pub record: EventRecord,
    pub lost: LostDays,
    /// The roll-ups that are exact in this view.
    pub(super) rollups: Vec<Span>,
    /// Set if it holds only the rows that pass a filter. Its days may then have no such row.
    pub narrowed: Option<Arc<Narrowed>>,
}

impl History {
    /// Reads an event, or else a key pattern such as `login:%Y%m%d`.
    pub fn load(view: &View, event: &str) -> Result<History> {
        let mut found = keys::days(view, event)?;
        found.extend(keys::stand_ins(view, event)?);
        if found.is_empty() && event.contains('%') {
            found = keys::days_of_pattern(view, event)?;
        }
        let mut history = History::of_days(view, event, found)?;
        for (day, _, mut info) in keys::guest_days(view, event)? {
            if let Err(place) = history.days.binary_search_by_key(&day, |it| it.day) {
                // It stands for an empty bitmap of this database's users.
                (info.count, info.per_user) = (0, Some(PerUser::bit(view.id_mode()?)));
                let key = keys::day(event, day);
                history.days.insert(place, DayKey { day, key, info });
            }
        }
        Ok(history)
    }

    /// The history of an event whose keys have been found. Of two keys for a day, the first counts.
    pub fn of_days(view: &View, event: &str, found: Vec<(Day, Key, KeyInfo)>) -> Result<History> {
        let days = found.into_iter();
        let mut days: Vec<DayKey> = days
            .map(|(day, key, info)| DayKey { day, key, info })
            .collect();
        days.sort_by_key(|day| day.day);
        days.dedup_by_key(|day| day.day);
        days.retain(|day| day.info.count > 0);
        days.shrink_to_fit();
        let (manifest, record) = (
            Manifest::load(view, event)?,
            EventRecord::load(view, event)?,
        );
        let stored = manifest.exact(&days).filter(|union| union.stored);
        Ok(History {
            event: event.to_owned(),
            lost: LostDays::load(view, event, &record.archive)?,
            rollups: stored.map(|union| union.span).collect(),
            narrowed: None,
            record,
            days,
        })
    }

    /// The same days, with only some of their rows.
    pub fn narrowed_to(&self, rows: Narrowed) -> History {
        let narrowed = Some(Arc::new(rows));
        History {
            narrowed,
            ..self.clone()
        }
    }

    /// Its days, without those that have only guests.
    pub fn days_with_users(&self) -> impl Iterator<Item = &DayKey> {
        self.days.iter().filter(|day| day.info.count > 0)
    }

    /// Whether the event has never had rows on `day`.
    pub fn lacks(&self, day: Day) -> bool {
        self.kept_in(Span::day(day)).is_empty() && !self.lost.holds(day)
    }

    /// Whether the event has data, or a policy that awaits some.
    pub fn exists(&self) -> bool {
        !self.days.is_empty() || self.record != EventRecord::default()
    }

    /// From the first to the last day with users, dropped days included.
    pub fn span(&self) -> Option<Span> {
        let kept = self.days.first().zip(self.days.last());
        let kept = kept.map(|(first, last)| Span::new(first.day, last.day));
        kept.into_iter()
            .chain(self.record.archive.span())
            .reduce(Span::hull)
    }

    pub fn is_mapped(&self) -> bool {
        self.record.archive.is_mapped || self.days.iter().any(|day| day.info.is_mapped())
    }

    /// Whether some of its days hold mapped ids and others do not, so that they cannot be merged.
    pub fn is_mixed(&self) -> bool {
        let archive = &self.record.archive;
        let days = self.days_with_users().map(|day| day.info.is_mapped());
        let mut kinds = days.chain(archive.span().map(|_| archive.is_mapped));
        self.is_mapped() && kinds.any(|is_mapped| !is_mapped)
    }

    /// The day keys in `span`, or an error if some of its days were dropped.
    pub fn days_in(&self, span: Span) -> Result<&[DayKey]> {
        match self.lost.last_in(span) {
            Some(_) => Err(self.dropped()),
            None => Ok(self.kept_in(span)),
        }
    }

    /// The day keys in `span`, whatever has been dropped.
    pub fn kept_in(&self, span: Span) -> &[DayKey] {
        within(&self.days, span, |day| day.day)
    }

    /// The users of each day in `span`, oldest first, or an error if some of its days were dropped.
    pub fn users_by_day(&self, span: Span) -> Result<Vec<(Day, Expr)>> {
        let days = self.days_in(span)?.iter();
        Ok(match &self.narrowed {
            Some(rows) => days.map(|it| it.day).zip(rows.cover(self, span)?).collect(),
            None => days.map(|it| (it.day, (&it.key).into())).collect(),
        })
    }

    /// Sets whose union is exactly the users of `span`.
    pub fn cover(&self, span: Span) -> Result<Vec<Expr>> {
        match &self.narrowed {
            Some(rows) => rows.cover(self, span),
            None => self.unnarrowed_cover(span),
        }
    }

    /// Like [`cover`](Self::cover), for all of the event's rows.
    pub fn unnarrowed_cover(&self, span: Span) -> Result<Vec<Expr>> {
        let mut cover = self.cover_kept(span);
        if self.lost.last_in(span).is_some() {
            let archived = self
                .record
                .archive
                .cover(span)
                .ok_or_else(|| self.dropped())?;
            cover.extend(archived.iter().map(|holding| holding.bitmap(&self.event)));
        }
        Ok(cover.into_iter().map(Expr::key).collect())
    }

    /// A union may count a day twice, so the roll-up that reaches furthest is always a best choice.
    pub(super) fn cover_kept(&self, span: Span) -> Vec<Key> {
        let mut cover = Vec::new();
        let mut days = self.kept_in(span);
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
