//! Splits a funnel or a retention report by the value in the row with which each user entered.

use std::collections::HashMap;
use std::sync::Arc;

use bitshelf::{Expr, RowChunk, RowMask, StoredRows, Values};
use parking_lot::Mutex;

use super::Reports;
use super::audience::MOST_VALUES;
use super::part::Part;
use super::selection::{Events, Selection};
use super::timeline::{Crowd, Roster, Unpacked, by_event, for_each_chunk};
use crate::Result;
use crate::calendar::{Day, Span};
use crate::store::rows::{Holding, Need, Picker, column};

/// A shard, and consecutive periods.
type Scope = (Option<String>, Vec<Span>);

/// The value of one column in each user's first row of some events. All values of a split share it.
pub(super) struct FirstValues {
    column: String,
    /// In order. No value counts as coming after all of them.
    values: Vec<String>,
    /// For each user, an index into `values`.
    found: Mutex<HashMap<Scope, Values>>,
}

/// The value of each user's first row, for one part and one segment of a split.
pub(super) struct FirstValue {
    /// For each user, the index of their value.
    pub indices: Values,
    /// The number of values, with that of having none.
    pub values: usize,
    /// The index of the segment's value.
    pub own: usize,
}

/// The rows of one event on a day, or in dropped days that count as their period's first.
struct DayRows {
    day: Day,
    rows: StoredRows,
    picker: Arc<Picker>,
}

impl Reports<'_> {
    /// These reports without their value of a split by a property.
    pub(super) fn unsplit(&self) -> Self {
        Reports {
            property: None,
            ..self.clone()
        }
    }

    /// In a split by a property, the users whose first row of `events` in some consecutive `periods`
    /// has this report's value. Of rows at one time, or on one day without times, that is the row
    /// whose value sorts first.
    pub(super) fn entrants(
        &self,
        part: &Part,
        events: &Selection,
        periods: impl IntoIterator<Item = Span>,
    ) -> Result<Option<Expr>> {
        let with_own = |it: FirstValue| it.indices.within(it.own as i128..=it.own as i128);
        Ok(self.first_value(part, events, periods)?.map(with_own))
    }

    /// What [`entrants`](Self::entrants) chooses by.
    pub(super) fn first_value(
        &self,
        part: &Part,
        events: &Selection,
        periods: impl IntoIterator<Item = Span>,
    ) -> Result<Option<FirstValue>> {
        let Some((column, value)) = &self.property else {
            return Ok(None);
        };
        let firsts = self.first_values(events, column)?;
        let scope = (part.shard().map(str::to_owned), Vec::from_iter(periods));
        let known = firsts.found.lock().get(&scope).cloned();
        let found =
            known.map_or_else(|| self.find_firsts(&firsts, part.of(events), &scope.1), Ok)?;
        firsts.found.lock().insert(scope, found.clone());
        Ok(Some(FirstValue {
            indices: found,
            values: firsts.values.len() + 1,
            own: index_of(&firsts.values, value) as usize,
        }))
    }

    fn first_values(&self, events: &Selection, column: &str) -> Result<Arc<FirstValues>> {
        let key = (events.text.clone(), column.to_owned());
        if let Some(known) = self.shared.first_values.lock().get(&key) {
            return Ok(known.clone());
        }
        let histories = Vec::from_iter(events.histories().cloned());
        let mut values = self.values_of(&histories, column, MOST_VALUES)?;
        values.remove("");
        let firsts = Arc::new(FirstValues {
            column: column.to_owned(),
            values: values.into_iter().collect(),
            found: Mutex::default(),
        });
        self.shared.first_values.lock().insert(key, firsts.clone());
        Ok(firsts)
    }

    fn find_firsts(
        &self,
        firsts: &FirstValues,
        events: &Events,
        periods: &[Span],
    ) -> Result<Values> {
        let (mut sources, mut read) = (Vec::new(), Vec::new());
        for (history, filters) in by_event(&events.0).filter(|(history, _)| history.exists()) {
            let need = self.splits(history, &firsts.column)?;
            let needs = need.then(|| Need::Property(firsts.column.clone()));
            let rows = self.rows_of(history)?;
            let picker = rows.picker(&filters, needs.into_iter().collect())?;
            for period in periods {
                for held in rows.of_span(history, *period, &picker)? {
                    let day = match held.holding {
                        Holding::Day(day) => day,
                        _ => period.first,
                    };
                    let (rows, picker) = (held.users, picker.clone());
                    sources.push(DayRows { day, rows, picker });
                }
            }
            read.push((history, rows, picker));
        }
        let whole = periods.iter().copied().reduce(Span::hull);
        let users = whole.map_or(Ok(Expr::empty()), |whole| events.users(whole))?;
        let crowd = Crowd::new(self.view, users)?;
        let (stored, values) = (column::property(&firsts.column), firsts.values.clone());
        let spans = crowd.spans.clone();
        let found = (self.view).computed_values(
            Some(self.per_user()),
            &spans,
            move |span, users, indices| {
                crowd.rosters(span, |roster| {
                    users.extend_from_slice(roster.users);
                    indices.extend(first_indices(roster, &sources, &stored, &values)?);
                    Ok(())
                })
            },
        )?;
        read.iter()
            .try_for_each(|(history, rows, picker)| rows.check(history, picker))?;
        Ok(found)
    }
}

fn index_of(values: &[String], value: &str) -> i64 {
    let found = values.binary_search_by(|own| own.as_str().cmp(value));
    found.unwrap_or(values.len()) as i64
}

/// For each user of the roster, the index of the value in their first row.
fn first_indices(
    roster: &Roster,
    sources: &[DayRows],
    column: &str,
    values: &[String],
) -> bitshelf::Result<impl Iterator<Item = i64> + use<>> {
    let mut firsts = vec![(Day(i32::MAX), i64::MAX, values.len() as i64); roster.places()];
    let mut batch = Unpacked::default();
    for DayRows { day, rows, picker } in sources {
        for_each_chunk(rows, roster.users, |chunk, mask| {
            let mask = picker.pick(chunk, mask);
            let rows = roster.unpack(chunk, &mask, &mut batch);
            let indices = indices(chunk, &mask, column, values);
            for ((place, time), index) in rows.places.iter().zip(&rows.times).zip(indices) {
                let first = &mut firsts[*place as usize];
                *first = (*day, *time, index).min(*first);
            }
        })?;
    }
    firsts.pop();
    Ok(firsts.into_iter().map(|(_, _, index)| index))
}

/// The index among `values` of the text of each row in the mask.
fn indices(chunk: &RowChunk, mask: &RowMask, column: &str, values: &[String]) -> Vec<i64> {
    let (mut cells, none) = (Vec::new(), values.len() as i64);
    let Some(column) = chunk.column(column) else {
        return vec![none; mask.count() as usize];
    };
    let indices = Vec::from_iter(column.texts().map(|text| index_of(values, text)));
    column.append(mask, &mut cells);
    for cell in &mut cells {
        *cell = usize::try_from(*cell).map_or(none, |text| indices[text]);
    }
    cells
}
