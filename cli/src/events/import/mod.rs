//! `import` and `import-users`, and the commands that go with them.

mod alias;
mod flags;
mod loads;
mod summary;

use std::path::PathBuf;

use anyhow::Result;
use bitshelf::Db;
use bitshelf_analytics::{self as analytics, DateOrder, DecimalMark, Error, Input, Setting};
use clap::builder::PossibleValuesParser;

use self::flags::FileArgs;
use crate::allocator;
use crate::database::Database;
use crate::output::{Format, progress};

pub use alias::Alias;
pub use loads::Imports;
pub use summary::warnings;

/// Record the events of logs, all or nothing
///
/// Reads CSV and other separators, aligned columns, JSON, Parquet and web access logs, also in gzip,
/// zstd or zip. Exports of Mixpanel, Amplitude, PostHog, Segment and GA4 need no flags, nor do
/// columns with usual names. The database remembers how each kind of file was read.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf import events.csv --segment plan
  bitshelf import orders.csv --property country --count --sum amount
  bitshelf import amplitude-export.zip --dry-run
  bitshelf import orders/ --user customer.id --time paid_at --as order --filter status=paid")]
pub struct Import {
    /// The vendor whose export this is [default: told from the columns]
    #[arg(long, value_name = "NAME", ignore_case = true,
          value_parser = PossibleValuesParser::new(analytics::Import::presets()))]
    preset: Option<String>,
    /// The column of anonymous ids; a row that also has a user joins the two
    #[arg(long, value_name = "COL")]
    anonymous: Option<String>,
    /// The column of dates or times
    #[arg(long, value_name = "COL")]
    time: Option<String>,
    /// The column of event names
    #[arg(long, value_name = "COL")]
    event: Option<String>,
    /// Record every row as this event
    #[arg(long = "as", value_name = "EVENT", conflicts_with = "event")]
    as_event: Option<String>,
    /// Keep a bitmap COL:VALUE of the users seen with each value of this column
    #[arg(long, value_name = "COL")]
    segment: Vec<String>,
    /// Keep each event's users by day and value of this column; COL+COL keeps combinations
    #[arg(long, value_name = "COL")]
    property: Vec<String>,
    /// Keep how often each user did each event each day
    #[arg(long)]
    count: bool,
    /// Keep the exact sum of this column for each user, event and day
    #[arg(long, value_name = "COL")]
    sum: Vec<String>,
    /// How to read the amount 1,234, if no other in the file settles it
    #[arg(long, value_name = "MARK", ignore_case = true)]
    decimal_mark: Option<Mark>,
    /// The format of times in none of the known forms, such as '%d%m%Y %H.%M'
    #[arg(long, value_name = "STRFTIME")]
    time_format: Option<String>,
    /// How to read 01/02/2025, if no date in the logs settles it
    #[arg(long, value_name = "ORDER", ignore_case = true)]
    date_order: Option<Order>,
    /// The zone of times without an offset [default: the vendor's, or else the database's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    source_tz: Option<String>,
    /// Accept days in the future
    #[arg(long)]
    allow_future: bool,
    /// Accept January 1970 and 1900-01-01, which usually stand for a missing time
    #[arg(long)]
    allow_epoch: bool,
    /// Make these files the whole truth for each event and day that they have rows for
    #[arg(long)]
    replace: bool,
    /// Add the counts and sums of files whose times overlap an earlier import
    #[arg(long, conflicts_with = "replace")]
    append: bool,
    #[command(flatten)]
    files: FileArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Order {
    Dmy,
    Mdy,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Mark {
    /// As in 1,234.50
    Point,
    /// As in 1.234,50
    Comma,
}

/// Give users their present plan, country or other attributes, and take away the old ones
///
/// Reads the same formats as `import`, but needs no time or event.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf import-users users.csv --segment plan --segment country
  bitshelf active login --split plan")]
pub struct ImportUsers {
    /// A column to keep as bitmaps COL:VALUE [default: all but the user's]
    #[arg(long, value_name = "COL")]
    segment: Vec<String>,
    #[command(flatten)]
    files: FileArgs,
}

impl Import {
    pub fn run(self, database: &Database) -> Result<()> {
        let (paths, format, options) = self.files.into_parts();
        let import = analytics::Import {
            preset: self.preset,
            anonymous: self.anonymous,
            time: self.time,
            event: self.event,
            as_event: self.as_event,
            segments: self.segment,
            properties: self.property,
            count: self.count,
            sums: self.sum,
            decimal_mark: self.decimal_mark.map(|mark| match mark {
                Mark::Point => DecimalMark::Point,
                Mark::Comma => DecimalMark::Comma,
            }),
            append: self.append,
            time_format: self.time_format,
            date_order: self.date_order.map(|order| match order {
                Order::Dmy => DateOrder::DayFirst,
                Order::Mdy => DateOrder::MonthFirst,
            }),
            source_zone: self.source_tz,
            allow_future: self.allow_future,
            allow_epoch: self.allow_epoch,
            replace: self.replace,
            ..options
        };
        run(database, import, Rows::Events, paths, format)
    }
}

impl ImportUsers {
    pub fn run(self, database: &Database) -> Result<()> {
        let (paths, format, mut import) = self.files.into_parts();
        import.segments = self.segment;
        run(database, import, Rows::Users, paths, format)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Rows {
    Events,
    Users,
}

fn run(
    database: &Database,
    mut import: analytics::Import,
    rows: Rows,
    paths: Vec<PathBuf>,
    format: Format,
) -> Result<()> {
    // Half the budget is the import's and a quarter the database's. The rest is for what the
    // allocator holds back while memory passes between their threads.
    let (database, memory) = database.share_memory();
    let (mut database, spare) = database.share_memory();
    import.memory = memory;
    allocator::keep_within(memory.saturating_add(spare));
    // A dry run must not leave a new database behind.
    let is_trial = import.dry_run && !database.path.exists();
    let trial = is_trial.then(tempfile::tempdir).transpose()?;
    if let Some(folder) = &trial {
        database.path = folder.path().join("trial.db");
    }
    let inputs = paths.into_iter().map(|path| match path.as_os_str() == "-" {
        true => Input::stdin(),
        false => Input::file(path),
    });
    let summary = database.write(|db: &Db| {
        let mut bar = None;
        let show = |read: analytics::Progress| {
            bar.get_or_insert_with(|| progress::bytes("Importing", read.total_bytes))
                .set_position(read.bytes);
        };
        Ok(match rows {
            Rows::Events => import.run(db, inputs, show)?,
            Rows::Users => import.run_users(db, inputs, show)?,
        })
    })?;
    summary::print(&summary, rows, import.dry_run, format)
}

/// The flags that would get past an import's error.
pub fn advice(error: &Error) -> Option<String> {
    let flags = error.setting().and_then(flags_for);
    match (error, flags) {
        (Error::BadRow(_), Some(flags)) => {
            Some(format!("{flags}; --skip-bad-rows leaves such rows out"))
        }
        (Error::BadRow(_), None) => Some("--skip-bad-rows leaves such rows out".into()),
        (_, flags) => flags.map(Into::into),
    }
}

fn flags_for(setting: Setting) -> Option<&'static str> {
    Some(match setting {
        Setting::User => "choose the user's column with --user COL",
        Setting::Anonymous => "choose one with --anonymous COL",
        Setting::Time => "choose one with --time COL",
        Setting::Event => "choose one with --event COL, or give all rows one event with --as EVENT",
        Setting::Segment => "choose one with --segment COL",
        Setting::Property => "choose one with --property COL",
        Setting::Sum => "choose one with --sum COL",
        Setting::DecimalMark => "say which with --decimal-mark point or --decimal-mark comma",
        Setting::Append => {
            "--replace makes these files the whole truth for their days, and --append adds their rows"
        }
        Setting::Filter => "choose one with --filter COL=VALUE",
        Setting::NoHeader => {
            "with --no-header the columns are named 1, 2 and so on, as in --user 1"
        }
        Setting::Quoting => {
            "--quoting none reads quotes as text, --quoting backslash reads \\\" and --quoting rfc \
             cells of several lines"
        }
        Setting::Encoding => {
            "name the file's encoding with --encoding, such as windows-1252 or gbk"
        }
        Setting::TimeFormat => "--time-format STRFTIME says how times are written",
        Setting::DateOrder => "say which comes first with --date-order dmy or --date-order mdy",
        Setting::AllowFuture => "--allow-future accepts it",
        Setting::AllowEpoch => "--allow-epoch accepts it",
        Setting::AllowId => "--allow-id ID accepts one that is a real name",
        _ => return None,
    })
}
