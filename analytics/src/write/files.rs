//! Loads the days of an event from an import's files, so that each row counts once.
//!
//! A day with rows answers for itself whether a row is there. A day whose events were not stored one by
//! one cannot, so there the list of earlier imports decides:
//!
//! | The day | The import has all its earlier files | Otherwise |
//! |---|---|---|
//! | Lacks rows for some events | It is loaded anew, and is whole | It gains rows, and still lacks some |
//! | Has summaries, or was dropped | The same, if its policy keeps it | A file that is loaded is left out. One that overlaps another is asked about |

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::{Cells, Key, Rows, Transaction};
use foldhash::HashSet;

use super::matching::FILE;
use super::replace::{Removed, Replacing, Taken};
use super::sifting::{Sieve, Sifted, Stage};
use super::{DayWriter, EventWriter};
use crate::calendar::{Day, Span};
use crate::store::loads::{Ledger, LoadedFile};
use crate::store::rows::{Holding, Kept, Who, column, filtered, users_of};
use crate::store::{History, LostDays, shares, upkeep};
use crate::{Error, Result};

/// What an import does about the rows that its days have already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ImportMode {
    /// Adds the rows that are new, and fails where it cannot tell which those are.
    #[default]
    Add,
    /// Like `Add`, but takes rows for new where it cannot tell.
    Append,
    /// Makes the files the whole truth for each event and day that they have rows for.
    Replace {
        /// Goes ahead even if most of what goes lies outside the times that the files cover.
        force: bool,
    },
}

type Visit<'a> = dyn FnMut(Who, Rows) -> Result<()> + 'a;

/// What the files have for one day of one event.
pub(crate) struct Incoming<'a> {
    /// The numbers of the files.
    pub files: &'a [usize],
    /// A bitmap of the users of the events that come without rows, if there are such.
    pub rowless: Option<Key>,
    pub has_rows: bool,
    /// Whether any row has a bare date.
    pub has_untimed: bool,
    /// Shows the rows, sorted, in slices that share no user.
    pub scan: &'a dyn Fn(&mut Visit) -> Result<()>,
}

/// What loading has done so far.
#[derive(Default)]
pub(crate) struct Loaded {
    /// Whether a row, a cell or a user was new.
    pub has_changed: bool,
    /// Whether some events came without rows, so that nothing shows whether they were new.
    pub has_rowless: bool,
    /// The rows that were there already, or came twice.
    pub repeated: u64,
    pub removed: Option<Removed>,
    /// The events with counts or columns, of whose days some lack rows or a column.
    pub incomplete: BTreeSet<String>,
}

/// Loads one event after another: [`begin`](Self::begin), a [`DayLoad`] for each day, and [`end`](Self::end).
pub(crate) struct FileLoader<'a> {
    mode: ImportMode,
    files: &'a [LoadedFile],
    ledger: Ledger,
    /// What the present event's days had, if they are being replaced.
    taken: BTreeMap<Day, Taken>,
    /// The first of its dropped days that may come back, if not all may.
    returning_from: Option<Day>,
    /// Its dropped days that have been loaded anew, and those that may turn out to have all their users.
    restored: Vec<Day>,
    returned: Vec<Day>,
    pub loaded: Loaded,
}

pub(crate) struct DayLoad<'a> {
    day: DayWriter<'a>,
    sieve: Sieve,
    /// The files whose rows are in the day's summaries already.
    left_out: Vec<usize>,
    has_other_files: bool,
}

impl<'a> FileLoader<'a> {
    pub fn new(tx: &Transaction, mode: ImportMode, files: &'a [LoadedFile]) -> FileLoader<'a> {
        FileLoader {
            ledger: Ledger::new(tx),
            taken: BTreeMap::new(),
            returning_from: None,
            restored: Vec::new(),
            returned: Vec::new(),
            loaded: Loaded::default(),
            mode,
            files,
        }
    }

    /// Starts on an event of which the files have these days.
    pub fn begin(
        &mut self,
        tx: &mut Transaction,
        event: &mut EventWriter,
        days: &[Day],
    ) -> Result<()> {
        event.settings.check_event(tx, event.name)?;
        let lost = LostDays::load(tx, event.name, &event.record.archive)?;
        let lost = Vec::from_iter(lost.days_in(Span::SUPPORTED));
        let horizon = (event.record).horizon(upkeep::trusted_today(tx, event.settings));
        // An archive that reaches into the kept days must be built anew, and that takes all its days.
        let is_rebuilt = horizon <= lost.last().copied()
            && lost.iter().all(|day| days.binary_search(day).is_ok());
        self.returning_from = horizon.filter(|_| !is_rebuilt);
        // All days go first, since a row's id is also looked for on the days next to its own.
        if let ImportMode::Replace { .. } = self.mode {
            self.taken = Taken::all(tx, event, days)?;
        }
        Ok(())
    }

    pub fn open<'e>(
        &mut self,
        tx: &mut Transaction,
        event: &EventWriter<'e>,
        day: Day,
        incoming: &Incoming,
    ) -> Result<DayLoad<'e>> {
        let mut load = DayLoad {
            day: event.day(tx, day)?,
            sieve: Sieve::default(),
            left_out: Vec::new(),
            has_other_files: true,
        };
        let (state, has_rowless) = (load.day.state, incoming.rowless.is_some());
        let cannot_tell = match state.is_whole {
            true => has_rowless || state.has_summaries,
            false => incoming.has_rows,
        };
        let mut are_all_loaded = false;
        if !load.day.is_new && (cannot_tell || load.day.is_lost) {
            are_all_loaded = self.consult_ledger(tx, event, &mut load, incoming)?;
        }
        if let Some(users) = &incoming.rowless {
            if load.day.state.is_merged {
                shares::add_own(tx, &load.day.key, users.into())?;
            }
            self.loaded.has_rowless = true;
            self.loaded.has_changed |= load.day.unite(tx, users)? > 0 && !load.day.is_lost;
            if !are_all_loaded {
                load.day.lose_rows();
            }
        }
        if incoming.has_untimed
            && load.has_other_files
            && (!load.day.is_new || incoming.files.len() > 1)
        {
            self.judge_untimed(tx, &mut load, incoming)?;
        }
        Ok(load)
    }

    /// Acts on the table above. Returns whether all of the day's files were loaded before.
    fn consult_ledger(
        &mut self,
        tx: &mut Transaction,
        event: &EventWriter,
        load: &mut DayLoad,
        incoming: &Incoming,
    ) -> Result<bool> {
        let (writer, files) = (&mut load.day, self.files);
        let (earlier, day) = (self.ledger.files_on(event.name, writer.day)?, writer.day);
        let own = || {
            incoming
                .files
                .iter()
                .map(|number| (*number, &files[*number]))
        };
        let is_loaded = |file: &LoadedFile| earlier.iter().any(|it| it.has_rows_of(file));
        // Two earlier files may differ only in cells that their records do not cover.
        let is_here = |it: &&LoadedFile| {
            let here = own().filter(|(_, file)| it.has_rows_of(file)).count();
            here >= earlier.iter().filter(|other| other.has_rows_of(it)).count()
        };
        let has_all =
            !earlier.is_empty() && !writer.state.has_unfiled && earlier.iter().all(is_here);
        let can_return = writer.is_lost && self.returning_from <= Some(day);
        let is_counted = writer.state.is_whole
            && writer.state.has_summaries
            && event.kept.as_ref().is_some_and(Kept::has_totals);

        if has_all && (can_return || (!writer.is_lost && incoming.rowless.is_none())) {
            Holding::Day(day).delete_rows(tx, event.name)?;
            (writer.state.is_whole, writer.state.has_summaries) = (true, false);
            (writer.is_in_step, writer.has_own_change) = (false, true);
            self.restored.extend(writer.is_lost.then_some(day));
            self.loaded.has_changed = true;
            return Ok(false);
        }
        if is_counted && incoming.has_rows {
            for (number, file) in own() {
                let overlapping = earlier.iter().find(|it| it.overlaps(file, event.name));
                if is_loaded(file) {
                    load.left_out.push(number);
                } else if self.mode == ImportMode::Add
                    && (overlapping.is_some() || writer.state.has_unfiled)
                {
                    return Err(Error::Overlap {
                        file: file.name.clone(),
                        event: event.name.to_owned(),
                        day: day.date(),
                        earlier: overlapping.map(|it| it.name.clone()),
                    });
                }
            }
            load.has_other_files = load.left_out.len() < incoming.files.len();
        }
        self.returned
            .extend((can_return && !is_counted).then_some(day));
        Ok(own().all(|(_, file)| is_loaded(file)))
    }

    /// Sifts the day on trial, to find the stages in which only some rows with a bare date match.
    fn judge_untimed(
        &self,
        tx: &Transaction,
        load: &mut DayLoad,
        incoming: &Incoming,
    ) -> Result<()> {
        loop {
            load.sieve.untimed.clear();
            (incoming.scan)(&mut |who, rows| load.sift(tx, who, rows).map(drop))?;
            let Sieve { appending, untimed } = &mut load.sieve;
            let doubtful = untimed
                .iter()
                .filter(|(stage, it)| it.is_doubtful() && !appending.contains(stage));
            let mut doubtful = Vec::from_iter(doubtful.map(|(stage, _)| *stage));
            match doubtful[..] {
                [] => return Ok(()),
                [stage, ..] if self.mode != ImportMode::Append => {
                    let number = match stage {
                        Stage::File(number) => number,
                        Stage::Stored => incoming.files[0],
                    };
                    return Err(Error::PartlyThere {
                        file: self.files[number].name.clone(),
                        event: load.day.event.to_owned(),
                        day: load.day.day.date(),
                    });
                }
                // What the files come to together decides whether all of it is stored.
                [Stage::File(_), ..] => doubtful.retain(|stage| *stage != Stage::Stored),
                _ => {}
            }
            appending.extend(doubtful);
        }
    }

    /// Adds one slice of the day's rows.
    pub fn add(
        &mut self,
        tx: &mut Transaction,
        load: &mut DayLoad,
        who: Who,
        rows: Rows,
    ) -> Result<()> {
        let arrived = rows.len() as u64;
        let users = (!load.day.is_in_step).then(|| users_of(&rows));
        let Sifted { new, completed } = load.sift(tx, who, rows)?;
        let day = &mut load.day;
        if !completed.is_empty() {
            tx.clear_rows(day.rows_key(who), &users_of(&completed))?;
            day.add_rows(tx, who, &completed)?;
        }
        day.add_rows(tx, who, &new)?;
        let has_changed = !new.is_empty() || !completed.is_empty();
        // A user who was cleared from the bitmap directly is back with their rows.
        if let Some(users) = users
            && who == Who::Users
            && load.has_other_files
            && new.len() as u64 != arrived
        {
            let with_rows = users_of(&day.stored(tx, who)?.read_at(&users)?);
            self.loaded.has_changed |= day.add_bits(tx, &with_rows)? > 0;
        }
        self.loaded.repeated += arrived - new.len() as u64;
        self.loaded.has_changed |= has_changed && !day.is_lost;
        self.loaded.has_rowless |= day.is_lost || !day.state.is_whole || day.state.has_summaries;
        day.has_own_change |= has_changed;
        Ok(())
    }

    pub fn close(
        &mut self,
        tx: &mut Transaction,
        event: &EventWriter,
        load: DayLoad,
    ) -> Result<()> {
        let mut day = load.day;
        if !day.state.is_whole && event.kept.as_ref().is_some_and(Kept::keeps_untimed) {
            self.loaded.incomplete.insert(event.name.to_owned());
        }
        if let (Some(taken), ImportMode::Replace { force }) =
            (self.taken.remove(&day.day), self.mode)
        {
            let (files, ledger) = (self.files, &mut self.ledger);
            let gone = taken.conclude(
                tx,
                &mut day,
                Replacing {
                    files,
                    ledger,
                    force,
                },
            )?;
            let removed = self.loaded.removed.get_or_insert_default();
            removed.rows += gone.rows;
            removed.users += gone.users;
        }
        day.close(tx)
    }

    /// Takes the dropped days that are back out of the archive.
    pub fn end(&mut self, tx: &mut Transaction, event: &mut EventWriter) -> Result<()> {
        event.save(tx)?;
        if self.restored.len() + self.returned.len() > 0 {
            let mut history = History::load(tx, event.name)?;
            let mut days = history.with_all_users(tx, &std::mem::take(&mut self.returned))?;
            self.loaded.has_changed |= !days.is_empty();
            history.lose_rows(tx, &days)?;
            days.append(&mut self.restored);
            history.restore(tx, &days)?;
        }
        Ok(())
    }
}

impl DayLoad<'_> {
    fn sift(&mut self, tx: &Transaction, who: Who, mut rows: Rows) -> Result<Sifted> {
        if !self.has_other_files {
            rows = Rows::default();
        } else if let Some(files) = rows.columns.get(FILE).filter(|_| !self.left_out.is_empty()) {
            rows = filtered(&rows, |row| {
                !self.left_out.contains(&(files.values[row] as usize))
            });
        }
        let mut nearby = HashSet::default();
        let is_alone = self.day.is_new && !rows.columns.contains_key(column::ID);
        let users = if is_alone {
            Vec::new()
        } else {
            users_of(&rows)
        };
        for day in [self.day.day - 1, self.day.day + 1] {
            if rows.columns.contains_key(column::ID) && self.day.counts_rows_of(tx, day, who)? {
                let stored = tx
                    .rows(Holding::Day(day).rows(self.day.event, who))?
                    .read_at(&users)?;
                let ids = stored
                    .columns
                    .get(column::ID)
                    .map_or(&[][..], |ids| &ids.values);
                let ids = stored.offsets.iter().copied().zip(ids.iter().copied());
                nearby.extend(ids.filter(|(_, id)| *id != Cells::MISSING));
            }
        }
        let stored = self.day.stored(tx, who)?.read_at(&users)?;
        self.sieve.sift(stored, rows, &nearby)
    }
}

impl DayWriter<'_> {
    /// Whether reports count the rows of another day. They do not once its bitmap is gone.
    fn counts_rows_of(&self, tx: &Transaction, day: Day, who: Who) -> Result<bool> {
        Ok(who == Who::Guests || tx.info(Holding::Day(day).bitmap(self.event))?.is_some())
    }
}
