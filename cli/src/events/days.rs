//! `stickiness` and `streaks`, which both sort users by a number of days.

use anyhow::Result;
use bitshelf_analytics::{DaysOptions, Period, Report};

use super::scope;
use super::table::{TableArgs, integer};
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
        self.args.run(database, Report::Stickiness)
    }
}

impl Streaks {
    pub fn run(self, database: &Database) -> Result<()> {
        self.args.run(database, Report::Streaks)
    }
}

impl Args {
    fn run(self, database: &Database, report: fn(DaysOptions) -> Report) -> Result<()> {
        let options = DaysOptions {
            event: self.event,
            min: self.min,
            days: self.days,
        };
        let (is_one_number, table) = (options.is_one_number(), &self.table);
        let request = table.request(report(options), Period::Day);
        if is_one_number && request.split.is_none() && !self.who.is_asked() {
            let found = database.read(|view| Ok(request.table(view)?))?;
            return output::line(integer(&request, &found.rows[0], 0));
        }
        if is_one_number || self.who.is_asked() || table.format() != Format::Table {
            return self.who.run(database, table, &request);
        }
        // People are spared the rows of zeros at the end of each segment.
        let mut waiting = Vec::new();
        table.print_adapted(database, &request, None, |row, print| {
            let [days, users] = [0, 1].map(|column| integer(&request, &row, column));
            if days == 1 {
                waiting.clear();
            }
            waiting.push(row);
            match users {
                0 => Ok(()),
                _ => waiting.drain(..).try_for_each(print),
            }
        })
    }
}
