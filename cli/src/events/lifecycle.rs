//! `lifecycle`.

use anyhow::Result;
use bitshelf_analytics::jiff::civil::Date;
use bitshelf_analytics::{Report, Stage};

use super::period::{By, PeriodicArgs};
use super::scope;
use crate::database::Database;

/// Count new, returning, resurrected and dormant users in each period
#[derive(clap::Args)]
#[command(
    after_help = "\
Examples:
  bitshelf lifecycle login --by week
  bitshelf lifecycle login --by week --period 2025-02-17 --stage dormant --store win-back",
    mut_group("who", |who| who.requires_all(["period", "stage"]))
)]
pub struct Lifecycle {
    #[arg(help = scope::EVENTS)]
    event: String,
    /// The length of a period
    #[arg(long, ignore_case = true, default_value = "day")]
    by: By,
    #[command(flatten)]
    common: PeriodicArgs,
    /// List or store users of the period that holds this day
    #[arg(long, value_name = "DAY", value_parser = scope::day, requires = "who")]
    period: Option<Date>,
    /// List or store the users at this stage
    #[arg(long, ignore_case = true, requires = "who")]
    stage: Option<StageName>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StageName {
    New,
    Returning,
    Resurrected,
    Dormant,
}

impl Lifecycle {
    pub fn run(self, database: &Database) -> Result<()> {
        let PeriodicArgs { weeks, table, who } = &self.common;
        let stage = self.stage.map(|stage| match stage {
            StageName::New => Stage::New,
            StageName::Returning => Stage::Returning,
            StageName::Resurrected => Stage::Resurrected,
            StageName::Dormant => Stage::Dormant,
        });
        let report = Report::Lifecycle {
            event: self.event,
            pick: self.period.zip(stage),
        };
        who.run(
            database,
            table,
            &table.request(report, weeks.period(self.by)),
        )
    }
}
