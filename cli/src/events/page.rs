//! `report`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bitshelf_analytics::PageRequest;
use bitshelf_analytics::options::Options;

use super::flags::{Declared, Flags};
use crate::database::Database;
use crate::output;

/// Write all reports as one HTML page that needs no network
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf report -o report.html
  bitshelf report login --funnel signup,create,upgrade --split plan -o report.html")]
pub struct Report {
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: Flags<Report>,
}

impl Declared for Report {
    type Value = PageRequest;
    const OPTIONS: Options<PageRequest> = PageRequest::OPTIONS;
}

impl Report {
    pub fn run(self, database: &Database) -> Result<()> {
        let html = database.read(|view| Ok(self.options.0.render(view)?))?;
        if self.output.as_os_str() == "-" {
            let mut out = output::stdout();
            out.write_all(html.as_bytes())?;
            return Ok(out.flush()?);
        }
        let path = self.output.display();
        output::replace_file(&self.output, |file| Ok(file.write_all(html.as_bytes())?))
            .with_context(|| format!("cannot write {path}"))?;
        output::note(format_args!("Wrote {path}"));
        Ok(())
    }
}
