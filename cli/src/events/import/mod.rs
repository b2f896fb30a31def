//! `import` and `import-users`, and the commands that go with them.

mod alias;
mod loads;
mod summary;

use std::path::PathBuf;

use anyhow::Result;
use bitshelf::Db;
use bitshelf_analytics::options::Options;
use bitshelf_analytics::{self as analytics, Input};

use super::flags::{Declared, Flags};
use crate::allocator;
use crate::database::Database;
use crate::output::{Format, FormatArg, progress};

pub use alias::Alias;
pub use loads::Imports;
pub use summary::warnings;

/// Record the events of logs, all or nothing
///
/// Reads CSV and other separators, aligned columns, JSON, Parquet, Arrow, Excel workbooks and web
/// access logs, also in gzip, zstd or zip. Exports of Mixpanel, Amplitude, PostHog, Segment, Snowplow
/// and GA4 need no flags, nor do columns with usual names. The database remembers how each kind of
/// file was read.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf import events.csv --segment plan
  bitshelf import orders.csv --property country --count --sum amount
  bitshelf import amplitude-export.zip --dry-run
  bitshelf import orders/ --user customer.id --time paid_at --as order --filter status=paid")]
pub struct Import {
    #[command(flatten)]
    options: Flags<Import>,
    #[command(flatten)]
    files: Files,
}

/// Give users their present plan, country or other attributes, and take away the old ones
///
/// Reads the same formats as `import`, but needs no time or event. Without --segment, every column but the user's
/// is kept.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf import-users users.csv --segment plan --segment country
  bitshelf active login --split plan")]
pub struct ImportUsers {
    #[command(flatten)]
    options: Flags<ImportUsers>,
    #[command(flatten)]
    files: Files,
}

#[derive(clap::Args)]
struct Files {
    /// Files, folders or zip archives; - is standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    format: FormatArg,
}

impl Declared for Import {
    type Value = analytics::Import;
    const OPTIONS: Options<Self::Value> = analytics::Import::OPTIONS;
}

impl Declared for ImportUsers {
    type Value = analytics::Import;
    const OPTIONS: Options<Self::Value> = analytics::Import::USER_OPTIONS;
}

impl Import {
    pub fn run(self, database: &Database) -> Result<()> {
        let Files { paths, format } = self.files;
        run(database, self.options.0, Rows::Events, paths, format.format)
    }
}

impl ImportUsers {
    pub fn run(self, database: &Database) -> Result<()> {
        let Files { paths, format } = self.files;
        run(database, self.options.0, Rows::Users, paths, format.format)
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
