//! Reads event logs into day bitmaps.
//!
//! | Step | Module | Does |
//! |---|---|---|
//! | 1 | `input` | Opens files, folders and archives, and decompresses them |
//! | 2 | `layout` | Chooses a file's columns, by the caller's word, from memory, a preset or a guess |
//! | 3 | `read` | Yields those columns, typed, in a `batch` of some thousand rows at a time |
//! | 4 | `map` | Turns a batch into users and the numbers of the bitmaps they go into |
//! | 5 | `write` | Gathers the bits, and puts them into one transaction |
//!
//! Properties, counts and sums take the same way, through `details`.
//! The `pipeline` runs steps 3 and 4 on all cores, and `run` holds it all together. `memory` and `loads`
//! are what an import leaves for the next, and `take_back` undoes a load that is replaced.

mod batch;
mod details;
mod fault;
mod ids;
mod input;
mod layout;
pub(crate) mod loads;
mod lookalikes;
mod map;
mod memory;
mod pipeline;
mod read;
mod records;
mod relay;
mod run;
mod summary;
mod take_back;
mod totals;
mod write;

use std::str::FromStr;

use bitshelf::Db;
use encoding_rs::Encoding;

use self::layout::{NO_PRESET, PRESETS, Preset, Purpose};
use crate::time::{self, Zone};
use crate::{DateOrder, DecimalMark, Error, Result, Setup, id};

pub use fault::Setting;
pub use input::Input;
pub use loads::{Load, LoadKind, LoadedEvent, LoadedFile, loads};
pub(crate) use memory::has_bare_anonymous_ids;
pub use summary::{FileSummary, ImportSummary, Progress, Replaced, SampleRow, Skipped};

const MOST_SEGMENTS: usize = 1000;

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
    pub preset: Option<String>,
    /// The column of user ids. In JSON and Parquet, a path such as `context.user.id`.
    pub user: Option<String>,
    /// The column of anonymous ids. A row that also has a user [joins](crate::alias) the two.
    pub anonymous: Option<String>,
    /// The column of times.
    pub time: Option<String>,
    /// The column of event names.
    pub event: Option<String>,
    /// The name of the event, for a log whose rows are all the same one.
    pub as_event: Option<String>,
    /// Columns for each of whose values a bitmap `COLUMN:VALUE` is kept.
    pub segments: Vec<String>,
    /// Columns by whose values each event's users are kept day by day, for filters such as
    /// `purchase[country=DE]`. `country+platform` keeps each combination of two.
    pub properties: Vec<String>,
    /// Keeps how often each user did each event each day.
    pub count: bool,
    /// Columns of amounts whose exact sum is kept for each user, event and day.
    pub sums: Vec<String>,
    /// How to read `1,234`, if no amount in a file settles it.
    pub decimal_mark: Option<DecimalMark>,
    /// Which rows to read. A row must have one of the values given for each column.
    pub filters: Vec<Filter>,
    /// Whether the first line of a table is a row. Its columns are then named `1`, `2` and so on.
    pub no_header: bool,
    /// The separator of cells, if it is not a comma, tab, semicolon, bar or run of spaces.
    pub separator: Option<u8>,
    /// How cells are quoted. By default as in RFC 4180, unless a quote looks like a stray one.
    pub quoting: Option<Quoting>,
    /// The encoding of text that is not UTF-8, such as `gbk` or `windows-1252`.
    pub encoding: Option<String>,
    /// A `strftime` format, for times in none of the known forms.
    pub time_format: Option<String>,
    /// How to read dates such as `01/02/2025`, if no date in the log settles it.
    pub date_order: Option<DateOrder>,
    /// The zone of times without an offset. By default the vendor's, or else the database's.
    pub source_zone: Option<String>,
    /// Accepts days more than two ahead of the clock.
    pub allow_future: bool,
    /// Accepts January 1970 and the first day of 1900, which usually stand for a missing time.
    pub allow_epoch: bool,
    /// Placeholders such as `None` that are real ids in this log.
    pub allow_ids: Vec<String>,
    /// Leaves out rows that cannot be understood, instead of failing.
    pub skip_bad_rows: bool,
    /// Makes the files the whole truth for each event and day that they have rows for. An
    /// earlier load that is left without any day is [taken back](Replaced).
    pub replace: bool,
    /// Adds the counts and sums of a file whose times overlap an earlier import. One that is loaded
    /// already is still left out.
    pub append: bool,
    /// Reads and checks everything, and then changes nothing.
    pub dry_run: bool,
    /// The zone and id mode.
    pub setup: Setup,
    /// The bytes that the import may take, besides the database's own budget. With less it is
    /// slower, and records the same users on the same days, though new users may get other offsets.
    pub memory: usize,
}

/// How a table protects the separators and line ends inside its cells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Quoting {
    /// With double quotes around the cell, and two for one inside it.
    #[default]
    Rfc,
    /// With those, or with a backslash before the character, as databases and Spark write it.
    Backslash,
    /// Not at all: a quote is a character like any other.
    None,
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

impl Default for Import {
    fn default() -> Import {
        Import {
            preset: None,
            user: None,
            anonymous: None,
            time: None,
            event: None,
            as_event: None,
            segments: Vec::new(),
            properties: Vec::new(),
            count: false,
            sums: Vec::new(),
            decimal_mark: None,
            filters: Vec::new(),
            no_header: false,
            separator: None,
            quoting: None,
            encoding: None,
            time_format: None,
            date_order: None,
            source_zone: None,
            allow_future: false,
            allow_epoch: false,
            allow_ids: Vec::new(),
            skip_bad_rows: false,
            replace: false,
            append: false,
            dry_run: false,
            setup: Setup::default(),
            memory: 256 << 20,
        }
    }
}

impl Import {
    /// Imports all inputs in one transaction: after an error or a crash, nothing has changed.
    /// Other writers wait until it ends. A [cancellable](Db::cancellable) handle can stop it.
    pub fn run<'a>(
        &self,
        db: &Db,
        inputs: impl IntoIterator<Item = Input<'a>>,
        progress: impl FnMut(Progress),
    ) -> Result<ImportSummary> {
        run::run(self, Purpose::Events, db, inputs, progress)
    }

    /// Imports tables of users, which need no time. Each listed user gets their present value of
    /// each of the `segments`, by default of every other column, and loses the old one.
    ///
    /// ```
    /// use bitshelf_analytics::{Import, Input};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let db = bitshelf::Db::open(dir.path())?;
    /// for table in ["user,plan\nada,free\nbo,free\n", "user,plan\nada,pro\n"] {
    ///     Import::default().run_users(&db, [Input::reader("users", table.as_bytes())], |_| {})?;
    /// }
    /// assert_eq!((db.count("plan:free")?, db.count("plan:pro")?), (1, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run_users<'a>(
        &self,
        db: &Db,
        inputs: impl IntoIterator<Item = Input<'a>>,
        progress: impl FnMut(Progress),
    ) -> Result<ImportSummary> {
        run::run(self, Purpose::Users, db, inputs, progress)
    }

    /// The names that `preset` takes.
    pub fn presets() -> impl Iterator<Item = &'static str> {
        PRESETS.iter().map(|preset| preset.name).chain([NO_PRESET])
    }

    fn encoding(&self) -> Result<Option<&'static Encoding>> {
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

    fn check(&self) -> Result<()> {
        self.encoding()?;
        self.source_zone.as_deref().map(Zone::named).transpose()?;
        self.time_format
            .as_deref()
            .map(time::check_format)
            .transpose()?;
        let bad_event = (self.as_event.as_ref())
            .and_then(|event| Some((event, id::name(id::trim(event.as_bytes())).err()?)));
        let problem = if self.event.is_some() && self.as_event.is_some() {
            "a column of events and one event for all rows exclude each other".to_owned()
        } else if let Some((event, reason)) = bad_event {
            format!("the event {event:?} {reason}")
        } else if matches!(self.separator, Some(b'"' | b'\r' | b'\n' | 0x80..)) {
            "a separator is an ASCII character other than a quote or a line end".to_owned()
        } else if self.append && self.replace {
            "an import either appends or replaces".to_owned()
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
