//! Makes a report, whole or for each segment, and prints it as a table.

use anyhow::Result;
use bitshelf_analytics::Reports;

use super::scope::Scope;
use crate::database::Database;
use crate::output::{Cell, Format, FormatArg, Table};

/// The flags of every report that prints a table.
#[derive(clap::Args)]
pub struct TableArgs {
    #[command(flatten)]
    pub scope: Scope,
    /// Repeat the report for each value of a column that `import --segment` kept
    #[arg(long, value_name = "COL")]
    split: Option<String>,
    #[command(flatten)]
    format: FormatArg,
}

/// One result for each segment, or a single one without a name.
type Parts<T> = Vec<(Option<String>, T)>;

impl TableArgs {
    pub fn format(&self) -> Format {
        self.format.format
    }

    pub fn is_split(&self) -> bool {
        self.split.is_some()
    }

    /// Makes a report, for each segment if asked, from one snapshot.
    pub fn gather<T>(
        &self,
        database: &Database,
        report: impl Fn(Reports) -> Result<T>,
    ) -> Result<Parts<T>> {
        database.read(|view| {
            let reports = self.scope.reports(view)?;
            let Some(column) = &self.split else {
                return Ok(vec![(None, report(reports)?)]);
            };
            let segments = reports.split(column)?.into_iter();
            segments
                .map(|(name, reports)| Ok((Some(name), report(reports)?)))
                .collect()
        })
    }

    /// Makes a report and prints its rows, after a `segment` column if it is split.
    pub fn print(
        &self,
        database: &Database,
        columns: &[&str],
        rows: impl Fn(Reports) -> Result<Vec<Vec<Cell>>>,
    ) -> Result<()> {
        let parts = self.gather(database, rows)?;
        let segment = self.is_split().then_some("segment");
        let mut table = Table::new(
            self.format(),
            segment.into_iter().chain(columns.iter().copied()),
        )?;
        for (segment, rows) in parts {
            for row in rows {
                table.row(segment.as_deref().map(Cell::from).into_iter().chain(row))?;
            }
        }
        table.finish()
    }
}
