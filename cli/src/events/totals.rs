//! `total` and `top`.

use anyhow::Result;
use bitshelf_analytics::{Decimal, Measure, Period, Report, Retention};

use super::period::{By, Weeks};
use super::scope;
use super::table::TableArgs;
use crate::database::Database;
use crate::output::{self, Cell, Format, Table};

/// Count events, or add up a column, in each day, week or month
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf total login --by week
  bitshelf total purchase --sum amount --by month --split country")]
pub struct Total {
    #[command(flatten)]
    of: Measured,
    /// The length of a period
    #[arg(long, ignore_case = true, default_value = "day")]
    by: Step,
    #[command(flatten)]
    weeks: Weeks,
}

/// List the users with the most events, or the highest sums of a column
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bitshelf top purchase --sum amount --last 30d --limit 100")]
pub struct Top {
    #[command(flatten)]
    of: Measured,
    /// How many users
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: usize,
}

#[derive(clap::Args)]
struct Measured {
    #[arg(help = scope::EVENTS)]
    event: String,
    /// Add up this column, which `import --sum` kept [default: count events]
    #[arg(long, value_name = "COL")]
    sum: Option<String>,
    #[command(flatten)]
    table: TableArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Step {
    Day,
    Week,
    Month,
    Total,
}

impl Measured {
    fn run(
        self,
        database: &Database,
        by: Period,
        report: impl FnOnce(String, Measure) -> Report,
    ) -> Result<()> {
        let report = report(self.event, self.sum.map_or(Measure::Count, Measure::Sum));
        let request = self.table.request(report, by);
        self.table.print(&database.for_one_pass(), &request)
    }
}

impl Total {
    pub fn run(self, database: &Database) -> Result<()> {
        let by = match self.by {
            Step::Day => Period::Day,
            Step::Week => self.weeks.period(By::Week),
            Step::Month => Period::Month,
            Step::Total => Period::Total,
        };
        let report = |event, measure| Report::Total { event, measure };
        self.of.run(database, by, report)
    }
}

impl Top {
    pub fn run(self, database: &Database) -> Result<()> {
        let report = |event, measure| Report::Top {
            event,
            measure,
            limit: self.limit,
        };
        self.of.run(database, Period::Day, report)
    }
}

/// Prints the totals of a triangle, if it has them, after an empty line.
pub fn print_by_cohort(retention: &Retention, by: Period) -> Result<()> {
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

impl From<Decimal> for Cell {
    fn from(number: Decimal) -> Cell {
        match number.places() {
            0 => Cell::Integer(number.units()),
            _ => Cell::Decimal(number.to_string()),
        }
    }
}
