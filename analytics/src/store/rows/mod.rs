//! The rows of events: who did it, when, and the cells of the columns that the event keeps.
//!
//! Rows are the truth, and the day's bitmap is their index. Each event and day has one key of rows
//! for users, and one for guests. When days are dropped, their rows become *summaries*: one row for
//! each user and combination of properties, with a weight in place of a time.
//!
//! | Module | Job |
//! |---|---|
//! | `kept` | Which columns an event keeps |
//! | `event` | Finds the rows of some days, and refuses days whose rows do not tell everything |
//! | `filter`, `picker` | Choose the rows of a chunk that a report counts |
//! | `narrowed`, `totals`, `tally` | Make users and totals of those rows |
//! | `breakdown` | Makes them for all values of a split at once |
//! | `currencies` | Refuses to add up amounts in different currencies |
//! | `summary` | Makes summaries |
//! | `inherited` | Reads the running totals of formats 2 and 3 as summaries |

pub(crate) mod amount;
mod breakdown;
mod currencies;
mod event;
mod filter;
mod inherited;
mod kept;
mod narrowed;
mod picker;
pub(crate) mod summary;
mod tally;
mod totals;

use std::ops::RangeInclusive;
use std::sync::Arc;

use bitshelf::{Cells, Key, RowChunk, RowMask, Rows, StoredRows, Transaction};

pub(crate) use currencies::{Currencies, Met};
pub(crate) use event::{EventRows, Held, have_same_users};
pub(crate) use filter::{Condition, Filter, Test, Text};
pub(crate) use kept::Kept;
pub(crate) use narrowed::Narrowed;
pub(crate) use picker::{Need, Picker};
pub(crate) use totals::Measured;

use super::{Settings, keys};
use crate::calendar::{Day, Period};
use crate::{Measure, Result};

/// The time of a summary, and of a row with a bare date. Other times are microseconds since 1970.
pub(crate) const NO_TIME: i64 = i64::MIN;
/// How many rows are worked on at a time.
pub(crate) const ROWS_PER_SPAN: u64 = 1 << 17;
/// The offsets in one of the engine's pages.
const PAGE: u64 = 1 << 16;

/// The names of stored columns. A row without one of the user's columns was recorded before the event
/// kept it, which is not the same as having no value in it.
pub(crate) mod column {
    /// A hash of the row's own id, if the log gave it one.
    pub const ID: &str = "id";
    /// The database that first recorded the row, unless it is this one.
    pub const ORIGIN: &str = "origin";
    /// Present in rows that came from `track`, and not from a file.
    pub const TRACKED: &str = "tracked";
    /// Present in summaries. See [`Alternatives`](super::summary::Alternatives).
    pub const SUMMARY: &str = "summary";
    /// How many rows a summary stands for.
    pub const WEIGHT: &str = "weight";

    pub const PROPERTY: &str = "property:";
    pub const UNITS: &str = "units:";
    pub const PLACES: &str = "places:";

    /// A property's text, which is empty for no value.
    pub fn property(name: &str) -> String {
        format!("{PROPERTY}{name}")
    }

    /// An amount without its decimal point.
    pub fn units(name: &str) -> String {
        format!("{UNITS}{name}")
    }

    /// How many of an amount's digits follow the point.
    pub fn places(name: &str) -> String {
        format!("{PLACES}{name}")
    }
}

/// Whose rows a key holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Who {
    Users,
    /// Rows without a user. They all have offset 0, in a key that erasing and joining pass over.
    Guests,
}

impl Who {
    pub const BOTH: [Who; 2] = [Who::Users, Who::Guests];

    pub fn noun(self) -> &'static str {
        match self {
            Who::Users => "rows",
            Who::Guests => "guests",
        }
    }

    /// Adds rows to one of its keys.
    pub fn add(
        self,
        tx: &mut Transaction,
        settings: &Settings,
        key: &Key,
        rows: &Rows,
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        if self == Who::Users && tx.info(key)?.is_none() {
            tx.create_rows(key)?;
            settings.declare(tx, key)?;
        }
        Ok(tx.add_rows(key, rows)?)
    }
}

/// Which days of an event a key holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Holding {
    Day(Day),
    /// The dropped days of the week that starts on this day.
    DroppedWeek(Day),
    /// The dropped days of the month that starts on this day.
    DroppedMonth(Day),
    /// The dropped days that have no week or month totals.
    AllDropped,
}

impl Holding {
    /// The dropped days of the week, or else the month, that starts on `first`.
    pub fn dropped(period: Period, first: Day) -> Holding {
        match period {
            Period::Month => Holding::DroppedMonth(first),
            _ => Holding::DroppedWeek(first),
        }
    }

    /// How the names of hidden keys spell it.
    fn name(self) -> String {
        match self {
            Holding::Day(day) => day.to_string(),
            Holding::DroppedWeek(first) => format!("dropped:week:{first}"),
            Holding::DroppedMonth(first) => format!("dropped:month:{first}"),
            Holding::AllDropped => "dropped:all".into(),
        }
    }

    /// The bitmap of its users.
    pub fn bitmap(self, event: &str) -> Key {
        match self {
            Holding::Day(day) => keys::day(event, day),
            _ => keys::hidden("", format_args!("{}:{event}", self.name())),
        }
    }

    /// Its key of rows.
    pub fn rows(self, event: &str, who: Who) -> Key {
        let (noun, name) = (who.noun(), self.name());
        match self {
            Holding::Day(_) => keys::hidden(noun, format_args!(":{event}:{name}")),
            _ => keys::hidden(noun, format_args!("-{name}:{event}")),
        }
    }

    pub fn delete_rows(self, tx: &mut Transaction, event: &str) -> Result<()> {
        for who in Who::BOTH {
            tx.delete(self.rows(event, who))?;
        }
        Ok(())
    }
}

/// Cuts the offsets of some keys into ascending spans of about [`ROWS_PER_SPAN`] rows.
pub(crate) fn spans<'a>(
    keys: impl IntoIterator<Item = &'a StoredRows>,
) -> Vec<RangeInclusive<u64>> {
    cut(keys, 1)
}

/// Like [`spans`], but each is whole pages, however many rows that makes.
pub(crate) fn page_spans<'a>(
    keys: impl IntoIterator<Item = &'a StoredRows>,
) -> Vec<RangeInclusive<u64>> {
    cut(keys, PAGE)
}

fn cut<'a>(keys: impl IntoIterator<Item = &'a StoredRows>, unit: u64) -> Vec<RangeInclusive<u64>> {
    let mut chunks = Vec::from_iter(keys.into_iter().flat_map(StoredRows::outline));
    let Some(lowest) = chunks.iter().map(|(offsets, _)| *offsets.start()).min() else {
        return Vec::new();
    };
    chunks.sort_unstable_by_key(|(offsets, _)| *offsets.end());
    let (mut spans, mut first, mut rows) = (Vec::new(), lowest / unit * unit, 0);
    let end_of = |index: usize| Some(chunks.get(index)?.0.end() | (unit - 1));
    for (index, (offsets, count)) in chunks.iter().enumerate() {
        let (last, next) = (offsets.end() | (unit - 1), end_of(index + 1));
        rows += count;
        if next.is_none_or(|next| next > last && rows >= ROWS_PER_SPAN) {
            spans.push(first..=last);
            (first, rows) = (last.saturating_add(1), 0);
        }
    }
    spans
}

/// Gives the ascending distinct offsets in `span` of the rows that `pick` chooses.
pub(crate) fn offsets_picked(
    stored: &StoredRows,
    span: RangeInclusive<u64>,
    pick: impl Fn(&RowChunk, RowMask) -> RowMask,
    offsets: &mut Vec<u64>,
) -> bitshelf::Result<()> {
    let mut is_sorted = true;
    for chunk in stored.chunks(span.clone()) {
        let (chunk, before) = (chunk?, offsets.len());
        chunk.append_distinct_offsets(&pick(&chunk, chunk.within(span.clone())), offsets);
        is_sorted &= before == 0
            || offsets
                .get(before)
                .is_none_or(|it| *it > offsets[before - 1]);
    }
    if !is_sorted {
        offsets.sort();
        offsets.dedup();
    }
    Ok(())
}

/// The offsets of sorted rows, each once.
pub(crate) fn users_of(rows: &Rows) -> Vec<u64> {
    let mut users = rows.offsets.clone();
    users.dedup();
    users
}

/// The rows for which `keeps` holds.
pub(crate) fn filtered(rows: &Rows, mut keeps: impl FnMut(usize) -> bool) -> Rows {
    let kept = (0..rows.len() as u32).filter(|row| keeps(*row as usize));
    rows.pick(&Vec::from_iter(kept))
}

/// A test of whether a row has a cell in a column.
pub(crate) fn has_cell<'a>(rows: &'a Rows, name: &str) -> impl Fn(usize) -> bool + use<'a> {
    let cells = rows.columns.get(name);
    move |row| cells.is_some_and(|cells| cells.values[row] != Cells::MISSING)
}

pub(crate) fn integers(values: Vec<i64>) -> Cells {
    let texts = None;
    Cells { values, texts }
}

/// A column in which all rows have one text.
pub(crate) fn same_text(text: &str, rows: usize) -> Cells {
    Cells {
        values: vec![0; rows],
        texts: Some(Arc::new(vec![text.to_owned()])),
    }
}
