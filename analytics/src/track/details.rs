//! Writes the properties, counts and amounts of tracked events.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::{Key, Transaction, View};

use super::Event;
use crate::calendar::Day;
use crate::error::check_limit;
use crate::store::details::{self, Details, Family, MOST_VALUES, Part, Series};
use crate::store::{History, Settings};
use crate::{Decimal, Error, Measure, Result, id};

/// One day of one event in a batch.
pub(super) struct Tracked<'a> {
    pub event: &'a str,
    pub day: Day,
    /// Whether the day has no key yet.
    pub is_new: bool,
    /// The indices of its events.
    pub members: &'a [usize],
}

/// The details of a batch, checked and grouped by the keys that they go into.
#[derive(Default)]
pub(super) struct Additions {
    /// The record of each event as it is, and as it will be.
    records: BTreeMap<String, (Details, Details)>,
    /// Days that start afresh, whatever an earlier key of that name left behind.
    fresh: Vec<(String, Day)>,
    /// The places that each column of amounts will have.
    places: BTreeMap<String, u8>,
    /// For each event, day and series, the indices of events and what each adds.
    rows: BTreeMap<(String, Day, Series), Rows>,
}

struct Rows {
    measure: Option<Measure>,
    amounts: Vec<(usize, Decimal)>,
}

impl Event<'_> {
    fn has_details(&self) -> bool {
        self.counted || self.properties.len() + self.together.len() + self.amounts.len() > 0
    }

    /// The value in each of a family's columns.
    fn values(&self, family: &Family) -> Result<Vec<&str>> {
        let value = |column: &String| {
            let given = self
                .properties
                .iter()
                .rfind(|(name, _)| name.trim() == column);
            let Some((_, value)) = given else {
                return Ok("");
            };
            id::property(value.as_bytes())
                .map_err(|reason| Error::Invalid(format!("the {column} {value:.40?} {reason}")))
        };
        family.property.iter().map(value).collect()
    }

    /// What it adds to a family, unless it has no such amount.
    fn adds(&self, family: &Family) -> Option<Decimal> {
        let Some(Measure::Sum(column)) = &family.measure else {
            return Some(1.into());
        };
        let given = self.amounts.iter().rfind(|(name, _)| name.trim() == column);
        given.map(|(_, amount)| amount.trimmed_to(2))
    }
}

/// The families that an event keeps once `events` have been tracked.
fn families<'a>(
    details: &Details,
    events: impl Iterator<Item = &'a Event<'a>>,
) -> Result<Vec<Family>> {
    let mut properties: BTreeSet<_> = details.families().map(|it| it.property.clone()).collect();
    let mut measures: BTreeSet<_> = details
        .families()
        .filter_map(|it| it.measure.clone())
        .collect();
    for event in events {
        measures.extend(event.counted.then_some(Measure::Count));
        for (name, _) in &event.amounts {
            measures.insert(Measure::Sum(Family::column(name)?));
        }
        for property in &event.together {
            properties.insert(Family::columns_of(property)?);
        }
        for (name, _) in &event.properties {
            let column = Family::column(name)?;
            if !properties.iter().any(|property| property.contains(&column)) {
                properties.insert(vec![column]);
            }
        }
    }
    Ok(Family::all_of(
        &Vec::from_iter(properties),
        &Vec::from_iter(measures),
    ))
}

impl Additions {
    pub fn add(&mut self, view: &View, events: &[Event], tracked: Tracked) -> Result<()> {
        let Tracked { event, day, .. } = tracked;
        let members = || tracked.members.iter().map(|index| &events[*index]);
        if !self.records.contains_key(event) {
            let details = Details::load(view, event)?;
            let mut grown = details.clone();
            let wanted = families(
                &details,
                events
                    .iter()
                    .filter(|it| it.has_details() && it.name.trim() == event),
            )?;
            if wanted.len() > details.families().count() {
                grown.keep(wanted, History::load(view, event)?.span())?;
            }
            self.records.insert(event.to_owned(), (details, grown));
        }
        let Some((_, details)) = self.records.get_mut(event).filter(|(_, it)| !it.is_empty())
        else {
            return Ok(());
        };
        if tracked.is_new && History::load(view, event)?.lacks(day) {
            details.set_covered(day, |_, _| true);
            self.fresh.push((event.to_owned(), day));
        }
        details.tracked.put(day, true);

        for family in details.families() {
            let mut groups: BTreeMap<Vec<&str>, Vec<_>> = BTreeMap::new();
            for (index, member) in tracked.members.iter().zip(members()) {
                if let Some(amount) = member.adds(family) {
                    groups
                        .entry(member.values(family)?)
                        .or_default()
                        .push((*index, amount));
                }
            }
            if family.measure.is_none() {
                check_values(view, (event, day), family, groups.keys())?;
            }
            for (values, amounts) in groups {
                if let Some(Measure::Sum(column)) = &family.measure {
                    let places = self.places.entry(column.clone()).or_default();
                    *places = amounts
                        .iter()
                        .map(|(_, amount)| amount.places())
                        .fold(*places, u8::max);
                    check_limit(
                        "the number of decimal places",
                        (*places).into(),
                        crate::decimal::MOST_PLACES.into(),
                    )?;
                }
                let (series, measure) =
                    (Series::new(event, family, &values), family.measure.clone());
                self.rows
                    .insert((event.to_owned(), day, series), Rows { measure, amounts });
            }
        }
        Ok(())
    }

    /// `offsets` are those of each event's user. A total that would get too large is refused before
    /// any number has changed.
    pub fn write(
        mut self,
        tx: &mut Transaction,
        settings: &Settings,
        offsets: &[u64],
    ) -> Result<()> {
        for (event, day) in &self.fresh {
            if let Some((_, details)) = self.records.get_mut(event) {
                details.clear(tx, &[*day], |_| true)?;
            }
        }
        for (column, places) in &mut self.places {
            *places = details::widen_places(tx, column, *places)?;
        }
        let mut writes = Vec::new();
        for ((event, day, series), Rows { measure, amounts }) in &self.rows {
            let places = match measure {
                Some(Measure::Sum(column)) => self.places[column],
                _ => 0,
            };
            let row = |(index, amount): &(usize, Decimal)| {
                Some((offsets[*index], amount.stored_at(places)?))
            };
            let rows: Option<Vec<_>> = amounts.iter().map(row).collect();
            let rows = rows.ok_or_else(details::total_too_large)?;
            for key in self.records[event].1.keys_for(tx, series, *day)? {
                if matches!(measure, Some(Measure::Sum(_))) {
                    check_fits(tx, &key, &rows)?;
                }
                writes.push((series, key, rows.clone()));
            }
        }
        for (series, key, rows) in writes {
            Series::add(tx, settings, (&key, series.is_measure), &rows)?;
        }
        let mut changed = self.records.values().filter(|(old, new)| old != new);
        changed.try_for_each(|(_, details)| details.save(tx))
    }
}

fn check_fits(view: &View, key: &Key, rows: &[(u64, i64)]) -> Result<()> {
    let mut totals: BTreeMap<u64, i128> = BTreeMap::new();
    for (offset, amount) in rows {
        *totals.entry(*offset).or_default() += i128::from(*amount);
    }
    let old = view.values_at(key, &Vec::from_iter(totals.keys().copied()))?;
    let mut new = totals
        .values()
        .zip(old)
        .map(|(added, old)| added + i128::from(old.unwrap_or(0)));
    new.try_for_each(|total| {
        i64::try_from(total)
            .map(drop)
            .map_err(|_| details::total_too_large())
    })
}

/// Refuses values that would give a property too many on one day.
fn check_values<'a>(
    view: &View,
    (event, day): (&str, Day),
    family: &Family,
    values: impl Iterator<Item = &'a Vec<&'a str>>,
) -> Result<()> {
    let exists = |series: &Series| Ok::<_, Error>(view.info(series.key(Part::Day(day)))?.is_some());
    let mut count = 0;
    for values in values {
        count += usize::from(!exists(&Series::new(event, family, values))?);
    }
    if count > 0 {
        let known = Series::all(view, event, family)?;
        if count + known.len() > MOST_VALUES {
            for series in &known {
                count += usize::from(exists(series)?);
            }
        }
    }
    check_limit(
        "the number of values of a property on one day",
        count,
        MOST_VALUES,
    )
}
