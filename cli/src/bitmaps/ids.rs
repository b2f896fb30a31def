//! Commands on the dictionary that gives any id a dense offset.

use anyhow::{Result, ensure};

use super::input::{Bits, Ids, Input};
use crate::database::Database;
use crate::output::{self, FormatArg, Table};

const COLUMNS: [&str; 2] = ["id", "offset"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Translate between users' own ids and their offsets
    #[command(
        subcommand,
        after_help = "Example:\n  bitshelf ids lookup ada@example.com"
    )]
    Ids(Translate),
    /// Erase users: their bit in every bitmap of ids, and the id itself. Prints how many were known
    #[command(after_help = "Example:\n  bitshelf forget ada@example.com")]
    Forget(IdArgs),
}

#[derive(clap::Subcommand)]
pub enum Translate {
    /// Print the offset of each id, or a blank for an id never seen
    #[command(after_help = "Example:\n  bitshelf ids lookup ada@example.com")]
    Lookup {
        #[command(flatten)]
        of: IdArgs,
        #[command(flatten)]
        output: FormatArg,
    },
    /// Print the offset of each id, giving new ids the next free ones
    #[command(after_help = "Example:\n  bitshelf ids allot - --format csv < users.txt")]
    Allot {
        #[command(flatten)]
        of: IdArgs,
        #[command(flatten)]
        output: FormatArg,
    },
    /// Print the id at each offset, or a blank where there is none
    #[command(after_help = "Example:\n  bitshelf ids at 0 17")]
    At {
        /// Offsets; `-` reads them from standard input
        #[arg(value_name = "OFFSET", required = true)]
        offsets: Vec<String>,
        #[command(flatten)]
        output: FormatArg,
    },
}

#[derive(clap::Args)]
pub struct IdArgs {
    /// Ids; `-` reads them from standard input, one a line
    #[arg(value_name = "ID", required = true, allow_negative_numbers = true)]
    ids: Vec<String>,
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::Ids(Translate::Lookup { of, output }) => lookup(database, &of, output),
            Self::Ids(Translate::Allot { of, output }) => allot(database, &of, output),
            Self::Ids(Translate::At { offsets, output }) => at(database, &offsets, output),
            Self::Forget(of) => forget(database, &of),
        }
    }
}

fn lookup(database: &Database, of: &IdArgs, output: FormatArg) -> Result<()> {
    let mut input = Input::new(&of.ids)?;
    database.read(|view| {
        let mut table = Table::new(output.format, COLUMNS)?;
        while let Some(Ids(ids)) = input.next_batch()? {
            for (offset, id) in view.offsets_of(&ids)?.into_iter().zip(ids) {
                table.row([id.into(), offset.into()])?;
            }
        }
        table.finish()
    })
}

fn allot(database: &Database, of: &IdArgs, output: FormatArg) -> Result<()> {
    let mut input = Input::new(&of.ids)?;
    // An offset is printed only once it is durable, so the pairs wait in memory.
    let pairs = database.transaction(|tx| {
        let mut pairs = Vec::new();
        while let Some(Ids(ids)) = input.next_batch()? {
            pairs.extend(tx.allot(&ids)?.into_iter().zip(ids));
        }
        Ok(pairs)
    })?;
    let mut table = Table::new(output.format, COLUMNS)?;
    for (offset, id) in pairs {
        table.row([id.into(), offset.into()])?;
    }
    table.finish()
}

fn at(database: &Database, offsets: &[String], output: FormatArg) -> Result<()> {
    let mut input = Input::new(offsets)?;
    database.read(|view| {
        let mut table = Table::new(output.format, COLUMNS)?;
        while let Some(Bits { offsets, ranges }) = input.next_batch()? {
            ensure!(ranges.is_empty(), "`ids at` takes offsets, not ranges");
            for (id, offset) in view.ids_of(&offsets)?.into_iter().zip(offsets) {
                table.row([id.into(), offset.into()])?;
            }
        }
        table.finish()
    })
}

fn forget(database: &Database, of: &IdArgs) -> Result<()> {
    let mut input = Input::new(&of.ids)?;
    output::line(database.transaction(|tx| {
        let mut known = 0;
        while let Some(Ids(ids)) = input.next_batch()? {
            for id in ids {
                known += u64::from(tx.forget(id)?);
            }
        }
        Ok(known)
    })?)
}
