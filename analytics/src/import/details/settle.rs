//! Adds the piles of an import to its events' details, so that no row counts twice.
//!
//! For each day of each event, and each family that the import was asked for:
//!
//! | The day | What is written |
//! |---|---|
//! | Is new, or is being replaced | All its piles, in place of whatever there was |
//! | Is covered by the family | The piles of the files that were not loaded before |
//! | Is a gap, and the import has all of its rows | All its piles, which closes the gap |
//! | Is any other gap | Nothing |
//!
//! In a family that the import was not asked for, a day with new rows becomes a gap.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::Transaction;

use super::Wanted;
use super::build::{Addition, Builder};
use super::gather::{Gathered, Renumber};
use super::ledger::Ledger;
use crate::Result;
use crate::calendar::{Day, Span};
use crate::import::LoadedFile;
use crate::import::map::{Rules, Target};
use crate::store::details::{Details, Family};
use crate::store::{History, keys, upkeep};

/// What an import has read.
pub struct Loaded<'a> {
    pub files: &'a [LoadedFile],
    /// The days of each event.
    pub days: &'a BTreeMap<String, BTreeMap<Day, u64>>,
    /// The index of the order of day and month.
    pub order: usize,
    /// Each event as it was before the import, by its number.
    pub before: &'a BTreeMap<u32, History>,
    /// Absent if the import keeps no details.
    pub rows: Option<&'a Gathered>,
}

#[derive(Default)]
pub struct Settled {
    pub has_changed: bool,
    /// The events in whose details some of the import's days are gaps.
    pub incomplete: Vec<String>,
}

/// A pile of one event and day.
struct Source {
    number: usize,
    file: usize,
}

type Sources = BTreeMap<Day, Vec<Source>>;

struct Settling<'a> {
    rules: &'a Rules<'a>,
    ledger: &'a Ledger<'a>,
}

/// The days of all events must have been written, and their keep policies not yet applied.
pub fn settle(
    tx: &mut Transaction,
    rules: &Rules,
    loaded: Loaded,
    renumber: &Renumber,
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
    let builder = (rules.details.as_ref().zip(loaded.rows))
        .map(|(wanted, rows)| Builder::new(tx, rules, wanted, rows, renumber))
        .transpose()?;
    let settling = Settling {
        rules,
        ledger: &ledger,
    };
    let mut sources = rules
        .details
        .as_ref()
        .map(|wanted| settling.sources(wanted, &loaded));
    for (event, days) in records {
        let own = sources.as_mut().and_then(|sources| sources.remove(event));
        let (details, has_changed) = match rules.details.as_ref().zip(builder.as_ref()).zip(own) {
            Some((details, (before, sources))) => settling.add(tx, details, before, &sources)?,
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
    ledger.save(tx, rules.import.replaces()).map(|()| settled)
}

impl Settling<'_> {
    /// For each event, its history before the import and its piles.
    fn sources<'a>(
        &self,
        wanted: &Wanted,
        loaded: &Loaded<'a>,
    ) -> BTreeMap<String, (&'a History, Sources)> {
        let (found, mut events) = (wanted.found.lock(), BTreeMap::new());
        for (number, &(file, target)) in found.piles.iter().enumerate() {
            if let Target::Day(event, days) = self.rules.targets.target(target as usize)
                && let Some(before) = loaded.before.get(&event)
                && !self.ledger.files[file].is_copy
            {
                let (_, sources) = events
                    .entry(before.event.clone())
                    .or_insert((before, Sources::new()));
                let piles = sources.entry(days[loaded.order]).or_default();
                piles.push(Source { number, file });
            }
        }
        events
    }

    /// The record of an event that has got rows without any details.
    fn leave_out(&self, tx: &mut Transaction, event: &str, days: &[Day]) -> Result<Details> {
        let (mut details, replaces) = (Details::load(tx, event)?, self.rules.import.replaces());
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
        (wanted, builder): (&Wanted, &Builder),
        before: &History,
        sources: &Sources,
    ) -> Result<(Details, bool)> {
        let (event, import) = (&*before.event, self.rules.import);
        let restored = self.restore(tx, before, sources)?;
        let mut details = Details::load(tx, event)?;
        let families = Family::all_of(&wanted.properties, &wanted.measures);
        details.keep(families.clone(), before.span())?;

        // What to delete first, and then the piles to add.
        let mut cleared: BTreeMap<Family, Vec<Day>> = BTreeMap::new();
        let mut added: BTreeMap<(Day, Vec<usize>), Vec<&Family>> = BTreeMap::new();
        for (&day, piles) in sources {
            let is_lost = before.lost.users_on(day).is_some() && !restored.contains(&day);
            let is_fresh =
                before.lacks(day) || restored.contains(&day) || (import.replaces() && !is_lost);
            let (was_tracked, file) = (details.tracked.holds(day), |pile: &Source| {
                &self.ledger.files[pile.file]
            });
            let has_new_file = piles.iter().any(|pile| !file(pile).is_loaded);
            // The same file brings back users who have been forgotten since it was loaded.
            let users = tx.count(keys::day(event, day))?;
            let has_grown = before
                .kept_in(Span::day(day))
                .iter()
                .any(|it| it.info.count < users);
            let has_lost_rows = has_grown && !has_new_file;
            let is_intact = !is_fresh && !has_lost_rows;
            let numbers = Vec::from_iter(piles.iter().map(|pile| pile.number));
            let has_gap = !is_intact || families.iter().any(|it| !details.covers(it, day));
            // Counting the users reads all rows, so it comes last.
            let has_all_rows = is_fresh
                || (has_gap
                    && !is_lost
                    && !was_tracked
                    && self.ledger.has_all_loads_on(event, day)
                    && builder.users(tx, &numbers)? == users);

            let mut covered = BTreeSet::new();
            for family in &families {
                let is_covered = is_intact && details.covers(family, day);
                let is_new = |pile: &&Source| match is_covered {
                    true => !file(pile).repeats(wanted, family),
                    false => !file(pile).is_loaded,
                };
                let new: Vec<&Source> = piles.iter().filter(is_new).collect();
                if family.measure.is_some() && !is_fresh && !new.is_empty() {
                    if import.replaces() {
                        details.spoil_archive();
                    } else if !import.appends() {
                        let files: BTreeSet<usize> = new.iter().map(|pile| pile.file).collect();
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
                    if !new.is_empty() {
                        let new = new.iter().map(|pile| pile.number).collect();
                        added.entry((day, new)).or_default().push(family);
                    }
                } else if has_all_rows {
                    cleared.entry(family.clone()).or_default().push(day);
                    added
                        .entry((day, numbers.clone()))
                        .or_default()
                        .push(family);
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
        let days: BTreeSet<Day> = added.keys().map(|(day, _)| *day).collect();
        details.unroll(tx, |month| {
            days.range(month.first..=month.last).next().is_some()
        })?;
        let addition = |((day, piles), families)| Addition {
            day,
            piles,
            families,
        };
        builder.add(tx, event, &Vec::from_iter(added.into_iter().map(addition)))?;
        Ok((details, !days.is_empty()))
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
                && (self.rules.import.replaces() || is_loaded_again)
        });
        if !days.is_empty() {
            History::load(tx, event)?.restore(tx, &days)?;
        }
        Ok(days)
    }
}
