//! `active`.

use anyhow::Result;
use bitshelf_analytics::jiff::civil::Date;
use bitshelf_analytics::{BucketWidth, Period, Report};

use super::period::{By, PeriodicArgs};
use super::scope;
use crate::database::Database;

/// Count distinct users in each day, week or month
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf active login --by week
  bitshelf active '*' --last 30d
  bitshelf active login --window 30 --where plan:pro
  bitshelf active login --by month --period 2025-02-01 --list")]
pub struct Active {
    #[arg(help = scope::EVENTS)]
    event: String,
    /// The length of a period; hour and 5min need `keep --buckets`
    #[arg(long, ignore_case = true, default_value = "day")]
    by: Step,
    /// Count the N days that end with each day
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    window: Option<u32>,
    #[command(flatten)]
    common: PeriodicArgs,
    /// List or store the period that holds this day [default: the whole range]
    #[arg(long, value_name = "DAY", value_parser = scope::day, requires = "who")]
    period: Option<Date>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Step {
    #[value(name = "5min")]
    FiveMinutes,
    Hour,
    Day,
    Week,
    Month,
    Total,
}

impl Active {
    pub fn run(self, database: &Database) -> Result<()> {
        let PeriodicArgs { weeks, table, who } = &self.common;
        let (by, buckets) = match self.by {
            Step::FiveMinutes => (Period::Day, Some(BucketWidth::FiveMinutes)),
            Step::Hour => (Period::Day, Some(BucketWidth::Hour)),
            Step::Day => (Period::Day, None),
            Step::Week => (weeks.period(By::Week), None),
            Step::Month => (Period::Month, None),
            Step::Total => (Period::Total, None),
        };
        let report = Report::Active {
            event: self.event,
            window: self.window,
            period: self.period,
            buckets,
        };
        who.run(database, table, &table.request(report, by))
    }
}
