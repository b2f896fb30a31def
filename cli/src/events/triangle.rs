//! Retention as a shaded triangle of percentages.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{Ansi256Color, Style};
use anyhow::Result;
use bitshelf_analytics::{Period, Reports, Retention, RetentionOptions, grouped};

use crate::output;

/// A triangle is shaded as a whole, so it is held in memory.
const MOST_CELLS: usize = 1_000_000;

/// Pale to deep blue in the 256-colour palette, each with a text colour that reads on it.
const SHADES: [(u8, u8); 7] = [
    (255, 16),
    (189, 16),
    (153, 16),
    (111, 16),
    (69, 16),
    (26, 231),
    (19, 231),
];

/// The style of a cell whose `heat` is between 0 and 1. It is plain when output is not a terminal.
pub fn shade(heat: f64) -> Style {
    if AutoStream::choice(&io::stdout()) == ColorChoice::Never {
        return Style::new();
    }
    let (background, text) = SHADES[(heat.min(1.0) * (SHADES.len() - 1) as f64).round() as usize];
    Ansi256Color(text).on(Ansi256Color(background))
}

fn percent(users: u64, size: u64) -> f64 {
    100.0 * users as f64 / size as f64
}

pub fn collect(reports: &Reports, event: &str, options: &RetentionOptions) -> Result<Retention> {
    let (mut retention, mut cells) = (Retention::default(), 0);
    reports.for_each_cohort(event, options, |cohort| {
        cells += cohort.cells.len();
        retention.cohorts.push(cohort);
        anyhow::ensure!(
            cells <= MOST_CELLS,
            "a triangle is limited to 1,000,000 cells; lower --periods, or use --format csv"
        );
        Ok(())
    })?;
    Ok(retention)
}

pub fn print(retention: &Retention, by: Period, offsets: &[usize]) -> Result<()> {
    let cohorts = &retention.cohorts;
    let total = grouped(cohorts.iter().map(|cohort| cohort.size).sum());
    let width = total.len().max("users".len());
    // Offset 0 is often everyone, and would leave no contrast for the rest.
    let later = cohorts.iter().flat_map(|c| {
        c.cells
            .iter()
            .skip(1)
            .map(|cell| percent(cell.users, c.size))
    });
    let darkest = later.fold(1.0, f64::max);

    let mut out = output::stdout();
    write!(out, "{:<10}  {:>width$} ", by.noun(), "users")?;
    for offset in offsets {
        write!(out, "{offset:>6} ")?;
    }
    writeln!(out)?;
    let mut row = |name: &str, size: &str, cells: &mut dyn Iterator<Item = (f64, bool)>| {
        write!(out, "{name:<10}  {size:>width$} ")?;
        for (share, complete) in cells {
            let (style, mark) = (shade(share / darkest), if complete { ' ' } else { '*' });
            write!(out, "{style}{share:>5.1}%{mark}{style:#}")?;
        }
        writeln!(out)
    };
    for cohort in cohorts {
        let mut cells = (offsets.iter().map_while(|offset| cohort.cells.get(*offset)))
            .map(|cell| (percent(cell.users, cohort.size), cell.complete));
        row(
            &cohort.period.to_string(),
            &grouped(cohort.size),
            &mut cells,
        )?;
    }
    let pooled = offsets.iter().map_while(|offset| retention.pooled(*offset));
    row(
        "average",
        &total,
        &mut pooled.map(|(users, size)| (percent(users, size), true)),
    )?;
    if cohorts
        .iter()
        .any(|cohort| cohort.cells.iter().any(|cell| !cell.complete))
    {
        writeln!(out, "* unfinished, and left out of the average")?;
    }
    Ok(out.flush()?)
}
