//! Prints the table of a report.

use anyhow::Result;
use bitshelf::View;
use bitshelf_analytics::{self as analytics, Column, Decimal, Request};

use crate::output::{Cell, Format, Table};

pub fn print(view: &View, request: &Request, format: Format) -> Result<()> {
    print_adapted(view, request, format, |row, print| print(row))
}

/// Prints the rows as they come, each in the way that `adapt` says.
pub fn print_adapted(
    view: &View,
    request: &Request,
    format: Format,
    mut adapt: impl FnMut(Row, &mut dyn FnMut(Row) -> Result<()>) -> Result<()>,
) -> Result<()> {
    let start = |columns: &[Column]| Table::new(format, columns.iter().map(|it| it.name));
    // Nothing is printed before the first row, so that a report which is refused has no header.
    let mut started = None;
    let columns = request.for_each_row(view, |columns, row| {
        let table = match &mut started {
            Some(table) => table,
            none => none.insert(start(columns)?),
        };
        adapt(row, &mut |row| table.row(row.into_iter().map(Cell::from)))
    })?;
    started.map_or_else(|| start(&columns), Ok)?.finish()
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
            analytics::Cell::Seconds(seconds) => Cell::Decimal(seconds.to_string()),
            analytics::Cell::Flag(flag) => flag.into(),
        }
    }
}

impl From<Decimal> for Cell {
    fn from(number: Decimal) -> Cell {
        match number.places() {
            0 => Cell::Integer(number.units()),
            _ => Cell::Decimal(number.to_string()),
        }
    }
}
