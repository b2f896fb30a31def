//! The events that a selector names, as the users of each day.

use std::collections::BTreeMap;
use std::fmt::Display;

use bitshelf::Expr;

use crate::calendar::{Day, Span};
use crate::store::rows::Filter;
use crate::store::{History, keys};
use crate::{Error, Result};

/// A history's shard, its event, and the filter that it is narrowed to.
pub(super) type Place = (Option<String>, String, Option<Filter>);

/// What one selector resolves to.
pub(super) struct Selection {
    pub text: String,
    /// The events of each shard. Keys that are not sharded are all under `None`.
    shards: BTreeMap<Option<String>, Events>,
}

/// Events whose offsets stand for the same users, read as one.
#[derive(Default)]
pub(super) struct Events(pub Vec<History>);

static NO_EVENTS: Events = Events(Vec::new());

impl Selection {
    pub fn new(text: &str, found: BTreeMap<Place, History>) -> Result<Self> {
        let mut shards: BTreeMap<Option<String>, Events> = BTreeMap::new();
        for ((shard, ..), history) in found {
            let with_ids = |wanted| {
                history
                    .days_with_users()
                    .find(|d| d.info.is_mapped() == wanted)
            };
            if let (Some(mapped), Some(raw)) = (with_ids(true), with_ids(false)) {
                return Err(mixed(&mapped.key, &raw.key));
            }
            shards.entry(shard).or_default().0.push(history);
        }
        let text = text.to_owned();
        Ok(Selection { text, shards })
    }

    pub fn histories(&self) -> impl Iterator<Item = &History> + Clone {
        self.shards.values().flat_map(|events| &events.0)
    }

    pub fn shards(&self) -> impl Iterator<Item = &Option<String>> {
        self.shards.keys()
    }

    pub fn in_shard(&self, shard: &Option<String>) -> &Events {
        self.shards.get(shard).unwrap_or(&NO_EVENTS)
    }

    pub fn is_mapped(&self) -> bool {
        self.histories().any(History::is_mapped)
    }
}

/// Refuses events in which the same offset stands for different users.
pub(super) fn check_compatible(selections: &[&Selection]) -> Result<()> {
    let histories = selections.iter().flat_map(|events| events.histories());
    let with_data = histories.filter(|history| history.span().is_some());
    let with_ids = |wanted| with_data.clone().find(|event| event.is_mapped() == wanted);
    if let (Some(mapped), Some(raw)) = (with_ids(true), with_ids(false)) {
        return Err(mixed(&mapped.event, &raw.event));
    }
    let shards = || selections.iter().flat_map(|events| events.shards());
    if shards().any(Option::is_some) && shards().any(Option::is_none) {
        let problem = "one report cannot count both keys that are sharded and keys that are not";
        return Err(Error::Mismatch(problem.into()));
    }
    Ok(())
}

fn mixed(mapped: &impl Display, raw: &impl Display) -> Error {
    Error::Mismatch(format!(
        "{mapped} holds mapped ids and {raw} raw offsets, so one report cannot count both"
    ))
}

impl Events {
    /// Everyone who did any of them in `span`.
    pub fn users(&self, span: Span) -> Result<Expr> {
        let mut cover = Vec::new();
        for history in &self.0 {
            cover.extend(history.cover(span)?);
        }
        Ok(keys::union(cover))
    }

    /// Those whose first event ever fell in `span`.
    pub fn first_timers(&self, span: Span) -> Result<Expr> {
        Ok(self.users(span)? - self.users(Span::before(span.first))?)
    }

    /// The days of `span` that have users, oldest first, or an error if some were dropped.
    pub fn days_in(&self, span: Span) -> Result<Vec<(Day, Expr)>> {
        let mut days: BTreeMap<Day, Vec<Expr>> = BTreeMap::new();
        for history in &self.0 {
            for (day, users) in history.users_by_day(span)? {
                days.entry(day).or_default().push(users);
            }
        }
        let union = |(day, of_day)| (day, keys::union(of_day));
        Ok(days.into_iter().map(union).collect())
    }
}
