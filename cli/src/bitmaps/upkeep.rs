//! Commands on the database as a whole.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bitshelf::{Db, Error, Phase, Space, View};
use bytesize::ByteSize;

use super::keys::{existing, format_time};
use crate::database::Database;
use crate::output::{self, Cell, FormatArg, Table, progress};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print sizes and counts, of the database or of one key
    #[command(after_help = "Examples:\n  bitshelf info\n  bitshelf info customers --format json")]
    Info {
        /// A key to describe, in place of the database
        key: Option<String>,
        #[command(flatten)]
        output: FormatArg,
    },
    /// Check every stored byte; the exit status is 1 on damage
    #[command(after_help = "Example:\n  bitshelf --db /backups/monday verify")]
    Verify,
    /// Shrink the database as far as possible, now
    #[command(after_help = "Example:\n  bitshelf compact")]
    Compact,
    /// Write a consistent copy, or bring an earlier one up to date, even while writes go on
    #[command(after_help = "Example:\n  bitshelf backup /backups/monday")]
    Backup {
        /// A directory that is new or empty, or holds an earlier backup of this database
        dir: PathBuf,
    },
    /// Copy what is sound into a new database; the exit status is 1 if anything was lost
    #[command(after_help = "Example:\n  bitshelf --db damaged.db salvage rescued.db")]
    Salvage {
        /// A directory that is empty or does not exist
        dir: PathBuf,
    },
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::Info { key, output } => {
                let db = database.open_read_only()?;
                let fields = match key {
                    Some(key) => key_info(&*db.snapshot()?, &key)?,
                    None => database_info(&db)?,
                };
                Table::record(output.format, fields)
            }
            Self::Verify => verify(database),
            Self::Compact => compact(database),
            Self::Backup { dir } => {
                let _working = progress::spinner("copying");
                Ok(database.open_read_only()?.backup(dir)?)
            }
            Self::Salvage { dir } => salvage(database, &dir),
        }
    }
}

type Fields = Vec<(&'static str, Cell)>;

fn database_info(db: &Db) -> Result<Fields> {
    let view = db.snapshot()?;
    let (mut keys, mut bits) = (0u64, 0);
    for entry in view.keys(Space::MAIN, "*") {
        keys += 1;
        bits += entry?.1.count;
    }
    let stats = db.stats()?;
    Ok(vec![
        ("keys", keys.into()),
        ("set_bits", bits.into()),
        ("ids", view.id_count()?.into()),
        ("disk_bytes", Cell::Size(disk_bytes(db)?)),
        ("page_file_bytes", Cell::Size(stats.page_file_bytes)),
        ("live_bytes", Cell::Size(stats.live_bytes)),
        ("log_bytes", Cell::Size(stats.log_bytes)),
        ("unwritten_bytes", Cell::Size(stats.unwritten_bytes)),
        ("cache_budget", Cell::Size(stats.cache_budget)),
        ("cache_bytes", Cell::Size(stats.cache_bytes)),
        ("cache_hits", stats.cache_hits.into()),
        ("cache_misses", stats.cache_misses.into()),
        ("checkpoints", stats.checkpoints.into()),
        ("format_version", stats.format_version.into()),
    ])
}

fn key_info(view: &View, key: &str) -> Result<Fields> {
    let (info, size) = (existing(view, key)?, view.size(key)?);
    let size = |part: fn(_) -> u64| size.map_or(Cell::Empty, |size| Cell::Size(part(size)));
    Ok(vec![
        ("count", info.count.into()),
        ("disk_bytes", size(|it| it.disk_bytes)),
        ("memory_bytes", size(|it| it.memory_bytes)),
        ("redis_length", info.byte_len.into()),
        ("uses_ids", info.is_mapped().into()),
        ("expires", info.expires_at.map(format_time).into()),
        ("kind", info.kind.name().into()),
        ("declared", info.per_user.map(|it| it.to_string()).into()),
    ])
}

fn disk_bytes(db: &Db) -> Result<u64> {
    let stats = db.stats()?;
    Ok(stats.page_file_bytes + stats.log_bytes)
}

fn verify(database: &Database) -> Result<()> {
    let working = progress::spinner("verifying");
    let found = database.open_read_only()?.verify()?;
    drop(working);
    name_all(
        &found.problems,
        "the database is damaged; `bitshelf salvage DIR` copies what is sound",
    )?;
    output::line(format_args!("ok: {} checked", ByteSize(found.bytes)))
}

fn compact(database: &Database) -> Result<()> {
    let db = database.options().create(false).open(&database.path)?;
    let db = db.cancellable(&crate::interrupt::watch()?);
    let before = disk_bytes(&db)?;
    let bar = progress::steps("compacting", 1);
    db.compact(|progress| {
        bar.set_message(match progress.phase {
            Phase::Compressing => "compressing",
            Phase::Rewriting => "rewriting",
            _ => "compacting",
        });
        bar.set_length(progress.total);
        bar.set_position(progress.done);
    })?;
    drop(bar);
    db.close()?;
    let after = disk_bytes(&database.open_read_only()?)?;
    output::line(format_args!("{} -> {}", ByteSize(before), ByteSize(after)))
}

fn salvage(database: &Database, to: &Path) -> Result<()> {
    let working = progress::spinner("salvaging");
    let saved = database.options().salvage(&database.path, to)?;
    drop(working);
    let summary = format!("{} keys are in {}", saved.keys, to.display());
    name_all(
        &saved.lost,
        &format!("{summary}, without what is listed above"),
    )?;
    output::line(format_args!(
        "{}; nothing was lost",
        output::inert(summary.as_bytes())
    ))
}

/// Names each fault, and fails with `verdict` if there is one.
fn name_all(faults: &[Error], verdict: &str) -> Result<()> {
    faults.iter().for_each(output::note);
    ensure!(faults.is_empty(), "{verdict}");
    Ok(())
}
