//! What an event keeps, and for how long.

use bitshelf::{Transaction, View};
use serde::{Deserialize, Serialize};

use super::archive::Archive;
use super::rows::Kept;
use super::{Settings, keys, record, upkeep};
use crate::calendar::Day;
use crate::{Error, Result, id};

/// What an event keeps. The default is every day, for ever, and nothing finer.
///
/// ```
/// use bitshelf_analytics::Policy;
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// let policy = Policy { keep_days: Some(90), totals: true, buckets: None };
/// db.transaction(|tx| policy.apply(tx, "login"))?;
/// assert_eq!(Policy::of(&*db.snapshot()?, "login")?, policy);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// Drops a day this many days after its end. Who was seen on dropped days is remembered, so
    /// that they never count as new again.
    pub keep_days: Option<u32>,
    /// Keeps the users of each week (from Monday) and month whose days are dropped.
    pub totals: bool,
    /// Also records events in buckets shorter than a day, from now on.
    pub buckets: Option<BucketWidth>,
}

/// The length of an event's buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BucketWidth {
    /// One hour.
    Hour,
    /// Five minutes.
    FiveMinutes,
}

impl BucketWidth {
    pub(crate) fn seconds(self) -> i64 {
        match self {
            BucketWidth::Hour => 3600,
            BucketWidth::FiveMinutes => 300,
        }
    }
}

impl Policy {
    /// The policy of an event.
    pub fn of(view: &View, event: &str) -> Result<Policy> {
        Ok(EventRecord::load(view, event)?.policy)
    }

    /// Makes this the policy of an event, and drops at once what it does not keep.
    pub fn apply(self, tx: &mut Transaction, event: &str) -> Result<()> {
        id::name(event.as_bytes())
            .map_err(|reason| Error::Invalid(format!("the event {event:?} {reason}")))?;
        let settings = Settings::load(tx)?;
        let kept = Kept::load_to_write(tx, event)?;
        let mut record = EventRecord::load(tx, event)?;
        if self.buckets != record.policy.buckets {
            // Buckets of two widths would share names.
            for (_, key, _) in keys::buckets(tx, event)? {
                tx.delete(key)?;
            }
            record.buckets_since = settings.now.as_second();
        }
        if !self.totals {
            record.archive.merge_totals(tx, event, kept.as_ref())?;
        }
        record.policy = self;
        record.save(tx, event)?;
        upkeep::tend(tx, &settings, event)
    }
}

/// An event's policy and what it has done so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct EventRecord {
    pub policy: Policy,
    /// The second at which the present bucket width was chosen.
    pub buckets_since: i64,
    /// The first day kept when days were last dropped.
    pub swept_to: Option<Day>,
    pub archive: Archive,
}

impl EventRecord {
    pub fn load(view: &View, event: &str) -> Result<EventRecord> {
        Ok(record::read_json(view, &keys::hidden(keys::POLICY, event))?.unwrap_or_default())
    }

    /// A record that says nothing is deleted, since it would keep a deleted event's name known.
    pub fn save(&self, tx: &mut Transaction, event: &str) -> Result<()> {
        let key = keys::hidden(keys::POLICY, event);
        if *self == EventRecord::default() {
            tx.delete(key)?;
            return Ok(());
        }
        record::write_json(tx, &key, self)
    }

    /// The first day that the policy keeps today.
    pub fn horizon(&self, today: Day) -> Option<Day> {
        Some(today - self.policy.keep_days?.min(1 << 20) as i32)
    }
}
