//! Commands that treat a key as a string of bytes, as Redis does.

use std::io::{self, IsTerminal, Read, Write};
use std::ops::Bound;

use anyhow::{Context, Result, ensure};

use super::input::{self, Range};
use crate::database::Database;
use crate::output;

pub const EXAMPLES: &str = "\
Examples:
  printf hello | bitshelf bytes set greeting 0
  bitshelf bytes get greeting 1..4";

const CHUNK_BYTES: u64 = 1 << 20;
/// The length of Redis's longest string. One far bit would otherwise print exabytes of zeros.
const LONGEST_READ: u64 = 512 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a key's bytes: raw into a pipe or file, escaped on a terminal
    #[command(after_help = "Example:\n  bitshelf bytes get flags 0..16 | xxd")]
    Get {
        /// The bitmap's name
        key: String,
        /// A half-open range of bytes; it stops at the key's end
        #[arg(value_name = "A..B", value_parser = input::range, default_value = "0..")]
        range: Range,
    },
    /// Overwrite bytes with standard input, atomically, and print how many were written
    #[command(after_help = "Example:\n  printf '\\xff\\x00' | bitshelf bytes set flags 8")]
    Set {
        /// The bitmap's name
        key: String,
        /// The first byte to overwrite
        start: u64,
    },
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::Get { key, range } => get(database, &key, range),
            Self::Set { key, start } => set(database, &key, start),
        }
    }
}

fn get(database: &Database, key: &str, range: Range) -> Result<()> {
    database.read(|view| {
        let length = super::keys::existing(view, key)?.byte_len;
        let start = match range.0 {
            Bound::Included(start) => start,
            _ => 0,
        };
        let end = length.min(match range.1 {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(end) => end,
            Bound::Unbounded => length,
        });
        ensure!(
            end.saturating_sub(start) <= LONGEST_READ,
            "{key} is {length} bytes long; ask for a range of at most 512 MiB"
        );
        let on_terminal = io::stdout().is_terminal();
        let mut out = output::stdout();
        for position in (start..end).step_by(CHUNK_BYTES as usize) {
            let mut chunk = vec![0; CHUNK_BYTES.min(end - position) as usize];
            view.read_bytes(key, position, &mut chunk)?;
            if on_terminal {
                writeln!(out, "{}", output::inert(&chunk))?;
            } else {
                out.write_all(&chunk)?;
            }
        }
        Ok(out.flush()?)
    })
}

fn set(database: &Database, key: &str, start: u64) -> Result<()> {
    let written = database.transaction(|tx| {
        let mut position = start;
        loop {
            let mut chunk = Vec::new();
            let read = io::stdin().take(CHUNK_BYTES).read_to_end(&mut chunk);
            if read.context("cannot read standard input")? == 0 {
                return Ok(position - start);
            }
            tx.write_bytes(key, position, &chunk)?;
            position += chunk.len() as u64;
        }
    })?;
    output::line(written)
}
