//! Which events a report reads: from the text that names them to their histories.

use std::collections::BTreeMap;
use std::sync::Arc;

use bitshelf::Glob;

use super::Reports;
use super::properties::Filter;
use super::selection::{Place, Selection};
use super::spelling::nearest;
use crate::store::{History, keys};
use crate::{Error, Result};

/// The most day keys that one selector may name.
const MOST_KEYS: usize = 400_000;

/// One of the alternatives in `login|checkout_*|purchase[country=DE,AT]`.
#[derive(Debug, PartialEq)]
struct Term<'a> {
    /// An event, a glob over events, or a key pattern.
    name: &'a str,
    /// Each property that rows must have, with the values that it may take.
    filters: Vec<Filter<'a>>,
}

impl<'a> Term<'a> {
    /// Brackets without `=` in them are part of the name, as in the glob `step[1-3]`.
    fn parse(mut name: &'a str) -> Term<'a> {
        let mut filters = Vec::new();
        while let Some((before, inside)) = name.strip_suffix(']').and_then(|s| s.rsplit_once('['))
            && let Some((column, values)) = inside.split_once('=')
        {
            filters.insert(
                0,
                (column.trim(), values.split(',').map(str::trim).collect()),
            );
            name = before;
        }
        Term { name, filters }
    }
}

/// Splits a list of events at each `separator` that is outside square brackets.
///
/// ```
/// let steps = bitshelf_analytics::split_events("view,buy[country=DE,AT]", ',');
/// assert_eq!(steps, ["view", "buy[country=DE,AT]"]);
/// ```
pub fn split_events(text: &str, separator: char) -> Vec<&str> {
    let mut inside = false;
    let is_border = |character| {
        inside = (inside || character == '[') && character != ']';
        character == separator && !inside
    };
    text.split(is_border).collect()
}

impl Reports<'_> {
    /// The events or key patterns that a report on `events` reads, sorted.
    pub fn event_names(&self, events: &str) -> Result<Vec<String>> {
        let selection = self.select(events)?;
        let mut names: Vec<_> = selection.histories().map(|h| h.event.clone()).collect();
        names.dedup();
        Ok(names)
    }

    /// Resolves a selector. The reports of a page or of a split all ask for the same few.
    pub(super) fn select(&self, text: &str) -> Result<Arc<Selection>> {
        // The values of a split by property are each asked for once, and may be very many.
        let is_shared = self.property.is_none();
        if is_shared && let Some(known) = self.shared.selections.lock().get(text) {
            return Ok(Arc::clone(known));
        }
        let mut found = Found::default();
        if !found.add_exact(self, text)? {
            for term in split_events(text, '|') {
                let term = term.trim();
                if !found.add_exact(self, term)? {
                    self.add_term(&mut found, &Term::parse(term))?;
                }
            }
        }
        let selection = Arc::new(Selection::new(text, found.histories)?);
        if is_shared {
            let mut selections = self.shared.selections.lock();
            selections.insert(text.to_owned(), Arc::clone(&selection));
        }
        Ok(selection)
    }

    fn add_term(&self, found: &mut Found, term: &Term) -> Result<()> {
        let mut is_known = false;
        if term.name.contains(keys::SHARD) && term.filters.is_empty() {
            is_known = found.add_shards(self, term.name)?;
        } else {
            let events = self.events_named(term.name)?;
            for event in &events {
                is_known = true;
                let whole = History::load(self.view, event)?;
                self.narrow_rows(whole, &term.filters, |history| found.add(None, history))?;
            }
            self.check_values(&events, &term.filters)?;
        }
        if is_known {
            return Ok(());
        }
        Err(Error::UnknownEvent {
            name: term.name.to_owned(),
            nearest: nearest(term.name, self.all_events()?),
        })
    }

    /// The event with exactly this name, or else those that it matches as a glob.
    fn events_named(&self, name: &str) -> Result<Vec<String>> {
        if self.exists(&History::load(self.view, name)?) {
            return Ok(vec![name.to_owned()]);
        }
        let (glob, mut events) = (Glob::new(name), self.all_events()?);
        events.retain(|event| glob.matches(event.as_bytes()));
        Ok(events)
    }

    /// The name of every event, sorted.
    pub(super) fn all_events(&self) -> Result<Vec<String>> {
        match self.whole() {
            Some(whole) => Ok(whole.events().cloned().collect()),
            None => keys::events(self.view),
        }
    }

    fn exists(&self, history: &History) -> bool {
        history.exists() || self.days_elsewhere(&history.event).next().is_some()
    }
}

/// The histories found so far, each once, by shard and name.
#[derive(Default)]
struct Found {
    histories: BTreeMap<Place, History>,
    keys: usize,
}

impl Found {
    fn add(&mut self, shard: Option<String>, history: History) -> Result<()> {
        self.keys += history.days.len();
        check_keys(self.keys)?;
        let series = history.narrowed.as_ref().map(|it| it.series().clone());
        self.histories
            .insert((shard, history.event.clone(), series), history);
        Ok(())
    }

    /// Adds the event or key pattern with exactly this name, if there is one.
    fn add_exact(&mut self, reports: &Reports, name: &str) -> Result<bool> {
        let history = History::load(reports.view, name)?;
        let exists = reports.exists(&history);
        if exists {
            reports.narrow_rows(history, &[], |history| self.add(None, history))?;
        }
        Ok(exists)
    }

    /// Adds each shard as the event or key pattern that has its name in place of `{shard}`.
    fn add_shards(&mut self, reports: &Reports, name: &str) -> Result<bool> {
        let date = if name.contains('%') { "" } else { ":%Y-%m-%d" };
        let pattern = format!("{name}{date}");
        let mut shards: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for (count, found) in (1..).zip(keys::days_of_shards(reports.view, &pattern)) {
            let ((shard, day), key, info) = found?;
            check_keys(count)?;
            shards.entry(shard).or_default().push((day, key, info));
        }
        let exists = !shards.is_empty();
        for (shard, days) in shards {
            let event = name.replace(keys::SHARD, &shard);
            self.add(Some(shard), History::of_days(reports.view, &event, days)?)?;
        }
        Ok(exists)
    }
}

fn check_keys(count: usize) -> Result<()> {
    super::check_limit("the number of day keys in one report", count, MOST_KEYS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_are_told_from_the_classes_of_a_glob() {
        let term = Term::parse("step[1-3][country=DE, AT][platform=ios]");
        assert_eq!(term.name, "step[1-3]");
        assert_eq!(
            term.filters,
            [("country", vec!["DE", "AT"]), ("platform", vec!["ios"])]
        );
        assert_eq!(split_events("a[x=1|2]|b", '|'), ["a[x=1|2]", "b"]);
    }
}
