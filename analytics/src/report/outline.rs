//! What a report must know of other databases, when its own holds only some of the users.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf::{Glob, KeyKind, Space, View};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::calendar::Day;
use crate::store::rows::EventRows;
use crate::store::{History, keys};

/// The events, days, segments and values of properties that some databases have, without their
/// users. It settles a report's range and rows alike in each. See [`Partial`](crate::Partial).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    events: BTreeMap<String, Event>,
    /// The bitmaps that are not days of events.
    keys: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Event {
    days: BTreeSet<Day>,
    /// The stored values of each property.
    values: BTreeMap<String, BTreeSet<String>>,
}

impl Outline {
    /// The outline of one database.
    pub fn of(view: &View) -> Result<Outline> {
        let mut events: BTreeMap<String, Event> = BTreeMap::new();
        keys::for_each_day(view, |event, day| {
            events.entry(event.into()).or_default().days.insert(day);
        })?;
        for (name, event) in &mut events {
            let history = History::load(view, name)?;
            let rows = EventRows::load(view, &history)?;
            for column in rows.kept.iter().flat_map(|kept| kept.properties.keys()) {
                let values = rows.values(&history, column, usize::MAX)?;
                event.values.insert(column.clone(), values);
            }
        }
        let mut others = BTreeSet::new();
        for entry in view.keys(Space::MAIN, "*") {
            let (key, info) = entry?;
            let is_day = keys::event_and_day(&key).is_some_and(|it| events.contains_key(it.0));
            if !is_day && info.kind == KeyKind::Bitmap {
                others.insert(String::from_utf8_lossy(key.name()).into_owned());
            }
        }
        Ok(Outline {
            events,
            keys: others,
        })
    }

    /// The outline of both together.
    #[must_use]
    pub fn with(mut self, other: Outline) -> Outline {
        self.keys.extend(other.keys);
        for (name, theirs) in other.events {
            let ours = self.events.entry(name).or_default();
            ours.days.extend(theirs.days);
            for (column, values) in theirs.values {
                ours.values.entry(column).or_default().extend(values);
            }
        }
        self
    }

    pub(super) fn events(&self) -> impl Iterator<Item = &String> {
        self.events.keys()
    }

    /// The days of an event, oldest first.
    pub(super) fn days(&self, event: &str) -> impl DoubleEndedIterator<Item = Day> {
        let found = self.events.get(event).into_iter();
        found.flat_map(|event| event.days.iter().copied())
    }

    pub(super) fn values(&self, event: &str, column: &str) -> impl Iterator<Item = &String> {
        let found = self.events.get(event).and_then(|it| it.values.get(column));
        found.into_iter().flatten()
    }

    /// The values of a segment.
    pub(super) fn segments(&self, column: &str) -> impl Iterator<Item = String> {
        let prefix = format!("{column}:");
        self.key_names()
            .filter_map(move |key| key.strip_prefix(&prefix).map(Into::into))
    }

    /// Whether some key has this name, or matches it as a glob.
    pub(super) fn has_key(&self, name: &str) -> bool {
        let glob = Glob::new(name);
        self.key_names()
            .any(|key| key == name || glob.matches(key.as_bytes()))
    }

    fn key_names(&self) -> impl Iterator<Item = String> {
        let days = self
            .events
            .keys()
            .flat_map(|event| self.days(event).map(move |day| format!("{event}:{day}")));
        self.keys.iter().cloned().chain(days)
    }
}
