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
    /// Repeat the report for each value of a column that `import --segment` or `--property` kept
    #[arg(long, value_name = "COL")]
    split: Option<String>,
    #[command(flatten)]
    format: FormatArg,
}

/// The rows of a report on their way out. Nothing is printed before the first, so that a report
/// which is refused prints no header.
pub struct Rows {
    format: Format,
    columns: Vec<String>,
    segment: Option<String>,
    table: Option<Table>,
}

impl Rows {
    /// Adds a last column, once, before the first row.
    pub fn add_column(&mut self, name: &str) {
        if self.table.is_none() && self.columns.iter().all(|column| column != name) {
            self.columns.push(name.into());
        }
    }

    pub fn add(&mut self, cells: Vec<Cell>) -> Result<()> {
        let segment = self.segment.as_deref().map(Cell::from);
        let table = match &mut self.table {
            Some(table) => table,
            none => none.insert(Table::new(self.format, self.columns.clone())?),
        };
        table.row(segment.into_iter().chain(cells))
    }

    fn finish(self) -> Result<()> {
        match self.table {
            Some(table) => table.finish(),
            None => Table::new(self.format, self.columns)?.finish(),
        }
    }
}

impl TableArgs {
    pub fn format(&self) -> Format {
        self.format.format
    }

    pub fn is_split(&self) -> bool {
        self.split.is_some()
    }

    /// Calls `report` on one snapshot: once, or with the name of each segment. The users of `events`
    /// who are in no segment come last.
    pub fn each_segment(
        &self,
        database: &Database,
        events: &[impl AsRef<str>],
        mut report: impl FnMut(Option<String>, Reports) -> Result<()>,
    ) -> Result<()> {
        database.read(|view| {
            let reports = self.scope.reports(view)?;
            let Some(column) = &self.split else {
                return report(None, reports);
            };
            let mut segments = reports.split_users_of(events, column)?.into_iter();
            segments.try_for_each(|(name, reports)| report(Some(name), reports))
        })
    }

    /// Prints the rows of a report on `events` as they come, after a `segment` column if it is split.
    pub fn print(
        &self,
        database: &Database,
        events: &[impl AsRef<str>],
        columns: &[&str],
        report: impl Fn(Reports, &mut Rows) -> Result<()>,
    ) -> Result<()> {
        let segment = self.is_split().then_some(&"segment");
        let columns = segment.into_iter().chain(columns);
        let mut rows = Rows {
            format: self.format(),
            columns: columns.map(ToString::to_string).collect(),
            segment: None,
            table: None,
        };
        self.each_segment(database, events, |segment, reports| {
            rows.segment = segment;
            report(reports, &mut rows)
        })?;
        rows.finish()
    }
}
