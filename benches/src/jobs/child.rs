//! Work that needs a process of its own: to be killed, to race others, or to have its peak memory read.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};

use anyhow::{Result, ensure};
use bitshelf::Db;

use super::processes::{self, Store};
use super::scale;
use super::writes::{BATCH, random_offsets};

/// What the killed writer had committed since it opened the database.
pub const UNSAVED_BITS: usize = 10 * BATCH;
pub const UNSAVED_KEY: &str = "today";

#[derive(clap::Subcommand)]
pub enum Child {
    #[command(hide = true)]
    Victim { directory: PathBuf },
    #[command(hide = true)]
    Racer {
        store: Store,
        directory: PathBuf,
        number: u64,
    },
    #[command(hide = true)]
    Scale {
        directory: PathBuf,
        users: u64,
        days: usize,
        budget: u64,
    },
}

impl Child {
    pub fn run(&self) -> Result<()> {
        match *self {
            Self::Victim { ref directory } => {
                let db = Db::open(directory)?;
                for batch in random_offsets(UNSAVED_BITS).chunks(BATCH) {
                    db.set_many(UNSAVED_KEY, batch)?;
                }
                println!("committed");
                io::stdin().read_to_end(&mut Vec::new())?;
                Ok(())
            }
            Self::Racer {
                store,
                ref directory,
                number,
            } => processes::write(store, directory, number),
            Self::Scale {
                ref directory,
                users,
                days,
                budget,
            } => scale::measure(directory, users, days, budget),
        }
    }
}

/// Runs a child until it has printed its one line, kills it, and returns the line.
pub fn line_from(name: &str, directory: &Path, numbers: &[u64]) -> Result<String> {
    let mut child: process::Child = Command::new(std::env::current_exe()?)
        .arg(name)
        .arg(directory)
        .args(numbers.iter().map(u64::to_string))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut line = String::new();
    let read = BufReader::new(child.stdout.take().expect("it is piped")).read_line(&mut line);
    child.kill()?;
    child.wait()?;
    ensure!(read? > 0, "the {name} process failed");
    Ok(line)
}
