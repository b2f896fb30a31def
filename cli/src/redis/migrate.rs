//! `migrate`.

use anyhow::{Result, ensure};
use bitshelf_server::{
    Migration, MigrationEvent, MigrationReport, MigrationToRedis, Remote, ToRedisReport,
};
use bytesize::ByteSize;

use super::remote::RemoteTls;
use crate::database::Database;
use crate::output::{self, progress};

pub const EXAMPLES: &str = "\
Examples:
  bitshelf migrate redis://localhost:6379
  bitshelf migrate redis://reader:password@cache:6379/2 --match 'login:*' --into 0
  bitshelf migrate --to redis://localhost:6379

Without --to, nothing is written to Redis. Run it again to catch up. Keys of the same name here are
replaced, unless they were written here after the first run.";

const URL_VARIABLE: &str = "BITSHELF_REDIS_URL";

#[derive(clap::Args)]
pub struct Migrate {
    /// redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]; the variable hides a password from `ps`
    #[arg(
        value_name = "REDIS_URL",
        env = URL_VARIABLE,
        required_unless_present = "to",
        hide_env_values = true
    )]
    url: Option<String>,
    /// Copy only the keys that match
    #[arg(long = "match", value_name = "GLOB", default_value = "*")]
    glob: String,
    /// The database number to copy into; other commands see 0 [default: the source's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..16))]
    into: Option<u8>,
    /// Remove the keys that an earlier run copied and Redis has deleted since
    #[arg(long)]
    prune: bool,
    /// Also replace the keys that were written here after the first run; with --to, those that
    /// differ in Redis
    #[arg(long)]
    overwrite: bool,
    /// Copy the other way: from this database to the Redis at this URL
    #[arg(long, value_name = "REDIS_URL", conflicts_with_all = ["into", "prune"])]
    to: Option<String>,
    #[command(flatten)]
    tls: RemoteTls,
}

impl Migrate {
    pub fn run(self, database: &Database) -> Result<()> {
        match (&self.to, &self.url) {
            (Some(target), source) => {
                // The variable may still name the Redis that the keys once came from.
                let is_typed = |url| std::env::var(URL_VARIABLE).ok().as_ref() != Some(url);
                ensure!(
                    !source.as_ref().is_some_and(is_typed),
                    "give a Redis to copy from, or --to, but not both"
                );
                self.copy_to(&self.tls.remote(target)?, database)
            }
            (None, source) => {
                let source = self.tls.remote(source.as_deref().unwrap_or_default())?;
                self.copy_from(&source, database)
            }
        }
    }

    fn copy_to(&self, redis: &Remote, database: &Database) -> Result<()> {
        let db = database.for_one_pass().open_read_only()?;
        let migration = MigrationToRedis::connect(redis)?.matching(&*self.glob);
        let summary = |report: &ToRedisReport| {
            let (copied, unchanged) = (report.copied, report.unchanged);
            let left = report.left.len() + report.differing.len();
            format!("{copied} copied and checked, {unchanged} already up to date, {left} left")
        };
        let bar = progress::spinner("copying");
        let report = (migration.overwrite(self.overwrite))
            .run(&db, |report| bar.set_message(summary(report)))?;
        drop(bar);
        output::line(summary(&report))?;
        for (key, reason) in &report.left {
            output::note(format_args!("left here: {key} ({reason})"));
        }
        for key in &report.differing {
            output::note(format_args!("different in Redis: {key}"));
        }
        for number in &report.other_databases {
            output::note(format_args!(
                "database {number} also has keys; end the URL with /{number} to copy them"
            ));
        }
        if report.keys_of_ids > 0 {
            output::note(format_args!(
                "{} of the keys hold offsets from the id dictionary, which Redis does not get; \
                 `bitshelf ids at` gives the id at each offset",
                report.keys_of_ids
            ));
        }
        let advice = match self.overwrite {
            true => "stop Redis's other writers and run this again",
            false => "--overwrite replaces them",
        };
        let (differing, left) = (report.differing.len(), report.left.len());
        ensure!(
            differing == 0,
            "{differing} of the keys have other contents in Redis; {advice}"
        );
        ensure!(left == 0, "{left} of the keys cannot be stored in Redis");
        Ok(())
    }

    fn copy_from(self, redis: &Remote, database: &Database) -> Result<()> {
        let mut migration = Migration::from_remote(redis)?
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
             --overwrite replaces them, and brings back any user who was erased from them here",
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
