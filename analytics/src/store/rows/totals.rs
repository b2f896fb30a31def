//! Counts and sums of rows: for all users together, and for each.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bitshelf::{Cells, PerUser, RowChunk, RowMask, StoredRows, Values, View};

use super::currencies::Currencies;
use super::{EventRows, Filter, Measure, Need, Picker, Who, amount, column, page_spans};
use crate::Result;
use crate::calendar::Span;
use crate::store::History;

/// Up to this many offsets, users' totals are added up in a table, and beyond it by sorting.
const MOST_TABLED: u64 = 1 << 18;

/// One measure of the rows of some events, each row once.
pub(crate) struct Measured<'a> {
    view: &'a View,
    per_user: PerUser,
    addend: Addend,
    events: Vec<(&'a History, Arc<EventRows>, Arc<Picker>)>,
    currencies: Currencies,
    /// The decimal places of the totals.
    pub places: u8,
}

/// What each row adds to a total.
#[derive(Clone)]
struct Addend {
    measure: Measure,
    places: u8,
}

type Source = (StoredRows, Arc<Picker>);

impl<'a> Measured<'a> {
    pub fn new(view: &'a View, per_user: PerUser, measure: &Measure) -> Result<Self> {
        let places = amount::places_of_measure(view, measure)?;
        let measure = measure.clone();
        Ok(Measured {
            addend: Addend { measure, places },
            events: Vec::new(),
            currencies: Currencies::default(),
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

    fn sources(&self, span: Span, who: &[Who]) -> Result<Vec<Source>> {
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
            for_each_total(&sources, &addend, span, |user, total| {
                users.push(user);
                totals.push(total.try_into().unwrap_or_else(|_| {
                    overflow.store(true, Relaxed);
                    0
                }));
            })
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

/// Shows `visit` each user in `span` and their total, in order.
fn for_each_total(
    sources: &[Source],
    addend: &Addend,
    span: RangeInclusive<u64>,
    mut visit: impl FnMut(u64, i128),
) -> bitshelf::Result<()> {
    let each_row = |add: &mut dyn FnMut(&[u64], &[i128])| {
        for (stored, picker) in sources {
            for chunk in stored.chunks(span.clone()) {
                let chunk = chunk?;
                addend.each(
                    &chunk,
                    &picker.pick(&chunk, chunk.within(span.clone())),
                    add,
                );
            }
        }
        Ok::<_, bitshelf::Error>(())
    };
    let first = *span.start();
    if span.end() - first < MOST_TABLED {
        let width = (span.end() - first + 1) as usize;
        let (mut totals, mut seen) = (vec![0i128; width], vec![0u64; width.div_ceil(64)]);
        each_row(&mut |users, addends| {
            for (user, addend) in users.iter().zip(addends) {
                let place = (user - first) as usize;
                totals[place] += addend;
                seen[place / 64] |= 1 << (place % 64);
            }
        })?;
        for (index, mut word) in seen.into_iter().enumerate() {
            while word != 0 {
                let place = index * 64 + word.trailing_zeros() as usize;
                visit(first + place as u64, totals[place]);
                word &= word - 1;
            }
        }
        return Ok(());
    }
    let mut rows: Vec<(u64, i128)> = Vec::new();
    each_row(&mut |users, addends| {
        for (user, addend) in users.iter().zip(addends) {
            match rows.last_mut() {
                Some((last, total)) if last == user => *total += addend,
                _ => rows.push((*user, *addend)),
            }
        }
    })?;
    rows.sort_by_key(|(user, _)| *user);
    for own in rows.chunk_by(|a, b| a.0 == b.0) {
        visit(own[0].0, own.iter().map(|(_, addend)| addend).sum());
    }
    Ok(())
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

    /// Shows `add` the users of the rows in `mask` and what each row adds, some at a time.
    fn each(&self, chunk: &RowChunk, mask: &RowMask, add: &mut dyn FnMut(&[u64], &[i128])) {
        let mut give = |rows: &RowMask, name: &str, addend: &dyn Fn(i64) -> i128| {
            let (mut users, mut cells) = (Vec::new(), Vec::new());
            chunk.append_offsets(rows, &mut users);
            let addends = match chunk.column(name) {
                Some(column) => {
                    column.append(rows, &mut cells);
                    cells.into_iter().map(addend).collect()
                }
                None => vec![addend(Cells::MISSING); users.len()],
            };
            add(&users, &addends);
        };
        match &self.measure {
            Measure::Count => give(mask, column::WEIGHT, &|weight| match weight {
                Cells::MISSING => 1,
                weight => weight.into(),
            }),
            Measure::Sum(name) => {
                for (own, rows) in amount::by_places(chunk, name, mask) {
                    let addend = |units: i64| amount::rescaled(units.into(), own, self.places);
                    give(&rows, &column::units(name), &addend);
                }
            }
        }
    }
}
