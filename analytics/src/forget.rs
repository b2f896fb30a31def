//! Erases users, whichever way their ids become offsets.

use std::collections::BTreeSet;

use bitshelf::{Forgotten, IdMode, Key, KeyInfo, KeyKind, PerUser, Space, Transaction, View};
use jiff::Timestamp;

use crate::forgotten::Erasures;
use crate::store::loads::{self, FileNames};
use crate::store::{EventRecord, History, Settings, event_of, keys, removal, rollup};
use crate::{Policy, Result, id};

/// Ids are looked up this many at a time.
const IDS_PER_STEP: usize = 1 << 16;
/// The hidden bitmaps of those who were seen on days that a keep policy has dropped.
const DROPPED: &str = "dropped:*";
const DIRECT: PerUser = PerUser::bit(IdMode::Direct);

/// Erases users from every event, segment and other key that is known to hold users, and from the
/// dictionary. The result names the keys that it left.
///
/// Unlike [`Transaction::forget_many`], it mends what reports derive from those keys. It also keeps a
/// salted hash of each id with the time, so that no import or merge brings back what the user did
/// before then. [`forget_without_trace`] keeps nothing.
///
/// ```
/// use bitshelf_analytics::{Time, forget, track};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.transaction(|tx| track(tx, "login", "42", Time::Now))?;
/// db.set("seats", 42)?;
/// let forgotten = db.transaction(|tx| forget(tx, ["42", "99"]))?;
/// assert_eq!((forgotten.known, forgotten.keys.first_undeclared), (1, vec!["seats".into()]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn forget(
    tx: &mut Transaction,
    users: impl IntoIterator<Item: AsRef<[u8]>>,
) -> Result<Forgotten> {
    let now = Settings::load(tx)?.now;
    erase(tx, users, |tx, ids| Erasures::record(tx, ids, now))
}

/// [`forget`], keeping nothing by which to recognise these users, not even from an earlier erasure.
/// Importing or merging their rows again brings them back.
pub fn forget_without_trace(
    tx: &mut Transaction,
    users: impl IntoIterator<Item: AsRef<[u8]>>,
) -> Result<Forgotten> {
    erase(tx, users, Erasures::remove)
}

/// Erases the users whom `source` has forgotten since it was last merged, and copies its erasures.
/// Returns how many of those users were known here.
pub(crate) fn adopt_erasures(tx: &mut Transaction, source: &View) -> Result<u64> {
    let news = Erasures::news_in(source, tx)?;
    if news.is_empty() {
        return Ok(0);
    }
    let (own, mut users, mut latest) = (Erasures::load(tx)?, Vec::new(), Timestamp::MIN);
    for_each_user(tx, |view, ids| {
        let times = news.erased_at(source, &ids)?;
        let erased = ids.into_iter().zip(times);
        let (ids, times): (Vec<_>, Vec<_>) = erased.filter_map(|(id, at)| Some((id, at?))).unzip();
        // Someone who was erased here as well, and has come back since, is a new user.
        let known = own.erased_at(view, &ids)?;
        for ((id, time), _) in
            (ids.into_iter().zip(times).zip(known)).filter(|(it, own)| *own < Some(it.1))
        {
            users.push(id);
            latest = latest.max(time);
        }
        Ok(())
    })?;
    news.copy(source, tx)?;
    if users.is_empty() {
        return Ok(0);
    }
    // Ids that only this database has joined to those users are recorded with them.
    let given = BTreeSet::from_iter(users.iter().map(Vec::as_slice));
    let record_others = |tx: &mut Transaction, ids: &[&[u8]]| {
        let others = ids.iter().copied().filter(|id| !given.contains(id));
        Erasures::record(tx, &Vec::from_iter(others), latest)
    };
    Ok(erase(tx, &users, record_others)?.known)
}

/// Shows `visit` every id in the dictionary, and every direct id in a key of users, some at a time.
fn for_each_user(
    tx: &mut Transaction,
    mut visit: impl FnMut(&View, Vec<Vec<u8>>) -> Result<()>,
) -> Result<()> {
    let allotted = tx.allotted()?;
    for first in (0..allotted).step_by(IDS_PER_STEP) {
        let ids = tx.ids_of(&Vec::from_iter((first..allotted).take(IDS_PER_STEP)))?;
        visit(tx, ids.into_iter().flatten().collect())?;
    }
    let everyone = keys::hidden("scratch:", "everyone");
    for space in [Space::MAIN, keys::HIDDEN] {
        keys::in_steps(tx, space, "*", |tx, listed| {
            let sets = listed
                .into_iter()
                .filter(|(_, info)| info.per_user == Some(DIRECT));
            let sets = sets.filter_map(|(key, info)| match info.kind {
                KeyKind::Bitmap => Some(bitshelf::Expr::key(key)),
                KeyKind::Values => Some(bitshelf::Values::from(key).within(..)),
                _ => None,
            });
            Ok(tx
                .store(&everyone, bitshelf::Expr::any(sets) | &everyone)
                .map(drop)?)
        })?;
    }
    let mut members = tx.iter(&everyone)?;
    while let Some(offsets) = members.next_batch()? {
        visit(tx, offsets.iter().map(|id| id.to_string().into()).collect())?;
    }
    Ok(tx.delete(everyone).map(drop)?)
}

/// `note` is shown every id that is erased, some at a time.
fn erase(
    tx: &mut Transaction,
    users: impl IntoIterator<Item: AsRef<[u8]>>,
    mut note: impl FnMut(&mut Transaction, &[&[u8]]) -> bitshelf::Result<()>,
) -> Result<Forgotten> {
    let settings = Settings::load(tx)?;
    let rolled_up = keys::events_with(tx, keys::MANIFEST)?;
    if tx.id_mode()? == IdMode::Direct {
        declare_days_of_events(tx, &rolled_up)?;
    }

    // Events drop the space around an id, while a key of ids takes any bytes as they are.
    let both_forms = users.into_iter().flat_map(|user| {
        let (given, trimmed) = (user.as_ref(), id::trim(user.as_ref()));
        let other = (trimmed != given).then(|| trimmed.to_vec());
        [given.to_vec()].into_iter().chain(other)
    });
    let mut file_names = FileNames::load(tx)?;
    let mut forgotten = tx.forget_with(both_forms, |tx, ids| {
        (ids.iter()).for_each(|id| file_names.note(bitshelf::plain_id(id)));
        note(tx, ids)
    })?;
    file_names.erase(tx)?;

    // This rebuilds the roll-ups of changed days, and drops the manifest of an event that is gone.
    let has_changed = changed_events(forgotten.keys.changed());
    for event in rolled_up.iter().filter(|event| has_changed(event)) {
        let history = History::load(tx, event)?;
        rollup::refresh(tx, history, settings.today)?;
    }
    removal::erase_unused_events(tx)?;
    if forgotten.keys.deleted_keys > 0 {
        loads::erase_gone_events(tx)?;
    }
    for listed in tx.keys(keys::HIDDEN, DROPPED) {
        let (key, info) = listed?;
        if is_raw(&info) {
            forgotten.keys.undeclared_keys += 1;
            forgotten.keys.first_undeclared.push(key);
        }
    }
    Ok(forgotten)
}

/// Tells whether one of these keys may be part of an event. `None` stands for any keys.
fn changed_events(changed: Option<&[Key]>) -> impl Fn(&str) -> bool + use<> {
    let (is_unknown, changed) = (changed.is_none(), changed.unwrap_or_default());
    let mut events = BTreeSet::new();
    for key in changed {
        // The name of a hidden key ends with its event, or with that and a day.
        for name in [event_of(key.name()), str::from_utf8(key.name()).ok()]
            .into_iter()
            .flatten()
        {
            let ends = name.match_indices(':').map(|(at, _)| &name[at + 1..]);
            let ends = ends.filter(|_| key.space() == keys::HIDDEN);
            events.extend(ends.chain([name]).map(str::to_owned));
        }
    }
    move |event| is_unknown || event.contains('%') || events.contains(event)
}

/// In a database of direct ids, declares what was written by offset into an event that is known to be
/// one: it has a declared day or a keep policy, or is a pattern that was rolled up. A name alone
/// proves nothing, since `revenue:2025-01-01` may be a number.
fn declare_days_of_events(tx: &mut Transaction, rolled_up: &[String]) -> Result<()> {
    let (mut tracked, mut raw) = (BTreeSet::new(), BTreeSet::new());
    for listed in tx.keys(Space::MAIN, format!("?*[:@]{}*", keys::DATE_GLOB)) {
        let (key, info) = listed?;
        let events = match info.per_user {
            Some(DIRECT) if info.kind == KeyKind::Bitmap => &mut tracked,
            _ if is_raw(&info) => &mut raw,
            _ => continue,
        };
        if let Some(event) = event_of(key.name()).filter(|event| !events.contains(*event)) {
            events.insert(event.to_owned());
        }
    }
    let mut undeclared: Vec<(Key, KeyInfo)> = Vec::new();
    for event in raw {
        if tracked.contains(&event) || EventRecord::load(tx, &event)?.policy != Policy::default() {
            let days = keys::days(tx, &event)?.into_iter();
            undeclared.extend(days.map(|(_, key, info)| (key, info)));
            let buckets = keys::buckets(tx, &event)?.into_iter();
            undeclared.extend(buckets.map(|(_, key, info)| (key, info)));
            declare_raw(tx, std::mem::take(&mut undeclared))?;
        }
    }
    for pattern in rolled_up.iter().filter(|event| event.contains('%')) {
        let days = History::load(tx, pattern)?.days.into_iter();
        declare_raw(tx, days.map(|day| (day.key, day.info)).collect())?;
    }
    keys::in_steps(tx, keys::HIDDEN, DROPPED, declare_raw)
}

fn declare_raw(tx: &mut Transaction, keys: Vec<(Key, KeyInfo)>) -> Result<()> {
    let mut raw = keys.into_iter().filter(|(_, info)| is_raw(info));
    Ok(raw.try_for_each(|(key, _)| tx.declare(key, DIRECT))?)
}

fn is_raw(info: &KeyInfo) -> bool {
    info.kind == KeyKind::Bitmap && info.per_user.is_none() && info.count > 0
}
