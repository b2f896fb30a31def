//! Prints the table of a report.

use anyhow::Result;
use bitshelf_analytics::{self as analytics, Column, Period, Report, Request};

use super::refuse;
use super::scope::Scope;
use crate::database::Database;
use crate::output::{Cell, Format, FormatArg, Table};

/// The flags of every report that prints a table.
#[derive(clap::Args)]
pub struct TableArgs {
    #[command(flatten)]
    scope: Scope,
    /// Repeat the report for each value of a column that `import --segment` or `--property` kept
    #[arg(long, value_name = "COL")]
    split: Option<String>,
    #[command(flatten)]
    format: FormatArg,
}

impl TableArgs {
    pub fn format(&self) -> Format {
        self.format.format
    }

    pub fn request(&self, report: Report, by: Period) -> Request {
        let request = Request {
            report,
            by,
            scope: self.scope.clone().into(),
            split: self.split.clone(),
        };
        refuse(request.conflict());
        request
    }

    pub fn print(&self, database: &Database, request: &Request) -> Result<()> {
        self.print_adapted(database, request, None, |row, print| print(row))
    }

    /// Prints the rows as they come, each in the way that `adapt` says, with one more column if
    /// there is an `extra`.
    pub fn print_adapted(
        &self,
        database: &Database,
        request: &Request,
        extra: Option<&str>,
        mut adapt: impl FnMut(Row, &mut dyn FnMut(Row) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let start = |columns: &[Column]| {
            let names = columns.iter().map(|column| column.name);
            Table::new(self.format(), names.chain(extra))
        };
        // Nothing is printed before the first row, so that a report which is refused has no header.
        let mut started = None;
        let columns = database.read(|view| {
            request.for_each_row(view, |columns, row| {
                let table = match &mut started {
                    Some(table) => table,
                    none => none.insert(start(columns)?),
                };
                adapt(row, &mut |row| table.row(row.into_iter().map(Cell::from)))
            })
        })?;
        started.map_or_else(|| start(&columns), Ok)?.finish()
    }
}

pub type Row = Vec<analytics::Cell>;

/// The integer in the column with this index among a report's own, which follow any `segment`.
pub fn integer(request: &Request, row: &Row, index: usize) -> u64 {
    let segment = usize::from(request.split.is_some());
    row[segment + index].integer().unwrap_or_default()
}

pub fn print_whole(format: Format, whole: analytics::Table) -> Result<()> {
    let mut table = Table::new(format, whole.columns.iter().map(|column| column.name))?;
    for row in whole.rows {
        table.row(row.into_iter().map(Cell::from))?;
    }
    table.finish()
}

impl From<analytics::Cell> for Cell {
    fn from(cell: analytics::Cell) -> Cell {
        match cell {
            analytics::Cell::Empty => Cell::Empty,
            analytics::Cell::Text(text) => text.into(),
            analytics::Cell::Day(day) => day.into(),
            analytics::Cell::Integer(number) => number.into(),
            analytics::Cell::Amount(amount) => amount.into(),
            analytics::Cell::Share(share) => Cell::Decimal(format!("{share:.6}")),
            analytics::Cell::Flag(flag) => flag.into(),
        }
    }
}
