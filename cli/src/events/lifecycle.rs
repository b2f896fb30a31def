//! `lifecycle`.

use anyhow::Result;
use bitshelf_analytics::Stage;
use bitshelf_analytics::jiff::civil::Date;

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
        let by = weeks.period(self.by);
        if let (Some(period), Some(stage)) = (self.period, self.stage) {
            let stage = match stage {
                StageName::New => Stage::New,
                StageName::Returning => Stage::Returning,
                StageName::Resurrected => Stage::Resurrected,
                StageName::Dormant => Stage::Dormant,
            };
            return who.run(database, table, |reports| {
                reports.by(by).lifecycle_users(&self.event, period, stage)
            });
        }
        let columns = [
            "period",
            "new",
            "returning",
            "resurrected",
            "dormant",
            "complete",
        ];
        table.print(database, &[&self.event], &columns, |reports, rows| {
            for row in reports.by(by).lifecycle(&self.event)? {
                rows.add(cells![
                    row.period,
                    row.new,
                    row.returning,
                    row.resurrected,
                    row.dormant,
                    row.complete
                ])?;
            }
            Ok(())
        })
    }
}
