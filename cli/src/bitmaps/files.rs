//! Commands that move a bitmap from and to a file that other programs read.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::expression::ExprArg;
use crate::database::Database;
use crate::output::{self, progress};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Replace a key with the contents of a file, atomically, and print its count
    #[command(after_help = "Example:\n  bitshelf load audience audience.bin --as roaring32")]
    Load {
        /// The key to replace
        key: String,
        #[command(flatten)]
        file: FileArgs,
        /// The offsets are those of this database's users, as in an export of a key of ids
        #[arg(long)]
        ids: bool,
    },
    /// Write an expression's result to a file, and print its count
    #[command(after_help = "Example:\n  bitshelf export 'paid & active' out.bin --as roaring64")]
    Export {
        #[command(flatten)]
        of: ExprArg,
        #[command(flatten)]
        file: FileArgs,
    },
}

#[derive(clap::Args)]
pub struct FileArgs {
    /// The file, or `-` for a pipe
    #[arg(value_name = "FILE")]
    path: PathBuf,
    /// The file's format
    #[arg(long = "as", value_enum, ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Portable Roaring, for offsets below 2^32
    Roaring32,
    /// Portable 64-bit Roaring
    Roaring64,
    /// The bytes of Redis's GET, for offsets below 2^32
    Redis,
}

impl From<Format> for bitshelf::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Roaring32 => Self::Roaring32,
            Format::Roaring64 => Self::Roaring64,
            Format::Redis => Self::Redis,
        }
    }
}

impl Command {
    pub fn run(self, database: &Database) -> Result<()> {
        match self {
            Self::Load { key, file, ids } => {
                let count = load(database, &key, &file, ids)
                    .with_context(|| format!("cannot load {}", file.path.display()))?;
                output::line(count)
            }
            Self::Export { of, file } => of.read(database, |view, expr| {
                let export =
                    |out: &mut dyn Write| Ok(view.export(expr, file.format.into(), out)?);
                if file.is_pipe() {
                    ensure!(
                        !io::stdout().is_terminal(),
                        "the output is binary: name a file"
                    );
                    return export(&mut output::stdout()).map(drop);
                }
                let count = output::replace_file(&file.path, export)
                    .with_context(|| format!("cannot export to {}", file.path.display()))?;
                output::line(count)
            }),
        }
    }
}

impl FileArgs {
    fn is_pipe(&self) -> bool {
        self.path == Path::new("-")
    }
}

fn load(database: &Database, key: &str, file: &FileArgs, ids: bool) -> Result<u64> {
    let (reader, length): (Box<dyn Read>, _) = if file.is_pipe() {
        (Box::new(io::stdin()), None)
    } else {
        let opened = File::open(&file.path)?;
        let length = opened.metadata()?.len();
        (Box::new(opened), Some(length))
    };
    let reader = progress::bytes("loading", length).wrap_read(reader);
    database.transaction(|tx| {
        Ok(match ids {
            true => tx.load_users(key, file.format.into(), reader)?,
            false => tx.load(key, file.format.into(), reader)?,
        })
    })
}
