//! What can go wrong.

use std::{fmt, io};

use jiff::civil::Date;

use crate::{Measure, Setting, grouped};

/// The result of an analytics call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an analytics call failed. The message names the cause, in words that suit any program. One
/// that has flags or settings for the remedy can tell from the variant which to suggest.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The database failed.
    #[error(transparent)]
    Database(#[from] bitshelf::Error),

    /// An argument makes no sense: a time, an id, a zone, a range.
    #[error("{0}")]
    Invalid(String),

    /// The call would mix time zones, or mapped ids with raw offsets.
    #[error("{0}")]
    Mismatch(String),

    /// A report named an event without data.
    #[error("no data for the event {name:?}{}", hint(.nearest))]
    UnknownEvent {
        /// The name asked for.
        name: String,
        /// An event with a similar name.
        nearest: Option<String>,
    },

    /// A choice of users names a key that does not exist.
    #[error("no key matches {name}{}", hint(.nearest))]
    UnknownKey {
        /// The key or glob.
        name: String,
        /// A key with a similar name.
        nearest: Option<String>,
    },

    /// A report is to be split by a column that was not kept.
    #[error("there is no segment {name:?}{}", hint(.nearest))]
    UnknownSegment {
        /// The column.
        name: String,
        /// A column with a similar name.
        nearest: Option<String>,
    },

    /// A filter names a value that no row of its events has.
    #[error("no row has the {column} {value:?}{}", hint(.nearest))]
    UnknownValue {
        /// The property.
        column: String,
        /// The value asked for.
        value: String,
        /// A similar value.
        nearest: Option<String>,
    },

    /// A report needs a property, a count or a sum that was not kept.
    #[error("{}", not_kept(.event, .property, .measure, .last))]
    NotKept {
        /// The event.
        event: String,
        /// The property, such as `country` or `country+platform`, if one is needed.
        property: Option<String>,
        /// The count or sum, if one is needed.
        measure: Option<Measure>,
        /// The last day that lacks it, if the event keeps it for others.
        last: Option<Date>,
    },

    /// A report needs the order of events, and some day lacks a row with a time for each.
    #[error(
        "{event:?} does not have the time of each event on these days, so they cannot be put in order"
    )]
    NoTimes {
        /// The event.
        event: String,
    },

    /// A report needs the rows of a day whose bitmap has been changed without them.
    #[error("{key} has been written to directly, so it no longer has the users of that day's rows")]
    WrittenDirectly {
        /// The day's key.
        key: String,
    },

    /// Some of a file's rows with a bare date are there already and others are not, so the first may
    /// be further events that look the same.
    #[error(
        "{file}: some of its rows of {event:?} on {day} look like rows that are there already, and bare \
         dates cannot tell whether they are the same; nothing was imported"
    )]
    PartlyThere {
        /// The file's name.
        file: String,
        /// The event.
        event: String,
        /// The first such day.
        day: Date,
    },

    /// A replacement would remove mostly what its files do not cover.
    #[error(
        "replacing {event:?} on {day} would remove {} rows and {} users, mostly of times that these files \
         do not cover; nothing was imported",
        grouped(*.rows), grouped(*.users)
    )]
    ReplacesMore {
        /// The event.
        event: String,
        /// The first such day.
        day: Date,
        /// The rows that would go, as far as the day keeps any.
        rows: u64,
        /// The users who would go.
        users: u64,
    },

    /// An import has rows for a day that keeps only their totals, which may have counted them already.
    #[error(
        "{file}: its rows of {event:?} on {day} overlap {}, of which only totals are kept, and could count twice; nothing was imported",
        .earlier.as_ref().map_or("events that were tracked or merged".into(), |name| format!("the earlier import of {name}"))
    )]
    Overlap {
        /// The file's name.
        file: String,
        /// The event.
        event: String,
        /// The first day on which they overlap.
        day: Date,
        /// The file that was imported earlier, unless the other rows were tracked.
        earlier: Option<String>,
    },

    /// A report would add up amounts in different currencies.
    #[error(
        "the amounts of {amount:?} are in {}, which do not add up; filter the event by its {property:?}, \
         as in [{property}=VALUE]",
        .currencies.join(" and ")
    )]
    Currencies {
        /// The column of amounts.
        amount: String,
        /// The property that names their currency.
        property: String,
        /// The first few currencies, in upper case.
        currencies: Vec<String>,
    },

    /// A report on hours or minutes names an event that keeps no buckets.
    #[error("{event:?} keeps whole days only")]
    NoBuckets {
        /// The event.
        event: String,
    },

    /// A write of mapped ids meets a key of raw offsets.
    #[error("the key {key} holds raw offsets, which mapped ids would be confused with")]
    RawOffsets {
        /// The key.
        key: String,
    },

    /// A database to merge has keys whose offsets are not known to be users.
    #[error(
        "cannot merge {database}: {} of its keys cannot be matched by id, since they hold raw offsets, \
         counters or hashes: {}{}",
        grouped(*.count), .first.join(", "), if *.count > .first.len() as u64 { ", ..." } else { "" }
    )]
    RawKeys {
        /// Its path.
        database: String,
        /// How many such keys it has.
        count: u64,
        /// The first few.
        first: Vec<String>,
    },

    /// A database to merge may hold rows that are here already, and nothing shows whether it does.
    #[error(
        "cannot merge {database}: it has a past in common with this database, or with one that was \
         merged before, so the same events could count twice or be taken back"
    )]
    Copied {
        /// Its path.
        database: String,
    },

    /// A database to merge has a stretch of rows that another database has recorded too.
    #[error(
        "cannot merge {database}: its rows of {event:?} on {day} repeat those of another database, \
         as if both had imported one log, and would count twice; load such logs into only one of them"
    )]
    SameRows {
        /// Its path.
        database: String,
        /// The event.
        event: String,
        /// The day.
        day: Date,
    },

    /// A report on sharded keys has to tell which user is which, and was not told how.
    #[error("choosing or naming users of sharded keys needs the rule by which offsets were split")]
    NoShardRule,

    /// A report is past one of the stated limits.
    #[error("{what} is limited to {}", grouped(*.limit))]
    TooLarge {
        /// What there is too much of.
        what: &'static str,
        /// The most there may be.
        limit: u64,
    },

    /// A report needs days that were dropped, by a keep policy, by expiry or by deletion.
    #[error(
        "this report needs days of {event:?} that have been dropped (those up to {last}); \
         start later{}",
        if *.totals { ", or report by week or month" } else { "" }
    )]
    Dropped {
        /// The event.
        event: String,
        /// Its last dropped day.
        last: Date,
        /// Whether week and month totals remain.
        totals: bool,
    },

    /// An input could not be read.
    #[error("{file}: {cause}")]
    Read {
        /// The input's name.
        file: String,
        /// What the reader said.
        cause: io::Error,
    },

    /// The temporary file of a large import could not be written or read.
    #[error("the import's temporary file: {0}")]
    Scratch(io::Error),

    /// An input's columns could not be chosen, or its cells told apart.
    #[error("{file}: {problem}")]
    Columns {
        /// The input's name.
        file: String,
        /// What is missing or ambiguous.
        problem: String,
        /// What would settle it.
        setting: Option<Setting>,
    },

    /// A row could not be understood.
    #[error("{0}; nothing was imported")]
    BadRow(Box<BadRow>),

    /// Every row of an import was left out as bad.
    #[error("no row could be read: {}{}", totals(.skipped), first_of(.first))]
    NothingRead {
        /// The rows by reason, the most frequent first.
        skipped: Vec<Skipped>,
        /// The first of them.
        first: Option<Box<BadRow>>,
    },

    /// The dates of an import do not settle whether the day or the month comes first.
    #[error("{0}")]
    DateOrder(String),

    /// One of the records that analytics keeps in the database is not in a known format.
    #[error("cannot read the analytics record {key:?}: {problem}")]
    Record {
        /// The record's name.
        key: String,
        /// What is wrong with it.
        problem: String,
    },
}

impl Error {
    /// The setting of an [`Import`](crate::Import) that would get past this error, if one would.
    pub fn setting(&self) -> Option<Setting> {
        match self {
            Error::Columns { setting, .. } => *setting,
            Error::BadRow(row) => row.setting,
            Error::NothingRead { skipped, .. } => skipped.first()?.setting,
            Error::Overlap { .. } | Error::PartlyThere { .. } => Some(Setting::Append),
            Error::ReplacesMore { .. } => Some(Setting::Force),
            Error::DateOrder(_) => Some(Setting::DateOrder),
            _ => None,
        }
    }
}

pub(crate) fn check_limit(what: &'static str, count: usize, limit: usize) -> Result<()> {
    if count > limit {
        let limit = limit as u64;
        return Err(Error::TooLarge { what, limit });
    }
    Ok(())
}

fn totals(skipped: &[Skipped]) -> String {
    Vec::from_iter(skipped.iter().map(Skipped::to_string)).join("; ")
}

fn first_of(row: &Option<Box<BadRow>>) -> String {
    (row.as_ref()).map_or_else(String::new, |row| format!(". The first is {row}"))
}

fn not_kept(
    event: &str,
    property: &Option<String>,
    measure: &Option<Measure>,
    last: &Option<Date>,
) -> String {
    let what = match measure {
        None => "its users".to_owned(),
        Some(Measure::Count) => "counts".to_owned(),
        Some(Measure::Sum(column)) => format!("sums of {column:?}"),
    };
    let by = property.iter().map(|property| format!(" by {property}"));
    let what = what + &by.collect::<String>();
    match last {
        None => format!("{event:?} does not keep {what}"),
        Some(last) => format!(
            "this report needs days on which {event:?} has rows that were recorded without {what} (the last is {last})"
        ),
    }
}

fn hint(nearest: &Option<String>) -> String {
    match nearest {
        Some(name) => format!("; did you mean {name:?}?"),
        None => String::new(),
    }
}

/// A row that an import could not understand.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BadRow {
    /// The input's name.
    pub file: String,
    /// The line on which the row starts, from 1; in Parquet, the row's number.
    pub line: u64,
    /// The column at fault, if it is a single one.
    pub column: Option<String>,
    /// The start of the cell, or of the row.
    pub value: String,
    /// What is wrong with the value.
    pub reason: String,
    /// What would let the row in.
    pub setting: Option<Setting>,
}

impl fmt::Display for BadRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file, self.line)?;
        if let Some(column) = &self.column {
            write!(f, ", column {column:?}")?;
        }
        write!(f, ": {:?} {}", self.value, self.reason)
    }
}

/// The rows that were left out for one reason.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// How many they are.
    pub rows: u64,
    /// What is wrong with each, worded to follow a cell or a row.
    pub reason: &'static str,
    /// What would let them in.
    pub setting: Option<Setting>,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = if self.rows == 1 { "row" } else { "rows" };
        write!(
            f,
            "{} {rows} with text that {}",
            grouped(self.rows),
            self.reason
        )
    }
}

/// The start of some input, short enough to quote in a message.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    const LIMIT: usize = 120;
    let ellipsis = if bytes.len() > LIMIT { "…" } else { "" };
    String::from_utf8_lossy(&bytes[..bytes.len().min(LIMIT)]).into_owned() + ellipsis
}
