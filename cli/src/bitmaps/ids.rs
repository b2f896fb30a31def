//! Commands on the dictionary that gives any id a dense offset.

use std::io::{BufReader, BufWriter, Read, Seek, Write};

use anyhow::{Context, Result, ensure};

use super::erasure::{self, Declare};
use super::input::{Bits, Ids, Input};
use super::own_layout::LayoutArgs;
use crate::database::Database;
use crate::output::{FormatArg, Table};

const COLUMNS: [&str; 2] = ["id", "offset"];
/// Offsets whose ids are looked up at a time. An id can be long, so these are far fewer than a batch.
const IDS_PER_LOOKUP: usize = 4096;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Translate between users' own ids and their offsets, and say which keys hold users
    #[command(
        subcommand,
        after_help = "Example:\n  bitshelf ids lookup ada@example.com"
    )]
    Ids(Translate),
    /// Erase users from every key of ids and from every file, and print how many were known
    #[command(after_help = "\
Examples:
  bitshelf forget ada@example.com
  bitshelf forget - < requests.txt
  bitshelf forget bob --id-map user:offsets --keys 'login:%Y%m%d:{shard}' --shards mod:16")]
    Forget {
        #[command(flatten)]
        of: IdArgs,
        /// Keep no hash of the ids either, so that an import or a merge can bring these users back
        #[arg(long)]
        without_trace: bool,
        #[command(flatten)]
        layout: LayoutArgs,
    },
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
    /// Say that keys hold users, so that `forget` reaches them, and print how many keys changed
    #[command(after_help = "\
Examples:
  bitshelf ids declare 'seen:*'
  bitshelf ids declare streak --type u6")]
    Declare(Declare),
    /// Take declarations back, and print how many keys changed
    #[command(after_help = "Example:\n  bitshelf ids undeclare seats")]
    Undeclare {
        /// Keys, or patterns with *, ?, [a-z] and {1..7}
        #[arg(value_name = "KEY", required = true)]
        keys: Vec<String>,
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
            Self::Ids(Translate::Allot { of, output }) => {
                allot(&database.for_many_ids(), &of, output)
            }
            Self::Ids(Translate::At { offsets, output }) => at(database, &offsets, output),
            Self::Ids(Translate::Declare(declare)) => declare.run(database),
            Self::Ids(Translate::Undeclare { keys }) => erasure::undeclare(database, &keys),
            Self::Forget { of, layout, .. } if layout.is_given() => {
                layout.forget(database, &of.ids)
            }
            Self::Forget {
                of, without_trace, ..
            } => erasure::forget(&database.for_many_ids(), &of.ids, without_trace),
        }
    }
}

fn lookup(database: &Database, of: &IdArgs, output: FormatArg) -> Result<()> {
    let mut input = Input::new(&of.ids)?;
    database.read(|view| {
        let mut table = Table::new(output.format, COLUMNS)?;
        while let Some(ids) = input.next_batch()? {
            let ids = Ids::known_to(ids, view)?;
            for (offset, id) in view.offsets_of(&ids)?.into_iter().zip(ids) {
                table.row([id.into(), offset.into()])?;
            }
        }
        table.finish()
    })
}

fn allot(database: &Database, of: &IdArgs, output: FormatArg) -> Result<()> {
    let mut input = Input::new(&of.ids)?;
    // An offset is printed only once it is durable. Until then, a long result waits in a temporary
    // file that has no name.
    let (mut waiting, mut count) = (BufWriter::new(tempfile::spooled_tempfile(1 << 20)), 0);
    database.transaction(|tx| {
        while let Some(ids) = input.next_batch()? {
            let ids = Ids::known_to(ids, tx)?;
            count += ids.len();
            for (offset, id) in tx.allot(&ids)?.into_iter().zip(ids) {
                waiting.write_all(&offset.to_le_bytes())?;
                waiting.write_all(&(id.len() as u64).to_le_bytes())?;
                waiting.write_all(&id)?;
            }
        }
        waiting.rewind().context("cannot write a temporary file")
    })?;

    let mut waiting = BufReader::new(waiting.get_mut());
    let mut table = Table::new(output.format, COLUMNS)?;
    for _ in 0..count {
        let mut numbers = [[0; 8]; 2];
        waiting.read_exact(numbers.as_flattened_mut())?;
        let [offset, len] = numbers.map(u64::from_le_bytes);
        let mut id = vec![0; len as usize];
        waiting.read_exact(&mut id)?;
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
            for offsets in offsets.chunks(IDS_PER_LOOKUP) {
                for (id, offset) in view.ids_of(offsets)?.into_iter().zip(offsets) {
                    table.row([id.into(), (*offset).into()])?;
                }
            }
        }
        table.finish()
    })
}
