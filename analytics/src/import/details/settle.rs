//! Adds the cells of an import to its events' details, so that no row counts twice.
//!
//! For each day of each event, and each family that the import was asked for:
//!
//! | The day | What is written |
//! |---|---|
//! | Is new, or is being replaced | All its cells, in place of whatever there was |
//! | Is covered by the family | The cells of the files that were not loaded before |
//! | Is a gap, and the import has all of its rows | All its cells, which closes the gap |
//! | Is any other gap | Nothing |
//!
//! In a family that the import was not asked for, a day with new rows becomes a gap.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::{Expr, Key, Transaction};

use super::ledger::Ledger;
use super::{Parts, Wanted};
use crate::Result;
use crate::calendar::{Day, Span};
use crate::import::LoadedFile;
use crate::import::map::{Rules, Target};
use crate::store::details::{Details, Family, Part, Series};
use crate::store::{History, keys, upkeep};

/// What an import has read.
pub struct Loaded<'a> {
    pub files: &'a [LoadedFile],
    /// The days of each event.
    pub days: &'a BTreeMap<String, BTreeMap<Day, u64>>,
    /// The index of the order of day and month.
    pub order: usize,
}

#[derive(Default)]
pub struct Settled {
    pub has_changed: bool,
    /// The events in whose details some of the import's days are gaps.
    pub incomplete: Vec<String>,
}

/// A cell of one event and day.
struct Source {
    cell: usize,
    file: usize,
    property: usize,
    values: Vec<String>,
}

type Sources = BTreeMap<Day, Vec<Source>>;

struct Settling<'a> {
    rules: &'a Rules<'a>,
    ledger: &'a Ledger<'a>,
    parts: &'a Parts,
}

/// The days of all events must have been written, and their keep policies not yet applied.
pub fn settle(
    tx: &mut Transaction,
    rules: &Rules,
    parts: &Parts,
    loaded: Loaded,
) -> Result<Settled> {
    let (mut settled, mut records) = (Settled::default(), Vec::new());
    for (event, days) in loaded.days {
        if rules.details.is_some() || !Details::load(tx, event)?.is_empty() {
            records.push((event, days));
        }
    }
    if records.is_empty() {
        return Ok(settled);
    }
    let ledger = Ledger::new(tx, rules.details.as_ref(), loaded.files)?;
    let settling = Settling {
        rules,
        ledger: &ledger,
        parts,
    };
    let mut sources = rules
        .details
        .as_ref()
        .map(|wanted| settling.sources(wanted, loaded.order));
    for (event, days) in records {
        let own = sources.as_mut().and_then(|sources| sources.remove(event));
        let (details, has_changed) = match rules.details.as_ref().zip(own) {
            Some((wanted, (before, sources))) => settling.add(tx, wanted, before, &sources)?,
            None => (
                settling.leave_out(tx, event, &Vec::from_iter(days.keys().copied()))?,
                false,
            ),
        };
        let is_gap = |day: &Day| {
            details
                .families()
                .any(|family| !details.covers(family, *day))
        };
        settled
            .incomplete
            .extend(days.keys().any(is_gap).then(|| event.clone()));
        settled.has_changed |= has_changed;
        if details != Details::load(tx, event)? {
            details.save(tx)?;
        }
    }
    parts.delete(tx, rules)?;
    ledger.save(tx, rules.import.replace).map(|()| settled)
}

impl<'a> Settling<'a> {
    /// For each event, its history before the import and its cells.
    fn sources(&self, wanted: &Wanted, order: usize) -> BTreeMap<String, (&'a History, Sources)> {
        let (found, mut events) = (wanted.found.lock(), BTreeMap::new());
        for (number, cell) in found.cells.items.iter().enumerate() {
            if let Target::Day(event, days) = self.rules.targets.target(cell.target as usize)
                && let Some(before) = self.parts.before.get(&event)
                && !self.ledger.files[cell.file].is_copy
            {
                let numbers = &found.combinations[cell.property].items[cell.values as usize];
                let value = |(column, number): (&String, &u32)| {
                    let values = &found.values[wanted.place_of(column)].items;
                    values.get(*number as usize).cloned().unwrap_or_default()
                };
                let (_, sources) = events
                    .entry(before.event.clone())
                    .or_insert((before, Sources::new()));
                sources.entry(days[order]).or_default().push(Source {
                    values: wanted.properties[cell.property]
                        .iter()
                        .zip(numbers)
                        .map(value)
                        .collect(),
                    cell: number,
                    file: cell.file,
                    property: cell.property,
                });
            }
        }
        events
    }

    /// The record of an event that has got rows without any details.
    fn leave_out(&self, tx: &mut Transaction, event: &str, days: &[Day]) -> Result<Details> {
        let (mut details, replaces) = (Details::load(tx, event)?, self.rules.import.replace);
        if replaces {
            details.clear(tx, days, |_| true)?;
        }
        let files = self
            .ledger
            .files
            .iter()
            .filter(|file| replaces || !file.is_loaded);
        for new in files
            .flat_map(|file| &file.read.events)
            .filter(|it| it.event == event)
        {
            let span = Span::new(new.first.date().into(), new.last.date().into());
            for day in days.iter().filter(|day| span.holds(**day)) {
                details.set_covered(*day, |_, _| false);
            }
        }
        Ok(details)
    }

    /// The new record of an event, and whether any of its keys changed.
    fn add(
        &self,
        tx: &mut Transaction,
        wanted: &Wanted,
        before: &History,
        sources: &Sources,
    ) -> Result<(Details, bool)> {
        let (event, import) = (&*before.event, self.rules.import);
        let restored = self.restore(tx, before, sources)?;
        let mut details = Details::load(tx, event)?;
        let families = Family::all_of(&wanted.properties, &wanted.measures);
        details.keep(families.clone(), before.span())?;

        // What to delete first, and then the cells to add.
        let mut cleared: BTreeMap<Family, Vec<Day>> = BTreeMap::new();
        let mut added: Vec<(Day, &Family, Vec<&Source>)> = Vec::new();
        for (&day, cells) in sources {
            let is_lost = before.lost.users_on(day).is_some() && !restored.contains(&day);
            let is_fresh =
                before.lacks(day) || restored.contains(&day) || (import.replace && !is_lost);
            let (was_tracked, file) = (details.tracked.holds(day), |cell: &Source| {
                &self.ledger.files[cell.file]
            });
            let has_new_file = cells.iter().any(|cell| !file(cell).is_loaded);
            // The same file brings back users who have been forgotten since it was loaded.
            let users = tx.count(keys::day(event, day))?;
            let has_grown = before
                .kept_in(Span::day(day))
                .iter()
                .any(|it| it.info.count < users);
            let has_lost_rows = has_grown && !has_new_file;
            let has_all_rows = is_fresh
                || (!is_lost
                    && !was_tracked
                    && self.ledger.has_all_loads_on(event, day)
                    && self.users(tx, cells)? == users);

            let mut covered = BTreeSet::new();
            for family in &families {
                let is_covered = !is_fresh && !has_lost_rows && details.covers(family, day);
                let is_new = |cell: &&Source| match is_covered {
                    true => !file(cell).repeats(wanted, family),
                    false => !file(cell).is_loaded,
                };
                let new: Vec<&Source> = cells.iter().filter(is_new).collect();
                if family.measure.is_some() && !is_fresh && !new.is_empty() {
                    if import.replace {
                        details.spoil_archive();
                    } else if !import.append {
                        let files: BTreeSet<usize> = new.iter().map(|cell| cell.file).collect();
                        for index in files {
                            self.ledger.check_overlap(
                                &self.ledger.files[index],
                                event,
                                day,
                                was_tracked,
                            )?;
                        }
                    }
                }
                if is_covered {
                    added.extend((!new.is_empty()).then_some((day, family, new)));
                } else if has_all_rows {
                    cleared.entry(family.clone()).or_default().push(day);
                    added.push((day, family, cells.iter().collect()));
                } else {
                    continue;
                }
                covered.insert(family);
            }
            let others_stay = !is_fresh && !has_new_file && !has_grown;
            details.set_covered(day, |family, was| {
                covered.contains(family) || (was && others_stay && !families.contains(family))
            });
            if is_fresh {
                details.tracked.put(day, false);
                for other in details
                    .families()
                    .filter(|family| !families.contains(family))
                {
                    cleared.entry(other.clone()).or_default().push(day);
                }
            }
        }

        for (family, days) in cleared {
            details.clear(tx, &days, |other| *other == family)?;
        }
        let days: BTreeSet<Day> = added.iter().map(|(day, ..)| *day).collect();
        details.unroll(tx, |month| {
            days.range(month.first..=month.last).next().is_some()
        })?;
        // A cell's keys may be moved into its own series, so the families of all rows come first.
        added.sort_by_key(|(day, family, _)| (*day, !family.property.is_empty()));
        for (day, family, cells) in &added {
            tx.check_cancelled()?;
            self.add_cells(tx, wanted, (event, *day), family, cells)?;
        }
        Ok((details, !added.is_empty()))
    }

    /// Takes back from the archive the dropped days that the import has whole, and that are no longer
    /// due to be dropped.
    fn restore(
        &self,
        tx: &mut Transaction,
        before: &History,
        sources: &Sources,
    ) -> Result<Vec<Day>> {
        let (event, ledger) = (&before.event, self.ledger);
        let horizon = before
            .record
            .horizon(upkeep::trusted_today(tx, self.rules.settings));
        let was_tracked = Details::load(tx, event)?.tracked;
        let mut days: Vec<Day> = sources.keys().copied().collect();
        days.retain(|&day| {
            let is_loaded_again = ledger.has_loads_on(event, day)
                && ledger.has_all_loads_on(event, day)
                && !was_tracked.holds(day);
            before.lost.users_on(day).is_some()
                && horizon <= Some(day)
                && (self.rules.import.replace || is_loaded_again)
        });
        if !days.is_empty() {
            History::load(tx, event)?.restore(tx, &days)?;
        }
        Ok(days)
    }

    /// The number of users in the cells of one day.
    fn users(&self, tx: &Transaction, cells: &[Source]) -> Result<u64> {
        let cells = cells.iter().filter(|cell| cell.property == 0);
        Ok(tx.count(Expr::any(
            cells.flat_map(|cell| self.parts.keys(cell.cell, 0)),
        ))?)
    }

    fn add_cells(
        &self,
        tx: &mut Transaction,
        wanted: &Wanted,
        (event, day): (&str, Day),
        family: &Family,
        cells: &[&Source],
    ) -> Result<()> {
        // Every row is in one cell of each property, so the cells of any property make up all rows.
        let property = wanted
            .properties
            .iter()
            .position(|it| *it == family.property);
        let measure = wanted
            .measures
            .iter()
            .position(|it| Some(it) == family.measure.as_ref());
        let mut series: BTreeMap<&[String], Vec<Key>> = BTreeMap::new();
        for cell in cells
            .iter()
            .filter(|cell| cell.property == property.unwrap_or(0))
        {
            for key in self
                .parts
                .keys(cell.cell, measure.map_or(0, |place| place + 1))
            {
                if tx.info(&key)?.is_some() {
                    series
                        .entry(&cell.values[..family.property.len()])
                        .or_default()
                        .push(key);
                }
            }
        }
        for (values, mut keys) in series {
            let series = Series::new(event, family, values);
            let into = series.key(Part::Day(day));
            keys.extend(tx.info(&into)?.map(|_| into.clone()));
            match &keys[..] {
                [only] if property.is_some() => drop(tx.rename(only, into)?),
                _ => series.store(tx, &into, keys)?,
            }
        }
        Ok(())
    }
}
