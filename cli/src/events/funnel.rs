//! `funnel`.

use anyhow::Result;
use bitshelf_analytics::{Entry, FunnelStep, StepOrder};

use super::scope;
use super::table::TableArgs;
use super::who::Who;
use crate::database::Database;
use crate::output::{Cell, Format};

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
    pub fn entry(&self) -> Entry {
        match self.entry {
            EntryName::First => Entry::First,
            EntryName::Any => Entry::Any,
        }
    }
}

impl Funnel {
    pub fn run(self, database: &Database) -> Result<()> {
        let (steps, window, entry) = (&self.steps, self.attempts.window, self.attempts.entry());
        let step = self.step.unwrap_or(steps.len());
        let order = match self.later_day {
            true => StepOrder::LaterDay,
            false => StepOrder::SameDayOrLater,
        };
        if self.who.is_asked() {
            return self
                .who
                .run(database, &self.table, |reports| match self.dropped {
                    true => reports
                        .entry(entry)
                        .funnel_dropouts(steps, window, self.step, order),
                    false => reports
                        .entry(entry)
                        .funnel_users(steps, window, step, order),
                });
        }
        if self.days_to_convert {
            return self.table.print(
                database,
                &steps[..1],
                &["days", "users"],
                |reports, rows| {
                    let counts = reports
                        .entry(entry)
                        .days_to_convert(steps, window, step, order)?;
                    let mut counts = counts.into_iter().enumerate();
                    counts.try_for_each(|(days, users)| rows.add(cells![days, users]))
                },
            );
        }
        let mut columns = vec!["step", "event", "same_day_or_later", "later_day", "open"];
        let for_people = self.table.format() == Format::Table;
        columns.extend(for_people.then_some("of step 1"));
        self.table
            .print(database, &steps[..1], &columns, |reports, rows| {
                let steps = reports.entry(entry).funnel(steps, window)?;
                for (step, number) in steps.iter().zip(1u32..) {
                    let name = step.event.as_str();
                    let mut row = cells![
                        number,
                        name,
                        step.same_day_or_later,
                        step.later_day,
                        step.open
                    ];
                    row.extend(for_people.then(|| share(step, steps[0].later_day)));
                    rows.add(row)?;
                }
                Ok(())
            })
    }
}

fn share(step: &FunnelStep, entered: u64) -> Cell {
    let [low, high] = [step.later_day, step.same_day_or_later]
        .map(|users| format!("{:.1}%", 100.0 * users as f64 / entered.max(1) as f64));
    Cell::from(if low == high {
        low
    } else {
        format!("{low} to {high}")
    })
}
