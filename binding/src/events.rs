//! The options of `track` and of `keep`.

use bitshelf::Transaction;
use bitshelf_analytics::{BucketWidth, Decimal, Event, Policy, Result, Time, User};

use crate::Keywords;

const BUCKETS: [(&str, BucketWidth); 2] = [
    ("hour", BucketWidth::Hour),
    ("5min", BucketWidth::FiveMinutes),
];

/// All that there is to say of an event besides its name and its user.
pub struct Details {
    at: Time,
    properties: Vec<(String, String)>,
    together: Vec<String>,
    amounts: Vec<(String, Decimal)>,
    is_counted: bool,
}

impl Details {
    /// Takes `at`, `property`, `together`, `count` and `sum`.
    pub fn new(keywords: &mut Keywords) -> Result<Details> {
        Ok(Details {
            at: keywords.one("at")?.unwrap_or(Time::Now),
            properties: keywords.pairs("property")?,
            together: keywords.many("together")?,
            is_counted: keywords.flag("count")?,
            amounts: keywords.pairs("sum")?,
        })
    }

    /// The event of `user` doing `name` with these details.
    pub fn event<'a>(&'a self, name: &'a str, user: &'a [u8]) -> Event<'a> {
        let mut event = User::id(user).did(name).at(self.at);
        for (name, value) in &self.properties {
            event = event.property(name, value);
        }
        for (name, amount) in &self.amounts {
            event = event.amount(name, *amount);
        }
        event = self.together.iter().fold(event, Event::together);
        match self.is_counted {
            true => event.counted(),
            false => event,
        }
    }
}

/// Takes `days`, `forever`, `totals` and `buckets`, and gives what changes an event's policy by them.
pub fn keep(
    keywords: &mut Keywords,
) -> Result<impl FnOnce(&mut Transaction, &str) -> Result<Policy> + use<>> {
    let (days, forever) = (keywords.one("days")?, keywords.flag("forever")?);
    let totals = keywords.yes_or_no("totals")?;
    let widths = BUCKETS.map(|(name, width)| (name, Some(width)));
    let buckets = keywords.choice("buckets", &[&widths[..], &[("none", None)]].concat())?;
    Ok(move |tx: &mut Transaction, event: &str| {
        let old = Policy::of(tx, event)?;
        let new = Policy {
            keep_days: days.or(old.keep_days).filter(|_| !forever),
            totals: totals.unwrap_or(old.totals),
            buckets: buckets.unwrap_or(old.buckets),
        };
        new.apply(tx, event).map(|()| new)
    })
}
