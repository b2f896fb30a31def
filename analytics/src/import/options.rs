//! The options of an import. Its flags and keywords derive from this file.

use std::str::FromStr;

use bitshelf_input::Quoting;
use encoding_rs::Encoding;

use super::layout::{NO_PRESET, PRESETS, Preset};
use crate::options::{
    Choice, Dialect, Flag, Given, Options, Value, ValueKind, flag, options, switch,
};
use crate::time::{self, Zone};
use crate::{DateOrder, DecimalMark, Error, IdMode, ImportMode, Result, Setup, id};

const MOST_SEGMENTS: usize = 1000;
const DEFAULT_MEMORY: usize = 256 << 20;

options! {
    /// How to read event logs. Every choice can be left out where the log makes it plain, or where the
    /// database remembers it from a file with the same columns.
    ///
    /// ```
    /// use bitshelf_analytics::{Import, Input};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let db = bitshelf::Db::open(dir.path())?;
    /// let log = "User ID;Date;Action\nada;17.02.2025;login\nbo;18.02.2025;login\n";
    /// let summary = Import::default().run(&db, [Input::reader("log", log.as_bytes())], |_| {})?;
    /// assert_eq!((summary.rows, summary.users, summary.days), (2, 2, 2));
    /// assert_eq!(db.count("login:2025-02-17")?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[derive(Clone, Debug)]
    pub struct Import {
        /// The vendor whose export this is, one of [`Import::presets`]. `none` reads it as any log.
        pub preset: Option<String> = read_preset,
        /// The column of user ids. In JSON and Parquet, a path such as `context.user.id`.
        pub user: Option<String> = flag("user", "COL"),
        /// The column of anonymous ids. A row that also has a user joins the two.
        pub anonymous: Option<String> = of_events(flag("anonymous", "COL")),
        /// The column of dates or times. `DATE+TIME` joins two columns.
        pub time: Option<String> = of_events(flag("time", "COL")),
        /// Where each row's event is named.
        pub event: Option<EventName> = read_event,
        /// The column of the rows' own ids. Rows with one id are one row.
        pub event_id: Option<String> = of_events(flag("event-id", "COL")),
        /// Keep a bitmap `COL:VALUE` of the users seen with each value of this column.
        pub segments: Vec<String> = flag("segment", "COL"),
        /// Keep this column of each row, for filters such as `purchase[country=DE]` and for splits.
        /// `*` keeps every column, and `NAME=COL` renames one.
        pub properties: Vec<String> = of_events(flag("property", "COL")),
        /// Keep each row even if the log has only dates, so that events can be counted.
        pub count: bool = of_events(switch("count")),
        /// Keep this column of amounts, for exact sums.
        pub sums: Vec<String> = of_events(flag("sum", "COL")),
        /// Keep only who did each event on each day, without the rows and their times.
        pub days_only: bool = of_events(switch("days-only")),
        /// Count rows without a user in totals, as nobody's.
        pub guests: bool = of_events(switch("guests")),
        /// How to read 1,234 and 1.234, if no other amount settles it. `point` is as in 1,234.50.
        pub decimal_mark: Option<DecimalMark> = of_events(flag("decimal-mark", "MARK")),
        /// Read only rows with one of the values given for a column, or with `COL!=VALUE` all others.
        pub filters: Vec<Filter> = flag("filter", "COL=VALUE"),
        /// The first line is a row, and the columns are named 1, 2 and so on.
        pub no_header: bool = switch("no-header"),
        /// The character between cells, if it is not a comma, tab, semicolon, bar or run of spaces.
        pub separator: Option<u8> = read_separator,
        /// How cells are quoted. By default as in RFC 4180, unless a quote looks like a stray one.
        pub quoting: Option<Quoting> = flag("quoting", "STYLE"),
        /// The encoding of text that is not UTF-8, such as `windows-1252`, `gbk` or `shift_jis`.
        pub encoding: Option<String> = flag("encoding", "NAME"),
        /// The format of times in none of the known forms, such as `%d%m%Y %H.%M`.
        pub time_format: Option<String> = of_events(flag("time-format", "STRFTIME")),
        /// How to read 01/02/2025, if no date in the logs settles it.
        pub date_order: Option<DateOrder> = of_events(flag("date-order", "ORDER")),
        /// The zone of times without an offset. By default the vendor's, or else the database's.
        pub source_zone: Option<String> = of_events(flag("source-tz", "ZONE")),
        /// Accept days more than two ahead of the clock.
        pub allow_future: bool = of_events(switch("allow-future")),
        /// Accept January 1970 and 1900-01-01, which usually stand for a missing time.
        pub allow_epoch: bool = of_events(switch("allow-epoch")),
        /// Accept a placeholder such as `None` as a real id.
        pub allow_ids: Vec<String> = flag("allow-id", "ID"),
        /// Count and report rows that cannot be read, instead of failing.
        pub skip_bad_rows: bool = switch("skip-bad-rows"),
        /// What becomes of the rows that the files' days have already.
        pub mode: ImportMode = read_mode,
        /// Read and check everything, and change nothing.
        pub dry_run: bool = switch("dry-run"),
        /// The zone and id mode.
        pub setup: Setup = read_setup,
        /// The bytes that the import may take, besides the database's own budget. With less it is
        /// slower, and records the same users on the same days, though new users may get other offsets.
        pub memory: usize = read_memory,
    }
}

/// Where an import finds the event of a row. A text converts to a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventName {
    /// In this column.
    Column(String),
    /// Nowhere: every row is this event.
    Fixed(String),
}

impl<T: Into<String>> From<T> for EventName {
    fn from(column: T) -> EventName {
        EventName::Column(column.into())
    }
}

/// A condition on a row. It parses from `COLUMN=VALUE` and `COLUMN!=VALUE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    /// The column's name.
    pub column: String,
    /// The cell's exact text.
    pub value: String,
    /// Whether rows with this value are the ones to leave out.
    pub excludes: bool,
}

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Filter> {
        let invalid = || Error::Invalid(format!("the filter {text:?} is not COLUMN=VALUE"));
        let (column, value) = text.split_once('=').ok_or_else(invalid)?;
        Ok(Filter {
            excludes: column.ends_with('!'),
            column: column.trim_end_matches('!').trim().to_owned(),
            value: value.to_owned(),
        })
    }
}

/// Marks a flag that a table of users does not have.
fn of_events(flag: Flag) -> Flag {
    flag.only_in("import")
}

fn read_preset(given: &mut Given) -> Result<Option<String>> {
    let help = "The vendor whose export this is. By default it is told from the columns.";
    let preset = given.one(of_events(flag("preset", "NAME")).help(help))?;
    Ok(preset.map(|PresetName(name)| name.into()))
}

fn read_event(given: &mut Given) -> Result<Option<EventName>> {
    let column = given.one(of_events(flag("event", "COL")).help("The column of event names."))?;
    let fixed =
        given.one(of_events(flag("as", "EVENT")).help("Record every row as this event."))?;
    given.excludes("event", &["as"])?;
    Ok((column.map(EventName::Column)).or(fixed.map(EventName::Fixed)))
}

fn read_separator(given: &mut Given) -> Result<Option<u8>> {
    let help = "The character between cells, if not a comma, tab, semicolon, bar or spaces.";
    let separator = given.one(flag("separator", "CHAR").help(help))?;
    Ok(separator.map(|Separator(byte)| byte))
}

fn read_mode(given: &mut Given) -> Result<ImportMode> {
    let mut is_on = |name, help| given.is_on(of_events(switch(name)).help(help));
    let append = is_on(
        "append",
        "Add rows even where it cannot be told whether they are there already.",
    )?;
    let replace = is_on(
        "replace",
        "Make these files the whole truth for each event and day that they have rows for.",
    )?;
    let force = is_on(
        "force",
        "Replace a day even if most of its rows lie outside the times that these files cover.",
    )?;
    given.excludes("append", &["replace"])?;
    given.needs("force", &["replace"])?;
    Ok(match (append, replace) {
        (true, _) => ImportMode::Append,
        (_, true) => ImportMode::Replace { force },
        _ => ImportMode::Add,
    })
}

fn read_setup(given: &mut Given) -> Result<Setup> {
    let zone = "The zone in which days are counted, fixed by the first write. By default UTC.";
    let ids = "How ids become offsets, fixed by the first write. By default they are mapped, so any \
               text is an id; direct ids are integers, and are the offsets.";
    Ok(Setup {
        zone: given.one(flag("tz", "ZONE").help(zone))?,
        ids: given.one(flag("ids", "MODE").help(ids))?,
    })
}

impl Setup {
    /// Its options by name.
    pub const OPTIONS: Options<Setup> = Options::new("", read_setup);
}

fn read_memory(given: &mut Given) -> Result<usize> {
    Ok(given.memory()?.unwrap_or(DEFAULT_MEMORY))
}

struct PresetName(&'static str);

impl Value for PresetName {
    fn kind() -> ValueKind {
        ValueKind::Word(Import::presets().collect())
    }

    fn parse(text: &str) -> Result<Self, String> {
        let found = Import::presets().find(|name| name.eq_ignore_ascii_case(text));
        let names = || Vec::from_iter(Import::presets()).join(", ");
        (found.map(PresetName)).ok_or_else(|| format!("it is one of {}", names()))
    }
}

struct Separator(u8);

impl Value for Separator {
    fn parse(text: &str) -> Result<Self, String> {
        match text.as_bytes() {
            br"\t" | b"tab" => Ok(Separator(b'\t')),
            &[byte] => Ok(Separator(byte)),
            _ => Err("it is one ASCII character".into()),
        }
    }
}

impl Value for Filter {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| "it is COLUMN=VALUE".into())
    }
}

impl Choice for DecimalMark {
    const WORDS: &[(&str, Self)] = &[("point", Self::Point), ("comma", Self::Comma)];
}

impl Choice for DateOrder {
    const WORDS: &[(&str, Self)] = &[("dmy", Self::DayFirst), ("mdy", Self::MonthFirst)];
}

impl Choice for Quoting {
    const WORDS: &[(&str, Self)] = &[
        ("rfc", Self::Rfc),
        ("backslash", Self::Backslash),
        ("none", Self::None),
    ];
}

impl Choice for IdMode {
    const WORDS: &[(&str, Self)] = &[("mapped", Self::Mapped), ("direct", Self::Direct)];
}

impl Import {
    /// The options of [`run`](Self::run) by name.
    pub const OPTIONS: Options<Import> = Options::new("import", Import::read_checked);
    /// The options of [`run_users`](Self::run_users) by name.
    pub const USER_OPTIONS: Options<Import> = Options::new("import-users", Import::read_checked);

    fn read_checked(given: &mut Given) -> Result<Import> {
        let import = Import::read(given)?;
        given.refuse(import.conflict())?;
        Ok(import)
    }

    fn conflict(&self) -> Option<&'static str> {
        let keeps_columns = !self.properties.is_empty() || !self.sums.is_empty();
        let needs_rows = keeps_columns || self.count || self.guests || self.event_id.is_some();
        (self.days_only && needs_rows).then_some(
            "--days-only keeps no rows, so it takes no --property, --count, --sum, --event-id or --guests",
        )
    }

    pub(super) fn event_column(&self) -> Option<&str> {
        match &self.event {
            Some(EventName::Column(column)) => Some(column),
            _ => None,
        }
    }

    pub(super) fn as_event(&self) -> Option<&str> {
        match &self.event {
            Some(EventName::Fixed(event)) => Some(event),
            _ => None,
        }
    }

    pub(super) fn replaces(&self) -> bool {
        matches!(self.mode, ImportMode::Replace { .. })
    }

    /// The names that `preset` takes.
    pub fn presets() -> impl Iterator<Item = &'static str> {
        PRESETS.iter().map(|preset| preset.name).chain([NO_PRESET])
    }

    pub(super) fn encoding(&self) -> Result<Option<&'static Encoding>> {
        let Some(name) = &self.encoding else {
            return Ok(None);
        };
        // Python and iconv write `latin-1` and `utf_8` where the web has `latin1` and `utf-8`.
        let labels = [
            name.clone(),
            name.replace('_', "-"),
            name.replace(['-', '_'], ""),
        ];
        let found = labels
            .iter()
            .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
        found.map(Some).ok_or_else(|| {
            Error::Invalid(format!(
                "unknown encoding {name:?}; use a name such as windows-1252, gbk or shift_jis"
            ))
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        self.encoding()?;
        self.source_zone.as_deref().map(Zone::named).transpose()?;
        self.time_format
            .as_deref()
            .map(time::check_format)
            .transpose()?;
        Dialect::Rust.refuse(self.conflict())?;
        let bad_event = (self.as_event())
            .and_then(|event| Some((event, id::name(id::trim(event.as_bytes())).err()?)));
        let problem = if let Some((event, reason)) = bad_event {
            format!("the event {event:?} {reason}")
        } else if matches!(self.separator, Some(b'"' | b'\r' | b'\n' | 0x80..)) {
            "a separator is an ASCII character other than a quote or a line end".to_owned()
        } else if self.segments.len() > MOST_SEGMENTS {
            "an import keeps at most 1,000 columns as segments".to_owned()
        } else if let Some(name) = self
            .preset
            .as_ref()
            .filter(|name| Preset::named(name).is_none())
        {
            let presets = Vec::from_iter(Import::presets()).join(", ");
            format!("unknown preset {name:?}; there are {presets}")
        } else {
            return Ok(());
        };
        Err(Error::Invalid(problem))
    }
}
