//! The flags that all reports share, and the printing of their tables.

use anyhow::Result;
use bitshelf::{Expr, View};
use bitshelf_analytics::jiff::civil::{Date, Weekday};
use bitshelf_analytics::{Period, Reports, Time};

use crate::bitmaps::expression;
use crate::database::Database;
use crate::output::{Cell, Format, FormatArg, Table};

/// Which days and which users.
#[derive(clap::Args)]
pub struct Scope {
    /// The first day [default: the first with data]
    #[arg(long, value_name = "DAY", value_parser = day)]
    pub from: Option<Date>,
    /// The last day, included [default: the last with data]
    #[arg(long, value_name = "DAY", value_parser = day)]
    pub to: Option<Date>,
    /// Count only the users in this key or expression, such as 'plan:pro - staff'
    #[arg(long = "where", value_name = "EXPR", value_parser = filter)]
    pub filter: Option<(String, Expr)>,
}

pub fn day(text: &str) -> Result<Date> {
    match text.parse()? {
        Time::Day(day) => Ok(day),
        _ => anyhow::bail!("give a day without a time, such as 2025-02-17"),
    }
}

fn filter(text: &str) -> Result<(String, Expr)> {
    Ok((text.to_owned(), expression::parse(text)?))
}

impl Scope {
    pub fn reports<'a>(&self, view: &'a View) -> Result<Reports<'a>> {
        let reports = Reports::new(view)?.from(self.from).to(self.to);
        let Some((_, filter)) = &self.filter else {
            return Ok(reports);
        };
        expression::warn_unmatched(view, filter)?;
        Ok(reports.only(filter))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum By {
    Day,
    Week,
    Month,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum WeekdayName {
    #[value(alias = "mon")]
    Monday = 1,
    #[value(alias = "tue")]
    Tuesday,
    #[value(alias = "wed")]
    Wednesday,
    #[value(alias = "thu")]
    Thursday,
    #[value(alias = "fri")]
    Friday,
    #[value(alias = "sat")]
    Saturday,
    #[value(alias = "sun")]
    Sunday,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Weeks {
    /// The day on which weeks start
    #[arg(
        long,
        value_name = "DAY",
        ignore_case = true,
        default_value = "monday",
        hide_possible_values = true
    )]
    week_start: WeekdayName,
}

impl Weeks {
    pub fn period(self, by: By) -> Period {
        match by {
            By::Day => Period::Day,
            By::Week => Period::Week(Weekday::Sunday.wrapping_add(self.week_start as i8)),
            By::Month => Period::Month,
        }
    }
}

/// How to print a report.
#[derive(clap::Args)]
pub struct Layout {
    /// Repeat the report for each value of a column that `import --segment` kept
    #[arg(long, value_name = "COL")]
    split: Option<String>,
    #[command(flatten)]
    format: FormatArg,
}

/// One result for each segment, or a single one without a name.
pub type Parts<T> = Vec<(Option<String>, T)>;

impl Layout {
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
        scope: &Scope,
        report: impl Fn(Reports) -> Result<T>,
    ) -> Result<Parts<T>> {
        database.read(|view| {
            let reports = scope.reports(view)?;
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
        scope: &Scope,
        columns: &[&str],
        rows: impl Fn(Reports) -> Result<Vec<Vec<Cell>>>,
    ) -> Result<()> {
        let parts = self.gather(database, scope, rows)?;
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

impl From<Date> for Cell {
    fn from(day: Date) -> Cell {
        day.to_string().into()
    }
}
