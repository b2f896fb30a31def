//! Picks the rows of a chunk that a report counts, and notices rows that cannot answer it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bitshelf::{RowChunk, RowColumn, RowMask};

use super::filter::Check;
use super::summary::Alternatives;
use super::{Filter, Kept, Measure, column};
use crate::calendar::Day;
use crate::{Error, Result};

/// What a report reads of each row, besides the columns of its filters.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Need {
    Total(Measure),
    /// The value of this property.
    Property(String),
    /// The time of day. Summaries and rows with a bare date lack it.
    Time,
}

pub(crate) struct Picker {
    event: String,
    /// A row is picked if it passes all checks of any of these.
    filters: Vec<Vec<Check>>,
    needs: Vec<Need>,
    /// The user's names of the columns that filters and `needs` choose rows by.
    properties: Vec<String>,
    /// The stored columns that each row must have.
    stored: Vec<String>,
    has_met_lack: AtomicBool,
}

impl Picker {
    /// Picks the rows that pass any of `filters`. It is an error if the event does not keep a column.
    pub fn new(
        event: &str,
        kept: Option<&Kept>,
        filters: &[&Filter],
        needs: Vec<Need>,
    ) -> Result<Picker> {
        let conditions = || filters.iter().flat_map(|filter| &filter.0);
        let mut picker = Picker {
            event: event.to_owned(),
            filters: Vec::new(),
            properties: conditions().map(|it| it.column.clone()).collect(),
            stored: Vec::new(),
            has_met_lack: AtomicBool::new(false),
            needs,
        };
        for need in &picker.needs {
            match need {
                Need::Total(Measure::Sum(name)) => picker.stored.push(column::units(name)),
                Need::Property(name) => {
                    picker.properties.push(name.clone());
                    picker.stored.push(column::property(name));
                }
                Need::Total(Measure::Count) | Need::Time => {}
            }
        }
        picker.properties.sort_unstable();
        picker.properties.dedup();

        let kept = kept.ok_or_else(|| picker.not_kept(None))?;
        for filter in filters {
            let checks = filter.0.iter().map(|it| Check::new(it, kept));
            let checks: Vec<Check> = checks.collect::<Result<_>>()?;
            picker
                .stored
                .extend(checks.iter().map(Check::stored_column));
            picker.filters.push(checks);
        }
        let is_kept = |stored: &String| match stored.strip_prefix(column::UNITS) {
            Some(name) => kept.amounts.contains_key(name),
            None => (kept.properties).contains_key(&stored[column::PROPERTY.len()..]),
        };
        match picker.stored.iter().all(is_kept) {
            true => Ok(picker),
            false => Err(picker.not_kept(None)),
        }
    }

    /// Those of the rows in `mask` that count. If a row lacks what it needs, the result means nothing,
    /// and [`EventRows::check`](super::EventRows::check) fails afterwards.
    pub fn pick(&self, chunk: &RowChunk, mask: RowMask) -> RowMask {
        self.try_pick(chunk, mask).unwrap_or_else(|| {
            self.has_met_lack.store(true, Relaxed);
            chunk.among(&[])
        })
    }

    pub fn has_met_lack(&self) -> bool {
        self.has_met_lack.load(Relaxed)
    }

    /// Whether it would pick every row that is no summary.
    pub fn takes_all(&self) -> bool {
        self.filters.iter().any(Vec::is_empty)
    }

    pub(super) fn try_pick(&self, chunk: &RowChunk, mut mask: RowMask) -> Option<RowMask> {
        self.choose_summaries(chunk, &mut mask)?;
        for name in &self.stored {
            has_all(chunk, name, &mask)?;
        }
        if !self.takes_all() {
            let passing = |checks: &Vec<Check>| {
                let mut passing = mask.clone();
                (checks.iter()).for_each(|check| check.keep(chunk, &mut passing));
                passing
            };
            let any = self.filters.iter().map(passing).reduce(|mut any, passing| {
                any |= &passing;
                any
            });
            match any {
                Some(any) => mask = any,
                None => mask.clear(),
            }
        }
        let lacks_times = self.needs.contains(&Need::Time) && !chunk.times().is_present_in(&mask);
        (!lacks_times).then_some(mask)
    }

    /// Where several summaries stand for the same rows, it leaves the first that can answer.
    fn choose_summaries(&self, chunk: &RowChunk, mask: &mut RowMask) -> Option<()> {
        let Some(cells) = chunk.column(column::SUMMARY) else {
            return Some(());
        };
        let counts = self.needs.contains(&Need::Total(Measure::Count));
        let mut needed = Vec::from_iter(self.stored.iter().map(String::as_str));
        needed.extend(counts.then_some(column::WEIGHT));
        let mut passed_over = Vec::new();
        for (text, value) in cells.texts().zip(0..) {
            passed_over.extend((!Alternatives::parse(text)?.is_chosen(&needed)).then_some(value));
        }
        let mut others = mask.clone();
        cells.keep_among(&passed_over, &mut others);
        *mask -= &others;

        let mut summaries = mask.clone();
        cells.keep_present(&mut summaries);
        // A summary's amount is a sum, which says nothing of the single amounts in it.
        let mut checks = self.filters.iter().flatten();
        if checks.any(|it| matches!(it, Check::Amount { .. })) && !summaries.is_empty() {
            return None;
        }
        match counts {
            true => has_all(chunk, column::WEIGHT, &summaries),
            false => Some(()),
        }
    }

    /// `last` is the last day that cannot answer, if others can.
    pub fn not_kept(&self, last: Option<Day>) -> Error {
        let measure = self.needs.iter().find_map(|need| match need {
            Need::Total(measure) => Some(measure.clone()),
            _ => None,
        });
        Error::NotKept {
            event: self.event.clone(),
            property: Some(self.properties.join("+")).filter(|it| !it.is_empty()),
            last: last.map(Into::into),
            measure,
        }
    }
}

/// Gives `None` if a row in `mask` has no cell in the column.
fn has_all(chunk: &RowChunk, name: &str, mask: &RowMask) -> Option<()> {
    let has_all = |cells: RowColumn| cells.is_present_in(mask);
    (chunk.column(name).map_or_else(|| mask.is_empty(), has_all)).then_some(())
}
