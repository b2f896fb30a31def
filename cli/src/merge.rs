//! `merge`.

use std::path::PathBuf;

use anyhow::Result;
use bitshelf_analytics::options::Options;
use bitshelf_analytics::{self as analytics, MergeSummary, grouped};

use crate::allocator;
use crate::database::Database;
use crate::events::flags::{Declared, Flags};
use crate::events::with_advice;
use crate::output::{self, progress};

const EXAMPLES: &str = "\
Examples:
  bitshelf --db office.db merge tills/*
  bitshelf --db office.db merge tills/* --segment till

It is one atomic write, and the sources are only read. Merging one again counts nothing twice.";

/// Add other databases' events, segments and values, matching their users by id
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Merge {
    /// The databases to read
    #[arg(value_name = "DB", required = true, value_hint = clap::ValueHint::DirPath)]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    options: Flags<Merge>,
}

impl Declared for Merge {
    type Value = analytics::Merge;
    const OPTIONS: Options<Self::Value> = analytics::Merge::OPTIONS;
}

impl Merge {
    pub fn run(self, database: &Database) -> Result<()> {
        // A mistyped path must not leave a new database behind.
        for source in &self.sources {
            database.options().read_only(true).open(source)?;
        }
        let (database, memory) = database.lend_memory(3);
        allocator::keep_within(memory.saturating_mul(3));
        let merge = analytics::Merge {
            memory,
            ..self.options.0
        };
        let summary = database.write(|db| {
            let bar = progress::steps("merging", self.sources.len() as u64);
            merge
                .run(db, bar.wrap_iter(self.sources.iter()))
                .map_err(|error| with_advice(error.into()))
        })?;
        report(&summary)
    }
}

fn report(summary: &MergeSummary) -> Result<()> {
    output::line(format_args!(
        "merged {} databases ({} of them again): {} events, {} keys, {} new ids",
        grouped(summary.sources),
        grouped(summary.known_sources),
        grouped(summary.events),
        grouped(summary.keys),
        grouped(summary.new_ids),
    ))?;
    let skipped = Vec::from_iter(summary.first_skipped.iter().map(ToString::to_string));
    let left_out = format!("keys were left out, among them {}", skipped.join(", "));
    for (count, what) in [
        (summary.skipped_keys, &*left_out),
        (
            summary.dropped_days,
            "days of events had been dropped by a source, and count as dropped here",
        ),
        (
            summary.erased_users,
            "users had been forgotten by a source, and are forgotten here",
        ),
        (
            summary.forgotten_users,
            "of the sources' users have been forgotten here, and their earlier data was left out",
        ),
        (
            summary.shared_ids,
            "joined ids belong to another user in a source, and stay with their user here",
        ),
    ] {
        if count > 0 {
            output::note(format_args!("{} {what}", grouped(count)));
        }
    }
    Ok(())
}
