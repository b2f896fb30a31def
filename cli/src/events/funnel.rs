//! `funnel`.

use anyhow::Result;
use bitshelf_analytics::{Entry, FunnelOptions, Period, Report, StepOrder};

use super::scope;
use super::table::{TableArgs, integer};
use super::who::Who;
use crate::database::Database;
use crate::output::Format;

/// Count the users who did one event after another
///
/// Days cannot order the events within them, so each step is counted twice: allowing it on the
/// same day as the step before, and requiring a later day. `open` counts those who reached the
/// step before and still have time.
#[derive(clap::Args)]
#[command(
    after_help = "\
Examples:
  bitshelf funnel signup create upgrade --window 14
  bitshelf funnel view purchase --entry any --days-to-convert
  bitshelf funnel signup create upgrade --step 2 --dropped --list",
    group(clap::ArgGroup::new("one_step").args(["list", "store", "days_to_convert"]))
)]
pub struct Funnel {
    #[arg(value_name = "EVENT", required = true, help = scope::EVENTS)]
    steps: Vec<String>,
    #[command(flatten)]
    attempts: Attempts,
    #[command(flatten)]
    table: TableArgs,
    #[command(flatten)]
    who: Who,
    /// Count users by the days that they needed to reach the step
    #[arg(long)]
    days_to_convert: bool,
    /// The step to list, store or time [default: the last]
    #[arg(long, value_name = "N", requires = "one_step")]
    step: Option<usize>,
    /// List, store or time those who took each step on a later day
    #[arg(long, requires = "one_step")]
    later_day: bool,
    /// List or store those who stopped and have no time left: just before --step, or anywhere
    #[arg(long, requires = "who")]
    dropped: bool,
}

/// When users enter a funnel, and how long they have.
#[derive(clap::Args)]
pub struct Attempts {
    /// The days after a funnel's first step within which the others must follow
    #[arg(long, value_name = "DAYS", default_value_t = 7)]
    pub window: u32,
    /// The days of the first step on which users enter
    #[arg(long, ignore_case = true, default_value = "first")]
    entry: EntryName,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum EntryName {
    /// Their first in the range
    First,
    /// Each of them; a user's best attempt counts
    Any,
}

impl Attempts {
    pub fn funnel(&self, steps: Vec<String>) -> FunnelOptions {
        FunnelOptions {
            steps,
            window: self.window,
            entry: self.entry(),
        }
    }

    pub fn entry(&self) -> Entry {
        match self.entry {
            EntryName::First => Entry::First,
            EntryName::Any => Entry::Any,
        }
    }
}

impl Funnel {
    pub fn run(self, database: &Database) -> Result<()> {
        let report = Report::Funnel {
            funnel: self.attempts.funnel(self.steps),
            days_to_convert: self.days_to_convert,
            step: self.step,
            order: match self.later_day {
                true => StepOrder::LaterDay,
                false => StepOrder::SameDayOrLater,
            },
            dropped: self.dropped,
        };
        let (request, table) = (self.table.request(report, Period::Day), &self.table);
        if self.who.is_asked() || self.days_to_convert || table.format() != Format::Table {
            return self.who.run(database, table, &request);
        }
        let mut entered = 0;
        table.print_adapted(database, &request, Some("of step 1"), |mut row, print| {
            let [step, same_day, later_day] = [0, 2, 3].map(|at| integer(&request, &row, at));
            if step == 1 {
                entered = later_day;
            }
            row.push(share([later_day, same_day], entered).into());
            print(row)
        })
    }
}

fn share(bounds: [u64; 2], entered: u64) -> String {
    let [low, high] =
        bounds.map(|users| format!("{:.1}%", 100.0 * users as f64 / entered.max(1) as f64));
    match low == high {
        true => low,
        false => format!("{low} to {high}"),
    }
}
