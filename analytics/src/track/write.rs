//! Puts tracked events into a transaction.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bitshelf::{Key, KeyInfo, Transaction};

use super::details::{Additions, Tracked};
use super::{Event, User};
use crate::calendar::Day;
use crate::error::excerpt;
use crate::store::{EventRecord, Settings, keys, removal, rollup, upkeep};
use crate::time::Clock;
use crate::{Error, IdMode, Result, Time, id, identity};

/// Records that `user` did `event`, and returns whether the day's bitmap lacked them. It is
/// [`track_all`] for one event.
///
/// ```
/// use bitshelf_analytics::{Time, track};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// assert!(db.transaction(|tx| track(tx, "login", "ada@example.com", Time::Now))?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn track(tx: &mut Transaction, event: &str, user: impl AsRef<[u8]>, at: Time) -> Result<bool> {
    Ok(track_all(tx, &[User::id(&user).did(event).at(at)])?[0])
}

/// Records events in a transaction of your own, and returns for each whether it was its user's
/// first of that name that day.
///
/// A bad event is refused before anything is written. The first write to a database fixes UTC and
/// mapped ids, unless a [`Setup`](crate::Setup) came first.
///
/// ```
/// use bitshelf_analytics::{User, track_all};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// let events = [7, 8, 7].map(|id| User::id(id).did("login"));
/// assert_eq!(db.transaction(|tx| track_all(tx, &events))?, [true, true, false]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn track_all(tx: &mut Transaction, events: &[Event]) -> Result<Vec<bool>> {
    if events.is_empty() {
        return Ok(Vec::new());
    }
    let settings = Settings::load(tx)?;
    let batch = Batch::check(tx, &settings, events)?;
    let mut additions = Additions::default();
    for (&(event, day), target) in &batch.days {
        let (is_new, members) = (target.before.is_none(), &*target.members);
        additions.add(
            tx,
            events,
            Tracked {
                event,
                day,
                is_new,
                members,
            },
        )?;
    }
    settings.fix(tx)?;
    let offsets = match settings.ids {
        IdMode::Mapped => tx.allot(&batch.ids)?,
        IdMode::Direct => batch.direct_offsets,
    };
    additions.write(tx, &settings, &offsets)?;

    for (key, members) in &batch.buckets {
        settings.declare(tx, key)?;
        let offsets: Vec<u64> = members.iter().map(|&index| offsets[index]).collect();
        tx.set_many(key, &offsets)?;
    }
    let mut firsts = vec![false; events.len()];
    let mut started = Vec::new();
    for (&(event, day), target) in &batch.days {
        if target.before.is_none() {
            settings.declare(tx, &target.key)?;
            started.push(event);
        }
        let members = target.members.iter().copied();
        let writes: Vec<(u64, bool)> = members.clone().map(|i| (offsets[i], true)).collect();
        let mut added = Vec::new();
        for (index, was_set) in members.zip(set_each(tx, &target.key, &writes)?) {
            firsts[index] = !was_set;
            added.extend((!was_set).then_some(offsets[index]));
        }
        if let Some(before) = target.before
            && !added.is_empty()
        {
            if day < settings.today {
                let after = tx.info(&target.key)?.unwrap_or(before);
                rollup::add(tx, event, (day, &added), (before.version, after.version))?;
            }
            if before.expires_at.is_some() {
                removal::add(tx, event, day, &added)?;
            }
        }
    }
    // With the first event of a day, earlier blocks of days may have finished.
    started.dedup();
    if !started.is_empty() {
        upkeep::after_write(tx, &settings, &started)?;
    }
    Ok(firsts)
}

/// Sets bits, and returns what each was before. A lone bit has a quicker call of its own.
fn set_each(tx: &mut Transaction, key: &Key, writes: &[(u64, bool)]) -> Result<Vec<bool>> {
    Ok(match writes {
        [(offset, _)] => vec![!tx.set(key, *offset)?],
        _ => tx.put_many(key, writes)?,
    })
}

/// Events that have passed every check, grouped by the keys that they go into.
#[derive(Default)]
struct Batch<'a> {
    /// The user of each event.
    ids: Vec<&'a [u8]>,
    /// The same as offsets, if ids are direct.
    direct_offsets: Vec<u64>,
    days: BTreeMap<(&'a str, Day), Target>,
    /// The indices of the events in each bucket.
    buckets: BTreeMap<Key, Vec<usize>>,
}

/// One day of one event.
struct Target {
    key: Key,
    /// The key as it was, if it had users.
    before: Option<KeyInfo>,
    bucket_seconds: Option<i64>,
    /// The indices of its events in the batch.
    members: Vec<usize>,
}

impl<'a> Batch<'a> {
    fn check(tx: &Transaction, settings: &Settings, events: &'a [Event]) -> Result<Batch<'a>> {
        let mut batch = Batch::default();
        let now = Time::Now.written(settings.now);
        for (index, event) in events.iter().enumerate() {
            let name = id::name(id::trim(event.name.as_bytes()))
                .map_err(|reason| Error::Invalid(format!("the event {:?} {reason}", event.name)))?;
            batch.add_user(tx, settings.ids, id::trim(&event.user.0))?;
            let written = match event.at {
                Time::Now => now,
                at => at.written(settings.now),
            };
            batch.place(tx, settings, index, name, written)?;
        }
        for key in batch.buckets.keys() {
            if let Some(info) = tx.info(key)? {
                settings.check(key, &info)?;
            }
        }
        Ok(batch)
    }

    fn add_user(&mut self, tx: &Transaction, mode: IdMode, user: &'a [u8]) -> Result<()> {
        let checked = match mode {
            IdMode::Mapped => return identity::check(tx, user).map(|()| self.ids.push(user)),
            IdMode::Direct => id::direct(user).map(|offset| self.direct_offsets.push(offset)),
        };
        checked.map_err(|reason| Error::Invalid(format!("{:?} {reason}", excerpt(user))))
    }

    fn place(
        &mut self,
        tx: &Transaction,
        settings: &Settings,
        index: usize,
        event: &'a str,
        (date, clock): (Day, Clock),
    ) -> Result<()> {
        let day = settings.zone.day(date, clock);
        let day = day.map_err(|reason| Error::Invalid(format!("{date} {reason}")))?;
        let target = match self.days.entry((event, day)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Target::check(tx, settings, event, day)?),
        };
        target.members.push(index);
        if let Some(width) = target.bucket_seconds
            && let Some(second) = settings.zone.second(date, clock)
        {
            let key = keys::bucket(event, settings.zone.bucket(second, width));
            self.buckets.entry(key).or_default().push(index);
        }
        Ok(())
    }
}

impl Target {
    fn check(tx: &Transaction, settings: &Settings, event: &str, day: Day) -> Result<Target> {
        let key = keys::day(event, day);
        let before = tx.info(&key)?.filter(|info| info.count > 0);
        match &before {
            Some(info) => settings.check(&key, info)?,
            None => settings.check_event(tx, event)?,
        }
        let buckets = EventRecord::load(tx, event)?.policy.buckets;
        Ok(Target {
            key,
            before,
            bucket_seconds: buckets.map(|width| width.seconds()),
            members: Vec::new(),
        })
    }
}
