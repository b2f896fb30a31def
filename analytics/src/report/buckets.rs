//! Activity within days, for events whose policy keeps buckets.

use std::collections::BTreeMap;
use std::time::Duration;

use bitshelf::Key;
use jiff::{Timestamp, ZonedDateTime};

use super::{Reports, Users};
use crate::calendar::{Day, Span};
use crate::store::{History, keys};
use crate::time::Clock;
use crate::{BucketWidth, Error, Result};

const MOST_BUCKETS: i64 = 2_000_000;

/// The users of one hour, or of five minutes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bucket {
    /// When it starts, in the database's zone.
    pub start: ZonedDateTime,
    /// Its distinct users.
    pub users: u64,
}

struct Buckets {
    history: History,
    width: i64,
    keys: BTreeMap<i64, Key>,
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
        let now = self.settings.now.as_second();
        let ago = now.saturating_sub_unsigned(last.as_secs());
        let ago = ago.max(Span::SUPPORTED.first.first_second());
        let start = self.settings.zone.bucket(ago, buckets.width);
        self.check_recorded(&buckets, start, now)?;
        let users = keys::union(buckets.between(start, now + 1));
        Ok((self.zoned(start), self.users(&buckets.history, users)))
    }

    /// The number of [`recent_users`](Self::recent_users), and the time from which they count.
    pub fn recent(&self, event: &str, last: Duration) -> Result<Bucket> {
        let (start, users) = self.recent_users(event, last)?;
        Ok(Bucket {
            start,
            users: users.count(self.view)?,
        })
    }

    /// Distinct users in each hour or five minutes of the range, which by default runs from the
    /// first bucket to the last.
    pub fn active_by_bucket(&self, event: &str, by: BucketWidth) -> Result<Vec<Bucket>> {
        let (buckets, zone, width) = (self.buckets(event)?, &self.settings.zone, by.seconds());
        if width < buckets.width {
            return Err(Error::Invalid(format!("{event:?} keeps only whole hours")));
        }
        let range = self.daily_range(&[&buckets.history])?;
        let first = self.from.map(|_| self.midnight(range.first));
        let last = self.to.map(|_| self.midnight(range.last + 1) - 1);
        let first = first.or(buckets.keys.keys().next().copied());
        let last = last.or(buckets.keys.keys().next_back().copied());
        let (Some(first), Some(last)) = (first, last) else {
            return Ok(Vec::new());
        };
        if (last - first) / width > MOST_BUCKETS {
            let problem = format!("the range has more than {MOST_BUCKETS} buckets; narrow it");
            return Err(Error::Invalid(problem));
        }
        self.check_recorded(&buckets, first, last)?;

        let mut rows = Vec::new();
        let mut start = zone.bucket(first, width);
        while start <= last {
            // A clock change of half an hour makes one bucket short.
            let end = zone.bucket(start + width, width).max(start + 60);
            let users = self
                .view
                .count(self.narrow(keys::union(buckets.between(start, end))))?;
            rows.push(Bucket {
                start: self.zoned(start),
                users,
            });
            start = end;
        }
        Ok(rows)
    }

    fn buckets(&self, event: &str) -> Result<Buckets> {
        let history = self.history(event)?;
        let Some(width) = history.record.policy.buckets.map(BucketWidth::seconds) else {
            let event = event.to_owned();
            return Err(Error::NoBuckets { event });
        };
        let keys = keys::buckets(self.view, event)?.into_iter();
        let keys = keys.map(|(start, key, _)| (start, key)).collect();
        Ok(Buckets {
            history,
            width,
            keys,
        })
    }

    /// Refuses times whose events were dropped, or were recorded before buckets were asked for.
    fn check_recorded(&self, buckets: &Buckets, first: i64, last: i64) -> Result<()> {
        let (history, zone) = (&buckets.history, &self.settings.zone);
        let days = history.days_in(Span::new(zone.day_at(first), zone.day_at(last)))?;
        let since = history.record.buckets_since;
        for day in days
            .iter()
            .filter(|day| first < since && day.day <= zone.day_at(since))
        {
            let of_day = buckets.between(self.midnight(day.day), self.midnight(day.day + 1));
            if self.view.count(keys::union(of_day))? < day.info.count {
                return Err(Error::Invalid(format!(
                    "{} has events that were recorded without their time of day; \
                     import them again or start later",
                    day.key
                )));
            }
        }
        Ok(())
    }

    fn midnight(&self, day: Day) -> i64 {
        self.settings
            .zone
            .second(day, Clock::Local(0))
            .unwrap_or(day.first_second())
    }

    fn zoned(&self, second: i64) -> ZonedDateTime {
        let instant = Timestamp::from_second(second).unwrap_or_default();
        instant.to_zoned_datetime(self.settings.zone.rules().clone())
    }
}

impl Buckets {
    fn between(&self, start: i64, end: i64) -> Vec<Key> {
        self.keys
            .range(start..end.max(start))
            .map(|(_, key)| key.clone())
            .collect()
    }
}
