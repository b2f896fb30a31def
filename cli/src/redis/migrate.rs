//! `migrate`.

use anyhow::{Result, ensure};
use bitshelf_server::{Migration, MigrationEvent, MigrationReport};
use bytesize::ByteSize;

use crate::database::Database;
use crate::output::{self, progress};

pub const EXAMPLES: &str = "\
Examples:
  bitshelf migrate redis://localhost:6379
  bitshelf migrate redis://reader:password@cache:6379/2 --match 'login:*' --into 0

Nothing is written to Redis. Run it again to catch up. Keys of the same name here are replaced,
unless they were written here after the first run.";

#[derive(clap::Args)]
pub struct Migrate {
    /// redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]; the variable hides a password from `ps`
    #[arg(
        value_name = "REDIS_URL",
        env = "BITSHELF_REDIS_URL",
        hide_env_values = true
    )]
    url: String,
    /// Copy only the keys that match
    #[arg(long = "match", value_name = "GLOB", default_value = "*")]
    glob: String,
    /// The database number to copy into; other commands see 0 [default: the source's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..16))]
    into: Option<u8>,
    /// Remove the keys that an earlier run copied and Redis has deleted since
    #[arg(long)]
    prune: bool,
    /// Also replace the keys that were written here after the first run
    #[arg(long)]
    overwrite: bool,
    /// For rediss://, trust the authorities in this PEM file instead of the system's
    #[cfg(feature = "tls")]
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<std::path::PathBuf>,
}

impl Migrate {
    fn connect(&self) -> Result<Migration> {
        #[cfg(feature = "tls")]
        if let Some(authorities) = &self.tls_ca {
            return Ok(Migration::connect_trusting(&self.url, authorities)?);
        }
        Ok(Migration::connect(&self.url)?)
    }

    pub fn run(self, database: &Database) -> Result<()> {
        let mut migration = self
            .connect()?
            .matching(self.glob)
            .prune(self.prune)
            .overwrite(self.overwrite);
        if let Some(number) = self.into {
            migration = migration.into_database(number);
        }
        let report = database.write(|db| {
            let bar = progress::spinner("copying");
            let note = |message: String| bar.suspend(|| output::note(message));
            Ok(migration.run(db, |event| match event {
                MigrationEvent::Progress(report) => bar.set_message(summary(report)),
                MigrationEvent::Left { key, kind } => {
                    note(format!("left in Redis: {key} ({kind})"))
                }
                MigrationEvent::Changing { key } => note(format!("still changing: {key}")),
            })?)
        })?;
        output::line(summary(&report))?;
        let fate = if self.prune {
            "removed"
        } else {
            "kept; --prune removes it"
        };
        for key in &report.deleted {
            output::note(format_args!("deleted in Redis: {key} ({fate})"));
        }
        for key in &report.unconfirmed {
            output::note(format_args!(
                "not in this Redis: {key} (kept; it may have come from another server)"
            ));
        }
        for key in &report.newer {
            output::note(format_args!("newer here: {key}"));
        }
        for number in &report.other_databases {
            output::note(format_args!(
                "Redis also has keys in database {number}; end the URL with /{number} to copy them"
            ));
        }
        ensure!(
            report.changing == 0,
            "{} of the keys changed in Redis while being copied, so their copies are behind; \
             stop the writers and run this again",
            report.changing
        );
        ensure!(
            report.newer.is_empty(),
            "{} of the keys were written here after the first migration, and were not replaced; \
             --overwrite replaces them",
            report.newer.len()
        );
        ensure!(
            !self.prune || report.unconfirmed.is_empty(),
            "{} of the keys were not pruned: they came from another server at this address, or \
             from this one before a restart, or Redis does not allow INFO, which tells them apart",
            report.unconfirmed.len()
        );
        Ok(())
    }
}

fn summary(report: &MigrationReport) -> String {
    format!(
        "{} copied and checked ({} of strings), {} already up to date, {} left",
        report.copied,
        ByteSize(report.bytes),
        report.unchanged,
        report.left
    )
}
