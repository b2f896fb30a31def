//! `active`.

use anyhow::Result;
use bitshelf_analytics::jiff::civil::Date;
use bitshelf_analytics::jiff::{self, ZonedDateTime};
use bitshelf_analytics::{Bucket, BucketWidth, Period};

use super::period::{By, PeriodicArgs};
use super::scope;
use super::wrong_usage;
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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Step {
    #[value(name = "5min")]
    FiveMinutes,
    Hour,
    Day,
    Week,
    Month,
    Total,
}

fn minute(time: &ZonedDateTime) -> jiff::fmt::strtime::Display<'_> {
    time.strftime("%Y-%m-%dT%H:%M%:z")
}

impl Active {
    pub fn run(mut self, database: &Database) -> Result<()> {
        let recent = self.common.table.scope.take_recent();
        let PeriodicArgs { weeks, table, who } = &self.common;
        let (by, bucket) = match self.by {
            Step::FiveMinutes => (Period::Day, Some(BucketWidth::FiveMinutes)),
            Step::Hour => (Period::Day, Some(BucketWidth::Hour)),
            Step::Day => (Period::Day, None),
            Step::Week => (weeks.period(By::Week), None),
            Step::Month => (Period::Month, None),
            Step::Total => (Period::Total, None),
        };
        if self.window.is_some() && self.by != Step::Day {
            wrong_usage(
                "--window counts the days that end with each day, so it takes no other --by",
            );
        }
        let has_days = self.by != Step::Day || self.window.is_some();
        if recent.is_some() && (has_days || table.scope.to.or(self.period).is_some()) {
            wrong_usage("--last in hours or minutes takes no --by, --window, --to or --period");
        }
        let event = &self.event;
        if who.is_asked() {
            if bucket.is_some() {
                wrong_usage(
                    "the users of one bucket are its key: list 'EVENT@2025-02-17T09:00Z' --ids",
                );
            }
            return who.run(database, table, |reports| match (recent, self.window) {
                (Some(last), _) => Ok(reports.recent_users(event, last)?.1),
                (_, Some(days)) => reports.rolling_users(event, days, self.period),
                _ => reports.by(by).active_users(event, self.period),
            });
        }
        let bucket_row =
            |row: Bucket| cells![minute(&row.start).to_string(), row.users, row.complete];
        table.print(
            database,
            &[event],
            &["period", "users", "complete"],
            |reports, rows| {
                let periods = match (recent, bucket, self.window) {
                    (Some(last), ..) => return rows.add(bucket_row(reports.recent(event, last)?)),
                    (_, Some(width), _) => {
                        let mut buckets = reports.active_by_bucket(event, width)?.into_iter();
                        return buckets.try_for_each(|bucket| rows.add(bucket_row(bucket)));
                    }
                    (.., Some(days)) => reports.rolling_active(event, days)?,
                    _ => reports.by(by).active(event)?,
                };
                let mut periods = periods.into_iter();
                periods.try_for_each(|row| rows.add(cells![row.period, row.users, row.complete]))
            },
        )
    }
}
