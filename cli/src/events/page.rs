//! `report`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bitshelf_analytics::{Page, split_events};

use super::funnel::Attempts;
use super::period::{By, Weeks};
use super::refuse;
use super::scope::Scope;
use crate::database::Database;
use crate::output;

/// Write all reports as one HTML page that needs no network
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf report -o report.html
  bitshelf report login --funnel signup,create,upgrade --split plan -o report.html")]
pub struct Report {
    /// Events or key patterns, each on a tab [default: all together, then the 12 with the most users]
    #[arg(value_name = "EVENT")]
    events: Vec<String>,
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Add a funnel with these steps; repeat it for several
    #[arg(long, value_name = "EVENT,...")]
    funnel: Vec<String>,
    #[command(flatten)]
    attempts: Attempts,
    /// Break events and funnels down by a column that `import --segment` kept
    #[arg(long, value_name = "COL")]
    split: Vec<String>,
    /// The period of retention and lifecycle [default: to suit the range]
    #[arg(long, ignore_case = true)]
    by: Option<By>,
    /// The page's heading
    #[arg(long, default_value_t = Page::default().title)]
    title: String,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    weeks: Weeks,
}

impl Report {
    pub fn run(self, database: &Database) -> Result<()> {
        let steps = |funnel: &String| {
            split_events(funnel, ',')
                .into_iter()
                .map(Into::into)
                .collect()
        };
        let scope = bitshelf_analytics::Scope::from(self.scope);
        refuse(scope.conflict());
        let mut funnels = self.funnel.iter().map(steps);
        let page = Page {
            title: self.title,
            audience: scope.filter.clone(),
            events: self.events,
            period: self.by.map(|by| self.weeks.period(by)),
            week: self.weeks.period(By::Week),
            funnel: funnels.next().unwrap_or_default(),
            more_funnels: funnels.collect(),
            window: self.attempts.window,
            split: self.split,
        };
        let html = database
            .read(|view| Ok(page.render(&scope.reports(view)?.entry(self.attempts.entry()))?))?;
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
