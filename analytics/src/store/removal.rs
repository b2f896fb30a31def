//! Day keys that expire or are deleted, whose users must not count as new afterwards.
//!
//! Nothing runs at the moment when a key expires. So a day with an expiry has a hidden copy without
//! one, its stand-in, which reports read once the day is gone and which upkeep then drops.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use bitshelf::{Expr, Key, Space, Transaction};

use super::history::DayKey;
use super::origins::Stamp;
use super::rows::{Holding, Kept, Who};
use super::{
    DayState, History, Policy, Settings, contributions, keys, loads, record, shares, state, upkeep,
};
use crate::Result;
use crate::calendar::Day;

/// Deletes keys, and returns how many existed.
///
/// Unlike [`Transaction::delete`], it treats the oldest days of an event as a keep policy would:
/// their users are remembered, and reports do not show the days as zeros. Deleting a later day
/// takes its events back, and deleting all days of an event without a policy removes the event.
///
/// ```
/// use bitshelf_analytics::{Reports, Tracker, User, delete_keys, jiff::civil::date};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// let logins = [1, 2].map(|day| User::id("ada").did("login").at(date(2025, 1, day)));
/// Tracker::new(db.clone()).track_all(logins)?;
/// db.transaction(|tx| delete_keys(tx, &["login:2025-01-01".into()]))?;
/// assert_eq!(Reports::new(&*db.snapshot()?)?.active("login")?.len(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn delete_keys(tx: &mut Transaction, keys: &[Key]) -> Result<u64> {
    let mut deleted = 0;
    for (event, days) in days_among(tx, keys)? {
        Kept::load_to_write(tx, event)?;
        let mut history = History::load(tx, event)?;
        let stays = |day: &&DayKey| !day.has_expired() && !days.contains(&day.day);
        let oldest_kept = history.days.iter().find(stays).map(|day| day.day);
        if oldest_kept.is_none() && history.record.policy == Policy::default() {
            erase_event(tx, &mut history)?;
            continue;
        }
        // The archive cannot give up the users of a day that it has had.
        let archive = history.record.archive.clone();
        let is_old = |day: Day| oldest_kept.is_none_or(|kept| day < kept);
        history.drop_days(tx, |it| {
            is_old(it.day) || (days.contains(&it.day) && archive.holds(it.day))
        })?;
        let (dropped, taken_back): (Vec<Day>, Vec<Day>) =
            days.iter().partition(|day| history.lost.holds(**day));
        deleted += dropped.len() as u64;
        for day in &taken_back {
            deleted += u64::from(tx.info(keys::day(event, *day))?.is_none());
            tx.delete(keys::stand_in(event, *day))?;
            erase_day(tx, event, *day)?;
        }
        loads::take_out(tx, event, |day| taken_back.contains(&day))?;
    }
    Ok(deleted
        + delete_plainly(tx, keys)?
            .into_iter()
            .map(u64::from)
            .sum::<u64>())
}

/// Does what [`delete_keys`] would for each key in turn, and returns whether each existed.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.set("seats", 7)?;
/// let keys = ["stalls".into(), "seats".into(), "seats".into()];
/// let existed = db.transaction(|tx| bitshelf_analytics::delete_each(tx, &keys))?;
/// assert_eq!(existed, [false, true, false]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn delete_each(tx: &mut Transaction, keys: &[Key]) -> Result<Vec<bool>> {
    if days_among(tx, keys)?.is_empty() {
        return delete_plainly(tx, keys);
    }
    (keys.chunks(1).map(|key| Ok(delete_keys(tx, key)? > 0))).collect()
}

/// Deletes keys with what imports and merges have recorded of them, and returns whether each existed.
fn delete_plainly(tx: &mut Transaction, keys: &[Key]) -> Result<Vec<bool>> {
    const KEYS_AHEAD: usize = 32;
    // Changes are quickest in the order of their keys.
    let (mut order, mut existed) = (Vec::from_iter(0..keys.len()), vec![false; keys.len()]);
    order.sort_by_key(|index| &keys[*index]);
    for some in order.chunks(KEYS_AHEAD) {
        tx.prefetch(some[1..].iter().map(|index| &keys[*index]));
        for index in some {
            existed[*index] = tx.delete(&keys[*index])?;
        }
    }
    contributions::delete_on(tx, keys)?;
    shares::delete_of(tx, keys)?;
    Ok(existed)
}

/// Deletes every key of the main space, and all that is stored of events besides their policies.
/// Unlike [`delete_keys`], it remembers nobody. The id dictionary stays.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.set("seats", 7)?;
/// db.transaction(bitshelf_analytics::delete_all_keys)?;
/// assert_eq!(db.count("seats")?, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn delete_all_keys(tx: &mut Transaction) -> Result<()> {
    for event in BTreeSet::from_iter(keys::events(tx)?.into_iter().chain(Kept::events(tx)?)) {
        Kept::load_to_write(tx, &event)?;
        let mut history = History::load(tx, &event)?;
        erase_event(tx, &mut history)?;
    }
    keys::in_steps(tx, Space::MAIN, "*", |tx, listed| {
        let keys = Vec::from_iter(listed.into_iter().map(|(key, _)| key));
        keys.iter().try_for_each(|key| tx.delete(key).map(drop))?;
        contributions::delete_on(tx, &keys)?;
        shares::delete_of(tx, &keys)
    })?;
    let today = Settings::load(tx)?.today;
    for event in keys::events_with(tx, keys::MANIFEST)? {
        let history = History::load(tx, &event)?;
        super::rollup::refresh(tx, history, today)?;
    }
    Ok(())
}

/// Deletes all that is stored of a day besides its bitmaps.
pub fn erase_day(tx: &mut Transaction, event: &str, day: Day) -> Result<()> {
    Holding::Day(day).delete_rows(tx, event)?;
    DayState::default().save(tx, event, day)?;
    Stamp::delete_day(tx, event, day)?;
    shares::delete_of(tx, &[keys::day(event, day)])
}

/// Deletes all that is stored of an event besides its visible keys and its policy.
fn erase_event(tx: &mut Transaction, history: &mut History) -> Result<()> {
    let event = &history.event.clone();
    history.clear_archive(tx)?;
    for (_, stand_in, _) in keys::stand_ins(tx, event)? {
        tx.delete(stand_in)?;
    }
    for who in Who::BOTH {
        let glob = keys::escaped(&format!("{}:{event}:", who.noun())) + keys::DATE_GLOB;
        for listed in tx.keys(keys::HIDDEN, glob) {
            tx.delete(listed?.0)?;
        }
    }
    tx.delete(expiries_key(event))?;
    Kept::delete(tx, event)?;
    DayState::delete_all(tx, event)?;
    Stamp::delete_all(tx, event)?;
    loads::take_out(tx, event, |_| true)
}

/// Deletes the records of the events that have neither a user nor a policy left. An event's name can
/// be a user's data, such as the path of their profile page.
pub fn erase_unused_events(tx: &mut Transaction) -> Result<()> {
    let mut events = BTreeSet::from_iter(Kept::events(tx)?);
    for kind in [keys::POLICY, state::RECORD, super::origins::STAMPS] {
        events.extend(keys::events_with(tx, kind)?);
    }
    for event in events {
        let any_day = keys::escaped(&event) + ":" + keys::DATE_GLOB;
        if tx
            .keys(Space::MAIN, any_day)
            .any(|day| day.is_ok_and(|(_, info)| info.count > 0))
        {
            continue;
        }
        let mut history = History::load(tx, &event)?;
        let mut guests = history.record.archive.holdings().into_iter();
        let has_guests = guests.any(|(_, it)| {
            tx.info(it.rows(&event, Who::Guests))
                .is_ok_and(|it| it.is_some())
        });
        let is_unused =
            history.days.is_empty() && history.record.policy == Policy::default() && !has_guests;
        if is_unused && tx.min(history.archived_users())?.is_none() {
            Kept::load_to_write(tx, &event)?;
            erase_event(tx, &mut history)?;
        }
    }
    Ok(())
}

/// To be called after setting the expiry of a key, in case it is the day of an event. Its users are
/// then remembered when it expires, however soon that is. Without this call they are remembered
/// from the next [`upkeep`](crate::upkeep) or write of the event on.
pub fn note_expiry(tx: &mut Transaction, key: &Key) -> Result<()> {
    for event in days_among(tx, std::slice::from_ref(key))?.into_keys() {
        upkeep::tend(tx, &Settings::load(tx)?, event)?;
    }
    Ok(())
}

/// The days of each event among those of `keys` that exist. In a database that never tracked or
/// imported, keys are the application's own business, whatever their names.
fn days_among<'a>(tx: &Transaction, keys: &'a [Key]) -> Result<BTreeMap<&'a str, BTreeSet<Day>>> {
    let mut events: BTreeMap<&str, BTreeSet<Day>> = BTreeMap::new();
    for key in keys.iter().filter(|key| key.space() == Space::MAIN) {
        if let Some((event, day)) = keys::event_and_day(key)
            && (tx.info(key)?.is_some()
                || tx
                    .info(Holding::Day(day).rows(event, Who::Guests))?
                    .is_some())
        {
            events.entry(event).or_default().insert(day);
        }
    }
    if !events.is_empty() && !Settings::is_fixed_in(tx)? {
        events.clear();
    }
    Ok(events)
}

/// The record of when each day with a stand-in expires, which its key cannot say once it is gone.
fn expiries_key(event: &str) -> Key {
    keys::hidden("expiries:", event)
}

/// Gives each day that will expire an exact stand-in, takes it from those that no longer will, and
/// drops the days that have expired by the trusted clock.
pub(super) fn refresh_stand_ins(tx: &mut Transaction, history: &mut History) -> Result<()> {
    let key = expiries_key(&history.event);
    let known: BTreeMap<Day, SystemTime> = record::read_json(tx, &key)?.unwrap_or_default();
    let (mut expiries, mut due) = (BTreeMap::new(), Vec::new());
    for day in &mut history.days {
        if day.has_expired() {
            // Without a record, it expired no later than now.
            match known.get(&day.day).copied().unwrap_or(tx.now()) {
                expiry if expiry <= tx.trusted_now() => due.push(day.day),
                expiry => _ = expiries.insert(day.day, expiry),
            }
            continue;
        }
        expiries.extend(day.info.expires_at.map(|expiry| (day.day, expiry)));
        let stand_in = keys::stand_in(&history.event, day.day);
        let copy = tx.info(&stand_in)?;
        let is_exact = copy
            .is_some_and(|copy| copy.count == day.info.count && copy.version >= day.info.version);
        match day.info.expires_at {
            Some(_) if is_exact => {}
            Some(_) => _ = tx.store(stand_in, &day.key)?,
            None if copy.is_none() => {}
            None if tx.is_subset(&stand_in, &day.key)? => _ = tx.delete(stand_in)?,
            // The day expired, and a late event has made a new key of its name.
            None => {
                day.info.count = tx.store(&day.key, Expr::key(&day.key) | stand_in)?;
                due.push(day.day);
            }
        }
    }
    if expiries.is_empty() && !known.is_empty() {
        tx.delete(key)?;
    } else if expiries != known {
        record::write_json(tx, &key, &expiries)?;
    }
    history.drop_days(tx, |day| due.contains(&day.day))
}

/// Carries users that were just set in a day with an expiry into its stand-in.
pub fn add(tx: &mut Transaction, event: &str, day: Day, offsets: &[u64]) -> Result<()> {
    let stand_in = keys::stand_in(event, day);
    match tx.info(&stand_in)? {
        Some(_) => tx.set_many(stand_in, offsets)?,
        None => tx.store(stand_in, keys::day(event, day))?,
    };
    Ok(())
}
