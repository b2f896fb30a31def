//! `keep` and `rollup`.

use anyhow::Result;
use bitshelf_analytics::{BucketWidth, Policy};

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
    /// Drop each day N days after its end
    #[arg(long, value_name = "N")]
    days: Option<u32>,
    /// Stop dropping days
    #[arg(long, conflicts_with = "days")]
    forever: bool,
    /// Keep the users of each week and month whose days are dropped
    #[arg(long)]
    totals: bool,
    /// Stop keeping them, and drop those there are
    #[arg(long, conflicts_with = "totals")]
    no_totals: bool,
    /// Also record events in buckets of this length; a change drops the old buckets
    #[arg(long, value_name = "LENGTH", ignore_case = true)]
    buckets: Option<Buckets>,
    #[command(flatten)]
    format: FormatArg,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Buckets {
    Hour,
    #[value(name = "5min")]
    FiveMinutes,
    None,
}

impl Keep {
    pub fn run(self, database: &Database) -> Result<()> {
        let flags = [
            self.days.is_some(),
            self.forever,
            self.totals,
            self.no_totals,
        ];
        let policy = if flags.contains(&true) || self.buckets.is_some() {
            database.transaction(|tx| {
                let policy = self.change(Policy::of(tx, &self.event)?);
                policy.apply(tx, &self.event)?;
                Ok(policy)
            })?
        } else {
            database.read(|view| Ok(Policy::of(view, &self.event)?))?
        };
        print_whole(self.format.format, policy.table(&self.event))
    }

    fn change(&self, old: Policy) -> Policy {
        Policy {
            keep_days: self.days.or(old.keep_days).filter(|_| !self.forever),
            totals: self.totals || (old.totals && !self.no_totals),
            buckets: self.buckets.map_or(old.buckets, |buckets| match buckets {
                Buckets::Hour => Some(BucketWidth::Hour),
                Buckets::FiveMinutes => Some(BucketWidth::FiveMinutes),
                Buckets::None => None,
            }),
        }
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
