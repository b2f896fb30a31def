//! `retention`.

use anyhow::Result;
use bitshelf_analytics::jiff::civil::Date;
use bitshelf_analytics::{CohortRule, Report, RetentionOptions};

use super::period::{By, PeriodicArgs};
use super::triangle;
use super::{scope, totals};
use crate::database::Database;
use crate::output::{self, Format};

/// The offsets that fit across a terminal.
const OFFSETS_SHOWN: u32 = 12;

/// Count how many users of each cohort came back
#[derive(clap::Args)]
#[command(
    after_help = "\
Examples:
  bitshelf retention login --by week
  bitshelf retention signup --return purchase --by month --unbounded
  bitshelf retention purchase --by month --sum amount
  bitshelf retention login --by week --period 2025-02-17 --offset 4 --list",
    mut_group("who", |who| who.requires("period"))
)]
pub struct Retention {
    #[arg(help = scope::EVENTS)]
    event: String,
    /// The event that counts as coming back [default: the same]
    #[arg(long = "return", value_name = "EVENT")]
    returning: Option<String>,
    /// Who belongs to a period's cohort
    #[arg(long, ignore_case = true, default_value = "first")]
    cohort: Rule,
    /// The largest offset [default: all; 12 in a table]
    #[arg(long, value_name = "N")]
    periods: Option<u32>,
    /// Count those who came back in a period or any later one
    #[arg(long)]
    unbounded: bool,
    /// Add the cohort's sum of this column in each period, for the event that counts as coming back
    #[arg(long, value_name = "COL", conflicts_with = "who")]
    sum: Option<String>,
    /// The length of a period
    #[arg(long, ignore_case = true, default_value = "day")]
    by: By,
    #[command(flatten)]
    common: PeriodicArgs,
    /// List or store the cohort of the period that holds this day
    #[arg(long, value_name = "DAY", value_parser = scope::day, requires = "who")]
    period: Option<Date>,
    /// List or store only those of it who came back N periods later
    #[arg(long, value_name = "N", requires = "who")]
    offset: Option<u32>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Rule {
    /// Those whose first event ever fell in it
    First,
    /// Everyone with the event in it
    Any,
}

impl Retention {
    pub fn run(self, database: &Database) -> Result<()> {
        let PeriodicArgs { weeks, table, who } = &self.common;
        let event = &self.event;
        let by = weeks.period(self.by);
        let as_triangle = table.format() == Format::Table;
        let options = RetentionOptions {
            returning: self.returning.clone(),
            cohort: match self.cohort {
                Rule::First => CohortRule::First,
                Rule::Any => CohortRule::Any,
            },
            periods: self.periods.or(as_triangle.then_some(OFFSETS_SHOWN)),
            unbounded: self.unbounded,
        };
        let report = Report::Retention {
            event: event.clone(),
            options: options.clone(),
            sum: self.sum,
            pick: self.period.map(|cohort| (cohort, self.offset)),
        };
        let request = table.request(report, by);
        if who.is_asked() || !as_triangle {
            return who.run(database, table, &request);
        }
        let mut gap = "";
        database.read(|view| {
            request.for_each_segment(view, |segment, reports| {
                let retention = triangle::collect(&reports, event, &options)?;
                if let Some(segment) = segment {
                    output::line(format_args!("{gap}{}", output::inert(segment.as_bytes())))?;
                    gap = "\n";
                }
                triangle::print(&retention, by)?;
                totals::print_by_cohort(&retention, by)
            })
        })
    }
}
