//! Retention, for people.

use anyhow::Result;
use bitshelf::View;
use bitshelf_analytics::{Period, Report, Request, Retention};

use super::triangle;
use crate::output::{self, Cell, Format, Table};

/// The offsets that fit across a terminal.
const OFFSETS_SHOWN: u32 = 12;

pub fn print(view: &View, request: &Request) -> Result<()> {
    let Report::Retention { event, options, .. } = &request.report else {
        unreachable!("only retention is a triangle");
    };
    let (mut options, mut gap) = (options.clone(), "");
    options.periods.get_or_insert(OFFSETS_SHOWN);
    request.for_each_segment(view, |segment, reports| {
        let retention = triangle::collect(&reports, event, &options)?;
        if let Some(segment) = segment {
            output::line(format_args!("{gap}{}", output::inert(segment.as_bytes())))?;
            gap = "\n";
        }
        triangle::print(&retention, request.by)?;
        print_totals(&retention, request.by)
    })
}

/// Prints the totals of a triangle, if it has them, after an empty line.
fn print_totals(retention: &Retention, by: Period) -> Result<()> {
    let first = retention.cohorts.iter().flat_map(|it| &it.cells).next();
    if first.is_none_or(|cell| cell.total.is_none()) {
        return Ok(());
    }
    output::line("")?;
    let offsets = (0..retention.width()).map(Cell::from);
    let mut table = Table::new(Format::Table, [by.noun().into()].into_iter().chain(offsets))?;
    for cohort in &retention.cohorts {
        let total = |offset: usize| cohort.cells.get(offset).and_then(|cell| cell.total).into();
        table.row(
            [cohort.period.into()]
                .into_iter()
                .chain((0..retention.width()).map(total)),
        )?;
    }
    table.finish()
}
