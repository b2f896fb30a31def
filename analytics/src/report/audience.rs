//! Narrows reports to some users: those of an expression, or of each value of a segment.

use bitshelf::{Expr, Key, Space};

use super::spelling::nearest;
use super::{Reports, check_limit};
use crate::calendar::Span;
use crate::id::NO_VALUE;
use crate::store::keys;
use crate::store::rows::Kept;
use crate::{Error, Result};

pub(super) const MOST_VALUES: usize = 100_000;
/// How many keys are compared with a mistyped name.
const MOST_COMPARED: usize = 100_000;

impl Reports<'_> {
    /// Counts only these users. A second call narrows the first. A missing key holds nobody.
    pub fn only(mut self, users: impl Into<Expr>) -> Self {
        let users = users.into();
        self.audience.only = Some(match self.audience.only {
            Some(before) => users & before,
            None => users,
        });
        self
    }

    /// [`only`](Self::only) for an expression that a person typed: a missing key, or a glob that
    /// matches none, is an error that suggests a similar name. A day on which a known event has no
    /// users is empty, unless it was dropped.
    pub fn only_known(self, users: impl Into<Expr>) -> Result<Self> {
        let users = users.into();
        let is_unknown = |name: &String| self.whole().is_none_or(|whole| !whole.has_key(name));
        let unmatched = self.view.unmatched(&users)?.into_iter().filter(is_unknown);
        let Some(name) = self.first_that_is_no_quiet_day(unmatched)? else {
            return Ok(self.only(users));
        };
        let column = name.rfind(':').map_or("", |colon| &name[..=colon]);
        let mut names = self.key_names(column)?;
        if names.is_empty() {
            names = self.key_names("")?;
        }
        let nearest = nearest(&name, names);
        Err(Error::UnknownKey { name, nearest })
    }

    /// Each value of a segment column, with these reports narrowed to its users. A column may have
    /// up to 100,000 values.
    pub fn split(&self, column: &str) -> Result<Vec<(String, Self)>> {
        let mut values: Vec<_> = match self.whole() {
            Some(whole) => whole
                .segments(column)
                .map(|value| (value.clone(), keys::segment(column, &value)))
                .collect(),
            None => keys::segments(self.view, column)
                .take(MOST_VALUES + 1)
                .collect::<Result<_>>()?,
        };
        values.sort_by(|a, b| a.1.cmp(&b.1));
        check_limit(
            "the number of values to split by",
            values.len(),
            MOST_VALUES,
        )?;
        if values.is_empty() {
            let names = self.key_names("")?.into_iter();
            let columns = names.filter_map(|key| Some(key.split_once(':')?.0.to_owned()));
            let (name, nearest) = (column.to_owned(), nearest(column, columns));
            return Err(Error::UnknownSegment { name, nearest });
        }
        let narrowed = |(value, key): (String, Key)| (value, self.clone().only(key));
        Ok(values.into_iter().map(narrowed).collect())
    }

    /// [`split`](Self::split), with a last value `(none)` if any user of `events` has no value.
    /// Those whose value is spelt `(none)` are then part of it.
    ///
    /// If the events keep `column` as a property, their rows are split by that instead.
    pub fn split_users_of(
        &self,
        events: &[impl AsRef<str>],
        column: &str,
    ) -> Result<Vec<(String, Self)>> {
        let by_property = self.split_by_property(events, column)?;
        if !by_property.is_empty() {
            return Ok(by_property);
        }
        let mut segments = self.split(column)?;
        let with_value = Expr::glob(keys::escaped(column) + ":*");
        let rest = self.clone().except(with_value.clone());
        let mut is_needed = false;
        for events in events {
            is_needed |= rest.has_anyone(events.as_ref())?;
        }
        // Another part may have such users.
        if is_needed || self.whole().is_some() {
            let spelt = segments.iter().position(|(value, _)| value == NO_VALUE);
            let rest = spelt.map_or(rest, |index| {
                segments.remove(index);
                let spelt = keys::segment(column, NO_VALUE);
                self.clone().except(with_value - spelt)
            });
            segments.push((NO_VALUE.into(), rest));
        }
        Ok(segments)
    }

    /// Whether these reports, which are those of `segment` in one part, would have a place in
    /// [`split_users_of`](Self::split_users_of) if there were no other parts.
    pub(crate) fn is_shown(&self, segment: Option<&str>, events: &str) -> Result<bool> {
        if segment != Some(NO_VALUE) || self.property.is_some() {
            return Ok(true);
        }
        self.has_anyone(events)
    }

    /// Whether any of the audience did these events. Guests are in no segment, and so in `(none)`.
    fn has_anyone(&self, events: &str) -> Result<bool> {
        let events = self.select(events)?;
        for history in events.histories().filter(|_| self.audience.only.is_none()) {
            if Kept::load(self.view, &history.event)?.is_some_and(|kept| kept.has_guests) {
                return Ok(true);
            }
        }
        Ok(self.count_in(&events, Span::SUPPORTED)? > 0)
    }

    /// Of some missing keys, the first that is not a day on which a known event had no users.
    fn first_that_is_no_quiet_day(
        &self,
        missing: impl Iterator<Item = String>,
    ) -> Result<Option<String>> {
        for name in missing {
            let key = Key::from(name.as_str());
            let Some((event, day)) = keys::event_and_day(&key) else {
                return Ok(Some(name));
            };
            let events = match self.select(event) {
                Err(Error::UnknownEvent { .. }) => return Ok(Some(name)),
                events => events?,
            };
            for history in events.histories() {
                history.days_in(Span::day(day))?;
            }
        }
        Ok(None)
    }

    fn except(mut self, users: Expr) -> Self {
        self.audience.except = Some(match self.audience.except {
            Some(before) => users | before,
            None => users,
        });
        self
    }

    /// Some of the keys that start with `prefix`, leaving out the days of events.
    fn key_names(&self, prefix: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let found = self.view.keys(Space::MAIN, keys::escaped(prefix) + "*");
        for entry in found.take(MOST_COMPARED) {
            let (key, _) = entry?;
            if !prefix.is_empty() || keys::event_and_day(&key).is_none() {
                names.push(key.to_string());
            }
        }
        Ok(names)
    }
}
