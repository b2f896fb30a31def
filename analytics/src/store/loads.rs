//! The record of what was loaded when. It holds no id and no cell's text besides events' names.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bitshelf::{Key, Transaction, View};
use foldhash::HashSet;
use jiff::Timestamp;
use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Result;
use crate::calendar::{Day, Span};
use crate::store::days::Days;
use crate::store::{keys, record};

const LOAD: &str = "load:";
const ERASED: &str = "(erased)";

/// One import that changed the database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Load {
    /// From 1, in the order of loading.
    pub number: u64,
    /// When it ran.
    pub at: Timestamp,
    /// What it did.
    pub kind: LoadKind,
    /// Rows left out as bad.
    pub skipped: u64,
    /// Ids that it newly joined to their users.
    #[serde(default)]
    pub joined: u64,
    /// The segments that its events put users into.
    #[serde(default)]
    pub segments: u64,
    /// Whether later loads have replaced all its days.
    #[serde(default)]
    pub is_taken_back: bool,
    /// Its files that were not blank.
    pub files: Vec<LoadedFile>,
}

/// What a [`Load`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LoadKind {
    /// It added events.
    Add,
    /// It replaced the days that it had rows for.
    Replace,
    /// It set users' attributes.
    Users,
}

/// One file of a [`Load`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoadedFile {
    /// Its name, without folders. Forgetting a user whose id is in the name erases it.
    pub name: String,
    /// Rows imported.
    pub rows: u64,
    /// A hash of the users, times and events of its rows, whatever their order and format. It can
    /// be compared only within one database.
    pub digest: u64,
    /// Whether a later load has replaced some of the time that it covers.
    pub is_replaced: bool,
    /// Its events, sorted.
    pub events: Vec<LoadedEvent>,
    /// A hash of each column of amounts that was asked for, by its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) amounts: BTreeMap<String, u64>,
}

/// The rows of one event in a [`LoadedFile`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoadedEvent {
    /// The event's name.
    pub event: String,
    /// How many they were.
    pub rows: u64,
    /// The first second, on the database's clock. A bare date covers its whole day.
    pub first: DateTime,
    /// The last second.
    pub last: DateTime,
    /// Its days that have not been replaced. Without this, any day from the first to the last may be.
    #[serde(default)]
    pub(crate) days: Option<Days>,
}

fn key(number: u64) -> Key {
    keys::hidden(LOAD, format_args!("{number:010}"))
}

/// A bitmap of the digests of the files that are loaded and not replaced.
fn digests() -> Key {
    keys::hidden("digests", "")
}

/// Every load, oldest first.
///
/// ```
/// use bitshelf_analytics::{Import, Input, loads};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// let log = "user,day,event\nada,2025-01-01,login\n";
/// Import::default().run(&db, [Input::reader("monday.csv", log.as_bytes())], |_| {})?;
/// let snapshot = db.snapshot()?;
/// let all = loads(&snapshot).collect::<Result<Vec<_>, _>>()?;
/// assert_eq!(all[0].files[0].name, "monday.csv");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn loads(view: &View) -> impl Iterator<Item = Result<Load>> {
    let listed = view.keys(keys::HIDDEN, format!("{LOAD}*"));
    listed.filter_map(|entry| {
        entry
            .map_err(Into::into)
            .and_then(|(key, _)| record::read_json(view, &key))
            .transpose()
    })
}

impl LoadedFile {
    /// Whether a file with the same rows is loaded, and none of it replaced.
    pub(crate) fn is_loaded(&self, view: &View) -> Result<bool> {
        Ok(view.get(digests(), self.digest)?)
    }

    /// Whether both have the same users, times and events, and the same amounts as far as is known.
    pub(crate) fn has_rows_of(&self, other: &LoadedFile) -> bool {
        let agrees = |(name, digest)| other.amounts.get(name).is_none_or(|other| other == digest);
        self.digest == other.digest && self.amounts.iter().all(agrees)
    }

    pub(crate) fn event(&self, name: &str) -> Option<&LoadedEvent> {
        let found = self
            .events
            .binary_search_by(|loaded| (*loaded.event).cmp(name));
        found.ok().map(|index| &self.events[index])
    }

    /// From its first second to its last.
    pub(crate) fn times(&self) -> Option<RangeInclusive<DateTime>> {
        let first = self.events.iter().map(|loaded| loaded.first).min()?;
        Some(first..=self.events.iter().map(|loaded| loaded.last).max()?)
    }

    /// Whether the times of an event in both overlap.
    pub(crate) fn overlaps(&self, other: &LoadedFile, event: &str) -> bool {
        let both = self.event(event).zip(other.event(event));
        both.is_some_and(|(ours, theirs)| ours.first <= theirs.last && theirs.first <= ours.last)
    }

    fn shares_a_day_with(&self, other: &LoadedFile) -> bool {
        let shares_a_day =
            |ours: &LoadedEvent| other.event(&ours.event)?.span().overlap(ours.span());
        self.events.iter().any(|ours| shares_a_day(ours).is_some())
    }
}

impl LoadedEvent {
    fn span(&self) -> Span {
        Span::new(self.first.date().into(), self.last.date().into())
    }

    /// Its days that have not been replaced or deleted, oldest first.
    pub(crate) fn days(&self) -> impl Iterator<Item = Day> + use<> {
        let days = self.days.clone().unwrap_or(Days::from_iter([self.span()]));
        Vec::from_iter(days.within(self.span()))
            .into_iter()
            .flat_map(Span::days)
    }

    pub(crate) fn keep_days(&mut self, stays: impl Fn(Day) -> bool) {
        self.days = Some(
            self.days()
                .filter(|day| stays(*day))
                .map(Span::day)
                .collect(),
        );
    }

    fn has_day(&self, day: Day) -> bool {
        (self.days.as_ref()).map_or(self.span().holds(day), |days| days.holds(day))
    }

    /// Whether it runs from the start of a day to the end of one, as bare dates do.
    pub(crate) fn is_of_whole_days(&self) -> bool {
        self.first == self.first.start_of_day()
            && self.last.time() == jiff::civil::time(23, 59, 59, 0)
    }
}

/// The files that were loaded before an import. They are read only if a day has no rows to ask.
pub(crate) struct Ledger {
    view: View,
    files: Option<Vec<LoadedFile>>,
}

impl Ledger {
    pub fn new(view: &View) -> Ledger {
        let (view, files) = (view.duplicate(), None);
        Ledger { view, files }
    }

    /// The files that have rows of an event on a day. One that was loaded twice is listed once.
    pub fn files_on(&mut self, event: &str, day: Day) -> Result<Vec<&LoadedFile>> {
        if self.files.is_none() {
            let all: Vec<Load> = loads(&self.view).collect::<Result<_>>()?;
            self.files = Some(all.into_iter().flat_map(|load| load.files).collect());
        }
        let mut found: Vec<&LoadedFile> = Vec::new();
        for file in self.files.iter().flatten() {
            let is_on_day = file.event(event).is_some_and(|loaded| loaded.has_day(day));
            if is_on_day
                && !found
                    .iter()
                    .any(|it| it.name == file.name && it.has_rows_of(file))
            {
                found.push(file);
            }
        }
        Ok(found)
    }
}

/// Notes that some days of an event are gone, so that no file counts as loaded on them.
pub(crate) fn take_out(
    tx: &mut Transaction,
    event: &str,
    is_gone: impl Fn(Day) -> bool,
) -> Result<()> {
    change(tx, |tx, load| {
        for file in &mut load.files {
            for loaded in file
                .events
                .iter_mut()
                .filter(|loaded| loaded.event == event)
            {
                if loaded.days().any(&is_gone) {
                    loaded.keep_days(|day| !is_gone(day));
                    tx.clear(digests(), file.digest)?;
                }
            }
        }
        Ok(())
    })
}

impl Load {
    /// Marks its files that share a day with the `new` ones, and returns whether there are any.
    pub(crate) fn note_replacement(
        &mut self,
        tx: &mut Transaction,
        new: &[LoadedFile],
    ) -> Result<bool> {
        let mut replaced = Vec::new();
        for file in &mut self.files {
            if new.iter().any(|new| new.shares_a_day_with(file)) {
                file.is_replaced = true;
                replaced.push(file.digest);
            }
        }
        tx.clear_many(digests(), &replaced)?;
        Ok(!replaced.is_empty())
    }

    pub(crate) fn save(&self, tx: &mut Transaction) -> Result<()> {
        if self.kind != LoadKind::Users {
            tx.set_many(
                digests(),
                &Vec::from_iter(self.files.iter().map(|file| file.digest)),
            )?;
        }
        record::write_json(tx, &key(self.number), self)
    }
}

fn change_files(tx: &mut Transaction, mut change_file: impl FnMut(&mut LoadedFile)) -> Result<()> {
    change(tx, |_, load| {
        load.files.iter_mut().for_each(&mut change_file);
        Ok(())
    })
}

/// Saves what `change` makes of each load, oldest first.
pub(crate) fn change(
    tx: &mut Transaction,
    mut change: impl FnMut(&mut Transaction, &mut Load) -> Result<()>,
) -> Result<()> {
    for number in 1.. {
        let Some(before) = record::read_json::<Load>(tx, &key(number))? else {
            break;
        };
        let mut load = before.clone();
        change(tx, &mut load)?;
        if load != before {
            record::write_json(tx, &key(number), &load)?;
        }
    }
    Ok(())
}

/// Takes the events that no longer exist out of the record. The name of an event that only
/// forgotten users did, such as the path of their own page, may be their data.
pub(crate) fn erase_gone_events(tx: &mut Transaction) -> Result<()> {
    let events = HashSet::from_iter(keys::events(tx)?);
    change_files(tx, |file| {
        file.events.retain(|loaded| events.contains(&loaded.event));
    })
}

/// Finds the files that are named after users who are being forgotten, however many those are.
pub(crate) struct FileNames {
    /// A hash of each part of a name that could be an id.
    parts: HashSet<u64>,
    /// Those of them that were forgotten.
    forgotten: HashSet<u64>,
}

impl FileNames {
    pub fn load(view: &View) -> Result<FileNames> {
        let (mut parts, forgotten) = (HashSet::default(), HashSet::default());
        for load in loads(view) {
            load?
                .files
                .iter()
                .for_each(|file| parts.extend(parts_of(&file.name)));
        }
        Ok(FileNames { parts, forgotten })
    }

    pub fn note(&mut self, id: &[u8]) {
        self.forgotten.extend(self.parts.get(&xxh3_64(id)));
    }

    pub fn erase(self, tx: &mut Transaction) -> Result<()> {
        change_files(tx, |file| {
            if parts_of(&file.name)
                .iter()
                .any(|part| self.forgotten.contains(part))
            {
                ERASED.clone_into(&mut file.name);
            }
        })
    }
}

/// An id counts where it starts and ends at the edge of a word.
fn parts_of(name: &str) -> Vec<u64> {
    let name = name.as_bytes();
    let is_word = |at: usize| name.get(at).is_some_and(u8::is_ascii_alphanumeric);
    let starts = (0..name.len()).filter(|&at| at == 0 || !is_word(at - 1));
    let parts = starts.flat_map(|start| {
        let ends = (start + 1..=name.len()).filter(|&end| !is_word(end));
        ends.map(move |end| xxh3_64(&name[start..end]))
    });
    parts.collect()
}
