//! `stickiness` and `streaks`, which both sort users by a number of days.

use std::ops::RangeInclusive;

use anyhow::Result;
use bitshelf_analytics::{Distribution, Reports, Users};

use super::table::TableArgs;
use super::who::Who;
use crate::database::Database;
use crate::output::{self, Format};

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
    /// An event, or a key pattern such as login:stat:%Y%m%d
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
            return table.print(database, &["days", "users"], |reports| {
                let mut rows: Vec<_> = count(&reports, event)?.rows().collect();
                while table.format() == Format::Table && rows.pop_if(|row| row.1 == 0).is_some() {}
                Ok(rows
                    .into_iter()
                    .map(|(days, users)| cells![days, users])
                    .collect())
            });
        }
        let total = |reports: Reports| -> Result<u64> {
            let found = count(&reports, event)?;
            Ok(found
                .rows()
                .filter(|(days, _)| wanted.contains(days))
                .map(|(_, users)| users)
                .sum())
        };
        if table.is_split() {
            return table.print(database, &["users"], |reports| {
                Ok(vec![cells![total(reports)?]])
            });
        }
        output::line(database.read(|view| total(table.scope.reports(view)?))?)
    }
}
