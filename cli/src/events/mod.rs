//! The commands that record events and report on them.

/// A table row from values of any type that makes a cell.
macro_rules! cells {
    ($($value:expr),+) => {
        vec![$($crate::output::Cell::from($value)),+]
    };
}

mod compare;
mod days;
pub mod flags;
mod funnel;
mod import;
mod keep;
mod page;
mod reports;
mod retention;
mod table;
mod track;
mod triangle;
mod user;
mod who;

use anyhow::{Result, anyhow};
use bitshelf_analytics::Error;
use bitshelf_analytics::options::Dialect;
use clap::error::ErrorKind;

use crate::database::Database;
pub use import::warnings as import_warnings;
pub use track::SetupArgs;

#[derive(clap::Subcommand)]
pub enum Command {
    Import(import::Import),
    ImportUsers(import::ImportUsers),
    Imports(import::Imports),
    Alias(import::Alias),
    Track(track::Track),
    #[command(flatten)]
    Reports(reports::ReportCommand),
    Report(page::Report),
    Keep(keep::Keep),
    Rollup(keep::Rollup),
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        let outcome = match self {
            Self::Import(command) => command.run(database),
            Self::ImportUsers(command) => command.run(database),
            Self::Imports(command) => command.run(database),
            Self::Alias(command) => command.run(database),
            Self::Track(command) => command.run(database),
            Self::Reports(command) => command.run(database),
            Self::Report(command) => command.run(database),
            Self::Keep(command) => command.run(database),
            Self::Rollup(command) => command.run(database),
        };
        outcome.map_err(with_advice)
    }
}

pub fn with_advice(error: anyhow::Error) -> anyhow::Error {
    let advice = |error: &Error| error.advice(Dialect::CommandLine);
    match error.downcast_ref().and_then(advice) {
        Some(advice) => anyhow!("{} ({advice})", crate::output::describe(&error)),
        None => error,
    }
}

/// Exits as clap does, for a clash of values that it cannot express.
fn wrong_usage(message: &str) -> ! {
    clap::Error::raw(ErrorKind::ArgumentConflict, format!("{message}\n")).exit()
}
