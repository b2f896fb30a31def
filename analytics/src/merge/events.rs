//! Carries one event: its days and buckets, and what remains of the days that it dropped.
//!
//! A day whose rows tell everything is carried as rows, by origin. Any other is carried as a bitmap,
//! which becomes the source's share of the day.

use std::collections::BTreeMap;
use std::sync::Arc;

use bitshelf::{Cells, Rows, StoredRows, Transaction};
use serde::{Deserialize, Serialize};

use super::carrier::Carrier;
use super::dropped;
use crate::Result;
use crate::calendar::{Day, SECONDS_PER_DAY};
use crate::store::origins::{Origin, Stamp};
use crate::store::rows::{EventRows, Holding, NO_TIME, Who, amount, column, spans};
use crate::store::{DayKey, History, fingerprint, keys, shares};
use crate::time::{Clock, MICROS_PER_SECOND};
use crate::write::{DayWriter, EventWriter};

/// What has been merged of one event of one source.
#[derive(Default, Serialize, Deserialize)]
pub struct SeenEvent {
    /// The most users that each day has had.
    pub users: BTreeMap<Day, u64>,
    /// The [`fingerprint`] of each day's users when it was last merged.
    #[serde(default)]
    pub fingerprints: BTreeMap<Day, u32>,
    /// For each day that the source has gone back on: its stamp's version there, and here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    reverted: BTreeMap<Day, (u64, u64)>,
    /// The [`strays`](super::users::Translation::strays) at the last merge.
    #[serde(default)]
    strays: usize,
}

impl SeenEvent {
    /// The version that lets an older state of a day replace the one that is `here`, once.
    fn revert(&mut self, day: Day, there: u64, here: u64) -> u64 {
        let reverted = self.reverted.entry(day).or_default();
        if *reverted != (there, here) {
            *reverted = (there, here + 1);
        }
        reverted.1
    }
}

/// One event of the source.
pub struct Theirs {
    pub history: History,
    pub rows: Arc<EventRows>,
    stamps: BTreeMap<Day, Vec<State>>,
    /// Whether unchanged days are carried again, since rows that came under an anonymous id have
    /// turned out to be a forgotten user's.
    has_new_strays: bool,
}

/// The source's state of one origin's rows on one day.
#[derive(Clone, Copy)]
pub struct State {
    /// The origin as the source names it, and as this database does.
    there: Origin,
    pub origin: Origin,
    pub stamp: Stamp,
    /// Whether an older format stored the rows, so that the stamp says nothing of how new they are.
    pub is_inherited: bool,
}

impl Theirs {
    fn load(
        tx: &Transaction,
        carrier: &Carrier,
        event: &str,
        seen: &mut SeenEvent,
    ) -> Result<Theirs> {
        let history = History::load(carrier.source, event)?;
        let (rows, mut stamps) = (EventRows::load(carrier.source, &history)?, BTreeMap::new());
        let own = Origin::load_own(tx)?.map(|own| own.origin);
        for ((day, there), mut stamp) in rows.stamps(&history)? {
            let is_inherited = stamp == Stamp::INHERITED;
            let origin = if there == Origin::OWN {
                carrier.record.origin
            } else {
                there
            };
            if there == Origin::OWN
                && carrier.record.was_put_back
                && let Some(had) = Stamp::load(tx, event, day, origin)?
                && had.version > stamp.version
            {
                stamp.version = seen.revert(day, stamp.version, had.version);
            }
            // This database's own rows may come back through another, and are newest here.
            if Some(origin) != own {
                let of_day: &mut Vec<_> = stamps.entry(day).or_default();
                of_day.push(State {
                    there,
                    origin,
                    stamp,
                    is_inherited,
                });
            }
        }
        Ok(Theirs {
            has_new_strays: carrier.strays > std::mem::replace(&mut seen.strays, carrier.strays),
            history,
            rows,
            stamps,
        })
    }

    pub fn states(&self, day: Day) -> &[State] {
        self.stamps.get(&day).map_or(&[], Vec::as_slice)
    }
}

/// Returns how many days have come to count as dropped.
pub fn carry(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    name: &str,
    seen: &mut SeenEvent,
) -> Result<u64> {
    carrier.settings.check_event(tx, name)?;
    let theirs = Theirs::load(tx, carrier, name, seen)?;
    let mut event = EventWriter::open(tx, carrier.settings, name)?;
    let mut ours = History::load(tx, name)?;
    if let Some(kept) = &theirs.rows.kept {
        event.keep_rows().extend_by_merge(name, kept)?;
        event.save(tx)?;
        for name in kept.amounts.keys() {
            amount::note_places(tx, name, amount::places_of(carrier.source, name)?)?;
        }
    }
    carry_buckets(tx, carrier, &mut event, &theirs.history, !ours.exists())?;
    ours.record = event.record.clone();
    let unseen = dropped::carry(tx, carrier, &mut event, (ours, &theirs), seen)?;
    for stored in &theirs.history.days {
        let mut day = event.day(tx, stored.day)?;
        day.begin_merge(tx)?;
        carry_day(tx, carrier, &mut day, (&theirs, stored), seen)?;
        day.end_merge(tx)?;
    }
    Ok(unseen)
}

fn carry_buckets(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    event: &mut EventWriter,
    theirs: &History,
    is_new: bool,
) -> Result<()> {
    let (record, before) = (&mut event.record, theirs.record.policy.buckets);
    if is_new {
        record.policy.buckets = before;
    }
    if record.policy.buckets.is_none() {
        return Ok(());
    }
    // Reports check that the buckets of days before this second hold all of the day's users.
    let mut since = theirs
        .span()
        .map_or(0, |span| (span.last + 2).first_second());
    if record.policy.buckets == before {
        since = theirs.record.buckets_since;
        for (start, key, _) in keys::buckets(carrier.source, &theirs.event)? {
            carrier.bits(tx, &key, &key, Some(start * MICROS_PER_SECOND))?;
        }
    }
    record.buckets_since = record.buckets_since.max(since);
    record.save(tx, event.name)
}

/// What the stamps of one day say.
#[derive(Default)]
struct Judged {
    /// The states that are newer in the source.
    newer: Vec<State>,
    /// The origins among those of which this database has an older state.
    outdated: Vec<Origin>,
}

/// Compares the source's `states` of a day with those here, and saves the stamps of the newer ones.
fn judge_stamps<'a>(
    tx: &mut Transaction,
    day: &mut DayWriter,
    theirs: &Theirs,
    states: impl Iterator<Item = &'a State>,
    has_same_users: bool,
) -> Result<Judged> {
    let mut judged = Judged::default();
    for state in states {
        let had = day.stamp_of(tx, state.origin)?;
        // An import has replaced the origin's older rows, and nothing tells which of its newer rows
        // that import holds too.
        if let Some(had) = had.filter(|had| had.version != state.stamp.version)
            && had.min(state.stamp).is_overruled
            && !had.max(state.stamp).is_overruled
        {
            day.lack_rows();
        }
        let is_newer = match state.is_inherited {
            true if day.is_lost => !has_same_users,
            true => had <= Some(state.stamp),
            false if theirs.has_new_strays && !day.is_lost => had <= Some(state.stamp),
            false => had < Some(state.stamp),
        };
        if is_newer {
            judged.newer.push(*state);
            judged.outdated.extend(had.map(|_| state.origin));
            state.stamp.save(tx, day.event, day.day, state.origin)?;
        }
    }
    Ok(judged)
}

/// Carries a day as late users of a dropped day, as rows, or as the source's share of its bitmap.
fn carry_day(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    day: &mut DayWriter,
    (theirs, stored): (&Theirs, &DayKey),
    seen: &mut SeenEvent,
) -> Result<()> {
    let (history, rows) = (&theirs.history, &theirs.rows);
    let is_late = history.lost.holds(day.day);
    let is_whole = rows.state(day.day).is_whole && !is_late && rows.is_in_step(history, stored)?;
    let users = fingerprint(carrier.source, (&stored.key).into())?;
    let has_same_users = seen.fingerprints.get(&day.day).map_or_else(
        || seen.users.get(&day.day) >= Some(&stored.info.count),
        |before| *before == users,
    );
    let states = theirs.states(day.day).iter();
    let states = states.filter(|it| is_whole || it.there == Origin::OWN);
    let Judged { newer, outdated } = judge_stamps(tx, day, theirs, states, has_same_users)?;
    let start = Some(start_of(carrier, day.day));
    let was_seen = seen.users.contains_key(&day.day);
    let may_repeat = !is_whole || !outdated.is_empty() || was_seen;
    if is_late || (day.is_lost && (may_repeat || carrier.has_files(day)?)) {
        // The archive cannot give up what the source had before.
        if is_late || !newer.is_empty() || !(is_whole || has_same_users) {
            let late = carrier.translated(tx, &stored.key, start)?;
            day.add_late_users(tx, &late)?;
        }
    } else if is_whole {
        day.withdraw(tx, &outdated)?;
        day.set_share(tx, carrier.number, None)?;
        let held = rows.open(history, Holding::Day(day.day))?;
        for who in Who::BOTH.into_iter().filter(|_| !newer.is_empty()) {
            carry_rows(tx, carrier, day, (who, held.of(who)), &newer)?;
        }
        if let Some(segment) = carrier.segment.clone() {
            carrier.bits(tx, &stored.key, &segment, start)?;
        }
    } else if !has_same_users
        || !newer.is_empty()
        || tx
            .info(shares::of_source(carrier.number, &day.key))?
            .is_none()
        || carrier.segment.is_some()
    {
        day.withdraw(tx, &outdated)?;
        let share = carrier.translated(tx, &stored.key, start)?;
        day.set_share(tx, carrier.number, Some(&share))?;
        let guests = Holding::Day(day.day).rows(day.event, Who::Guests);
        if !carrier.source.rows(guests)?.is_empty() {
            day.lack_guests(tx)?;
        }
    }
    if !is_late {
        let most = seen.users.entry(day.day).or_default();
        *most = stored.info.count.max(*most);
        seen.fingerprints.insert(day.day, users);
    }
    Ok(())
}

/// The first microsecond of a day.
fn start_of(carrier: &Carrier, day: Day) -> i64 {
    let second = carrier.settings.zone.second(day, Clock::Local(0));
    second.unwrap_or(day.first_second() - SECONDS_PER_DAY) * MICROS_PER_SECOND
}

/// Carries the rows of some origins.
fn carry_rows(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    day: &mut DayWriter,
    (who, stored): (Who, &StoredRows),
    origins: &[State],
) -> Result<()> {
    let names = Arc::new(Vec::from_iter(
        origins.iter().map(|state| state.origin.to_string()),
    ));
    let number = |there: Option<Origin>| {
        let found = origins.iter().position(|state| Some(state.there) == there);
        found.map_or(Cells::MISSING, |number| number as i64)
    };
    let start = start_of(carrier, day.day);
    carrier.keys += u64::from(!stored.is_empty());
    for span in spans([stored]) {
        let mut rows = stored.read(span)?;
        let own = number(Some(Origin::OWN));
        let values = match rows.columns.remove(column::ORIGIN) {
            Some(Cells {
                values,
                texts: Some(texts),
            }) => {
                let numbers = Vec::from_iter(texts.iter().map(|text| number(Origin::parse(text))));
                let of_row =
                    |value: i64| usize::try_from(value).map_or(own, |value| numbers[value]);
                values.into_iter().map(of_row).collect()
            }
            _ => vec![own; rows.len()],
        };
        let is_wanted = Vec::from_iter(values.iter().map(|value| *value != Cells::MISSING));
        let texts = Some(names.clone());
        rows.columns
            .insert(column::ORIGIN.into(), Cells { values, texts });
        let rows = translated(tx, carrier, (who, rows), start, |row| is_wanted[row])?;
        // Guests at two tills can well buy the same at the same time.
        if who == Who::Users && !carrier.is_separate {
            day.refuse_repeats(tx, &rows)?;
        }
        day.add_merged(tx, who, rows)?;
    }
    Ok(())
}

/// Those of `rows` that are `wanted` and whose users are not forgotten, with this database's offsets.
/// A row without a time counts as having happened at `start`.
pub fn translated(
    tx: &mut Transaction,
    carrier: &mut Carrier,
    (who, mut rows): (Who, Rows),
    start: i64,
    wanted: impl Fn(usize) -> bool,
) -> Result<Rows> {
    let time = |row: usize| match rows.times[row] {
        _ if !wanted(row) => NO_TIME,
        NO_TIME => start,
        time => time,
    };
    let own = match who {
        Who::Users => carrier.translation.apply(tx, &rows.offsets, time)?,
        Who::Guests => vec![Some(0); rows.len()],
    };
    rows.offsets = own.iter().map(|offset| offset.unwrap_or(0)).collect();
    let is_kept = |row: usize| own[row].is_some() && wanted(row);
    Ok(match (0..rows.len()).all(is_kept) {
        true => rows,
        false => crate::store::rows::filtered(&rows, is_kept),
    })
}
