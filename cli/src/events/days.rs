//! `stickiness` and `streaks`, which both sort users by a number of days.

use std::ops::RangeInclusive;

use anyhow::Result;
use bitshelf_analytics::{Distribution, Reports, Users};

use super::scope;
use super::table::TableArgs;
use super::who::Who;
use crate::database::Database;
use crate::output::{self, Cell, Format};

/// Count users by the number of days on which they were active
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf stickiness login --from 2025-02-01 --to 2025-02-28
  bitshelf stickiness login --min 20 --store regulars")]
pub struct Stickiness {
    #[command(flatten)]
    args: Args,
}

/// Count users by their longest run of consecutive days
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf streaks login
  bitshelf streaks login --min 7 --list")]
pub struct Streaks {
    #[command(flatten)]
    args: Args,
}

#[derive(clap::Args)]
struct Args {
    #[arg(help = scope::EVENTS)]
    event: String,
    /// Only the users with N days or more, as one number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    min: Option<u32>,
    /// Only the users with exactly N days, as one number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), conflicts_with = "min")]
    days: Option<u32>,
    #[command(flatten)]
    table: TableArgs,
    #[command(flatten)]
    who: Who,
}

impl Stickiness {
    pub fn run(self, database: &Database) -> Result<()> {
        self.args.run(
            database,
            |reports, event| reports.stickiness(event),
            |reports, event, days| reports.stickiness_users(event, days),
        )
    }
}

impl Streaks {
    pub fn run(self, database: &Database) -> Result<()> {
        self.args.run(
            database,
            |reports, event| reports.streaks(event),
            |reports, event, days| reports.streak_users(event, days),
        )
    }
}

impl Args {
    fn run(
        self,
        database: &Database,
        count: fn(&Reports, &str) -> bitshelf_analytics::Result<Distribution>,
        users: fn(&Reports, &str, RangeInclusive<u32>) -> bitshelf_analytics::Result<Users>,
    ) -> Result<()> {
        let Args { event, table, .. } = &self;
        let wanted = self.days.or(self.min).unwrap_or(1)..=self.days.unwrap_or(u32::MAX);
        if self.who.is_asked() {
            let find = |reports: Reports| users(&reports, event, wanted.clone());
            return self.who.run(database, table, find);
        }
        if self.days.is_none() && self.min.is_none() {
            return table.print(database, &[event], &["days", "users"], |reports, rows| {
                let found = count(&reports, event)?;
                let capped = found.is_capped().then_some(true);
                if found.is_capped() {
                    rows.add_column("capped");
                }
                let mut counts: Vec<_> = found.rows().collect();
                while table.format() == Format::Table && counts.pop_if(|row| row.1 == 0).is_some() {
                }
                for (days, users) in counts {
                    let mut row = cells![days, users];
                    row.extend(capped.map(Cell::from));
                    rows.add(row)?;
                }
                Ok(())
            });
        }
        let total = |reports: Reports| -> Result<u64> {
            let found = count(&reports, event)?;
            let rows = found.rows().filter(|(days, _)| wanted.contains(days));
            match rows.map(|(_, users)| users).sum() {
                // This refuses a number of days that is longer than what was kept.
                0 if found.is_capped() => Ok(users(&reports, event, wanted.clone()).map(|_| 0)?),
                total => Ok(total),
            }
        };
        if table.is_split() {
            return table.print(database, &[event], &["users"], |reports, rows| {
                rows.add(cells![total(reports)?])
            });
        }
        output::line(database.read(|view| total(table.scope.reports(view)?))?)
    }
}
