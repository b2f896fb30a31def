//! What an import tells its caller.

use jiff::civil::Date;

use crate::{BadRow, IdMode, Removed, Skipped};

/// How far an import has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// Bytes read, as they lie in the files.
    pub bytes: u64,
    /// The size of all inputs, unless one is a stream.
    pub total_bytes: Option<u64>,
}

/// What an import read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ImportSummary {
    /// How each file was understood.
    pub files: Vec<FileSummary>,
    /// The forms in which times were written.
    pub date_forms: Vec<&'static str>,
    /// The database's zone.
    pub zone: String,
    /// The database's id mode.
    pub ids: IdMode,
    /// Rows imported.
    pub rows: u64,
    /// Those of them that were there already, or came twice. Only rows that are kept can tell.
    pub repeated: u64,
    /// Those of them that have no user.
    pub guests: u64,
    /// Distinct users in them, after anonymous ids were joined.
    pub users: u64,
    /// Ids that were newly joined to their users.
    pub joined: u64,
    /// The names of their events, sorted.
    pub events: Vec<String>,
    /// Pairs of events, segment keys or `PROPERTY=VALUE` that differ only in case, punctuation or the
    /// spelling of a character in Unicode. They are counted apart, which may not be what was meant.
    pub lookalikes: Vec<[String; 2]>,
    /// Distinct days in them.
    pub days: usize,
    /// The first and the last of those days.
    pub range: Option<(Date, Date)>,
    /// Rows that the filters left out.
    pub filtered: u64,
    /// Rows left out because their users have been forgotten since.
    pub forgotten: u64,
    /// Other rows left out.
    pub skipped: u64,
    /// The same by reason, the most frequent first.
    pub skipped_by_reason: Vec<Skipped>,
    /// The first few bad rows.
    pub bad_rows: Vec<BadRow>,
    /// For each event with any, its rows of days that its keep policy no longer keeps.
    pub too_old: Vec<(String, u64)>,
    /// Whether the same rows had all been imported before.
    pub is_repeat: bool,
    /// The events that keep a property, count or sum which some of these days now lack. Reports
    /// that need it there are refused.
    pub incomplete: Vec<String>,
    /// What a replacement removed, and its files do not have.
    pub removed: Option<Removed>,
    /// The earlier loads of which days were replaced.
    pub replaced: Vec<Replaced>,
    /// In a dry run, the first few rows as they were understood.
    pub samples: Vec<SampleRow>,
}

/// What a [replacement](crate::ImportMode::Replace) took back of an earlier load, and what it could not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replaced {
    /// The number of that [`Load`](crate::Load).
    pub load: u64,
    /// Its days, counted for each event, that no file has replaced. While there are any, all its
    /// segments and joins stay.
    pub days_left: u64,
    /// The event and the day of the first of those.
    pub first_left: Option<(String, Date)>,
    /// How many users it alone had put into segments, counted for each segment. They are out again.
    pub removed_from_segments: u64,
    /// Whether it filled segments that stay as they are: it has days left, or is not among the last
    /// 30 loads.
    pub segments_stay: bool,
    /// The ids that it had joined, and that were parted from their users.
    pub parted: u64,
    /// The ids that it joined and that stay joined. An id can be parted only if it was new in that
    /// load, and nothing has been written since.
    pub joins_left: u64,
}

/// How one file was understood.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileSummary {
    /// The file's name.
    pub name: String,
    /// Its format, such as `CSV`.
    pub format: &'static str,
    /// The vendor whose export it was read as.
    pub preset: Option<&'static str>,
    /// The column of user ids. It is empty if the file has only anonymous ones.
    pub user: String,
    /// The column of anonymous ids, if one was read.
    pub anonymous: Option<String>,
    /// The column of times. It is empty in a table of users.
    pub time: String,
    /// The zone of its times without an offset, unless that is the database's.
    pub source_zone: Option<String>,
    /// The column of event names, if one was read.
    pub event: Option<String>,
    /// Its columns that were kept as segments.
    pub segments: Vec<String>,
    /// Whether the database remembered how such a file was read.
    pub is_remembered: bool,
}

/// A row as an import understood it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SampleRow {
    /// The user's id, or an anonymous id after `anonymous:`. It is empty for a guest.
    pub user: String,
    /// The day in the database's zone.
    pub day: Date,
    /// The event.
    pub event: String,
    /// The name and value of each kept property that has one.
    pub properties: Vec<(String, String)>,
    /// The same for amounts.
    pub amounts: Vec<(String, crate::Decimal)>,
}
