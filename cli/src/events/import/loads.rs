//! `imports`.

use std::collections::BTreeSet;

use anyhow::Result;
use bitshelf_analytics::{Load, LoadKind, loads};

use crate::database::Database;
use crate::output::{Cell, FormatArg, Table};

/// List what was imported when
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf imports
  bitshelf imports --files --format csv")]
pub struct Imports {
    /// Give each file a row, instead of each import
    #[arg(long)]
    files: bool,
    #[command(flatten)]
    format: FormatArg,
}

const COLUMNS: [&str; 10] = [
    "import",
    "at",
    "kind",
    "file",
    "files",
    "rows",
    "events",
    "first_day",
    "last_day",
    "replaced",
];

impl Imports {
    pub fn run(self, database: &Database) -> Result<()> {
        database.read(|view| {
            let mut table = Table::new(self.format.format, COLUMNS)?;
            for load in loads(view) {
                let load = load?;
                let step = if self.files {
                    1
                } else {
                    load.files.len().max(1)
                };
                for start in (0..load.files.len()).step_by(step) {
                    table.row(row(&load, start..start + step))?;
                }
            }
            table.finish()
        })
    }
}

fn row(load: &Load, files: std::ops::Range<usize>) -> Vec<Cell> {
    let files = &load.files[files];
    let events = || files.iter().flat_map(|file| &file.events);
    cells![
        load.number,
        format!("{:.0}", load.at),
        match load.kind {
            LoadKind::Replace => "replace",
            LoadKind::Users => "users",
            _ => "add",
        },
        files[0].name.as_str(),
        files.len() as u64,
        files.iter().map(|file| file.rows).sum::<u64>(),
        BTreeSet::from_iter(events().map(|event| &event.event)).len() as u64,
        events().map(|event| event.first.date()).min(),
        events().map(|event| event.last.date()).max(),
        files.iter().any(|file| file.is_replaced)
    ]
}
