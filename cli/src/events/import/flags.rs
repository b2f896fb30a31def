//! The flags that say how to read a file, whatever its rows are.

use std::path::PathBuf;

use anyhow::{Result, bail};
use bitshelf_analytics::{Filter, Import};

use crate::events::track::SetupArgs;
use crate::output::{Format, FormatArg};

#[derive(clap::Args)]
pub struct FileArgs {
    /// Files, folders or zip archives; - is standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The column of user ids; in JSON and Parquet, a path such as context.user.id
    #[arg(long, value_name = "COL")]
    user: Option<String>,
    /// Read only rows with this value, or with COL!=VALUE all others
    #[arg(long, value_name = "COL=VALUE")]
    filter: Vec<Filter>,
    /// The first line is a row, and the columns are named 1, 2 and so on
    #[arg(long)]
    no_header: bool,
    /// The character between cells, if not a comma, tab, semicolon, bar or spaces
    #[arg(long, value_name = "CHAR", value_parser = separator)]
    separator: Option<u8>,
    /// How cells are quoted [default: rfc]
    #[arg(long, value_name = "STYLE", ignore_case = true)]
    quoting: Option<Quoting>,
    /// The encoding of text that is not UTF-8, such as windows-1252, gbk or shift_jis
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Accept a placeholder such as None as a real id
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    allow_id: Vec<String>,
    /// Count and report rows that cannot be read, instead of failing
    #[arg(long)]
    skip_bad_rows: bool,
    /// Show what would be read, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    setup: SetupArgs,
    #[command(flatten)]
    format: FormatArg,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Quoting {
    /// Double quotes around a cell, and two for one inside it
    Rfc,
    /// Those, or a backslash before a quote, separator or line end
    Backslash,
    /// A quote is a character like any other
    None,
}

fn separator(text: &str) -> Result<u8> {
    match text.as_bytes() {
        br"\t" | b"tab" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => bail!("give one ASCII character"),
    }
}

impl FileArgs {
    pub fn into_parts(self) -> (Vec<PathBuf>, Format, Import) {
        let import = Import {
            user: self.user,
            filters: self.filter,
            no_header: self.no_header,
            separator: self.separator,
            quoting: self.quoting.map(|quoting| match quoting {
                Quoting::Rfc => bitshelf_analytics::Quoting::Rfc,
                Quoting::Backslash => bitshelf_analytics::Quoting::Backslash,
                Quoting::None => bitshelf_analytics::Quoting::None,
            }),
            encoding: self.encoding,
            allow_ids: self.allow_id,
            skip_bad_rows: self.skip_bad_rows,
            dry_run: self.dry_run,
            setup: self.setup.into(),
            ..Import::default()
        };
        (self.paths, self.format.format, import)
    }
}
