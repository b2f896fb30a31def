//! `import`.

use std::io;
use std::path::PathBuf;

use anyhow::{Result, bail};
use bitshelf_analytics::{DateOrder, ImportSummary, Input, grouped};

use super::track::SetupArgs;
use crate::database::Database;
use crate::output::{self, Cell, Format, FormatArg, Table, progress};

/// Record the events of log files, all or nothing
///
/// Reads CSV and other separators, aligned columns, JSON Lines, JSON arrays and Parquet, also in
/// gzip or zstd. Columns with usual names are found without flags.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf import events.csv --segment plan
  bitshelf import orders.jsonl.gz --user customer.id --time paid_at --as order")]
pub struct Import {
    /// The logs; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The column of user ids; in JSON and Parquet, a path such as context.user.id
    #[arg(long, value_name = "COL")]
    user: Option<String>,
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
    /// How to read 01/02/2025, if no date in the logs settles it
    #[arg(long, value_name = "ORDER", ignore_case = true)]
    date_order: Option<Order>,
    /// The character between cells, if not a comma, tab, semicolon, bar or spaces
    #[arg(long, value_name = "CHAR", value_parser = separator)]
    separator: Option<u8>,
    /// Count and report rows that cannot be read, instead of failing
    #[arg(long)]
    skip_bad_rows: bool,
    #[command(flatten)]
    setup: SetupArgs,
    #[command(flatten)]
    format: FormatArg,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Order {
    Dmy,
    Mdy,
}

fn separator(text: &str) -> Result<u8> {
    match text.as_bytes() {
        br"\t" | b"tab" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => bail!("give one ASCII character"),
    }
}

impl Import {
    pub fn run(self, database: &Database) -> Result<()> {
        let (database, memory) = database.share_memory();
        let import = bitshelf_analytics::Import {
            user: self.user,
            time: self.time,
            event: self.event,
            as_event: self.as_event,
            segments: self.segment,
            separator: self.separator,
            date_order: self.date_order.map(|order| match order {
                Order::Dmy => DateOrder::DayFirst,
                Order::Mdy => DateOrder::MonthFirst,
            }),
            skip_bad_rows: self.skip_bad_rows,
            setup: self.setup.into(),
            memory,
        };
        let inputs = self
            .files
            .into_iter()
            .map(|path| match path.as_os_str() == "-" {
                true => Input::reader("standard input", io::stdin()),
                false => Input::file(path),
            });
        let summary = database.write(|db| {
            let mut bar = None;
            Ok(import.run(db, inputs, |read| {
                bar.get_or_insert_with(|| progress::bytes("Importing", read.total_bytes))
                    .set_position(read.bytes);
            })?)
        })?;
        for row in &summary.bad_rows {
            output::note(format_args!("skipped: {row}"));
        }
        if summary.skipped > summary.bad_rows.len() as u64 {
            let more = summary.skipped - summary.bad_rows.len() as u64;
            output::note(format_args!("skipped: {} more", grouped(more)));
        }
        for [a, b] in &summary.lookalikes {
            output::note(format_args!(
                "warning: {a:?} and {b:?} look alike, and are counted apart"
            ));
        }
        if summary.rows == 0 {
            output::note("warning: there were no rows to import");
        }
        Table::record(self.format.format, fields(&summary, self.format.format))
    }
}

fn fields(summary: &ImportSummary, format: Format) -> Vec<(&'static str, Cell)> {
    let distinct = |of: fn(&bitshelf_analytics::FileSummary) -> Option<&str>| {
        let mut values: Vec<&str> = summary.files.iter().filter_map(of).collect();
        values.sort_unstable();
        values.dedup();
        Cell::from((!values.is_empty()).then(|| values.join(", ")))
    };
    let for_people = format == Format::Table;
    let number = |number: u64| {
        if for_people {
            grouped(number).into()
        } else {
            Cell::from(number)
        }
    };
    let mut events = number(summary.events.len() as u64);
    if for_people && (1..=8).contains(&summary.events.len()) {
        events = format!("{} ({})", summary.events.len(), summary.events.join(", ")).into();
    }
    let mut fields = vec![
        ("format", distinct(|file| Some(file.format))),
        ("user_column", distinct(|file| Some(&file.user))),
        ("time_column", distinct(|file| Some(&file.time))),
        ("event_column", distinct(|file| file.event.as_deref())),
        ("date_form", summary.date_forms.join(", ").into()),
        ("zone", summary.zone.as_str().into()),
        ("ids", summary.ids.to_string().into()),
        ("rows", number(summary.rows)),
        ("skipped", number(summary.skipped)),
        ("users", number(summary.users)),
        ("events", events),
        ("days", number(summary.days as u64)),
        ("first_day", summary.range.map(|range| range.0).into()),
        ("last_day", summary.range.map(|range| range.1).into()),
    ];
    fields.retain(|(_, cell)| !(for_people && matches!(cell, Cell::Empty)));
    fields
}
