//! The commands that record events and report on them.

/// A table row from values of any type that makes a cell.
macro_rules! cells {
    ($($value:expr),+) => {
        vec![$($crate::output::Cell::from($value)),+]
    };
}

mod active;
mod catalog;
mod compare;
mod days;
mod flags;
mod funnel;
mod import;
mod keep;
mod lifecycle;
mod page;
mod period;
mod retention;
mod scope;
mod table;
mod totals;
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
    Events(catalog::Events),
    Active(active::Active),
    Retention(retention::Retention),
    Lifecycle(lifecycle::Lifecycle),
    Stickiness(days::Stickiness),
    Streaks(days::Streaks),
    Funnel(funnel::Funnel),
    Total(totals::Total),
    Top(totals::Top),
    Compare(compare::Compare),
    User(user::User),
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
            Self::Events(command) => command.run(database),
            Self::Active(command) => command.run(database),
            Self::Retention(command) => command.run(database),
            Self::Lifecycle(command) => command.run(database),
            Self::Stickiness(command) => command.run(database),
            Self::Streaks(command) => command.run(database),
            Self::Funnel(command) => command.run(database),
            Self::Total(command) => command.run(database),
            Self::Top(command) => command.run(database),
            Self::Compare(command) => command.run(database),
            Self::User(command) => command.run(database),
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

fn refuse(conflict: Option<&str>) {
    if let Some(message) = conflict {
        wrong_usage(message)
    }
}

/// Exits as clap does, for a clash of values that it cannot express.
fn wrong_usage(message: &str) -> ! {
    clap::Error::raw(ErrorKind::ArgumentConflict, format!("{message}\n")).exit()
}
