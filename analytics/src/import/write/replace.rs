//! Clears what an import is to be the whole truth of.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::Transaction;

use crate::Result;
use crate::calendar::Day;
use crate::import::map::{Rules, Target};
use crate::store::{History, Settings, keys};

/// Clears the days among these targets, when dates are read in the order with this index.
pub fn clear_days(
    tx: &mut Transaction,
    rules: &Rules,
    targets: impl Iterator<Item = usize>,
    order: usize,
) -> Result<()> {
    let mut covered: BTreeMap<u32, BTreeSet<Day>> = BTreeMap::new();
    for number in targets {
        if let Target::Day(event, days) = rules.targets.target(number) {
            covered.entry(event).or_default().insert(days[order]);
        }
    }
    for (event, days) in covered {
        clear_event(tx, rules.settings, &rules.targets.event_name(event), &days)?;
    }
    Ok(())
}

/// Removes all that is kept of an event on some days. A day's key keeps its expiry.
fn clear_event(
    tx: &mut Transaction,
    settings: &Settings,
    event: &str,
    days: &BTreeSet<Day>,
) -> Result<()> {
    for key in days.iter().map(|&day| keys::day(event, day)) {
        if let Some(info) = tx.info(&key)? {
            // A key of the other kind of ids is not ours to replace.
            settings.check(&key, &info)?;
            tx.delete(&key)?;
            settings.declare(tx, &key)?;
            tx.expire_at(&key, info.expires_at)?;
        }
    }
    for &day in days {
        tx.delete(keys::stand_in(event, day))?;
    }
    History::load(tx, event)?.restore(tx, &Vec::from_iter(days.iter().copied()))?;
    for (start, key, _) in keys::buckets(tx, event)? {
        if days.contains(&settings.zone.day_at(start)) {
            tx.delete(key)?;
        }
    }
    Ok(())
}
