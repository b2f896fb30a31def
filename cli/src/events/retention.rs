//! Retention, for people.

use anyhow::Result;
use bitshelf::View;
use bitshelf_analytics::{Cohort, Decimal, Period, Report, Request, Retention};

use super::triangle;
use crate::output::{self, Cell, Format, Table};

/// The offsets that fit across a terminal.
const OFFSETS_SHOWN: u32 = 12;

pub fn print(view: &View, request: &Request) -> Result<()> {
    let Report::Retention {
        event,
        options,
        sum,
        ..
    } = &request.report
    else {
        unreachable!("only retention is a triangle");
    };
    let (mut options, mut gap) = (options.clone(), "");
    if options.offsets.is_empty() {
        options.periods.get_or_insert(OFFSETS_SHOWN);
    }
    request.for_each_segment(view, |segment, reports| {
        let retention = triangle::collect(&reports, event, &options)?;
        if let Some(segment) = segment {
            output::line(format_args!("{gap}{}", output::inert(segment.as_bytes())))?;
            gap = "\n";
        }
        let offsets = Vec::from_iter((0..retention.width()).filter(|it| options.wants(*it)));
        triangle::print(&retention, request.by, &offsets)?;
        if sum.is_some() {
            print_totals(&retention, request.by, &offsets, |_, total| total.into())?;
        }
        if options.cumulative {
            output::line("\nFor each user of the cohort:")?;
            print_totals(&retention, request.by, &offsets, |cohort, total| {
                Cell::Decimal(format!("{:.2}", total.to_f64() / cohort.size as f64))
            })?;
        }
        Ok(())
    })
}

/// Prints a cell for each total of a triangle, after an empty line.
fn print_totals(
    retention: &Retention,
    by: Period,
    offsets: &[usize],
    cell: impl Fn(&Cohort, Decimal) -> Cell,
) -> Result<()> {
    output::line("")?;
    let names = offsets.iter().copied().map(Cell::from);
    let mut table = Table::new(Format::Table, [by.noun().into()].into_iter().chain(names))?;
    for cohort in &retention.cohorts {
        let totals = offsets.iter().map_while(|it| cohort.cells.get(*it)?.total);
        let cells = totals.map(|total| cell(cohort, total));
        table.row([cohort.period.into()].into_iter().chain(cells))?;
    }
    table.finish()
}
