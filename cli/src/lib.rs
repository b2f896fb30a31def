//! The `bitshelf` command: arguments in, tables out, no logic of its own.
//!
//! It is a library so that the Python package can offer the same command.

mod allocator;
mod bitmaps;
mod database;
mod events;
mod help;
mod interrupt;
mod merge;
mod output;
mod redis;

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::database::Database;
pub use crate::events::import_warnings;

const EXAMPLES: &str = "\
Examples:
  bitshelf set login:mon 1 2 3
  bitshelf set login:tue 2 3 4
  bitshelf count 'login:mon & login:tue'

Exit status: 0 done, 1 failed, 2 wrong usage, 130 interrupted.";

/// An embedded, crash-safe, compressed bitmap database
#[derive(Parser)]
#[command(name = "bitshelf", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    database: Database,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Bitmaps(bitmaps::Command),
    #[command(flatten)]
    Events(Box<events::Command>),
    #[command(flatten)]
    Redis(redis::Command),
    Merge(merge::Merge),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(bitshelf completions bash)")]
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::Bitmaps(command) => command.run(database),
            Self::Events(command) => command.run(database),
            Self::Redis(command) => command.run(database),
            Self::Merge(command) => command.run(database),
            Self::Completions { shell } => print_completions(shell),
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // `generate` panics if a write fails, as it does on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "bitshelf", &mut script);
    let mut out = output::stdout();
    out.write_all(&script)?;
    Ok(out.flush()?)
}

/// redb and parquet may panic on damaged files. That is caught, and reported as an error.
fn hide_caught_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic
            .location()
            .is_some_and(|at| at.file().contains("redb-") || at.file().contains("parquet-"))
        {
            report(panic);
        }
    }));
}

/// Runs a command line, whose first word is the program's name, and returns the exit status. It takes
/// the process for its own: it handles signals, and exits on wrong usage.
pub fn run(words: impl IntoIterator<Item = OsString>) -> u8 {
    hide_caught_panics();
    let matches = help::grouped(Cli::command()).get_matches_from(words);
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match cli.command.run(&cli.database) {
        Ok(()) => 0,
        Err(_) if output::reader_left() => 0,
        // A script that took this for a failure would make the write again.
        Err(error) if interrupt::has_committed() && output::has_failed() => {
            let cause = output::describe(&error);
            output::note(format_args!(
                "warning: the write is done, but its result was not printed: {cause}"
            ));
            0
        }
        Err(error) if interrupt::was_pressed() => {
            output::note(format_args!("interrupted: {}", output::describe(&error)));
            interrupt::STATUS
        }
        Err(error) => {
            output::note(format_args!("error: {}", output::describe(&error)));
            1
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_examples(command: &clap::Command) {
        for subcommand in command.get_subcommands() {
            let help = subcommand.clone().render_long_help().to_string();
            assert!(help.contains("Example"), "{}", subcommand.get_name());
            assert_examples(subcommand);
        }
    }

    #[test]
    fn every_command_has_an_example() {
        Cli::command().debug_assert();
        assert_examples(&Cli::command());
    }
}
