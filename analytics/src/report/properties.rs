//! Narrows events to the rows that pass a filter, or that have one value of a split.

use std::collections::BTreeSet;
use std::sync::Arc;

use bitshelf::PerUser;

use super::Reports;
use super::audience::MOST_VALUES;
use super::spelling::nearest;
use super::term::Written;
use crate::error::check_limit;
use crate::id::NO_VALUE;
use crate::store::History;
use crate::store::rows::{Condition, EventRows, Filter, Narrowed, Test, Text};
use crate::{Error, Result};

/// A filter with lists of values becomes at most this many filters with one value each.
const MOST_COMBINATIONS: usize = 16;

impl Reports<'_> {
    /// The rows of an event. All reports on this view share them.
    pub(super) fn rows_of(&self, history: &History) -> Result<Arc<EventRows>> {
        if let Some(known) = self.shared.rows.lock().get(&history.event) {
            return Ok(known.clone());
        }
        let rows = EventRows::load(self.view, history)?;
        self.shared
            .rows
            .lock()
            .insert(history.event.clone(), rows.clone());
        Ok(rows)
    }

    /// What the keys of this database's events hold for each user.
    pub(super) fn per_user(&self) -> PerUser {
        PerUser::bit(self.settings().ids)
    }

    /// The filter that some conditions stand for in these events. `city=Washington, DC` is one value if
    /// a row has it, and otherwise two.
    pub(super) fn filter_of(&self, events: &[History], written: &[Written]) -> Result<Filter> {
        let mut conditions = Vec::new();
        for Written { condition, as_one } in written {
            let mut condition = condition.clone();
            if let Some(one) = as_one
                && (one.contains(", ") || self.unknown_value(events, &condition)?.is_some())
                && self.has_value(events, &condition.column, one)?
                && let Test::Among(texts) | Test::Outside(texts) = &mut condition.test
            {
                *texts = vec![Text::Exact(one.clone())];
            }
            conditions.push(condition);
        }
        conditions.sort();
        Ok(Filter(conditions))
    }

    /// Hands `take` the histories that hold the rows of an event which pass `filter` and this report's split.
    pub(super) fn narrow_rows(
        &self,
        whole: History,
        filter: &Filter,
        mut take: impl FnMut(History) -> Result<()>,
    ) -> Result<()> {
        let mut filter = filter.clone();
        if let Some((column, value)) = &self.property
            && self.splits(&whole, column)?
        {
            let value = if value == NO_VALUE { "" } else { value };
            filter.0.push(Condition::equals(column, value));
        }
        // An event that only other parts have has no rows here to narrow.
        if filter.0.is_empty() || !whole.exists() {
            return take(whole);
        }
        let rows = self.rows_of(&whole)?;
        one_value_each(filter).into_iter().try_for_each(|filter| {
            take(whole.narrowed_to(Narrowed::new(rows.clone(), filter, self.per_user())?))
        })
    }

    /// Refuses a value that none of `events` has, which is most likely a typing error.
    pub(super) fn check_values(&self, events: &[History], filter: &Filter) -> Result<()> {
        for condition in filter
            .0
            .iter()
            .filter(|it| matches!(it.test, Test::Among(_)))
        {
            if let Some(value) = self.unknown_value(events, condition)? {
                return Err(Error::UnknownValue {
                    nearest: nearest(
                        value,
                        self.values_of(events, &condition.column, MOST_VALUES)?,
                    ),
                    column: condition.column.clone(),
                    value: value.to_owned(),
                });
            }
        }
        Ok(())
    }

    fn unknown_value<'c>(
        &self,
        events: &[History],
        condition: &'c Condition,
    ) -> Result<Option<&'c str>> {
        let (Test::Among(texts) | Test::Outside(texts)) = &condition.test else {
            return Ok(None);
        };
        for history in events {
            let rows = self.rows_of(history)?;
            if rows
                .kept
                .as_ref()
                .is_some_and(|kept| condition.is_on_amount(kept))
            {
                return Ok(None);
            }
        }
        // A part without these events cannot tell a property from an amount.
        let is_here = events.iter().any(History::exists);
        for value in texts
            .iter()
            .filter_map(Text::exact)
            .filter(|it| !it.is_empty() && is_here)
        {
            if !self.has_value(events, &condition.column, value)? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    fn has_value(&self, events: &[History], column: &str, value: &str) -> Result<bool> {
        for history in events {
            let has_it = match self.whole() {
                Some(whole) => whole.values(&history.event, column).any(|it| it == value),
                None => self.rows_of(history)?.has_value(history, column, value)?,
            };
            if has_it {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Each value that `column` has as a property of the events that `selectors` name, with these
    /// reports narrowed to its rows. Rows without a value come last.
    pub(super) fn split_by_property(
        &self,
        selectors: &[impl AsRef<str>],
        column: &str,
    ) -> Result<Vec<(String, Self)>> {
        let (mut values, mut some_lack_it) = (BTreeSet::new(), false);
        for selector in selectors {
            for history in self.select(selector.as_ref())?.histories() {
                some_lack_it |= !self.splits(history, column)?;
                values.extend(self.values_of(
                    std::slice::from_ref(history),
                    column,
                    MOST_VALUES,
                )?);
                check_limit(
                    "the number of values to split by",
                    values.len(),
                    MOST_VALUES,
                )?;
            }
        }
        // Whoever enters a funnel by an event that lacks the column must be in some segment too.
        let has_none = values.remove("") || (some_lack_it && !values.is_empty());
        let none = has_none.then(|| NO_VALUE.to_owned());
        let narrowed = |name: String| {
            let property = Some((column.to_owned(), name.clone()));
            (
                name,
                Reports {
                    property,
                    ..self.clone()
                },
            )
        };
        Ok(values.into_iter().chain(none).map(narrowed).collect())
    }

    /// Whether a split by `column` narrows an event. It leaves alone one that never had a value
    /// there, such as a sign-up in a funnel that is split by the currency of the purchase.
    pub(super) fn splits(&self, history: &History, column: &str) -> Result<bool> {
        let key = (history.event.clone(), column.to_owned());
        if let Some(known) = self.shared.splits.lock().get(&key) {
            return Ok(*known);
        }
        let splits = !self
            .values_of(std::slice::from_ref(history), column, 1)?
            .is_empty();
        self.shared.splits.lock().insert(key, splits);
        Ok(splits)
    }

    /// The values of `column` in those of `events` that ever had one, or more than `most` of them.
    pub(super) fn values_of(
        &self,
        events: &[History],
        column: &str,
        most: usize,
    ) -> Result<BTreeSet<String>> {
        let mut all = BTreeSet::new();
        for history in events {
            let values = match self.whole() {
                Some(whole) => whole.values(&history.event, column).cloned().collect(),
                None => self.rows_of(history)?.values(history, column, most)?,
            };
            if values.iter().any(|value| !value.is_empty()) {
                all.extend(values);
            }
        }
        Ok(all)
    }
}

/// Makes `[page=cart,pay]` a filter for each page, by which a funnel on days can tell their rows apart.
fn one_value_each(filter: Filter) -> Vec<Filter> {
    let mut filters = vec![Filter::default()];
    for condition in filter.0 {
        let tests = match &condition.test {
            Test::Among(texts) if filters.len() * texts.len() <= MOST_COMBINATIONS => texts
                .iter()
                .map(|text| Test::Among(vec![text.clone()]))
                .collect(),
            other => vec![other.clone()],
        };
        let with = |filter: &Filter, test: &Test| {
            let (column, test) = (condition.column.clone(), test.clone());
            Filter([&filter.0[..], &[Condition { column, test }]].concat())
        };
        let each = filters
            .iter()
            .flat_map(|filter| tests.iter().map(move |test| (filter, test)));
        filters = each.map(|(filter, test)| with(filter, test)).collect();
    }
    filters
}
