//! Counts and sums of rows: for all users together, and for each.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bitshelf::{Cells, PerUser, RowChunk, RowMask, StoredRows, Values, View};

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
    events: Vec<(&'a History, Arc<EventRows>, Arc<Picker>)>,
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

type PickedRows = (StoredRows, Arc<Picker>);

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
        let picker = rows.picker(filters, vec![Need::Total(self.addend.measure.clone())])?;
        self.events.push((history, rows, picker));
        Ok(())
    }

    fn sources(&self, span: Span, who: &[Who]) -> Result<Vec<PickedRows>> {
        let mut sources = Vec::new();
        for (history, rows, picker) in &self.events {
            for held in rows.of_span(history, span, picker)? {
                let stored = who
                    .iter()
                    .map(|who| held.of(*who))
                    .filter(|it| !it.is_empty());
                for stored in stored {
                    if let Some(kept) = &rows.kept {
                        self.currencies
                            .check(&self.addend.measure, kept, stored, picker)?;
                    }
                    sources.push((stored.clone(), picker.clone()));
                }
            }
        }
        Ok(sources)
    }

    fn check(&self) -> Result<()> {
        (self.events.iter()).try_for_each(|(history, rows, picker)| rows.check(history, picker))
    }

    /// The total of the users, the guests or both in each of some spans.
    pub fn totals(&self, spans: &[Span], who: &[Who]) -> Result<Vec<i128>> {
        let mut tasks = Vec::new();
        for (index, span) in spans.iter().enumerate() {
            tasks.extend(self.sources(*span, who)?.into_iter().map(|it| (index, it)));
        }
        let sums = self.view.map_in_parallel(&tasks, |(_, (stored, picker))| {
            stored.chunks(0..=u64::MAX).try_fold(0i128, |sum, chunk| {
                let chunk = chunk?;
                let picked = picker.pick(&chunk, chunk.all());
                Ok(sum.saturating_add(self.addend.total(&chunk, &picked)))
            })
        })?;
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
        let spans = page_spans(sources.iter().map(|(stored, _)| stored));
        let has_overflowed = Arc::new(AtomicBool::new(false));
        let overflow = has_overflowed.clone();
        let compute = move |span, users: &mut Vec<u64>, totals: &mut Vec<i64>| {
            let mut tally = Tally::new(&span);
            for (stored, picker) in &sources {
                for chunk in stored.chunks(span.clone()) {
                    let chunk = chunk?;
                    let picked = picker.pick(&chunk, chunk.within(span.clone()));
                    addend.add_to(&mut tally, &chunk, &picked);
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

    /// Adds the rows in `mask` to their users' totals.
    fn add_to(&self, tally: &mut Tally, chunk: &RowChunk, mask: &RowMask) {
        match &self.measure {
            Measure::Count => tally.add(chunk, mask, column::WEIGHT, |weight| match weight {
                Cells::MISSING => Some(1),
                weight => Some(weight),
            }),
            Measure::Sum(name) => {
                for (own, rows) in amount::by_places(chunk, name, mask) {
                    let rescaled = |units: i64| amount::rescaled(units.into(), own, self.places);
                    tally.add(chunk, &rows, &column::units(name), |units| {
                        rescaled(units).try_into().ok()
                    });
                }
            }
        }
    }
}
