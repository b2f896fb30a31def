//! Activity within days, for events whose policy keeps buckets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bitshelf::{Expr, Key};
use jiff::{Timestamp, ZonedDateTime};

use super::selection::{Selection, check_compatible};
use super::{Reports, Users, check_limit};
use crate::calendar::{Day, Span};
use crate::store::{DayKey, keys};
use crate::time::Clock;
use crate::{BucketWidth, Error, Result};

const MOST_BUCKETS: usize = 400_000;

/// The users of one hour, or of five minutes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bucket {
    /// When it starts, in the database's zone.
    pub start: ZonedDateTime,
    /// Its distinct users.
    pub users: u64,
    /// Whether it has ended, on a day that was loaded.
    pub complete: bool,
}

struct Buckets {
    events: Arc<Selection>,
    /// The longest of the events' buckets, in seconds.
    width: i64,
    /// The keys of each event by their first second.
    keys: Vec<BTreeMap<i64, Key>>,
}

impl Reports<'_> {
    /// The users of the buckets that overlap the time from `last` ago until now.
    ///
    /// ```
    /// use std::time::Duration;
    /// use bitshelf_analytics::{BucketWidth, Policy, Reports, Time, track};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let db = bitshelf::Db::open(dir.path())?;
    /// let mut tx = db.begin()?;
    /// Policy { buckets: Some(BucketWidth::FiveMinutes), ..Policy::default() }.apply(&mut tx, "login")?;
    /// track(&mut tx, "login", "ada", Time::Now)?;
    /// let (_since, users) = Reports::new(&tx)?.recent_users("login", Duration::from_secs(3600))?;
    /// assert_eq!(users.count(&tx)?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn recent_users(&self, event: &str, last: Duration) -> Result<(ZonedDateTime, Users)> {
        let buckets = self.buckets(event)?;
        let now = self.settings().now.as_second();
        let ago = now.saturating_sub_unsigned(last.as_secs());
        let ago = ago.max(Span::SUPPORTED.first.first_second());
        let start = self.settings().zone.bucket(ago, buckets.width);
        self.check_recorded(&buckets, start, now)?;
        let users = keys::union(buckets.between(start, now + 1));
        let users = self.users(&[&buckets.events], |_| Ok(users.clone()))?;
        Ok((self.zoned(start), users))
    }

    /// The number of [`recent_users`](Self::recent_users), and the time from which they count.
    pub fn recent(&self, event: &str, last: Duration) -> Result<Bucket> {
        let (start, users) = self.recent_users(event, last)?;
        Ok(Bucket {
            start,
            users: users.count(self.view)?,
            complete: false,
        })
    }

    /// Distinct users in each hour or five minutes of the range, which by default runs from the
    /// first bucket to the last.
    pub fn active_by_bucket(&self, event: &str, by: BucketWidth) -> Result<Vec<Bucket>> {
        let (buckets, zone, width) = (self.buckets(event)?, &self.settings().zone, by.seconds());
        if width < buckets.width {
            return Err(Error::Invalid(format!("{event:?} keeps only whole hours")));
        }
        let range = self.daily_frame(&[&buckets.events])?.range;
        let end_of_range = self.midnight(range.last + 1) - 1;
        let starts = || {
            buckets
                .keys
                .iter()
                .flat_map(|keys| keys.range(..=end_of_range))
        };
        let first = self.from.map(|_| self.midnight(range.first));
        let first = first.or(starts().map(|(start, _)| *start).min());
        let last = self.to.map(|_| end_of_range);
        let last = last.or(starts().map(|(start, _)| *start).max());
        let Some(first) = first else {
            return Ok(Vec::new());
        };
        let Some(last) = last else {
            self.check_recorded(&buckets, first, end_of_range)?;
            return Ok(Vec::new());
        };
        let count = ((last - first) / width).max(0) as usize;
        check_limit("the number of buckets in a report", count, MOST_BUCKETS)?;
        self.check_recorded(&buckets, first, last)?;

        let (now, today) = (self.settings().now.as_second(), self.settings().today);
        let loaded = self.last_loaded(&[&buckets.events], range.last.min(today))?;
        let ended = now.min(self.midnight(loaded + 1));
        let mut rows = Vec::with_capacity(count + 1);
        let mut start = zone.bucket(first, width);
        while start <= last {
            self.view.check_cancelled()?;
            // A clock change of half an hour makes one bucket short.
            let end = zone.bucket(start + width, width).max(start + 60);
            rows.push(Bucket {
                start: self.zoned(start),
                users: self
                    .count_unsharded(&buckets.events, keys::union(buckets.between(start, end)))?,
                complete: end <= ended,
            });
            start = end;
        }
        Ok(rows)
    }

    fn buckets(&self, event: &str) -> Result<Buckets> {
        let events = self.select(event)?;
        check_compatible(&[&events])?;
        let (mut width, mut keys) = (0, Vec::new());
        for history in events.histories() {
            let event = history.event.clone();
            if history.narrowed.is_some() {
                let problem = format!("{event:?} keeps its properties by whole days only");
                return Err(Error::Invalid(problem));
            }
            let own = history
                .record
                .policy
                .buckets
                .ok_or(Error::NoBuckets { event })?;
            width = width.max(own.seconds());
            let found = keys::buckets(self.view, &history.event)?.into_iter();
            keys.push(found.map(|(start, key, _)| (start, key)).collect());
        }
        Ok(Buckets {
            events,
            width,
            keys,
        })
    }

    /// Refuses times whose events were dropped, or were recorded before buckets were asked for.
    fn check_recorded(&self, buckets: &Buckets, first: i64, last: i64) -> Result<()> {
        let zone = &self.settings().zone;
        let days = Span::new(zone.day_at(first), zone.day_at(last));
        for (history, keys) in buckets.events.histories().zip(&buckets.keys) {
            let since = history.record.buckets_since;
            let is_early = |day: &&DayKey| first < since && day.day <= zone.day_at(since);
            for day in history.days_in(days)?.iter().filter(is_early) {
                let of_day = keys.range(self.midnight(day.day)..self.midnight(day.day + 1));
                if self.view.count(Expr::any(of_day.map(|(_, key)| key)))? < day.info.count {
                    return Err(Error::Invalid(format!(
                        "{} has events that were recorded without their time of day; \
                         import them again or start later",
                        day.key
                    )));
                }
            }
        }
        Ok(())
    }

    fn midnight(&self, day: Day) -> i64 {
        self.settings()
            .zone
            .second(day, Clock::Local(0))
            .unwrap_or(day.first_second())
    }

    fn zoned(&self, second: i64) -> ZonedDateTime {
        let instant = Timestamp::from_second(second).unwrap_or_default();
        instant.to_zoned_datetime(self.settings().zone.rules().clone())
    }
}

impl Buckets {
    fn between(&self, start: i64, end: i64) -> Vec<Key> {
        let found = self
            .keys
            .iter()
            .flat_map(|keys| keys.range(start..end.max(start)));
        found.map(|(_, key)| key.clone()).collect()
    }
}
