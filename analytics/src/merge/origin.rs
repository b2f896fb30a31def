//! What this database remembers of each source, by which it knows that source again.
//!
//! A source is known by its [lineage](Lineage), so a backup of it is the same source. But so is
//! every device that was made from one image. Where such a relative turns up in another place, its
//! data has to show that it is the same one, or the caller has to say.

use std::collections::BTreeMap;
use std::path::Path;

use bitshelf::{Key, Lineage, Transaction, View};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Copies;
use super::events::SeenEvent;
use super::keys::Survey;
use crate::store::{History, keys, record};
use crate::{Error, Result};

/// A source as it was when it was last merged.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    place: String,
    version: u64,
    databases: Vec<(u64, u64)>,
    /// The databases that had been merged into it.
    includes: Vec<u64>,
}

/// All sources, by their numbers.
pub struct Origins(Vec<Record>);

/// The source that is being merged.
pub struct Origin {
    pub number: usize,
    pub is_known: bool,
    /// Whether it is surely the source that had this number before.
    pub is_certain: bool,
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
        let (version, databases) = (self.version, self.databases.clone());
        Lineage { version, databases }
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
        let Lineage { version, databases } = view.lineage()?;
        let merged = Origins::load(view)?.0;
        let includes = merged
            .iter()
            .flat_map(|it| it.ids().chain(it.includes.clone()));
        Ok(Record {
            includes: includes.collect(),
            place,
            version,
            databases,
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
        let mut origin = Origin {
            number: self.0.len(),
            is_known: false,
            is_certain: true,
            seen: Seen::default(),
        };
        if let Some((number, is_certain)) = self.nearest(&record) {
            let seen: Seen = record::read_json(view, &seen_key(number))?.unwrap_or_default();
            let is_same = match copies {
                _ if is_certain => true,
                Some(copies) => copies == Copies::Same,
                None => is_same_by_its_days(source, survey, &seen)?,
            };
            if is_same {
                origin = Origin {
                    is_known: true,
                    is_certain: is_certain || copies.is_some(),
                    number,
                    seen,
                };
            }
        }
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

    /// The relative that a source is most likely to be, and whether it surely is: it is in the same
    /// place, and has only been written to since.
    fn nearest(&self, source: &Record) -> Option<(usize, bool)> {
        let lineage = source.lineage();
        let relatives = (self.0.iter().enumerate())
            .filter(|(_, earlier)| lineage.is_related_to(&earlier.lineage()));
        let ranked = relatives.map(|(number, earlier)| {
            let continues = lineage.continues(&earlier.lineage());
            (earlier.place == source.place, continues, number)
        });
        let (is_in_place, continues, number) = ranked.max()?;
        Some((number, is_in_place && continues))
    }

    /// Refuses a source whose rows may be here already by another way: as this database's own, or
    /// through a third.
    fn check_counted_once(&self, view: &View, source: &Record, origin: &Origin) -> Result<()> {
        let own = view.lineage()?;
        let includes_this = (own.databases.iter()).any(|(id, _)| source.includes.contains(id));
        let is_copy_of_this = !origin.is_known && own.is_related_to(&source.lineage());
        let mut others = (self.0.iter().enumerate()).filter(|(it, _)| *it != origin.number);
        match includes_this || is_copy_of_this || others.any(|(_, other)| other.overlaps(source)) {
            true => Err(Error::Copied {
                database: String::new(),
            }),
            false => Ok(()),
        }
    }
}

/// Judges a relative by whether it has all the days that were merged. Its values are yet to show
/// that they have only grown. Of days that it has dropped, nothing can.
fn is_same_by_its_days(source: &View, survey: &Survey, seen: &Seen) -> Result<bool> {
    let (mut events_with_all, mut has_dropped_days) = (0, false);
    for event in &survey.events {
        if let Some(seen) = seen.0.get(&xxh3_64(event.as_bytes())) {
            let history = History::load(source, event)?;
            events_with_all += usize::from(seen.days().all(|day| !history.lacks(day)));
            has_dropped_days |= seen.days().any(|day| history.lost.users_on(day).is_some());
        }
    }
    match (events_with_all == seen.0.len(), has_dropped_days) {
        (true, false) if survey.has_values => Ok(true),
        // Bits are the same however often they are added.
        (false, _) | (_, false) if !survey.has_values => Ok(false),
        _ => Err(Error::Copied {
            database: String::new(),
        }),
    }
}

impl Seen {
    pub fn of(&mut self, event: &str) -> &mut SeenEvent {
        self.0.entry(xxh3_64(event.as_bytes())).or_default()
    }
}
