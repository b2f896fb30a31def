//! `funnel`.

use anyhow::Result;
use bitshelf_analytics::StepOrder;

use super::table::TableArgs;
use super::who::Who;
use crate::database::Database;
use crate::output::{Cell, Format};

/// Count the users who did one event after another
///
/// Days cannot order the events within them, so each step is counted twice: allowing it on the
/// same day as the step before, and requiring a later day.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf funnel signup create upgrade --window 14
  bitshelf funnel signup create upgrade --step 2 --list")]
pub struct Funnel {
    /// The steps: events, or key patterns such as login:stat:%Y%m%d
    #[arg(value_name = "EVENT", required = true)]
    steps: Vec<String>,
    /// The days after the first step within which the others must follow
    #[arg(long, value_name = "DAYS", default_value_t = 7)]
    window: u32,
    #[command(flatten)]
    table: TableArgs,
    #[command(flatten)]
    who: Who,
    /// List or store the users who reached this step [default: the last]
    #[arg(long, value_name = "N", requires = "who")]
    step: Option<usize>,
    /// List or store those who took each step on a later day
    #[arg(long, requires = "who")]
    later_day: bool,
}

impl Funnel {
    pub fn run(self, database: &Database) -> Result<()> {
        if self.who.is_asked() {
            let step = self.step.unwrap_or(self.steps.len());
            let order = if self.later_day {
                StepOrder::LaterDay
            } else {
                StepOrder::SameDayOrLater
            };
            return self.who.run(database, &self.table, |reports| {
                reports.funnel_users(&self.steps, self.window, step, order)
            });
        }
        let mut columns = vec!["step", "event", "same_day_or_later", "later_day"];
        let for_people = self.table.format() == Format::Table;
        columns.extend(for_people.then_some("of step 1"));
        self.table.print(database, &columns, |reports| {
            let steps = reports.funnel(&self.steps, self.window)?;
            let share = |users: u64| 100.0 * users as f64 / steps[0].later_day.max(1) as f64;
            let rows = steps.iter().zip(1u32..).map(|(step, number)| {
                let mut row = cells![
                    number,
                    step.event.as_str(),
                    step.same_day_or_later,
                    step.later_day
                ];
                let (low, high) = (share(step.later_day), share(step.same_day_or_later));
                let shares = if low == high {
                    format!("{low:.1}%")
                } else {
                    format!("{low:.1}% to {high:.1}%")
                };
                row.extend(for_people.then(|| Cell::from(shares)));
                row
            });
            Ok(rows.collect())
        })
    }
}
