//! A funnel, for people.

use anyhow::Result;
use bitshelf::View;
use bitshelf_analytics::{self as analytics, Request, elapsed_time};

use crate::output::{Cell, Format, Table};

/// The columns of a count by days, which people are shown only if there is no exact one.
const BY_DAYS: [&str; 3] = ["same_day_or_later", "later_day", "open"];
const EXACT: [&str; 2] = ["users", "median_seconds"];

pub fn print(view: &View, request: &Request) -> Result<()> {
    let found = request.table(view)?;
    let place = |name| found.columns.iter().position(|column| column.name == name);
    let number = |row: &[analytics::Cell], name| row[place(name)?].integer();
    let is_exact = found.rows.iter().all(|row| number(row, "users").is_some());
    let (hidden, bounds, extra): (&[_], _, &[_]) = match is_exact {
        true => (&BY_DAYS, ["users"; 2], &["of step 1", "median"]),
        false => (&EXACT, ["later_day", "same_day_or_later"], &["of step 1"]),
    };
    let names = found.columns.iter().map(|column| column.name);
    let shown = Vec::from_iter(names.filter(|name| !hidden.contains(name)));
    let mut table = Table::new(Format::Table, shown.iter().chain(extra).copied())?;
    let mut entered = 0;
    for row in &found.rows {
        let bounds = bounds.map(|name| number(row, name).unwrap_or_default());
        if number(row, "step") == Some(1) {
            entered = bounds[0];
        }
        let cells = shown.iter().filter_map(|name| Some(&row[place(*name)?]));
        let median = cells.clone().find_map(|cell| match cell {
            analytics::Cell::Seconds(seconds) => Some(elapsed_time(*seconds)),
            _ => None,
        });
        let extra = [share(bounds, entered)].into_iter().chain(median);
        table.row(cells.cloned().map(Cell::from).chain(extra.map(Cell::from)))?;
    }
    table.finish()
}

fn share(bounds: [u64; 2], entered: u64) -> String {
    let [low, high] =
        bounds.map(|users| format!("{:.1}%", 100.0 * users as f64 / entered.max(1) as f64));
    match low == high {
        true => low,
        false => format!("{low} to {high}"),
    }
}
