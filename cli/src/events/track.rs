//! `track`, and the flags that a database's first write fixes.

use anyhow::Result;
use bitshelf_analytics::{IdMode, Setup, Time};

use crate::database::Database;

#[derive(clap::Args)]
pub struct SetupArgs {
    /// The zone in which days are counted, fixed by the first write [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    tz: Option<String>,
    /// How ids become offsets, fixed by the first write [default: mapped]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    ids: Option<Ids>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Ids {
    /// Any text is an id, and gets a dense offset
    Mapped,
    /// Ids are integers, and are the offsets
    Direct,
}

impl From<SetupArgs> for Setup {
    fn from(args: SetupArgs) -> Setup {
        let ids = args.ids.map(|ids| match ids {
            Ids::Mapped => IdMode::Mapped,
            Ids::Direct => IdMode::Direct,
        });
        Setup { zone: args.tz, ids }
    }
}

/// Record that a user did an event
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf track login ada@example.com
  bitshelf track login 42 --at 2025-02-17T09:30+01:00")]
pub struct Track {
    /// The event's name
    event: String,
    /// The user's own id
    #[arg(allow_negative_numbers = true)]
    user: String,
    /// When, in any form that `import` reads [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Time>,
    #[command(flatten)]
    setup: SetupArgs,
}

impl Track {
    pub fn run(self, database: &Database) -> Result<()> {
        database.transaction(|tx| {
            Setup::from(self.setup).apply(tx)?;
            bitshelf_analytics::track(tx, &self.event, &self.user, self.at.unwrap_or(Time::Now))?;
            Ok(())
        })
    }
}
