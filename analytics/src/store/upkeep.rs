//! Drops what policies no longer keep, and refreshes roll-ups.

use std::collections::BTreeSet;

use bitshelf::{Db, Transaction};
use jiff::Timestamp;

use super::rows::{Holding, Kept, Who, have_same_users};
use super::{DayState, EventRecord, History, Settings, keys, removal, rollup};
use crate::Result;
use crate::calendar::{Day, Span};

/// Applies every keep policy and refreshes the roll-ups of every event.
///
/// [`track`](crate::track) and [`Import`](crate::Import) do this for themselves. Call it now and
/// then if day keys are written in other ways, or not at all for days. It writes nothing when
/// nothing is due.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.set("login:2025-01-01", 7)?;
/// bitshelf_analytics::upkeep(&db)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn upkeep(db: &Db) -> Result<()> {
    let snapshot = db.snapshot()?;
    let mut events = BTreeSet::from_iter(keys::events(&snapshot)?);
    events.extend(keys::events_with(&snapshot, keys::MANIFEST)?);
    events.extend(Kept::events(&snapshot)?);
    drop(snapshot);
    events.iter().try_for_each(|event| tend_alone(db, event))
}

/// The upkeep of one event, in a transaction of its own.
pub(crate) fn tend_alone(db: &Db, event: &str) -> Result<()> {
    db.transaction(|tx| {
        let settings = Settings::load(tx)?;
        tend(tx, &settings, event)
    })
}

/// The upkeep that a write to `events` owes: their own, and that of policies which have come due.
pub(crate) fn after_write(
    tx: &mut Transaction,
    settings: &Settings,
    events: &[&str],
) -> Result<()> {
    for event in events {
        tend(tx, settings, event)?;
    }
    let today = trusted_today(tx, settings);
    for event in keys::events_with(tx, keys::POLICY)? {
        let record = EventRecord::load(tx, &event)?;
        let horizon = record.horizon(today);
        if horizon.is_some() && horizon != record.swept_to {
            tend(tx, settings, &event)?;
        }
    }
    Ok(())
}

/// The day by which data may be destroyed. It trails a jump of the clock until that has held.
pub(crate) fn trusted_today(tx: &Transaction, settings: &Settings) -> Day {
    let now = Timestamp::try_from(tx.trusted_now()).unwrap_or(settings.now);
    settings.zone.day_at(now.as_second()).min(settings.today)
}

pub(super) fn tend(tx: &mut Transaction, settings: &Settings, event: &str) -> Result<()> {
    let keeps_rows = Kept::load_to_write(tx, event)?.is_some();
    let mut history = History::load(tx, event)?;
    sweep(tx, settings, &mut history)?;
    if Settings::is_fixed_in(tx)? {
        removal::refresh_stand_ins(tx, &mut history)?;
    }
    if keeps_rows {
        check_rows(tx, &history)?;
    }
    rollup::refresh(tx, history, settings.today)
}

/// Looks at the days whose bitmaps have changed without the writer. It deletes the rows of those that
/// are gone, and notes those that still have the users of their rows, so that reports need not compare.
fn check_rows(tx: &mut Transaction, history: &History) -> Result<()> {
    let event = &history.event;
    for (day, state) in DayState::all(tx, event)? {
        match history.kept_in(Span::day(day)) {
            [] if !history.lost.holds(day) => removal::erase_day(tx, event, day)?,
            [stored] if state.is_whole && state.checked != stored.info.version => {
                let rows = tx.rows(Holding::Day(day).rows(event, Who::Users))?;
                if have_same_users(tx, &rows, &stored.key)? {
                    let checked = stored.info.version;
                    DayState { checked, ..state }.save(tx, event, day)?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Drops the days and buckets that are past the policy's horizon.
fn sweep(tx: &mut Transaction, settings: &Settings, history: &mut History) -> Result<()> {
    if history.is_mixed() {
        return Ok(());
    }
    let today = trusted_today(tx, settings);
    let horizon = history.record.horizon(today);
    let is_old = |day: Day| horizon.is_some_and(|horizon| day < horizon);
    let had_old_days = history.days.first().is_some_and(|day| is_old(day.day));
    history.drop_days(tx, |day| is_old(day.day))?;
    if horizon.is_none() || (horizon == history.record.swept_to && !had_old_days) {
        return Ok(());
    }
    for (start, key, _) in keys::buckets(tx, &history.event)? {
        if is_old(settings.zone.day_at(start)) {
            tx.delete(key)?;
        }
    }
    history.record.swept_to = horizon;
    history.record.save(tx, &history.event)
}
