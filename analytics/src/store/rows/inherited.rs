//! Reads the running totals of formats 2 and 3 as summaries, and migrates them.
//!
//! Those formats kept, for each *family* such as the sum of `amount` by `country`, a key for each
//! value and day. The families with the same properties make one set of summaries. An event is
//! migrated by its first write. Until then, readers make its summaries in memory.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::{Key, Rows, StoredRows, Transaction, View};
use serde::Deserialize;
use serde_json::json;

use super::summary::Alternatives;
use super::{
    Holding, Kept, Measure, NO_TIME, ROWS_PER_SPAN, Who, amount, column, integers, same_text,
};
use crate::calendar::{Day, Span};
use crate::id;
use crate::store::days::Days;
use crate::store::origins::{Origin, Sources, Stamp};
use crate::store::{DayState, History, Settings, keys, record};
use crate::{Decimal, Result};

const RECORD: &str = "details:";
const KEY: &str = "detail:";

#[derive(Deserialize)]
pub(super) struct Inherited {
    #[serde(skip)]
    event: String,
    /// Each with the days on which the event has rows that it lacks.
    families: Vec<(Family, Days)>,
    /// The days with rows that were tracked or merged.
    tracked: Days,
    /// Whether the totals of dropped days include days that have been imported again.
    archive_is_stale: bool,
    /// The values that each list of properties has had.
    #[serde(skip)]
    values: BTreeMap<Vec<String>, Vec<Vec<String>>>,
    /// The sources whose share in a day's totals is known, by their numbers.
    #[serde(skip)]
    shares: BTreeMap<Day, BTreeMap<usize, Origin>>,
}

#[derive(Deserialize, PartialEq)]
struct Family {
    /// Without one, its keys are bitmaps of users.
    measure: Option<Measure>,
    property: Vec<String>,
}

/// The properties and totals of one set of summaries.
struct Set<'a> {
    properties: &'a [String],
    measures: Vec<&'a Measure>,
}

pub(super) fn events(view: &View) -> Result<Vec<String>> {
    keys::events_with(view, RECORD)
}

/// The decimal places with which sums of this name were stored.
pub(super) fn places_of(view: &View, name: &str) -> Result<u8> {
    Ok(record::read_json(view, &keys::hidden("places:", name))?.unwrap_or(0))
}

/// Replaces an event's running totals, if it has any, with summaries.
pub(super) fn migrate(tx: &mut Transaction, event: &str) -> Result<Option<Kept>> {
    let Some(inherited) = Inherited::load(tx, event)? else {
        return Ok(None);
    };
    let (before, settings) = (tx.duplicate(), Settings::load(tx)?);
    let (history, kept) = (History::load(tx, event)?, inherited.kept(tx)?);
    Origin::settle_own(tx, true)?;
    let days = history.days.iter().map(|day| Holding::Day(day.day));
    let dropped = history.record.archive.holdings().into_iter();
    for holding in days.chain(dropped.map(|(_, holding)| holding)) {
        let key = holding.rows(event, Who::Users);
        inherited.each_batch(&before, &history, holding, |rows| {
            Who::Users.add(tx, &settings, &key, rows)
        })?;
    }
    for (day, state) in inherited.states(&history) {
        state.save(tx, event, day)?;
    }
    for ((day, origin), stamp) in inherited.stamps(&history) {
        stamp.save(tx, event, day, origin)?;
    }
    let old = [
        keys::escaped(&format!("{KEY}[{},", json!(event))),
        "digests:".into(),
    ];
    for prefix in old {
        for listed in before.keys(keys::HIDDEN, prefix + "*") {
            tx.delete(listed?.0)?;
        }
    }
    tx.delete(keys::hidden(RECORD, event))?;
    kept.save(tx, event).map(|()| Some(kept))
}

impl Inherited {
    pub fn load(view: &View, event: &str) -> Result<Option<Inherited>> {
        let Some(mut inherited) = record::read_json::<Self>(view, &keys::hidden(RECORD, event))?
        else {
            return Ok(None);
        };
        inherited.event = event.to_owned();
        let (mut values, mut shares) = (BTreeMap::new(), BTreeMap::new());
        values.insert(Vec::new(), vec![Vec::new()]);
        let sources = Sources::load(view)?;
        for (Family { measure, property }, _) in &inherited.families {
            if measure.is_none() {
                values.insert(property.clone(), inherited.list_values(view, property)?);
            } else if property.is_empty() {
                let prefix = inherited.prefix(measure.as_ref(), &[], &[]) + "merged:";
                for listed in view.keys(keys::HIDDEN, keys::escaped(&prefix) + "*") {
                    let name = listed?.0.name()[prefix.len()..].to_vec();
                    if let Some((number, day)) = number_and_day(&name)
                        && let Some(source) = sources.0.get(number)
                    {
                        let of_day: &mut BTreeMap<_, _> = shares.entry(day).or_default();
                        of_day.insert(number, source.origin);
                    }
                }
            }
        }
        (inherited.values, inherited.shares) = (values, shares);
        Ok(Some(inherited))
    }

    /// What the names of the keys of one family and one list of values start with.
    fn prefix(
        &self,
        measure: Option<&Measure>,
        properties: &[String],
        values: &[String],
    ) -> String {
        format!("{KEY}{}:", json!([self.event, measure, properties, values]))
    }

    /// Takes the values from the names of the keys, passing over the further keys of each.
    fn list_values(&self, view: &View, properties: &[String]) -> Result<Vec<Vec<String>>> {
        let prefix = self.prefix(None, properties, &[]);
        let prefix = prefix.trim_end_matches("[]]:");
        let mut listed = view.keys(keys::HIDDEN, keys::escaped(prefix) + "*");
        let mut all = Vec::new();
        while let Some((key, _)) = listed.next().transpose()? {
            let name = key.name();
            let end = name.iter().rposition(|byte| *byte == b']');
            let end = end.unwrap_or(0).max(prefix.len());
            let values = serde_json::from_slice::<Vec<String>>(&name[prefix.len()..end]);
            all.push(values.map_err(|problem| record::unreadable(&key, problem))?);
            listed = listed.after([&name[..end], b"];"].concat());
        }
        Ok(all)
    }

    pub fn kept(&self, view: &View) -> Result<Kept> {
        let mut kept = Kept::default();
        for (Family { measure, property }, _) in &self.families {
            match measure {
                Some(Measure::Count) => kept.is_counted = true,
                Some(Measure::Sum(name)) => {
                    let glob = keys::escaped(&self.prefix(measure.as_ref(), &[], &[])) + "*";
                    kept.keep(name, true)?.has_values =
                        view.keys(keys::HIDDEN, glob).next().is_some();
                }
                None => {
                    for (place, name) in property.iter().enumerate() {
                        let mut values =
                            self.values[property].iter().filter_map(|it| it.get(place));
                        kept.keep(name, false)?.has_values |= values.any(|it| !it.is_empty());
                    }
                }
            }
        }
        Ok(kept)
    }

    fn days(history: &History) -> BTreeSet<Day> {
        let days = history.days.iter().map(|day| day.day);
        days.chain(history.lost.days_in(Span::SUPPORTED)).collect()
    }

    pub fn states(&self, history: &History) -> BTreeMap<Day, DayState> {
        let state = |day: Day| {
            let is_covered = self.families.iter().any(|(_, gaps)| !gaps.holds(day));
            DayState {
                is_whole: is_covered,
                has_summaries: is_covered,
                has_unfiled: self.tracked.holds(day),
                ..DayState::default()
            }
        };
        Inherited::days(history)
            .into_iter()
            .map(|day| (day, state(day)))
            .collect()
    }

    pub fn stamps(&self, history: &History) -> BTreeMap<(Day, Origin), Stamp> {
        let of_day = |day: Day| {
            let others = self.shares.get(&day).into_iter().flat_map(BTreeMap::values);
            let origins = others.copied().chain([Origin::OWN]);
            origins.map(move |origin| ((day, origin), Stamp::INHERITED))
        };
        Inherited::days(history)
            .into_iter()
            .flat_map(of_day)
            .collect()
    }

    pub fn in_memory(
        &self,
        view: &View,
        history: &History,
        holding: Holding,
    ) -> Result<StoredRows> {
        let mut all = Rows::default();
        self.each_batch(view, history, holding, |rows| Ok(all.extend(rows)?))?;
        Ok(StoredRows::of(&all)?)
    }

    /// The sets of summaries that can be made of the families which have all rows of a holding.
    fn sets(
        &self,
        view: &View,
        history: &History,
        holding: Holding,
        users: &Key,
    ) -> Result<Vec<Set<'_>>> {
        let days = match holding {
            Holding::Day(day) => vec![day],
            _ => {
                let mut all = history.record.archive.holdings().into_iter();
                let own = all.find(|(_, other)| *other == holding);
                Vec::from_iter(
                    own.into_iter()
                        .flat_map(|(span, _)| history.lost.days_in(span)),
                )
            }
        };
        let is_day = matches!(holding, Holding::Day(_));
        // A bit that was set in a day's bitmap directly has no count.
        let counts = self.prefix(Some(&Measure::Count), &[], &[]) + &holding.name();
        let counted = view
            .info(keys::hidden("", counts))?
            .map_or(0, |info| info.count);
        let has_counts = !is_day || counted == view.count(users)?;
        let covered = self.families.iter().filter(|(family, gaps)| {
            let is_usable = match family.measure {
                Some(_) if self.archive_is_stale && !is_day => false,
                Some(Measure::Count) => has_counts,
                _ => true,
            };
            is_usable && !days.iter().any(|day| gaps.holds(*day))
        });
        let covered = Vec::from_iter(covered.map(|(family, _)| family));
        let lists = covered.iter().filter(|family| family.measure.is_none());
        let mut lists = Vec::from_iter(lists.map(|family| &family.property[..]).chain([&[][..]]));
        lists.sort_by_key(|properties| properties.len());
        let set = |properties| Set {
            measures: (covered
                .iter()
                .filter(|family| family.property == properties))
            .filter_map(|family| family.measure.as_ref())
            .collect(),
            properties,
        };
        Ok(lists.into_iter().map(set).collect())
    }

    fn each_batch(
        &self,
        view: &View,
        history: &History,
        holding: Holding,
        mut visit: impl FnMut(&Rows) -> Result<()>,
    ) -> Result<()> {
        let everyone = match holding {
            Holding::Day(day) if let [stored] = history.kept_in(Span::day(day)) => {
                stored.key.clone()
            }
            _ => holding.bitmap(&self.event),
        };
        let sets = self.sets(view, history, holding, &everyone)?;
        let mut alternatives = Alternatives {
            columns: sets.iter().map(Set::columns).collect(),
            own: 0,
        };
        let mut batch = Rows::default();
        for (index, set) in sets.iter().enumerate() {
            alternatives.own = index;
            for values in &self.values[set.properties] {
                let bitmap = match set.properties {
                    [] => everyone.clone(),
                    _ => keys::hidden(
                        "",
                        self.prefix(None, set.properties, values) + &holding.name(),
                    ),
                };
                let mut listed = view.iter(&bitmap)?;
                while let Some(users) = listed.next_batch()? {
                    for mut rows in self.summaries(view, (set, values), holding, users)? {
                        let cells = alternatives.to_cells(rows.len());
                        rows.columns.insert(column::SUMMARY.into(), cells);
                        batch.extend(&rows)?;
                    }
                    if batch.len() as u64 >= ROWS_PER_SPAN {
                        visit(&std::mem::take(&mut batch))?;
                    }
                }
            }
        }
        visit(&batch)
    }

    /// The summaries of some users: those of each merged source's share, and those of the rest.
    fn summaries(
        &self,
        view: &View,
        (set, values): (&Set, &[String]),
        holding: Holding,
        users: &[u64],
    ) -> Result<Vec<Rows>> {
        let totals = |part: &str| -> Result<Vec<Vec<Option<i64>>>> {
            let key = |measure| {
                keys::hidden(
                    "",
                    self.prefix(Some(measure), set.properties, values) + part,
                )
            };
            let each = set
                .measures
                .iter()
                .map(|measure| view.values_at(key(measure), users));
            Ok(each.collect::<Result<_, _>>()?)
        };
        let (mut all, mut rest) = (Vec::new(), totals(&holding.name())?);
        let mut is_shared = vec![false; users.len()];
        if let Holding::Day(day) = holding {
            for (number, origin) in self.shares.get(&day).into_iter().flatten() {
                let share = totals(&format!("merged:{number}:{day}"))?;
                for (rest, share) in rest.iter_mut().flatten().zip(share.iter().flatten()) {
                    *rest = rest.map(|total| total.saturating_sub(share.unwrap_or(0)));
                }
                let has_share = |row: usize| share.iter().any(|totals| totals[row].is_some());
                (is_shared.iter_mut().enumerate()).for_each(|(row, it)| *it |= has_share(row));
                let mut rows = super::filtered(&set.rows(view, values, users, &share)?, has_share);
                rows.columns.insert(
                    column::ORIGIN.into(),
                    same_text(&origin.to_string(), rows.len()),
                );
                all.push(rows);
            }
        }
        let is_left =
            |row: usize| !is_shared[row] || rest.iter().any(|it| it[row].unwrap_or(0) != 0);
        all.push(super::filtered(
            &set.rows(view, values, users, &rest)?,
            is_left,
        ));
        Ok(all)
    }
}

impl Set<'_> {
    fn columns(&self) -> Vec<String> {
        let totals = self.measures.iter().map(|measure| match measure {
            Measure::Count => column::WEIGHT.into(),
            Measure::Sum(name) => column::units(name),
        });
        let properties = self.properties.iter().map(|name| column::property(name));
        properties.chain(totals).collect()
    }

    /// A row for each user, with these values and their `totals` in each measure.
    fn rows(
        &self,
        view: &View,
        values: &[String],
        users: &[u64],
        totals: &[Vec<Option<i64>>],
    ) -> Result<Rows> {
        let mut columns = BTreeMap::new();
        for (name, value) in self.properties.iter().zip(values) {
            columns.insert(
                column::property(name),
                same_text(&id::plain_value(value), users.len()),
            );
        }
        for (measure, totals) in self.measures.iter().zip(totals) {
            let Measure::Sum(name) = measure else {
                let weights = totals.iter().map(|count| count.unwrap_or(0));
                columns.insert(column::WEIGHT.into(), integers(weights.collect()));
                continue;
            };
            let places = places_of(view, name)?;
            let stored = |total: &Option<i64>| match total {
                Some(units) => amount::stored(Decimal::new((*units).into(), places)),
                None => Ok(amount::NONE),
            };
            let stored: Vec<[i64; 2]> = totals.iter().map(stored).collect::<Result<_>>()?;
            for (half, name) in [column::units(name), column::places(name)]
                .into_iter()
                .enumerate()
            {
                columns.insert(name, integers(stored.iter().map(|it| it[half]).collect()));
            }
        }
        Ok(Rows {
            offsets: users.to_vec(),
            times: vec![NO_TIME; users.len()],
            columns,
        })
    }
}

/// Reads `7:2025-01-31`.
fn number_and_day(text: &[u8]) -> Option<(usize, Day)> {
    let (number, day) = str::from_utf8(text).ok()?.split_once(':')?;
    Some((
        number.parse().ok()?,
        day.parse::<jiff::civil::Date>().ok()?.into(),
    ))
}
