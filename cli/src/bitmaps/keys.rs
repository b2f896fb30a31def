//! Commands on whole keys.

use std::io::Write;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use bitshelf::{Key, KeyInfo, Space, View};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime, civil};

use crate::database::Database;
use crate::output::{self, Cell, Format, FormatArg, Table};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print key names in order, one a line
    #[command(after_help = "Example:\n  bitshelf keys 'login:2025-01-*' --long")]
    Keys {
        /// A pattern with *, ?, [a-z] and {1..7}
        #[arg(default_value = "*")]
        glob: String,
        /// Add each key's count and expiry, as CSV and JSON always do
        #[arg(long, short)]
        long: bool,
        /// Also add what each key holds, and what it is declared to hold for each user
        #[arg(long)]
        kinds: bool,
        #[command(flatten)]
        output: FormatArg,
    },
    /// Remove keys in one atomic write, and print how many there were
    #[command(after_help = "Example:\n  bitshelf delete scratch login:2024-12-31")]
    Delete {
        /// Exact names, not patterns
        #[arg(value_name = "KEY", required = true)]
        keys: Vec<String>,
    },
    /// Give a key another name, keeping its expiry
    #[command(after_help = "Example:\n  bitshelf rename customers:new customers")]
    Rename(Move),
    /// Copy a key with its expiry
    #[command(after_help = "Example:\n  bitshelf copy customers customers:before")]
    Copy(Move),
    /// Have a key vanish after a while, and print when it will
    #[command(after_help = "\
Examples:
  bitshelf expire win-back 30d
  bitshelf expire offer 2030-01-01T09:00+01:00
  bitshelf expire offer never")]
    Expire {
        /// The bitmap's name
        key: String,
        /// A duration such as 30d or 2s, a time (UTC unless it has an offset), or `never`
        #[arg(value_name = "DURATION", value_parser = parse_expiry)]
        expiry: Expiry,
    },
}

#[derive(clap::Args)]
pub struct Move {
    /// The key as it is now
    from: String,
    /// The new name; a key that has it is replaced
    to: String,
}

#[derive(Clone)]
pub struct Expiry(Option<SystemTime>);

fn parse_expiry(text: &str) -> Result<Expiry> {
    if text.eq_ignore_ascii_case("never") {
        return Ok(Expiry(None));
    }
    let moment = if let Ok(span) = text.parse::<Span>() {
        ensure!(!span.is_negative(), "a duration cannot be negative");
        let now = Timestamp::now().to_zoned_datetime(TimeZone::UTC);
        now.checked_add(span)?.timestamp()
    } else if let Ok(zoned) = text.parse::<ZonedDateTime>() {
        zoned.timestamp()
    } else if let Ok(moment) = text.parse::<Timestamp>() {
        moment
    } else if let Ok(time) = text.parse::<civil::DateTime>() {
        TimeZone::UTC.to_timestamp(time)?
    } else {
        return Err(anyhow!(
            "expected a duration such as 30d, a time such as 2030-01-01T09:00Z, or `never`"
        ));
    };
    Ok(Expiry(Some(moment.try_into()?)))
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::Keys {
                glob,
                long,
                kinds,
                output,
            } => database.read(|view| match output.format {
                Format::Table if !long && !kinds => print_names(view, &glob),
                format => print_details(view, &glob, kinds, format),
            }),
            Self::Delete { keys } => output::line(database.transaction(|tx| {
                let keys: Vec<_> = keys.iter().map(Key::new).collect();
                Ok(bitshelf_analytics::delete_keys(tx, &keys)?)
            })?),
            Self::Rename(Move { from, to }) => database.transaction(|tx| {
                existing(tx, &from)?;
                Ok(tx.rename(from, &to).map(drop)?)
            }),
            Self::Copy(Move { from, to }) => database.transaction(|tx| {
                existing(tx, &from)?;
                Ok(tx.copy(from, &to).map(drop)?)
            }),
            Self::Expire { key, expiry } => {
                database.transaction(|tx| {
                    existing(tx, &key)?;
                    tx.expire_at(&key, expiry.0)?;
                    Ok(bitshelf_analytics::note_expiry(tx, &Key::new(&key))?)
                })?;
                output::line(expiry.0.map_or("never".into(), format_time))
            }
        }
    }
}

pub fn existing(view: &View, key: &str) -> Result<KeyInfo> {
    view.info(key)?
        .with_context(|| format!("there is no key {key}"))
}

/// Redis clients can set expiries past the year 9999, where the calendar ends.
pub fn format_time(time: SystemTime) -> String {
    format!("{:.0}", Timestamp::try_from(time).unwrap_or(Timestamp::MAX))
}

fn print_names(view: &View, glob: &str) -> Result<()> {
    let mut out = output::stdout();
    for entry in view.keys(Space::MAIN, glob) {
        writeln!(out, "{}", output::inert(entry?.0.name()))?;
    }
    Ok(out.flush()?)
}

fn print_details(view: &View, glob: &str, kinds: bool, format: Format) -> Result<()> {
    let columns = ["key", "count", "expires", "kind", "declared"];
    let width = if kinds { columns.len() } else { 3 };
    let mut table = Table::new(format, columns.into_iter().take(width))?;
    for entry in view.keys(Space::MAIN, glob) {
        let (key, info) = entry?;
        let cells: [Cell; _] = [
            key.name().into(),
            info.count.into(),
            info.expires_at.map(format_time).into(),
            info.kind.name().into(),
            info.per_user.map(|it| it.to_string()).into(),
        ];
        table.row(cells.into_iter().take(width))?;
    }
    table.finish()
}
