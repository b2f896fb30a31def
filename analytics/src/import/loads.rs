//! The record of what was loaded when. It holds no id and no cell's text besides events' names.

use bitshelf::{Key, Transaction, View};
use foldhash::HashSet;
use jiff::Timestamp;
use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Result;
use crate::store::details::Days;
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
    pub(super) days: Option<Days>,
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
    pub(super) fn is_loaded(&self, view: &View) -> Result<bool> {
        Ok(view.get(digests(), self.digest)?)
    }

    fn shares_a_day_with(&self, other: &LoadedFile) -> bool {
        self.events.iter().any(|ours| {
            let found = other
                .events
                .binary_search_by(|theirs| theirs.event.cmp(&ours.event));
            found.is_ok_and(|index| {
                let theirs = &other.events[index];
                ours.first.date() <= theirs.last.date() && theirs.first.date() <= ours.last.date()
            })
        })
    }
}

impl Load {
    /// Marks its files that share a day with the `new` ones, and returns whether there are any.
    pub(super) fn note_replacement(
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

    pub(super) fn save(&self, tx: &mut Transaction) -> Result<()> {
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
pub(super) fn change(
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
