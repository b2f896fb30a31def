//! Takes away what some days had, counts what does not come back, and stops a likely mistake.
//!
//! A log that is cut into files by UTC has parts of two days in each. Replacing with one such file
//! would remove most of a day that it barely touches.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bitshelf::{Expr, Key, StoredRows, Transaction};
use jiff::civil::DateTime;

use super::matching::Matcher;
use super::{DayWriter, EventWriter};
use crate::calendar::{Day, Span};
use crate::store::loads::{Ledger, LoadedFile};
use crate::store::origins::{Origin, Stamp};
use crate::store::rows::{Holding, NO_TIME, Who, column, has_cell, spans};
use crate::store::{DayState, History, keys, removal};
use crate::{Error, Result};

/// What replacing days has removed, and their new files do not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Removed {
    /// Only rows that were kept can be counted.
    pub rows: u64,
    /// Counted for each event and day.
    pub users: u64,
}

/// What one day had.
pub(super) struct Taken {
    /// A scratch key with its users.
    users: Key,
    rows: Vec<(Who, StoredRows)>,
    state: DayState,
    stamps: BTreeMap<(Day, Origin), Stamp>,
}

pub(super) struct Replacing<'a> {
    pub files: &'a [LoadedFile],
    pub ledger: &'a mut Ledger,
    pub force: bool,
}

/// The rows that a replacement removes.
#[derive(Default)]
struct GoneRows {
    all: u64,
    /// Those of earlier files, at times that the new files do not cover.
    uncovered: u64,
}

impl Taken {
    pub fn all(
        tx: &mut Transaction,
        event: &mut EventWriter,
        days: &[Day],
    ) -> Result<BTreeMap<Day, Taken>> {
        let mut history = History::load(tx, event.name)?;
        let is_archived = |day: &&Day| event.record.archive.holds(**day) && !history.lacks(**day);
        if let Some(day) = days.iter().find(is_archived) {
            // The archive cannot give up the users of one day, so it can only go as a whole.
            let lost = Vec::from_iter(history.lost.days_in(Span::SUPPORTED));
            if !lost.iter().all(|day| days.contains(day)) {
                return Err(Error::Invalid(format!(
                    "cannot replace {:?} on {day}: its users are mixed with those of other dropped days; \
                     replace all of those together, or leave that day out",
                    event.name
                )));
            }
            history.restore(tx, &lost)?;
            event.record = history.record.clone();
        }
        let take = |day: &Day| Ok((*day, Taken::one(tx, event, &history, *day)?));
        days.iter().map(take).collect()
    }

    fn one(
        tx: &mut Transaction,
        event: &EventWriter,
        history: &History,
        day: Day,
    ) -> Result<Taken> {
        let (name, key) = (event.name, keys::day(event.name, day));
        let mut taken = Taken {
            users: keys::hidden("replaced:", day),
            rows: Vec::new(),
            state: DayState::load(tx, name, day)?,
            stamps: Stamp::within(tx, name, Span::day(day))?,
        };
        if let [stored] = history.kept_in(Span::day(day)) {
            tx.store(&taken.users, &stored.key)?;
            for who in Who::BOTH {
                taken
                    .rows
                    .push((who, tx.rows(Holding::Day(day).rows(name, who))?));
            }
        }
        if let Some(info) = tx.info(&key)? {
            // A key of the other kind of ids is not ours to replace.
            event.settings.check(&key, &info)?;
            tx.delete(&key)?;
            event.settings.declare(tx, &key)?;
            tx.expire_at(&key, info.expires_at)?;
        }
        tx.delete(keys::stand_in(name, day))?;
        removal::erase_day(tx, name, day).map(|()| taken)
    }

    /// Returns what is gone, now that the day has been loaded anew.
    pub fn conclude(
        self,
        tx: &mut Transaction,
        day: &mut DayWriter,
        replacing: Replacing,
    ) -> Result<Removed> {
        let users = tx.count(Expr::key(&self.users) - &day.key)?;
        tx.delete(&self.users)?;
        let covered = Vec::from_iter(replacing.files.iter().filter_map(LoadedFile::times));
        let mut removed = GoneRows::default();
        for (who, before) in &self.rows {
            removed.add(day, (before, &day.stored(tx, *who)?), &covered)?;
        }
        let is_mistake =
            match self.state.is_whole && !self.state.has_summaries && day.state.is_whole {
                _ if replacing.force => false,
                true => removed.uncovered * 2 > removed.all,
                // Without rows, only the times of the earlier files can tell.
                false if users == 0 && removed.all == 0 && !self.state.has_summaries => false,
                false => {
                    let earlier = replacing.ledger.files_on(day.event, day.day)?;
                    (earlier.iter()).any(|file| is_mostly_outside(file, day, &covered))
                }
            };
        if is_mistake {
            return Err(Error::ReplacesMore {
                event: day.event.to_owned(),
                day: day.day.date(),
                rows: removed.all,
                users,
            });
        }
        // Merging the same state of a source again must not bring back what was replaced.
        for ((_, origin), stamp) in self.stamps.into_iter().filter(|it| it.0.1 != Origin::OWN) {
            let is_overruled = true;
            Stamp {
                is_overruled,
                ..stamp
            }
            .save(tx, day.event, day.day, origin)?;
        }
        day.has_own_change = true;
        Ok(Removed {
            rows: removed.all,
            users,
        })
    }
}

impl GoneRows {
    fn add(
        &mut self,
        day: &DayWriter,
        (before, after): (&StoredRows, &StoredRows),
        covered: &[RangeInclusive<DateTime>],
    ) -> Result<()> {
        let micros = |time: &DateTime| {
            let instant = day.settings.zone.rules().to_timestamp(*time);
            instant.map_or(0, |instant| instant.as_microsecond())
        };
        let covered = covered
            .iter()
            .map(|it| micros(it.start())..micros(it.end()) + 1_000_000);
        let covered = Vec::from_iter(covered);
        for span in spans([before]) {
            let mut rows = before.read(span.clone())?;
            let border = rows.len();
            rows.extend(&after.read(span)?)?;
            let mut is_gone =
                Vec::from_iter((0..border).map(|row| !has_cell(&rows, column::SUMMARY)(row)));
            let candidates = (0..rows.len()).filter(|row| is_gone.get(*row) != Some(&false));
            let candidates = Vec::from_iter(candidates.map(|row| row as u32));
            for (stays, _) in Matcher::new(&mut rows).pair_across(border, candidates) {
                is_gone[stays as usize] = false;
            }
            let is_tracked = has_cell(&rows, column::TRACKED);
            for row in (0..border).filter(|row| is_gone[*row]) {
                let time = rows.times[row];
                let is_covered = time == NO_TIME || covered.iter().any(|it| it.contains(&time));
                self.all += 1;
                self.uncovered += u64::from(!is_covered && !is_tracked(row));
            }
        }
        Ok(())
    }
}

/// Whether no new file covers the middle of the time that an earlier file has on a day.
fn is_mostly_outside(
    file: &LoadedFile,
    day: &DayWriter,
    covered: &[RangeInclusive<DateTime>],
) -> bool {
    let Some(loaded) = file
        .event(day.event)
        .filter(|loaded| !loaded.is_of_whole_days())
    else {
        return false;
    };
    let [start, end] = [day.day, day.day + 1].map(|day| DateTime::from(day.date()));
    let (first, last) = (loaded.first.max(start), loaded.last.min(end));
    let middle = first.saturating_add(last.duration_since(first) / 2);
    !covered.iter().any(|times| times.contains(&middle))
}
