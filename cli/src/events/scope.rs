//! The flags that choose a report's days and users.

use anyhow::Result;
use bitshelf_analytics::jiff::civil::Date;
use bitshelf_analytics::{self as analytics, Length, Reports, Shards};

/// The help of every argument that names events.
pub const EVENTS: &str = "An event; some of its rows, as 'buy[country=DE]'; several, as 'a|b', 'checkout_*' or '*'; or a key pattern such as login:stat:%Y%m%d";

/// Which days and which users.
#[derive(Clone, clap::Args)]
pub struct Scope {
    /// The first day [default: the first with data]
    #[arg(long, value_name = "DAY", value_parser = day)]
    from: Option<Date>,
    /// The last day, included [default: the last with data, up to today]
    #[arg(long, value_name = "DAY", value_parser = day)]
    to: Option<Date>,
    /// A range that ends with today or --to, such as 30d, 8w or 6mo; in `active` also 1h or 15m
    #[arg(long, value_name = "LENGTH", conflicts_with = "from")]
    last: Option<Length>,
    /// Count only the users in this key or expression, such as 'plan:pro - staff' or 'times(purchase) >= 3'
    #[arg(long = "where", value_name = "EXPR", value_parser = filter)]
    filter: Option<String>,
    /// How offsets were split over the keys of a pattern with {shard}: mod:N or range:N
    #[arg(long, value_name = "RULE")]
    shards: Option<Shards>,
    /// The hash in which the application maps each user's id to their offset
    #[arg(long, value_name = "HASH")]
    id_map: Option<String>,
}

pub fn day(text: &str) -> analytics::Result<Date> {
    analytics::Scope::day(text)
}

fn filter(text: &str) -> Result<String> {
    Reports::check_syntax(text)?;
    Ok(text.to_owned())
}

impl From<Scope> for analytics::Scope {
    fn from(flags: Scope) -> Self {
        Self {
            from: flags.from,
            to: flags.to,
            last: flags.last,
            filter: flags.filter,
            shards: flags.shards,
            id_map: flags.id_map,
        }
    }
}
