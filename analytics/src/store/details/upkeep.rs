//! Keeps an event's details in step with its days, as those are dropped, restored and rolled up.

use std::collections::BTreeMap;

use bitshelf::{Key, Transaction};

use super::{Details, Part, Series};
use crate::calendar::{Day, Period, Span};
use crate::store::History;
use crate::{Error, Result};

const FEWEST_DAYS: usize = 3;
/// Opening a key takes as long as reading about this many rows.
const OPENING_ROWS: u64 = 250;

/// Runs `change` on the details of an event that has some.
fn update(
    tx: &mut Transaction,
    event: &str,
    change: impl FnOnce(&mut Transaction, &mut Details) -> Result<()>,
) -> Result<()> {
    let before = Details::load(tx, event)?;
    let mut details = before.clone();
    if !details.is_empty() {
        change(tx, &mut details)?;
    }
    if details == before {
        Ok(())
    } else {
        details.save(tx)
    }
}

/// Moves days that are being dropped into week and month `totals`, or else into one merged key.
pub fn archive(tx: &mut Transaction, event: &str, days: &[Day], totals: bool) -> Result<()> {
    update(tx, event, |tx, details| {
        for series in details.all_series(tx)? {
            let mut sources: BTreeMap<Key, Vec<Key>> = BTreeMap::new();
            for &day in days {
                let key = series.key(Part::Day(day));
                let total = |period: Period| {
                    Part::Archived(period, period.around(day, Span::SUPPORTED).first)
                };
                let parts = match totals {
                    _ if tx.info(&key)?.is_none() => continue,
                    true => vec![total(Period::Month), total(Period::WEEK)],
                    false => vec![Part::Merged],
                };
                for part in parts {
                    sources
                        .entry(series.key(part))
                        .or_default()
                        .push(key.clone());
                }
            }
            for (into, keys) in sources {
                details.merge_into(tx, &series, into, keys)?;
            }
        }
        details.delete_rows(tx, days, |_| true).map(drop)
    })
}

/// Gives up the week and month totals, and keeps their rows in the merged key.
pub fn merge_totals(tx: &mut Transaction, event: &str) -> Result<()> {
    update(tx, event, |tx, details| {
        for series in details.all_series(tx)? {
            // The weeks hold the same rows as the months.
            let months = series.keys(tx, "dropped:month")?.into_iter();
            let months: Vec<Key> = months.map(|(key, _)| key).collect();
            if !months.is_empty() {
                details.merge_into(tx, &series, series.key(Part::Merged), months)?;
            }
        }
        details.delete_parts(tx, "dropped:month")?;
        details.delete_parts(tx, "dropped:week")
    })
}

/// Dropped days are back. Their details are not, until an import says so, and the archive cannot
/// give up their share of its counts and sums.
pub fn restore(tx: &mut Transaction, event: &str, days: &[Day]) -> Result<()> {
    update(tx, event, |_, details| {
        days.iter()
            .for_each(|day| details.set_covered(*day, |_, _| false));
        details.archive_is_stale = true;
        Ok(())
    })
}

pub fn forget_archive(tx: &mut Transaction, event: &str) -> Result<()> {
    update(tx, event, |tx, details| {
        details.archive_is_stale = false;
        details.delete_parts(tx, "dropped:")
    })
}

/// Deletes the details of days whose own keys are being deleted.
pub fn delete_days(tx: &mut Transaction, event: &str, days: &[Day]) -> Result<()> {
    update(tx, event, |tx, details| {
        days.iter()
            .for_each(|day| details.set_covered(*day, |_, _| false));
        details.clear(tx, days, |_| true)
    })
}

pub fn delete_event(tx: &mut Transaction, event: &str) -> Result<()> {
    update(tx, event, |tx, details| {
        details.delete_parts(tx, "")?;
        details.families.clear();
        Ok(())
    })
}

impl Details {
    /// Deletes, in every series, the keys whose parts start with `start`.
    fn delete_parts(&self, tx: &mut Transaction, start: &str) -> Result<()> {
        for series in self.all_series(tx)? {
            for (key, _) in series.keys(tx, start)? {
                tx.delete(key)?;
            }
        }
        Ok(())
    }

    /// Adds the rows of `sources` to a key of the archive.
    fn merge_into(
        &mut self,
        tx: &mut Transaction,
        series: &Series,
        into: Key,
        mut sources: Vec<Key>,
    ) -> Result<()> {
        sources.push(into.clone());
        match series.store(tx, &into, sources) {
            // Failing would stop every later write. Reports that need these sums are refused.
            Err(Error::TooLarge { .. }) => self.archive_is_stale = true,
            outcome => outcome?,
        }
        Ok(())
    }
}

/// Rolls up each finished month, in the series where that saves a quarter of the reading.
pub fn refresh_rollups(tx: &mut Transaction, history: &History, today: Day) -> Result<()> {
    update(tx, &history.event, |tx, details| {
        let month = |day: Day| Period::Month.around(day, Span::SUPPORTED);
        let months = history.days.chunk_by(|a, b| month(a.day) == month(b.day));
        let months =
            months.filter(|days| days.len() >= FEWEST_DAYS && month(days[0].day).last < today);
        let wanted: Vec<_> = months
            .map(|days| (Span::new(days[0].day, days[days.len() - 1].day), days.len()))
            .collect();
        let exact: Vec<Span> = details.exact_rollups(history).collect();
        details.unroll(tx, |span| {
            !exact.contains(&span) || wanted.iter().all(|(month, _)| *month != span)
        })?;
        let missing: Vec<_> = wanted
            .iter()
            .filter(|month| !details.rolled_up.contains(month))
            .collect();
        if !missing.is_empty() {
            for series in details.all_series(tx)? {
                for (month, _) in &missing {
                    roll_up(tx, &series, history, *month)?;
                }
            }
        }
        details.rolled_up = wanted;
        Ok(())
    })
}

fn roll_up(tx: &mut Transaction, series: &Series, history: &History, month: Span) -> Result<()> {
    let (mut days, mut cost) = (Vec::new(), 0);
    for day in history.kept_in(month) {
        let key = series.key(Part::Day(day.day));
        if let Some(info) = tx.info(&key)? {
            cost += info.count + OPENING_ROWS;
            days.push(key);
        }
    }
    if days.len() < FEWEST_DAYS
        || (tx.count(series.users(days.clone()))? + OPENING_ROWS) * 4 > cost * 3
    {
        return Ok(());
    }
    match series.store(tx, &series.key(Part::RollUp(month)), days) {
        // Days whose totals are too large to add up are still right one by one.
        Err(Error::TooLarge { .. }) => Ok(()),
        outcome => outcome,
    }
}
