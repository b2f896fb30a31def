//! Reads the timed rows of several events for some users at a time, as exact funnels and paths do.
//!
//! The day bitmaps say which users matter. Those are cut into [`Roster`]s, which threads take in
//! turn. A report keeps a small state for each user of a roster while it goes through the days, so
//! its memory grows neither with the users nor with the days.

mod borders;
mod moments;
mod roster;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use bitshelf::{RowChunk, RowMask, StoredRows};

pub(super) use moments::{Direction, Moment};
pub(super) use roster::{Crowd, Roster, Unpacked, for_each_chunk};

use super::Reports;
use crate::calendar::{Day, Span};
use crate::store::History;
use crate::store::rows::{Filter, Need, Picker, spans};
use crate::{Error, Result};

/// The mark of the rows that start something: a funnel's first step, or the event of a path.
pub(super) const LEADING: u64 = 1;

/// The rows that a report reads. Each has *marks*, bits that say what it can be to the report.
#[derive(Default)]
pub(super) struct Timeline {
    days: BTreeMap<Day, Tracks>,
    /// What has been added, to tell afterwards which event lacked something.
    added: Vec<(History, Span, Arc<Picker>)>,
}

/// The rows of one day.
#[derive(Default)]
struct Tracks {
    by_event: BTreeMap<String, Track>,
    /// Ascending ranges of offsets, each with a bounded number of these rows.
    spans: OnceLock<Vec<RangeInclusive<u64>>>,
}

/// The rows of one event on one day.
pub(super) struct Track {
    rows: StoredRows,
    /// A row has the marks of each picker that picks it.
    pickers: Vec<(Arc<Picker>, u64)>,
}

/// The histories of one event, which differ in their filters, and the filters.
pub(super) fn by_event(histories: &[History]) -> impl Iterator<Item = (&History, Vec<&Filter>)> {
    static EVERY_ROW: Filter = Filter(Vec::new());
    histories.chunk_by(|a, b| a.event == b.event).map(|same| {
        let narrowed = same.iter().map(|history| history.narrowed.as_ref());
        let filters = narrowed.map(|it| it.map_or(&EVERY_ROW, |it| &it.filter));
        (&same[0], filters.collect())
    })
}

impl Timeline {
    /// Gives `marks` to an event's rows in `span` that pass any of `filters`. After an error,
    /// nothing has been added.
    pub fn add(
        &mut self,
        reports: &Reports,
        (history, filters): (&History, Vec<&Filter>),
        span: Span,
        marks: u64,
    ) -> Result<()> {
        if history.lost.last_in(span).is_some() {
            return Err(history.dropped());
        }
        let days = history.kept_in(span);
        if days.is_empty() {
            return Ok(());
        }
        let rows = reports.rows_of(history)?;
        let opened = rows.picker(&filters, vec![Need::Time]).and_then(|picker| {
            let held = rows.of_span(history, span, &picker)?;
            Ok((picker, held))
        });
        let (picker, held) = opened.map_err(|error| match error {
            Error::NotKept { .. } | Error::WrittenDirectly { .. } => lack(history, span),
            other => other,
        })?;
        for held in held.iter().filter(|held| held.users.may_lack_times()) {
            for chunk in held.users.chunks(0..=u64::MAX) {
                let chunk = chunk?;
                picker.pick(&chunk, chunk.all());
                if picker.has_met_lack() {
                    return Err(lack(history, span));
                }
            }
        }
        for (day, held) in days.iter().zip(held) {
            let tracks = &mut self.days.entry(day.day).or_default().by_event;
            let track = tracks.entry(history.event.clone()).or_insert(Track {
                rows: held.users,
                pickers: Vec::new(),
            });
            track.pickers.push((picker.clone(), marks));
        }
        self.added.push((history.clone(), span, picker));
        Ok(())
    }

    /// Fails if a row that has been read lacked the column of a filter. Until this has passed, what
    /// was counted means nothing.
    pub fn check(&self) -> Result<()> {
        match self.added.iter().find(|added| added.2.has_met_lack()) {
            Some((history, span, _)) => Err(lack(history, *span)),
            None => Ok(()),
        }
    }

    /// The days that have rows, oldest first.
    pub fn days(&self) -> impl Iterator<Item = Day> {
        self.days.keys().copied()
    }

    /// Whether no event has been added twice for a day, so that a row's marks come from one call.
    pub fn has_single_marks(&self) -> bool {
        let mut tracks = self
            .days
            .values()
            .flat_map(|tracks| tracks.by_event.values());
        tracks.all(|track| track.pickers.len() == 1)
    }

    /// The tracks that may have rows with one of these marks, each with the index of its day.
    pub fn tracks_with(&self, marks: u64) -> impl Iterator<Item = (usize, &Track)> {
        let days = self.days.values().enumerate();
        let tracks = days.flat_map(|(day, all)| all.by_event.values().map(move |one| (day, one)));
        tracks.filter(move |(_, track)| track.pickers.iter().any(|(_, own)| own & marks != 0))
    }
}

impl Tracks {
    /// Cuts ascending users into pieces that have a bounded number of rows on this day.
    fn pieces<'a>(&self, mut users: &'a [u64]) -> impl Iterator<Item = &'a [u64]> {
        let all = || spans(self.by_event.values().map(|track| &track.rows));
        let mut spans = &self.spans.get_or_init(all)[..];
        std::iter::from_fn(move || {
            let first = users.first()?;
            spans = &spans[spans.partition_point(|span| span.end() < first)..];
            let last = spans.first()?.end();
            users.split_off(..users.partition_point(|user| user <= last))
        })
    }
}

/// Why the rows of `span` cannot be put in order.
fn lack(history: &History, span: Span) -> Error {
    // A filter on a column that some day lacks has an error of its own.
    history.cover(span).err().unwrap_or_else(|| Error::NoTimes {
        event: history.event.clone(),
    })
}

impl Track {
    /// Shows `visit` the marked rows of `users`, who are part of the roster, in batches of rows
    /// with the same marks. Batches may have the rows of others too.
    pub fn read(
        &self,
        roster: &Roster,
        users: &[u64],
        batch: &mut Unpacked,
        mut visit: impl FnMut(&Unpacked, u64),
    ) -> bitshelf::Result<()> {
        for_each_chunk(&self.rows, users, |chunk, mask| {
            for (mask, marks) in self.by_marks(chunk, mask) {
                visit(roster.unpack(chunk, &mask, batch), marks);
            }
        })
    }

    /// Sorts the picked rows of a mask into groups with the same marks.
    fn by_marks(&self, chunk: &RowChunk, mut unmarked: RowMask) -> Vec<(RowMask, u64)> {
        if let [(picker, marks)] = &self.pickers[..] {
            return vec![(picker.pick(chunk, unmarked), *marks)];
        }
        let (all, mut groups) = (unmarked.clone(), Vec::<(RowMask, u64)>::new());
        for (picker, marks) in &self.pickers {
            let mut picked = picker.pick(chunk, all.clone());
            for index in 0..groups.len() {
                let (mut both, earlier) = (picked.clone(), groups[index].1);
                both &= &groups[index].0;
                groups[index].0 -= &both;
                groups.push((both, earlier | marks));
            }
            picked &= &unmarked;
            unmarked -= &picked;
            groups.push((picked, *marks));
            groups.retain(|(rows, _)| !rows.is_empty());
        }
        groups
    }
}
