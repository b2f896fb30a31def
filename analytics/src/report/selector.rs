//! Which events a report reads: from the text that names them to their histories.

use std::collections::BTreeMap;
use std::sync::Arc;

use bitshelf::Glob;

use super::Reports;
use super::selection::{Place, Selection};
use super::spelling::nearest;
use super::term::{Term, split_events};
use crate::store::rows::Filter;
use crate::store::{History, keys};
use crate::{Error, Result};

/// The most day keys that one selector may name.
const MOST_KEYS: usize = 400_000;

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
        let (shards, events): (Vec<_>, Vec<_>) =
            match term.name.contains(keys::SHARD) && !term.is_quoted {
                true => self.shards_named(&term.name)?.into_iter().unzip(),
                false => self
                    .events_named(term)?
                    .into_iter()
                    .map(|event| (None, event))
                    .unzip(),
            };
        if events.is_empty() {
            return Err(Error::UnknownEvent {
                name: term.name.clone(),
                nearest: nearest(&term.name, self.all_events()?),
            });
        }
        let filter = self.filter_of(&events, &term.conditions)?;
        for (shard, whole) in shards.into_iter().zip(&events) {
            self.narrow_rows(whole.clone(), &filter, |history| {
                found.add(shard.clone(), history)
            })?;
        }
        self.check_values(&events, &filter)
    }

    /// The event with exactly the term's name, or else those that it matches as a glob.
    fn events_named(&self, term: &Term) -> Result<Vec<History>> {
        let exact = History::load(self.view, &term.name)?;
        if self.exists(&exact) {
            return Ok(vec![exact]);
        }
        let (glob, mut events, mut keys) = (Glob::new(&term.name), Vec::new(), 0);
        for name in self.all_events()? {
            if !term.is_quoted && glob.matches(name.as_bytes()) {
                events.push(History::load(self.view, &name)?);
                keys += events.last().map_or(0, |event: &History| event.days.len());
                check_keys(keys)?;
            }
        }
        Ok(events)
    }

    /// Each shard, as the event or key pattern that has its name in place of `{shard}`.
    fn shards_named(&self, name: &str) -> Result<Vec<(Option<String>, History)>> {
        let date = if name.contains('%') { "" } else { ":%Y-%m-%d" };
        let pattern = format!("{name}{date}");
        let mut shards: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for (count, found) in (1..).zip(keys::days_of_shards(self.view, &pattern)) {
            let ((shard, day), key, info) = found?;
            check_keys(count)?;
            shards.entry(shard).or_default().push((day, key, info));
        }
        let load = |(shard, days): (String, _)| {
            let history = History::of_days(self.view, &name.replace(keys::SHARD, &shard), days)?;
            Ok((Some(shard), history))
        };
        shards.into_iter().map(load).collect()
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
        let filter = history.narrowed.as_ref().map(|it| it.filter.clone());
        self.histories
            .insert((shard, history.event.clone(), filter), history);
        Ok(())
    }

    /// Adds the event or key pattern with exactly this name, if there is one.
    fn add_exact(&mut self, reports: &Reports, name: &str) -> Result<bool> {
        let history = History::load(reports.view, name)?;
        let exists = reports.exists(&history);
        if exists {
            reports.narrow_rows(history, &Filter::default(), |history| {
                self.add(None, history)
            })?;
        }
        Ok(exists)
    }
}

fn check_keys(count: usize) -> Result<()> {
    super::check_limit("the number of day keys in one report", count, MOST_KEYS)
}
