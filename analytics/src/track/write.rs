//! Puts tracked events into a transaction.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bitshelf::{Key, Transaction};

use super::{Event, User, cells};
use crate::calendar::Day;
use crate::error::excerpt;
use crate::store::rows::{NO_TIME, amount};
use crate::store::{Settings, keys, upkeep};
use crate::time::{Clock, MICROS_PER_SECOND};
use crate::write::EventWriter;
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
    let mut batch = Batch::check(tx, &settings, events)?;
    let mut rows = Vec::with_capacity(batch.days.len());
    for ((name, _), target) in &mut batch.days {
        let members = || Vec::from_iter(target.members.iter().map(|index| &events[*index]));
        let (kept, times) = (
            batch.events[name].kept.as_ref(),
            std::mem::take(&mut target.times),
        );
        rows.push(
            kept.map(|kept| cells::rows(kept, &members(), times))
                .transpose()?,
        );
    }

    // From here on nothing is refused.
    settings.fix(tx)?;
    let offsets = match settings.ids {
        IdMode::Mapped => tx.allot(&batch.ids)?,
        IdMode::Direct => batch.direct_offsets,
    };
    let users_of = |members: &[usize]| Vec::from_iter(members.iter().map(|index| offsets[*index]));
    (batch.events.values_mut()).try_for_each(|event| event.save(tx))?;
    for (name, places) in batch.places {
        amount::note_places(tx, name, places)?;
    }
    for (key, members) in &batch.buckets {
        settings.declare(tx, key)?;
        tx.set_many(key, &users_of(members))?;
    }
    let (mut firsts, mut started) = (vec![false; events.len()], Vec::new());
    for ((&(name, day), target), mut rows) in batch.days.iter().zip(rows) {
        let (mut writer, users) = (batch.events[name].day(tx, day)?, users_of(&target.members));
        started.extend(writer.had_no_users().then_some(name));
        rows.iter_mut()
            .for_each(|rows| rows.offsets.clone_from(&users));
        for (index, is_first) in
            target
                .members
                .iter()
                .zip(writer.track(tx, &users, rows.as_ref())?)
        {
            firsts[*index] = is_first;
        }
        writer.close(tx)?;
    }
    // With the first event of a day, earlier blocks of days may have finished.
    started.dedup();
    if !started.is_empty() {
        upkeep::after_write(tx, &settings, &started)?;
    }
    Ok(firsts)
}

/// Events that have passed every check, grouped by the keys that they go into.
#[derive(Default)]
struct Batch<'a> {
    /// The user of each event.
    ids: Vec<&'a [u8]>,
    /// The same as offsets, if ids are direct.
    direct_offsets: Vec<u64>,
    events: BTreeMap<&'a str, EventWriter<'a>>,
    days: BTreeMap<(&'a str, Day), Target>,
    /// The indices of the events in each bucket.
    buckets: BTreeMap<Key, Vec<usize>>,
    /// The most decimal places of the amounts of each name.
    places: BTreeMap<&'a str, u8>,
}

/// One day of one event.
#[derive(Default)]
struct Target {
    /// The indices of its events in the batch, and their times.
    members: Vec<usize>,
    times: Vec<i64>,
}

impl<'a> Batch<'a> {
    fn check(
        tx: &mut Transaction,
        settings: &'a Settings,
        events: &'a [Event],
    ) -> Result<Batch<'a>> {
        let mut batch = Batch::default();
        let now = Time::Now.written(settings.now);
        for (index, event) in events.iter().enumerate() {
            let name = id::name(id::trim(event.name.as_bytes()))
                .map_err(|reason| Error::Invalid(format!("the event {:?} {reason}", event.name)))?;
            batch.add_user(tx, settings.ids, id::trim(&event.user.0))?;
            let writer = match batch.events.entry(name) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(EventWriter::open(tx, settings, name)?),
            };
            event.widen(writer)?;
            for (name, places) in event.places() {
                let most = batch.places.entry(name).or_default();
                *most = places.max(*most);
            }
            let written = match event.at {
                Time::Now => now,
                at => at.written(settings.now),
            };
            batch.place(tx, (index, name), written, event.at.fraction(settings.now))?;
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

    /// Puts an event into its day and its bucket. `fraction` is the microseconds past its second.
    fn place(
        &mut self,
        tx: &Transaction,
        (index, name): (usize, &'a str),
        (date, clock): (Day, Clock),
        fraction: i64,
    ) -> Result<()> {
        let EventWriter {
            settings, record, ..
        } = &self.events[name];
        let day = settings.zone.day(date, clock);
        let day = day.map_err(|reason| Error::Invalid(format!("{date} {reason}")))?;
        let target = match self.days.entry((name, day)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let key = keys::day(name, day);
                match tx.info(&key)?.filter(|info| info.count > 0) {
                    Some(info) => settings.check(&key, &info)?,
                    None => settings.check_event(tx, name)?,
                }
                new.insert(Target::default())
            }
        };
        let second = settings.zone.second(date, clock);
        target.members.push(index);
        target
            .times
            .push(second.map_or(NO_TIME, |second| second * MICROS_PER_SECOND + fraction));
        if let Some((width, second)) = record.policy.buckets.zip(second) {
            let key = keys::bucket(name, settings.zone.bucket(second, width.seconds()));
            self.buckets.entry(key).or_default().push(index);
        }
        Ok(())
    }
}
