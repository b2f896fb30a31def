//! Drops what policies no longer keep, and refreshes roll-ups.

use std::collections::BTreeSet;

use bitshelf::{Db, Transaction};

use super::{EventRecord, History, Settings, keys, rollup};
use crate::Result;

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
    drop(snapshot);
    events.iter().try_for_each(|event| roll_up(db, event))
}

/// Does the [`upkeep`] of one event or key pattern. A pattern such as `login:stat:%Y%m%d` has
/// roll-ups from this call on.
pub fn roll_up(db: &Db, event: &str) -> Result<()> {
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
    for event in keys::events_with(tx, keys::POLICY)? {
        let record = EventRecord::load(tx, &event)?;
        if record.horizon(settings.today) > record.swept_to {
            tend(tx, settings, &event)?;
        }
    }
    Ok(())
}

pub(super) fn tend(tx: &mut Transaction, settings: &Settings, event: &str) -> Result<()> {
    let mut history = History::load(tx, event)?;
    sweep(tx, settings, &mut history)?;
    rollup::refresh(tx, history, settings.today)
}

fn sweep(tx: &mut Transaction, settings: &Settings, history: &mut History) -> Result<()> {
    let Some(horizon) = history.record.horizon(settings.today) else {
        return Ok(());
    };
    let old = history.days.partition_point(|day| day.day < horizon);
    if old == 0 && history.record.swept_to == Some(horizon) {
        return Ok(());
    }
    let (event, record) = (&history.event, &mut history.record);
    let old: Vec<_> = history.days.drain(..old).collect();
    record.archive.uses_ids |= old.iter().any(|day| day.info.uses_ids);
    let days = old.iter().map(|day| (day.day, &day.key));
    record
        .archive
        .absorb(tx, event, days, record.policy.totals)?;
    for day in old {
        tx.delete(day.key)?;
    }
    for (start, key, _) in keys::buckets(tx, event)? {
        if settings.zone.day_at(start) < horizon {
            tx.delete(key)?;
        }
    }
    record.swept_to = Some(horizon);
    record.save(tx, event)
}
