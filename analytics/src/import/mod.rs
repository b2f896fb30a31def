//! Reads event logs into day bitmaps.
//!
//! A `format` cuts an input into chunks and finds their cells. The threads of the `pipeline` turn
//! cells into numbers (`rows`) and set the bits of users they know (`tally`). The rest goes, in
//! order, to the one `writer`, which numbers new users (`roster`) and fills a single transaction.
//! Once memory holds no more users, the rows of new ones wait in the `spill`.

mod backlog;
mod bits;
mod columns;
mod format;
mod ids;
mod input;
mod known;
mod lookalikes;
mod order;
mod pipeline;
mod roster;
mod rows;
mod short;
mod spill;
mod tally;
mod targets;
mod text_table;
mod writer;
mod zeros;

use bitshelf::Db;
use jiff::civil::Date;

use crate::store::Settings;
use crate::{BadRow, DateOrder, Error, IdMode, Result, Setup, id};

pub use input::Input;

/// How to read event logs. Every choice can be left out where the log makes it plain.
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
    /// The column of user ids. In JSON and Parquet, a path such as `context.user.id`.
    pub user: Option<String>,
    /// The column of times.
    pub time: Option<String>,
    /// The column of event names.
    pub event: Option<String>,
    /// The name of the event, for a log whose rows are all the same one.
    pub as_event: Option<String>,
    /// Columns for each of whose values a bitmap `COLUMN:VALUE` is kept.
    pub segments: Vec<String>,
    /// The separator of cells, if it is not a comma, tab, semicolon, bar or run of spaces.
    pub separator: Option<u8>,
    /// How to read dates such as `01/02/2025`, if no date in the log settles it.
    pub date_order: Option<DateOrder>,
    /// Leaves out rows that cannot be understood, instead of failing.
    pub skip_bad_rows: bool,
    /// The zone and id mode.
    pub setup: Setup,
    /// The bytes to share out for remembering ids and gathering bits; at its peak, a large import
    /// takes up to about twice as many. With less it is slower, and records the same users on the
    /// same days, though new users may get other offsets.
    pub memory: usize,
}

impl Default for Import {
    fn default() -> Import {
        Import {
            user: None,
            time: None,
            event: None,
            as_event: None,
            segments: Vec::new(),
            separator: None,
            date_order: None,
            skip_bad_rows: false,
            setup: Setup::default(),
            memory: 256 << 20,
        }
    }
}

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
    /// How each input was understood.
    pub files: Vec<FileSummary>,
    /// The forms in which times were written.
    pub date_forms: Vec<&'static str>,
    /// The database's zone.
    pub zone: String,
    /// The database's id mode.
    pub ids: IdMode,
    /// Rows imported.
    pub rows: u64,
    /// Distinct users in them.
    pub users: u64,
    /// The names of their events, sorted.
    pub events: Vec<String>,
    /// Pairs of events, or of segment keys, that differ only in case, punctuation or the spelling of
    /// a character in Unicode. They are counted apart, which may not be what was meant.
    pub lookalikes: Vec<[String; 2]>,
    /// Distinct days in them.
    pub days: usize,
    /// The first and the last of those days.
    pub range: Option<(Date, Date)>,
    /// Rows left out.
    pub skipped: u64,
    /// The first few of those.
    pub bad_rows: Vec<BadRow>,
}

/// How one input was understood.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileSummary {
    /// The input's name.
    pub name: String,
    /// Its format, such as `CSV`.
    pub format: &'static str,
    /// The column of user ids.
    pub user: String,
    /// The column of times.
    pub time: String,
    /// The column of event names, if one was read.
    pub event: Option<String>,
}

impl Import {
    /// Imports all inputs in one transaction: after an error or a crash, nothing has changed.
    /// Other writers wait until it ends.
    pub fn run<'a>(
        &self,
        db: &Db,
        inputs: impl IntoIterator<Item = Input<'a>>,
        mut progress: impl FnMut(Progress),
    ) -> Result<ImportSummary> {
        self.check()?;
        let inputs: Vec<Input> = inputs.into_iter().collect();
        let sizes = inputs.iter().map(Input::size).collect::<Result<Vec<_>>>()?;
        let total_bytes = sizes.into_iter().sum();
        let read = input::Counter::default();

        let mut tx = db.begin()?;
        let settings = Settings::wanted(&tx, &self.setup)?;
        let targets = targets::Targets::new(&tx, self.segments.len())?;
        let tally = tally::Tally::new(targets, settings.ids, self.memory / 8 * 5);
        let mut writer = writer::Writer::new(&mut tx, self, &settings, &tally);
        let mut files = Vec::new();
        for input in inputs {
            let mut accept = |batch| {
                writer.accept(batch)?;
                progress(Progress {
                    bytes: read.get(),
                    total_bytes,
                });
                Ok(())
            };
            let job = pipeline::Job {
                file: input.name().to_owned(),
                import: self,
                settings: &settings,
                tally: &tally,
                accept: &mut accept,
            };
            files.extend(format::read(input, &read, job)?);
        }
        let summary = writer.finish(files)?;
        tx.commit()?;
        Ok(summary)
    }

    fn check(&self) -> Result<()> {
        let problem = match (&self.event, &self.as_event, self.separator) {
            (Some(_), Some(_), _) => "--event and --as exclude each other".to_owned(),
            (.., Some(b'"' | b'\r' | b'\n' | 0x80..)) => {
                "a separator is an ASCII character other than a quote or a line end".to_owned()
            }
            (_, Some(event), _) => match id::name(id::trim(event.as_bytes())) {
                Ok(_) => return Ok(()),
                Err(reason) => format!("the event {event:?} {reason}"),
            },
            _ => return Ok(()),
        };
        Err(Error::Invalid(problem))
    }
}
