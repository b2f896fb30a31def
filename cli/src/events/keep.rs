//! `keep` and `rollup`.

use anyhow::Result;
use bitshelf_analytics::options::Options;
use bitshelf_analytics::{Policy, PolicyChange};

use super::flags::{Declared, Flags};
use super::table::print_whole;
use crate::database::Database;
use crate::output::FormatArg;

/// Show or change how long an event's days are kept, and whether it has shorter buckets
///
/// What is not named stays as it is. Days past their time are dropped at once.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf keep login --days 90 --totals
  bitshelf keep login --buckets 5min")]
pub struct Keep {
    /// The event, which need not have data yet
    event: String,
    #[command(flatten)]
    change: Flags<Keep>,
    #[command(flatten)]
    format: FormatArg,
}

impl Declared for Keep {
    type Value = PolicyChange;
    const OPTIONS: Options<Self::Value> = PolicyChange::OPTIONS;
}

impl Keep {
    pub fn run(self, database: &Database) -> Result<()> {
        let policy = match self.change.0 == PolicyChange::default() {
            true => database.read(|view| Ok(Policy::of(view, &self.event)?))?,
            false => database.transaction(|tx| Ok(self.change.0.apply(tx, &self.event)?))?,
        };
        print_whole(self.format.format, policy.table(&self.event))
    }
}

/// Refresh roll-ups and apply keep policies now
///
/// `import` and `track` do this for themselves. It speeds up reports on day keys that were written
/// in other ways; their answers are exact with or without it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bitshelf rollup 'login:stat:%Y%m%d'")]
pub struct Rollup {
    /// Events or key patterns [default: every event]
    #[arg(value_name = "EVENT")]
    events: Vec<String>,
}

impl Rollup {
    pub fn run(self, database: &Database) -> Result<()> {
        database.read(|view| {
            let reports = bitshelf_analytics::Reports::new(view)?;
            let mut events = self.events.iter();
            events.try_for_each(|event| Ok(reports.event_names(event).map(drop)?))
        })?;
        database.write(|db| match &self.events[..] {
            [] => Ok(bitshelf_analytics::upkeep(db)?),
            events => events
                .iter()
                .try_for_each(|event| Ok(bitshelf_analytics::roll_up(db, event)?)),
        })
    }
}
