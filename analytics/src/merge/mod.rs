//! Adds other databases to this one, matching their users by id.
//!
//! Each source is read from one snapshot. `origin` recognises one that has been merged before,
//! `branches` a clone behind it, and `users` translates its offsets. `events` and `dropped` hand its
//! days to the one writer, and `keys` and `values` carry all else.

mod branches;
mod carrier;
mod dropped;
mod events;
mod keys;
mod options;
mod origin;
mod users;
mod values;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bitshelf::{Db, Key, Options, Transaction, View};

use self::carrier::Carrier;
use self::keys::Survey;
use self::users::Translation;
use crate::store::loads::Ledger;
use crate::store::origins::Sources;
use crate::store::{Settings, upkeep};
use crate::{Error, IdMode, Result, Setup, id};

/// Nearly all of a source is read just once.
const SOURCE_CACHE_BYTES: u64 = 16 << 20;

/// Adds the events, segments, values and other keys of users of some databases to another.
///
/// Users are matched by id, and joined ids stay joined. Merging a source again counts nothing twice:
/// its present state replaces what it gave before.
///
/// ```
/// use bitshelf_analytics::{Merge, Tracker, User, jiff::civil::date};
///
/// # let dir = tempfile::tempdir()?;
/// let tills = ["north", "south"].map(|name| dir.path().join(name));
/// for (till, users) in tills.iter().zip([["ada", "bo"], ["cy", "ada"]]) {
///     let visits = users.map(|id| User::id(id).did("visit").at(date(2025, 1, 1)));
///     Tracker::new(bitshelf::Db::open(till)?).track_all(visits)?;
/// }
/// let office = bitshelf::Db::open(dir.path().join("office"))?;
/// Merge::default().run(&office, &tills)?;
/// assert_eq!(office.count("visit:2025-01-01")?, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Merge {
    /// A segment column, whose value for each source's users is the name of that source's folder.
    pub segment: Option<String>,
    /// What to do with keys whose offsets are not known to be users. Without it, they are refused.
    pub raw_keys: Option<RawKeys>,
    /// How to take a source that was copied from the same database as an earlier one, and has
    /// gone another way since. Without it, such a source is refused if a number depends on it.
    pub copies: Option<Copies>,
    /// The bytes to use besides the database's own budget; 128 MiB by default.
    pub memory: usize,
}

/// What a [`Merge`] does with keys of raw offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RawKeys {
    /// Leaves them out.
    Skip,
    /// Adds the bits of plain bitmaps as they are, since an offset means the same everywhere. Hashes,
    /// counters and values of raw offsets are left out.
    Or,
}

/// How a [`Merge`] takes two sources that were copied from one database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Copies {
    /// They are one source at two times, and the one merged last is right.
    Same,
    /// They have recorded different events, as devices made from one empty image do. Rows that look
    /// the same in two sources then count for both.
    Separate,
}

/// A database to merge. Any path converts into one.
#[derive(Clone, Debug)]
pub struct MergeSource {
    path: PathBuf,
    db: Option<Db>,
}

/// What a [`Merge`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergeSummary {
    /// The sources read.
    pub sources: u64,
    /// Those of them that had been merged before.
    pub known_sources: u64,
    /// The distinct events among them.
    pub events: u64,
    /// The keys read, in all sources together.
    pub keys: u64,
    /// The ids that were new here.
    pub new_ids: u64,
    /// Ids that a source has joined to another user than this database has. They stay with
    /// this database's.
    pub shared_ids: u64,
    /// Days of events that a source had dropped before they were merged. They count as dropped here.
    pub dropped_days: u64,
    /// Users who were forgotten here, because a source has forgotten them.
    pub erased_users: u64,
    /// Users of the sources whose earlier data was left out, because they have been forgotten here.
    pub forgotten_users: u64,
    /// How many keys were left out; see [`RawKeys`].
    pub skipped_keys: u64,
    /// The first few of those.
    pub first_skipped: Vec<Key>,
}

impl MergeSource {
    /// A database that is open already, and the path by which it is known.
    pub fn open(db: &Db, path: impl Into<PathBuf>) -> MergeSource {
        let (path, db) = (path.into(), Some(db.clone()));
        MergeSource { path, db }
    }
}

impl<P: AsRef<Path>> From<P> for MergeSource {
    fn from(path: P) -> MergeSource {
        let path = path.as_ref().to_owned();
        MergeSource { path, db: None }
    }
}

impl Default for Merge {
    fn default() -> Merge {
        Merge {
            segment: None,
            raw_keys: None,
            copies: None,
            memory: 128 << 20,
        }
    }
}

/// What one merge gathers from source to source.
struct Run<'a> {
    merge: &'a Merge,
    sources: Sources,
    ledger: Ledger,
    events: BTreeSet<String>,
    /// The segment values given so far, each with the place of its source.
    folders: Vec<(String, PathBuf)>,
    summary: MergeSummary,
}

impl Merge {
    /// Merges all `sources` into `db`, in one atomic write. They are only read, and may be written
    /// to meanwhile.
    pub fn run(
        &self,
        db: &Db,
        sources: impl IntoIterator<Item: Into<MergeSource>>,
    ) -> Result<MergeSummary> {
        db.transaction(|tx| {
            let allotted = tx.allotted()?;
            let mut run = Run {
                merge: self,
                sources: Sources::load(tx)?,
                ledger: Ledger::new(tx),
                events: BTreeSet::new(),
                folders: Vec::new(),
                summary: MergeSummary::default(),
            };
            for source in sources {
                let MergeSource { path, db } = source.into();
                let options = Options::new().read_only(true);
                let options = options.cache_size(SOURCE_CACHE_BYTES.min(self.memory as u64 / 8));
                let db = db.map_or_else(|| options.open(&path), Ok)?;
                (run.add(tx, &*db.snapshot()?, &path)).map_err(|error| error.in_source(&path))?;
            }
            let events = Vec::from_iter(run.events.iter().map(String::as_str));
            let settings = Settings::load(tx)?;
            upkeep::after_write(tx, &settings, &events)?;
            Ok(MergeSummary {
                events: events.len() as u64,
                new_ids: tx.allotted()? - allotted,
                ..run.summary
            })
        })
    }
}

impl Run<'_> {
    fn add(&mut self, tx: &mut Transaction, source: &View, path: &Path) -> Result<()> {
        let survey = Survey::of(source)?;
        survey.check_raw_keys(self.merge.raw_keys)?;
        let settings = agree_on_settings(tx, source, &survey)?;
        let place = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (adds_values, copies) = (survey.adds_values, self.merge.copies);
        let mut found =
            origin::recognise(tx, &mut self.sources, (source, &place), adds_values, copies)?;
        // The state from before a restore may have come here through another database.
        let record = &mut self.sources.0[found.number];
        record.was_put_back |= branches::follow(tx, source, record.origin, copies)?;
        // Shares are found by the numbers of the sources that have a record.
        self.sources.save(tx, found.number)?;
        self.summary.erased_users += crate::forget::adopt_erasures(tx, source)?;
        let is_mapped = survey.ids == Some(IdMode::Mapped);
        let (translation, shared_ids) =
            Translation::learn(tx, source, is_mapped, self.merge.memory)?;
        let mut carrier = Carrier {
            segment: self.segment(tx, &settings, &place)?,
            batch_len: (self.merge.memory / 256).clamp(16, 1 << 20),
            number: found.number,
            record: self.sources.0[found.number].clone(),
            keys: 0,
            strays: translation.strays(tx)?,
            is_separate: copies == Some(Copies::Separate),
            ledger: &mut self.ledger,
            source,
            settings: &settings,
            translation,
        };
        for event in &survey.events {
            self.summary.dropped_days +=
                events::carry(tx, &mut carrier, event, found.seen.of(event))?;
        }
        keys::carry(
            tx,
            &mut carrier,
            &survey,
            self.merge.raw_keys,
            &mut self.summary,
        )?;

        self.summary.sources += 1;
        self.summary.known_sources += u64::from(found.is_known);
        self.summary.keys += carrier.keys;
        self.summary.shared_ids += shared_ids;
        self.summary.forgotten_users += carrier.translation.finish(tx)?;
        self.events.extend(survey.events);
        found.save(tx)
    }

    /// The key of the segment that the users of the source at `place` go into, if there is one.
    fn segment(
        &mut self,
        tx: &mut Transaction,
        settings: &Settings,
        place: &Path,
    ) -> Result<Option<Key>> {
        let Some(column) = &self.merge.segment else {
            return Ok(None);
        };
        let folder = place.file_name().unwrap_or_default().to_string_lossy();
        for (what, name) in [("segment column", &**column), ("folder's name", &folder)] {
            id::name(name.as_bytes())
                .map_err(|reason| Error::Invalid(format!("the {what} {name:?} {reason}")))?;
        }
        let mut namesakes = self.folders.iter().filter(|(name, _)| *name == folder);
        if let Some((_, other)) = namesakes.find(|(_, other)| other != place) {
            return Err(Error::Invalid(format!(
                "its folder has the name of {}, so a segment could not tell them apart",
                other.display()
            )));
        }
        let key = crate::store::keys::segment(column, &folder);
        if let Some((name, _)) = crate::store::keys::event_and_day(&key) {
            keys::mark_dated_segment(tx, name)?;
        }
        settings.declare(tx, &key)?;
        self.folders.push((folder.into_owned(), place.to_owned()));
        Ok(Some(key))
    }
}

/// Refuses a source of another zone or id mode. A database that has neither yet takes the source's.
fn agree_on_settings(tx: &mut Transaction, source: &View, survey: &Survey) -> Result<Settings> {
    let is_fixed = Settings::is_fixed_in(source)?;
    let setup = Setup {
        zone: Some(Settings::load(source)?.zone.name().to_owned()).filter(|_| is_fixed),
        ids: survey.ids,
    };
    let settings = Settings::wanted(tx, &setup)?;
    if is_fixed {
        settings.fix(tx)?;
    }
    Ok(settings)
}

impl Error {
    /// Names the source that a refusal is about.
    fn in_source(mut self, path: &Path) -> Error {
        match &mut self {
            Error::Invalid(text) | Error::Mismatch(text) => {
                *text = format!("cannot merge {}: {text}", path.display());
            }
            Error::RawKeys { database, .. }
            | Error::Copied { database }
            | Error::SameRows { database, .. } => {
                *database = path.display().to_string();
            }
            _ => {}
        }
        self
    }
}
