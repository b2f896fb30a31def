//! Counts and sums of rows: for all users together, and for each.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bitshelf::{Cells, PerUser, RowChunk, RowMask, StoredRows, Values, View};

use super::breakdown::{Indices, Portion, RowsKey};
use super::currencies::Currencies;
use super::tally::Tally;
use super::{EventRows, Filter, Measure, Need, Picker, Who, amount, column, page_spans};
use crate::Result;
use crate::calendar::Span;
use crate::store::History;

/// One measure of the rows of some events, each row once.
pub(crate) struct Measured<'a> {
    view: &'a View,
    per_user: PerUser,
    addend: Addend,
    events: Vec<PickedEvent<'a>>,
    currencies: Arc<Currencies>,
    /// The decimal places of the totals.
    pub places: u8,
}

/// What each row adds to a total.
#[derive(Clone)]
struct Addend {
    measure: Measure,
    places: u8,
}

struct PickedEvent<'a> {
    history: &'a History,
    rows: Arc<EventRows>,
    picker: Arc<Picker>,
    portion: Option<Arc<Portion<i128>>>,
}

/// The rows of one key, and which of them count.
struct PickedRows {
    key: RowsKey,
    stored: StoredRows,
    picker: Arc<Picker>,
    portion: Option<Arc<Portion<i128>>>,
}

impl<'a> Measured<'a> {
    pub fn new(
        view: &'a View,
        per_user: PerUser,
        measure: &Measure,
        currencies: Arc<Currencies>,
    ) -> Result<Self> {
        let places = amount::places_of_measure(view, measure)?;
        let measure = measure.clone();
        Ok(Measured {
            addend: Addend { measure, places },
            events: Vec::new(),
            currencies,
            view,
            per_user,
            places,
        })
    }

    /// Adds the rows of an event that pass any of `filters`.
    pub fn add(
        &mut self,
        history: &'a History,
        rows: Arc<EventRows>,
        filters: &[&Filter],
    ) -> Result<()> {
        let measure = &self.addend.measure;
        let picker = rows.picker(filters, vec![Need::Total(measure.clone())])?;
        let portion = match filters {
            [filter] => rows.totals_by_value.portion(&rows, filter, Some(measure))?,
            _ => None,
        };
        self.events.push(PickedEvent {
            portion: portion.map(Arc::new),
            history,
            rows,
            picker,
        });
        Ok(())
    }

    fn sources(&self, span: Span, who: &[Who]) -> Result<Vec<PickedRows>> {
        let (mut sources, measure) = (Vec::new(), &self.addend.measure);
        for event in &self.events {
            for held in event.rows.of_span(event.history, span, &event.picker)? {
                for who in who.iter().filter(|who| !held.of(**who).is_empty()) {
                    let stored = held.of(*who).clone();
                    if let Some(kept) = &event.rows.kept {
                        (self.currencies).check(measure, kept, &stored, &event.picker)?;
                    }
                    sources.push(PickedRows {
                        key: (held.holding, *who),
                        picker: event.picker.clone(),
                        portion: event.portion.clone(),
                        stored,
                    });
                }
            }
        }
        Ok(sources)
    }

    fn check(&self) -> Result<()> {
        (self.events.iter()).try_for_each(|event| event.rows.check(event.history, &event.picker))
    }

    fn total_of(&self, rows: &PickedRows) -> bitshelf::Result<i128> {
        let mut addends = Vec::new();
        let add = |chunk: &RowChunk, mask: &RowMask, indices: Indices, totals: &mut [i128]| {
            self.addend
                .for_each(chunk, mask, &mut addends, |mask, addends| {
                    for (index, addend) in indices(mask).into_iter().zip(addends) {
                        totals[index as usize] += i128::from(*addend);
                    }
                })
        };
        if let Some(portion) = &rows.portion
            && let Some(total) = portion.of(self.view, rows.key, &rows.stored, add)?
        {
            return Ok(total);
        }
        rows.stored
            .chunks(0..=u64::MAX)
            .try_fold(0i128, |sum, chunk| {
                let chunk = chunk?;
                let picked = rows.picker.pick(&chunk, chunk.all());
                Ok(sum.saturating_add(self.addend.total(&chunk, &picked)))
            })
    }

    /// The total of the users, the guests or both in each of some spans.
    pub fn totals(&self, spans: &[Span], who: &[Who]) -> Result<Vec<i128>> {
        let mut tasks = Vec::new();
        for (index, span) in spans.iter().enumerate() {
            tasks.extend(self.sources(*span, who)?.into_iter().map(|it| (index, it)));
        }
        let sums = (self.view).map_in_parallel(&tasks, |(_, rows)| self.total_of(rows))?;
        self.check()?;
        let mut totals = vec![0i128; spans.len()];
        for ((index, _), sum) in tasks.iter().zip(sums) {
            totals[*index] = totals[*index].saturating_add(sum);
        }
        Ok(totals)
    }

    /// Each user's total over `span`. A user without a row, or without any amount, has none.
    pub fn over(&self, span: Span) -> Result<Values> {
        let (sources, addend) = (self.sources(span, &[Who::Users])?, self.addend.clone());
        let spans = page_spans(sources.iter().map(|rows| &rows.stored));
        let has_overflowed = Arc::new(AtomicBool::new(false));
        let overflow = has_overflowed.clone();
        let compute = move |span, users: &mut Vec<u64>, totals: &mut Vec<i64>| {
            let (mut tally, mut addends) = (Tally::new(&span), Vec::new());
            for rows in &sources {
                for chunk in rows.stored.chunks(span.clone()) {
                    let chunk = chunk?;
                    let picked = rows.picker.pick(&chunk, chunk.within(span.clone()));
                    let add = |mask: &RowMask, addends: &[i64]| tally.add(&chunk, mask, addends);
                    if addend
                        .for_each(&chunk, &picked, &mut addends, add)
                        .is_none()
                    {
                        overflow.store(true, Relaxed);
                    }
                }
            }
            overflow.fetch_or(tally.finish(users, totals).is_none(), Relaxed);
            Ok(())
        };
        let values = self
            .view
            .computed_values(Some(self.per_user), &spans, compute)?;
        self.check()?;
        match has_overflowed.load(Relaxed) {
            true => Err(amount::too_large()),
            false => Ok(values),
        }
    }
}

impl Addend {
    fn total(&self, chunk: &RowChunk, mask: &RowMask) -> i128 {
        match &self.measure {
            Measure::Count => {
                let weights = chunk.column(column::WEIGHT).map_or(0, |weights| {
                    let mut summaries = mask.clone();
                    weights.keep_present(&mut summaries);
                    weights.sum(&summaries) - i128::from(summaries.count())
                });
                i128::from(mask.count()) + weights
            }
            Measure::Sum(name) => chunk.column(&column::units(name)).map_or(0, |units| {
                let groups = amount::by_places(chunk, name, mask).into_iter();
                let sums =
                    groups.map(|(own, rows)| amount::rescaled(units.sum(&rows), own, self.places));
                sums.fold(0, i128::saturating_add)
            }),
        }
    }

    /// Shows `visit` the rows of `mask` in groups, with what each row adds. `None` means that an
    /// amount is too large.
    fn for_each(
        &self,
        chunk: &RowChunk,
        mask: &RowMask,
        addends: &mut Vec<i64>,
        mut visit: impl FnMut(&RowMask, &[i64]),
    ) -> Option<()> {
        addends.clear();
        let Measure::Sum(name) = &self.measure else {
            if let Some(weights) = chunk.column(column::WEIGHT) {
                weights.append(mask, addends);
                let single_rows = addends.iter_mut().filter(|it| **it == Cells::MISSING);
                single_rows.for_each(|weight| *weight = 1);
            }
            addends.resize(mask.count() as usize, 1);
            visit(mask, addends);
            return Some(());
        };
        let Some(units) = chunk.column(&column::units(name)) else {
            return Some(());
        };
        for (places, rows) in amount::by_places(chunk, name, mask) {
            units.append(&rows, addends);
            if places != self.places {
                for units in addends.iter_mut() {
                    let rescaled = amount::rescaled((*units).into(), places, self.places);
                    *units = rescaled.try_into().ok()?;
                }
            }
            visit(&rows, addends);
            addends.clear();
        }
        Some(())
    }
}
