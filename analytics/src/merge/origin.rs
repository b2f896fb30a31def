//! What this database remembers of each source, by which it knows that source again.
//!
//! A source is known by its [lineage](Lineage), wherever it lies, so a backup of it is the same
//! source. One that has the same past and another present may be a device made from the same image,
//! or the same device put back from a backup. If that decides a number, the caller has to say.

use std::collections::BTreeMap;
use std::path::Path;

use bitshelf::{Key, Lineage, Transaction, View};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Copies;
use super::events::SeenEvent;
use super::keys::Survey;
use crate::store::{keys, record};
use crate::{Error, Result};

/// A source as it was when it was last merged.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    place: String,
    version: u64,
    databases: Vec<(u64, u64)>,
    epochs: (u64, u32),
    /// The databases that had been merged into it.
    includes: Vec<u64>,
}

/// All sources, by their numbers.
pub struct Origins(Vec<Record>);

/// The source that is being merged.
pub struct Origin {
    pub number: usize,
    pub is_known: bool,
    pub seen: Seen,
}

/// What has been merged of a source's events. They go by a hash, since a name may be a user's data.
#[derive(Default, Serialize, Deserialize)]
pub struct Seen(BTreeMap<u64, SeenEvent>);

fn record_key(number: usize) -> Key {
    keys::hidden("origin:", number)
}

fn seen_key(number: usize) -> Key {
    keys::hidden("seen:", number)
}

impl Record {
    fn lineage(&self) -> Lineage {
        Lineage {
            version: self.version,
            databases: self.databases.clone(),
            epochs: self.epochs,
        }
    }

    fn ids(&self) -> impl Iterator<Item = u64> {
        self.databases.iter().map(|(id, _)| *id)
    }

    /// Whether one has been merged into the other, or a third into both.
    fn overlaps(&self, other: &Record) -> bool {
        let holds = |a: &Record, b: &Record| b.ids().any(|id| a.includes.contains(&id));
        holds(self, other)
            || holds(other, self)
            || other.includes.iter().any(|id| self.includes.contains(id))
    }

    fn of(view: &View, place: String) -> Result<Record> {
        let Lineage {
            version,
            databases,
            epochs,
        } = view.lineage()?;
        let merged = Origins::load(view)?.0;
        let includes = merged
            .iter()
            .flat_map(|it| it.ids().chain(it.includes.clone()));
        Ok(Record {
            includes: includes.collect(),
            place,
            version,
            databases,
            epochs,
        })
    }
}

impl Origins {
    pub fn load(view: &View) -> Result<Origins> {
        let mut records = Vec::new();
        while let Some(found) = record::read_json(view, &record_key(records.len()))? {
            records.push(found);
        }
        Ok(Origins(records))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Finds the source among the earlier ones, or gives it the next number.
    pub fn recognise(
        &mut self,
        view: &View,
        source: &View,
        place: &Path,
        survey: &Survey,
        copies: Option<Copies>,
    ) -> Result<Origin> {
        let record = Record::of(source, place.display().to_string())?;
        let known = match (self.nearest(source, &record)?, copies) {
            (Some((number, true)), _) | (Some((number, _)), Some(Copies::Same)) => Some(number),
            // Bits are the same however often they are added, and values are not.
            (Some(_), None) if survey.has_values => return Err(copied()),
            _ => None,
        };
        let number = known.unwrap_or(self.0.len());
        let origin = Origin {
            seen: record::read_json(view, &seen_key(number))?.unwrap_or_default(),
            is_known: known.is_some(),
            number,
        };
        if survey.has_values && copies != Some(Copies::Separate) {
            self.check_counted_once(view, &record, &origin)?;
        }
        match self.0.get_mut(origin.number) {
            Some(earlier) => *earlier = record,
            None => self.0.push(record),
        }
        Ok(origin)
    }

    pub fn save(&self, tx: &mut Transaction, origin: &Origin) -> Result<()> {
        record::write_json(tx, &record_key(origin.number), &self.0[origin.number])?;
        record::write_json(tx, &seen_key(origin.number), &origin.seen)
    }

    /// The relative that a source is most likely to be, and whether it surely is.
    fn nearest(&self, source: &View, record: &Record) -> Result<Option<(usize, bool)>> {
        let (lineage, mut ranked) = (record.lineage(), Vec::new());
        for (number, earlier) in self.0.iter().enumerate() {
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

    /// Refuses a source whose rows may be here already by another way: as this database's own, or
    /// through a third.
    fn check_counted_once(&self, view: &View, source: &Record, origin: &Origin) -> Result<()> {
        let own = view.lineage()?;
        let includes_this = (own.databases.iter()).any(|(id, _)| source.includes.contains(id));
        let is_copy_of_this = !origin.is_known && own.is_related_to(&source.lineage());
        let mut others = (self.0.iter().enumerate()).filter(|(it, _)| *it != origin.number);
        match includes_this || is_copy_of_this || others.any(|(_, other)| other.overlaps(source)) {
            true => Err(copied()),
            false => Ok(()),
        }
    }
}

/// The caller names the source.
fn copied() -> Error {
    let database = String::new();
    Error::Copied { database }
}

impl Seen {
    pub fn of(&mut self, event: &str) -> &mut SeenEvent {
        self.0.entry(xxh3_64(event.as_bytes())).or_default()
    }
}
