//! Tells which files were loaded before, and which earlier loads they overlap.

use std::collections::BTreeMap;

use bitshelf::{Key, Transaction, View};
use jiff::civil::DateTime;
use xxhash_rust::xxh3::xxh3_64;

use super::Wanted;
use crate::calendar::Day;
use crate::import::fault::Setting;
use crate::import::ids::mix;
use crate::import::{LoadKind, LoadedFile, loads};
use crate::store::details::Family;
use crate::store::{keys, record};
use crate::{Error, Measure, Result};

/// One file of the import.
pub struct File<'a> {
    pub read: &'a LoadedFile,
    /// Whether a file with the same users, times and events is loaded.
    pub is_loaded: bool,
    /// Whether an earlier file of this import is the same in every column.
    pub is_copy: bool,
    /// A hash of each column that is wanted, with its name.
    columns: Vec<u64>,
    /// The same of the columns that it was loaded with.
    loaded_columns: Vec<u64>,
}

/// The times of one event in a file that was loaded earlier.
struct Earlier {
    name: String,
    digest: u64,
    first: DateTime,
    last: DateTime,
}

pub struct Ledger<'a> {
    pub files: Vec<File<'a>>,
    earlier: BTreeMap<String, Vec<Earlier>>,
}

/// A file's digest leaves out its properties and amounts. This record has theirs.
fn key(file: &LoadedFile) -> Key {
    keys::hidden("digests:", format_args!("{:016x}", file.digest))
}

impl<'a> Ledger<'a> {
    pub fn new(view: &View, wanted: Option<&Wanted>, files: &'a [LoadedFile]) -> Result<Self> {
        let mut ledger = Ledger {
            files: Vec::new(),
            earlier: BTreeMap::new(),
        };
        let mut seen = std::collections::HashSet::new();
        for (index, read) in files.iter().enumerate() {
            let columns = wanted.map_or_else(Vec::new, |wanted| wanted.column_digests(index));
            let is_loaded = read.is_loaded(view)?;
            ledger.files.push(File {
                is_copy: !seen.insert((read.digest, columns.clone())),
                loaded_columns: record::read_json(view, &key(read))?
                    .filter(|_| is_loaded)
                    .unwrap_or_default(),
                read,
                is_loaded,
                columns,
            });
        }
        for load in loads(view).filter(|load| !matches!(load, Ok(it) if it.kind == LoadKind::Users))
        {
            for file in load?.files {
                for event in file.events {
                    let (name, digest, first, last) =
                        (file.name.clone(), file.digest, event.first, event.last);
                    ledger
                        .earlier
                        .entry(event.event)
                        .or_default()
                        .push(Earlier {
                            name,
                            digest,
                            first,
                            last,
                        });
                }
            }
        }
        Ok(ledger)
    }

    fn on(&self, event: &str, day: Day) -> impl Iterator<Item = &Earlier> {
        let all = self.earlier.get(event).into_iter().flatten();
        all.filter(move |it| (it.first.date()..=it.last.date()).contains(&day.date()))
    }

    pub fn has_loads_on(&self, event: &str, day: Day) -> bool {
        self.on(event, day).next().is_some()
    }

    /// Whether this import has every file that may have rows of the event on that day.
    pub fn has_all_loads_on(&self, event: &str, day: Day) -> bool {
        let is_here = |it: &Earlier| self.files.iter().any(|file| file.read.digest == it.digest);
        self.on(event, day).all(is_here)
    }

    /// Refuses a file whose rows on a day may already have been counted.
    pub fn check_overlap(
        &self,
        file: &File,
        event: &str,
        day: Day,
        was_tracked: bool,
    ) -> Result<()> {
        let Some(own) = file.read.events.iter().find(|it| it.event == event) else {
            return Ok(());
        };
        let overlapping = self
            .on(event, day)
            .find(|it| it.first <= own.last && own.first <= it.last);
        if overlapping.is_none() && !was_tracked {
            return Ok(());
        }
        Err(Error::Overlap {
            file: file.read.name.clone(),
            event: event.to_owned(),
            day: day.date(),
            earlier: overlapping.map(|it| it.name.clone()),
        })
    }

    /// Notes the columns of each file. After a replacement, nothing else is loaded of those rows.
    pub fn save(&self, tx: &mut Transaction, replaces: bool) -> Result<()> {
        let mut records: BTreeMap<Key, (Vec<u64>, &[u64])> = BTreeMap::new();
        for file in &self.files {
            let kept = if replaces {
                Vec::new()
            } else {
                file.loaded_columns.clone()
            };
            let (columns, _) = records
                .entry(key(file.read))
                .or_insert((kept, &file.loaded_columns));
            let new: Vec<u64> = file
                .columns
                .iter()
                .copied()
                .filter(|it| !columns.contains(it))
                .collect();
            columns.extend(new);
        }
        for (key, (columns, before)) in records {
            if columns.is_empty() {
                tx.delete(key)?;
            } else if columns != before {
                record::write_json(tx, &key, &columns)?;
            }
        }
        Ok(())
    }
}

impl File<'_> {
    /// Whether it was loaded with the same cells in all the columns that `family` is made of.
    pub fn repeats(&self, wanted: &Wanted, family: &Family) -> bool {
        let is_used = |(name, setting): &(String, Setting)| match setting {
            Setting::Sum => family.measure == Some(Measure::Sum(name.clone())),
            _ => family.property.contains(name),
        };
        let mut used = wanted
            .columns
            .iter()
            .zip(&self.columns)
            .filter(|(column, _)| is_used(column));
        self.is_loaded && used.all(|(_, digest)| self.loaded_columns.contains(digest))
    }
}

impl Wanted {
    fn column_digests(&self, file: usize) -> Vec<u64> {
        let found = self.found.lock();
        let each = self.columns.iter().zip(&found.digests[file]);
        each.map(|((name, _), digest)| mix(xxh3_64(name.as_bytes()), *digest))
            .collect()
    }
}
