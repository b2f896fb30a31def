//! `track`, and the flags that a database's first write fixes.

use anyhow::Result;
use bitshelf_analytics::options::Options;
use bitshelf_analytics::{EventDetails, Setup};

use super::flags::{Declared, Flags};
use crate::database::Database;

pub type SetupArgs = Flags<Setup>;

impl Declared for Setup {
    type Value = Setup;
    const OPTIONS: Options<Self::Value> = Setup::OPTIONS;
}

impl Declared for Track {
    type Value = EventDetails;
    const OPTIONS: Options<Self::Value> = EventDetails::OPTIONS;
}

/// Record that a user did an event
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  bitshelf track login ada@example.com
  bitshelf track login 42 --at 2025-02-17T09:30+01:00
  bitshelf track purchase ada --count --property country=DE --sum amount=19.90")]
pub struct Track {
    /// The event's name
    event: String,
    /// The user's own id
    #[arg(allow_negative_numbers = true)]
    user: String,
    #[command(flatten)]
    details: Flags<Track>,
    #[command(flatten)]
    setup: SetupArgs,
}

impl Track {
    pub fn run(self, database: &Database) -> Result<()> {
        let event = self.details.0.event(&self.event, self.user.as_bytes());
        database.transaction(|tx| {
            self.setup.0.apply(tx)?;
            bitshelf_analytics::track_all(tx, &[event])?;
            Ok(())
        })
    }
}
