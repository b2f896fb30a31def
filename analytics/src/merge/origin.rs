//! Recognises a source that has been merged before.
//!
//! A source is known by its [lineage](Lineage), wherever it lies, so a backup of it is the same
//! source. One that has the same past and another present may be a device made from the same image,
//! or the same device put back from a backup. One that lies where another did may have been rebuilt
//! from its log. If that decides a number, the caller has to say.

use std::collections::BTreeMap;
use std::path::Path;

use bitshelf::{Key, Lineage, Transaction, View};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Copies;
use super::events::SeenEvent;
use crate::store::origins::{Origin, OwnOrigin, Source, Sources};
use crate::store::rows::Kept;
use crate::store::{keys, record};
use crate::{Error, Result};

/// The source that is being merged.
pub struct Recognised {
    pub number: usize,
    pub is_known: bool,
    pub seen: Seen,
}

/// What has been merged of a source's events. They go by a hash, since a name may be a user's data.
#[derive(Default, Serialize, Deserialize)]
pub struct Seen(BTreeMap<u64, SeenEvent>);

fn seen_key(number: usize) -> Key {
    keys::hidden("seen:", number)
}

impl Seen {
    pub fn of(&mut self, event: &str) -> &mut SeenEvent {
        self.0.entry(xxh3_64(event.as_bytes())).or_default()
    }
}

impl Recognised {
    pub fn save(&self, tx: &mut Transaction) -> Result<()> {
        record::write_json(tx, &seen_key(self.number), &self.seen)
    }
}

/// Finds the source among the earlier ones, or gives it the next number. `adds_values` says whether it
/// has keys of values that add up.
pub fn recognise(
    view: &View,
    sources: &mut Sources,
    (source, place): (&View, &Path),
    adds_values: bool,
    copies: Option<Copies>,
) -> Result<Recognised> {
    let (mut record, own) = (describe(source, place)?, Origin::load_own(view)?);
    let theirs = origin_of(source)?;
    // Rows know their origin, so they may arrive by two ways. These numbers do not.
    let has_bare_totals = adds_values || theirs.as_ref().is_some_and(|it| it.is_inherited);
    let origin = theirs.as_ref().map(|theirs| theirs.origin);
    let is_copy_of_this = origin.is_some() && origin == own.as_ref().map(|own| own.origin);

    let relative = nearest(sources, source, &record)?;
    let twin = origin.and_then(|origin| {
        let is_twin = |it: &Source| it.origin == origin;
        let is_in_place =
            |it: &Source| it.place == record.place && (it.has_origin || has_bare_totals);
        let by_origin = sources.0.iter().rposition(is_twin);
        by_origin.or_else(|| sources.0.iter().rposition(is_in_place))
    });
    let known = match (relative, copies) {
        (Some((number, true)), _) => Some(number),
        (_, Some(Copies::Same)) => relative.map(|(number, _)| number).or(twin),
        (_, None)
            if twin.is_some() || is_copy_of_this || (relative.is_some() && has_bare_totals) =>
        {
            return Err(copied());
        }
        _ => None,
    };
    if let Some(earlier) = known.map(|number| &sources.0[number]) {
        let has_gone_back = !matches!(relative, Some((_, true)));
        (record.origin, record.has_origin) = (earlier.origin, earlier.has_origin);
        record.was_put_back = earlier.was_put_back || has_gone_back;
    }
    let number = known.unwrap_or(sources.0.len());
    if let Some(theirs) = theirs.filter(|_| !record.has_origin) {
        let mut others = sources
            .0
            .iter()
            .enumerate()
            .filter(|(other, _)| *other != number);
        let is_taken = others.any(|(_, other)| other.origin == theirs.origin)
            || (is_copy_of_this && copies != Some(Copies::Same));
        // The shares that an older format kept of a known source are under the origin that it has here.
        if !(is_taken || (theirs.is_inherited && known.is_some())) {
            record.origin = theirs.origin;
        }
        record.has_origin = true;
    }
    if has_bare_totals && copies != Some(Copies::Separate) {
        check_counted_once(view, sources, &record, known)?;
    }
    sources
        .0
        .splice(number..known.map_or(number, |it| it + 1), [record]);
    Ok(Recognised {
        seen: record::read_json(view, &seen_key(number))?.unwrap_or_default(),
        is_known: known.is_some(),
        number,
    })
}

/// The origin that a database gives its own rows, if it has any.
fn origin_of(view: &View) -> Result<Option<OwnOrigin>> {
    match Origin::load_own(view)? {
        None if Kept::is_any_inherited(view)? => Ok(Some(OwnOrigin {
            origin: Origin::inherited(&view.lineage()?),
            is_inherited: true,
        })),
        own => Ok(own),
    }
}

fn describe(view: &View, place: &Path) -> Result<Source> {
    let Lineage {
        version,
        databases,
        epochs,
    } = view.lineage()?;
    let merged = Sources::load(view)?.0;
    let includes = merged
        .iter()
        .flat_map(|it| ids(it).chain(it.includes.clone()));
    Ok(Source {
        includes: includes.collect(),
        place: place.display().to_string(),
        origin: Origin::random(),
        has_origin: false,
        was_put_back: false,
        version,
        databases,
        epochs,
    })
}

fn ids(source: &Source) -> impl Iterator<Item = u64> {
    source.databases.iter().map(|(id, _)| *id)
}

/// The relative that a source is most likely to be, and whether it surely is.
fn nearest(sources: &Sources, source: &View, record: &Source) -> Result<Option<(usize, bool)>> {
    let (lineage, mut ranked) = (record.lineage(), Vec::new());
    for (number, earlier) in sources.0.iter().enumerate() {
        if lineage.is_related_to(&earlier.lineage()) {
            // Before format 3 there were no epochs, and only its place told one from its clones.
            let is_in_place = earlier.place == record.place;
            let can_tell = earlier.epochs.0 > 0 || is_in_place;
            let is_sure = can_tell && source.continues(&earlier.lineage())?;
            ranked.push((is_sure, is_in_place, number));
        }
    }
    Ok(ranked
        .into_iter()
        .max()
        .map(|(is_sure, _, number)| (number, is_sure)))
}

/// Refuses a source whose totals may be here already by another way: as this database's own, or
/// through a third.
fn check_counted_once(
    view: &View,
    sources: &Sources,
    source: &Source,
    known: Option<usize>,
) -> Result<()> {
    let own = view.lineage()?;
    let includes_this = (own.databases.iter()).any(|(id, _)| source.includes.contains(id));
    let is_copy_of_this = known.is_none() && own.is_related_to(&source.lineage());
    let holds = |a: &Source, b: &Source| ids(b).any(|id| a.includes.contains(&id));
    let overlaps = |other: &Source| {
        let shares_a_third = other.includes.iter().any(|id| source.includes.contains(id));
        holds(source, other) || holds(other, source) || shares_a_third
    };
    let mut others = (sources.0.iter().enumerate()).filter(|(number, _)| Some(*number) != known);
    match includes_this || is_copy_of_this || others.any(|(_, other)| overlaps(other)) {
        true => Err(copied()),
        false => Ok(()),
    }
}

/// The caller names the source.
pub fn copied() -> Error {
    let database = String::new();
    Error::Copied { database }
}
