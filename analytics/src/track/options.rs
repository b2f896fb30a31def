//! The options of `track` and of `keep`. Their flags and keywords derive from this file.

use bitshelf::Transaction;

use super::{Event, User};
use crate::options::{Choice, Given, Options, flag, switch};
use crate::{BucketWidth, Decimal, Policy, Result, Time};

/// All that a caller says of a tracked event besides its name and its user.
#[derive(Clone, Debug)]
pub struct EventDetails {
    at: Time,
    properties: Vec<(String, String)>,
    together: Vec<String>,
    is_counted: bool,
    amounts: Vec<(String, Decimal)>,
}

impl EventDetails {
    /// Its options by name.
    pub const OPTIONS: Options<EventDetails> = Options::new("track", EventDetails::read);

    /// The event of `user` doing `name` with these details.
    pub fn event<'a>(&'a self, name: &'a str, user: &'a [u8]) -> Event<'a> {
        let mut event = User::id(user).did(name).at(self.at);
        for (name, value) in &self.properties {
            event = event.property(name, value);
        }
        for (name, amount) in &self.amounts {
            event = event.amount(name, *amount);
        }
        event.counted = self.is_counted;
        self.together.iter().fold(event, Event::together)
    }

    fn read(given: &mut Given) -> Result<EventDetails> {
        let at = "When, in any form that `import` reads. By default now.";
        let property =
            "The event's value in a property, for filters such as 'purchase[country=DE]'.";
        let together = "Keep these properties, as country+platform, even where this event has no value in them.";
        let count = "Keep this event's rows from now on, for counts and exact funnels.";
        let sum = "An amount to add to the user's sum of that name.";
        Ok(EventDetails {
            at: given.one(flag("at", "TIME").help(at))?.unwrap_or(Time::Now),
            properties: given.pairs(flag("property", "NAME=VALUE").help(property))?,
            together: given.many(flag("together", "NAME+NAME").help(together))?,
            is_counted: given.is_on(switch("count").help(count))?,
            amounts: given.pairs(flag("sum", "NAME=AMOUNT").help(sum))?,
        })
    }
}

/// What a caller changes of a [`Policy`]. What they do not name stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PolicyChange {
    days: Option<u32>,
    forever: bool,
    totals: Option<bool>,
    buckets: Option<Option<BucketWidth>>,
}

impl PolicyChange {
    /// Its options by name.
    pub const OPTIONS: Options<PolicyChange> = Options::new("keep", PolicyChange::read);

    /// Changes the policy of an event, and returns the new one.
    pub fn apply(self, tx: &mut Transaction, event: &str) -> Result<Policy> {
        let old = Policy::of(tx, event)?;
        let new = Policy {
            keep_days: self.days.or(old.keep_days).filter(|_| !self.forever),
            totals: self.totals.unwrap_or(old.totals),
            buckets: self.buckets.unwrap_or(old.buckets),
        };
        new.apply(tx, event).map(|()| new)
    }

    fn read(given: &mut Given) -> Result<PolicyChange> {
        let totals = "Keep the users of each week and month whose days are dropped. Turning it off \
                      drops those there are.";
        let buckets =
            "Also record events in buckets of this length. A change drops the old buckets.";
        let change = PolicyChange {
            days: given.one(flag("days", "N").help("Drop each day N days after its end."))?,
            forever: given.is_on(switch("forever").help("Stop dropping days."))?,
            totals: given.one(switch("totals").help(totals))?,
            buckets: given.one(flag("buckets", "LENGTH").help(buckets))?,
        };
        given.excludes("forever", &["days"]).map(|()| change)
    }
}

impl Choice for Option<BucketWidth> {
    const WORDS: &[(&str, Self)] = &[
        ("hour", Some(BucketWidth::Hour)),
        ("5min", Some(BucketWidth::FiveMinutes)),
        ("none", None),
    ];
}
