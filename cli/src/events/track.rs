//! `track`, and the flags that a database's first write fixes.

use std::str::FromStr;

use anyhow::{Context, Result};
use bitshelf_analytics::{Decimal, Event, IdMode, Setup, Time, User};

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
  bitshelf track login 42 --at 2025-02-17T09:30+01:00
  bitshelf track purchase ada --count --property country=DE --sum amount=19.90")]
pub struct Track {
    /// The event's name
    event: String,
    /// The user's own id
    #[arg(allow_negative_numbers = true)]
    user: String,
    /// When, in any form that `import` reads [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Time>,
    /// The event's value in a property, for filters such as 'purchase[country=DE]'
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair::<String>)]
    property: Vec<(String, String)>,
    /// Keep these properties, as country+platform, even where this event has no value in them
    #[arg(long, value_name = "NAME+NAME")]
    together: Vec<String>,
    /// Count how often each user does this event, from now on
    #[arg(long)]
    count: bool,
    /// An amount to add to the user's sum of that name
    #[arg(long, value_name = "NAME=AMOUNT", value_parser = pair::<Decimal>)]
    sum: Vec<(String, Decimal)>,
    #[command(flatten)]
    setup: SetupArgs,
}

fn pair<T: FromStr<Err: Into<anyhow::Error>>>(text: &str) -> Result<(String, T)> {
    let (name, value) = text
        .split_once('=')
        .context("expected a name, `=` and a value")?;
    Ok((name.to_owned(), value.parse().map_err(Into::into)?))
}

impl Track {
    pub fn run(self, database: &Database) -> Result<()> {
        let mut event = User::id(self.user)
            .did(self.event)
            .at(self.at.unwrap_or(Time::Now));
        for (name, value) in self.property {
            event = event.property(name, value);
        }
        event = self.together.into_iter().fold(event, Event::together);
        for (name, amount) in self.sum {
            event = event.amount(name, amount);
        }
        if self.count {
            event = event.counted();
        }
        database.transaction(|tx| {
            Setup::from(self.setup).apply(tx)?;
            bitshelf_analytics::track_all(tx, &[event])?;
            Ok(())
        })
    }
}
