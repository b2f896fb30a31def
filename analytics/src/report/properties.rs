//! Narrows events to the rows that have some values in their properties.

use std::collections::BTreeSet;

use bitshelf::View;

use super::audience::MOST_VALUES;
use super::spelling::nearest;
use super::{Reports, check_limit};
use crate::id::NO_VALUE;
use crate::store::History;
use crate::store::details::{Details, Family, Series, not_kept};
use crate::{Error, Result};

/// A column, and the values that rows may have in it.
pub(super) type Filter<'a> = (&'a str, Vec<&'a str>);

/// The value as it is stored.
fn stored(value: &str) -> &str {
    if value == NO_VALUE { "" } else { value }
}

impl Reports<'_> {
    /// Hands `take` the histories that hold the rows of an event which pass `filters`, and this report's split.
    pub(super) fn narrow_rows(
        &self,
        whole: History,
        filters: &[Filter],
        mut take: impl FnMut(History) -> Result<()>,
    ) -> Result<()> {
        let mut filters = filters.to_vec();
        if let Some((column, value)) = &self.property
            && self.splits(&whole.event, column)?
        {
            filters.push((column, vec![value]));
        }
        // An event that only other parts have has no rows here to narrow.
        if filters.is_empty() || !whole.exists() {
            return take(whole);
        }
        let details = Details::load(self.view, &whole.event)?;
        let family = family_for(
            &details,
            &whole.event,
            filters.iter().map(|(column, _)| *column),
        )?;
        let place = |column: &str| {
            family
                .property
                .iter()
                .position(|own| own == column)
                .unwrap_or(0)
        };
        let mut all = match &filters[..] {
            // Listing all values for each of a split's would take their number squared.
            [(_, wanted)] if family.property.len() == 1 => wanted
                .iter()
                .map(|it| vec![stored(it).to_owned()])
                .collect(),
            _ => Series::values(self.view, &whole.event, &family)?,
        };
        all.retain(|values| {
            let mut each = filters.iter();
            each.all(|(column, wanted)| wanted.iter().any(|it| stored(it) == values[place(column)]))
        });
        if all.is_empty() {
            // No row passes. A series without values has no keys, but still has the event's range.
            all.push(Vec::new());
        }
        all.into_iter().try_for_each(|values| {
            let reader = details.reader(self.view, &whole, family.clone(), values)?;
            take(whole.narrowed_to(reader))
        })
    }

    /// Refuses a value that none of `events` has, which is most likely a typing error.
    pub(super) fn check_values(&self, events: &[String], filters: &[Filter]) -> Result<()> {
        for (column, wanted) in filters.iter().filter(|_| !events.is_empty()) {
            let known = self.values_of(events, column)?;
            let is_unknown = |value: &&&str| !stored(value).is_empty() && !known.contains(**value);
            if let Some(value) = wanted.iter().find(is_unknown) {
                return Err(Error::UnknownValue {
                    column: (*column).to_owned(),
                    value: (*value).to_owned(),
                    nearest: nearest(value, known),
                });
            }
        }
        Ok(())
    }

    /// Each value that `column` has as a property of the events that `selectors` name, with these
    /// reports narrowed to its rows. Rows without a value come last.
    pub(super) fn split_by_property(
        &self,
        selectors: &[impl AsRef<str>],
        column: &str,
    ) -> Result<Vec<(String, Self)>> {
        let mut events = Vec::new();
        for selector in selectors {
            events.extend(self.event_names(selector.as_ref())?);
        }
        let mut values = Vec::from_iter(self.values_of(&events, column)?);
        check_limit(
            "the number of values to split by",
            values.len(),
            MOST_VALUES,
        )?;
        if values.first().is_some_and(String::is_empty) {
            values.rotate_left(1);
        }
        let narrowed = |value: String| {
            let name = if value.is_empty() {
                NO_VALUE.into()
            } else {
                value
            };
            let property = Some((column.to_owned(), name.clone()));
            (
                name,
                Reports {
                    property,
                    ..self.clone()
                },
            )
        };
        Ok(values.into_iter().map(narrowed).collect())
    }

    /// Whether a split by `column` narrows an event. It leaves alone one that never had a value
    /// there, such as a sign-up in a funnel that is split by the currency of the purchase.
    fn splits(&self, event: &str, column: &str) -> Result<bool> {
        let key = (event.to_owned(), column.to_owned());
        if let Some(known) = self.shared.splits.lock().get(&key) {
            return Ok(*known);
        }
        let splits = !self
            .values_of(std::slice::from_ref(&key.0), column)?
            .is_empty();
        self.shared.splits.lock().insert(key, splits);
        Ok(splits)
    }

    /// The stored values of `column` in those of `events` that ever had one.
    fn values_of(&self, events: &[String], column: &str) -> Result<BTreeSet<String>> {
        let mut all = BTreeSet::new();
        for event in events {
            let values = match self.whole() {
                Some(whole) => whole.values(event, column).cloned().collect(),
                None => stored_values(self.view, event, column)?,
            };
            if values.iter().any(|value| !value.is_empty()) {
                all.extend(values);
            }
        }
        Ok(all)
    }
}

/// The values that the rows of an event have in a property. Rows without one have the empty text.
pub(super) fn stored_values(view: &View, event: &str, column: &str) -> Result<BTreeSet<String>> {
    let details = Details::load(view, event)?;
    let Ok(family) = family_for(&details, event, [column].into_iter()) else {
        return Ok(BTreeSet::new());
    };
    let place = family.property.iter().position(|own| own == column);
    let values = Series::values(view, event, &family)?.into_iter();
    Ok(values
        .map(|mut values| values.swap_remove(place.unwrap_or(0)))
        .collect())
}

/// The family of users with the fewest columns that include all of `columns`.
fn family_for<'a>(
    details: &Details,
    event: &str,
    columns: impl Iterator<Item = &'a str>,
) -> Result<Family> {
    let property = Vec::from_iter(columns.map(str::to_owned).collect::<BTreeSet<_>>());
    let fitting = details.families().filter(|family| {
        family.measure.is_none()
            && property
                .iter()
                .all(|column| family.property.contains(column))
    });
    let fewest = fitting.min_by_key(|family| family.property.len());
    fewest.cloned().ok_or_else(|| {
        not_kept(
            event,
            &Family {
                measure: None,
                property,
            },
            None,
        )
    })
}
