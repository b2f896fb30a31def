//! Answers one question for all values of a property in one pass over the rows.
//!
//! A split repeats a report for each value, and each report would read all rows. So once a question
//! has come with several values, the rows are read once more, and the answers for all values are kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bitshelf::{MemoryLoan, RowChunk, RowMask, StoredRows, View};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::{EventRows, Filter, Holding, Need, Picker, Who, column};
use crate::{Measure, Result};

/// A pass for all values takes about as long as this many passes for one.
const VALUES_ASKED_SINGLY: usize = 6;
/// What a pass takes at most for each row, and what it keeps for each value besides the answer.
const PASS_BYTES_PER_ROW: u64 = 24;
const BYTES_PER_VALUE: usize = 96;

/// What is found out about the rows of one value.
pub(super) trait Answer: Clone + Default {
    /// Ends the adding of rows, and returns the bytes that it holds on the heap.
    fn finish(&mut self) -> usize {
        0
    }
}

/// A total.
impl Answer for i128 {}

/// The users, in ascending order.
impl Answer for Vec<u64> {
    fn finish(&mut self) -> usize {
        self.sort();
        self.dedup();
        self.shrink_to_fit();
        size_of_val(&self[..])
    }
}

/// Names one of the event's keys of rows.
pub(super) type RowsKey = (Holding, Who);

/// The property, the other conditions, and what is added up.
type Question = (String, Filter, Option<Measure>);

/// The questions that have been asked of one event's rows.
#[derive(Default)]
pub(super) struct Breakdowns<A>(Mutex<BTreeMap<Question, Arc<Breakdown<A>>>>);

struct Breakdown<A> {
    stored: String,
    /// Picks the rows that meet the other conditions.
    picker: Arc<Picker>,
    asked: Mutex<BTreeSet<String>>,
    /// `None` records a pass that has failed, so that it is not tried again.
    passes: Mutex<HashMap<RowsKey, Option<Pass<A>>>>,
}

struct Pass<A> {
    answers: HashMap<String, A>,
    _memory: MemoryLoan,
}

/// One value's part of a breakdown.
pub(super) struct Portion<A> {
    breakdown: Arc<Breakdown<A>>,
    value: String,
}

/// Gives the index of the answer for each row of a mask.
pub(super) type Indices<'a> = &'a dyn Fn(&RowMask) -> Vec<i64>;

impl<A: Answer> Breakdowns<A> {
    /// Notes that `filter` is asked about. It gives a portion if the filter ends with one value of a
    /// property, and enough other values have come before.
    pub fn portion(
        &self,
        rows: &EventRows,
        filter: &Filter,
        measure: Option<&Measure>,
    ) -> Result<Option<Portion<A>>> {
        let (Some((last, others)), Some(kept)) = (filter.0.split_last(), &rows.kept) else {
            return Ok(None);
        };
        let Some(value) = last.only_value(kept) else {
            return Ok(None);
        };
        let (property, others) = (&last.column, Filter(others.to_vec()));
        let needs = measure.cloned().map(Need::Total).into_iter();
        let needs = needs.chain([Need::Property(property.clone())]).collect();
        let new = Breakdown {
            stored: column::property(property),
            picker: rows.picker(&[&others], needs)?,
            asked: Mutex::default(),
            passes: Mutex::default(),
        };
        let question = (property.clone(), others, measure.cloned());
        let breakdown = Arc::clone(self.0.lock().entry(question).or_insert(Arc::new(new)));
        let mut asked = breakdown.asked.lock();
        if asked.len() < VALUES_ASKED_SINGLY {
            asked.insert(value.to_owned());
            return Ok(None);
        }
        drop(asked);
        let value = value.to_owned();
        Ok(Some(Portion { breakdown, value }))
    }
}

impl<A: Answer> Portion<A> {
    /// Its answer on the `rows` of a key. `add` adds the rows of a mask to the answers.
    ///
    /// `None` leaves the caller to read the rows: the answers do not fit in memory, or some row
    /// cannot be added, and the caller's error will say why.
    pub fn of(
        &self,
        view: &View,
        key: RowsKey,
        rows: &StoredRows,
        add: impl FnMut(&RowChunk, &RowMask, Indices, &mut [A]) -> Option<()>,
    ) -> bitshelf::Result<Option<A>> {
        let passes = &self.breakdown.passes;
        let is_new = !passes.lock().contains_key(&key);
        if is_new {
            let pass = self.breakdown.pass(view, rows, add)?;
            passes.lock().insert(key, pass);
        }
        let answer = |pass: &Pass<A>| pass.answers.get(&self.value).cloned().unwrap_or_default();
        Ok(passes.lock()[&key].as_ref().map(answer))
    }
}

impl<A: Answer> Breakdown<A> {
    fn pass(
        &self,
        view: &View,
        rows: &StoredRows,
        mut add: impl FnMut(&RowChunk, &RowMask, Indices, &mut [A]) -> Option<()>,
    ) -> bitshelf::Result<Option<Pass<A>>> {
        let Some(room) = view.borrow_memory(rows.len().saturating_mul(PASS_BYTES_PER_ROW)) else {
            return Ok(None);
        };
        let mut answers = HashMap::<String, A>::default();
        for chunk in rows.chunks(0..=u64::MAX) {
            let chunk = chunk?;
            let Some(picked) = self.picker.try_pick(&chunk, chunk.all()) else {
                return Ok(None);
            };
            // The picker has made sure that a chunk without the column has no picked rows.
            let Some(cells) = chunk.column(&self.stored) else {
                continue;
            };
            let take =
                |text: &str| (answers.remove_entry(text)).unwrap_or((text.into(), A::default()));
            let (values, mut own): (Vec<String>, Vec<A>) = cells.texts().map(take).unzip();
            let indices = |mask: &RowMask| {
                let mut indices = Vec::new();
                cells.append(mask, &mut indices);
                indices
            };
            if !cells.is_text() || add(&chunk, &picked, &indices, &mut own).is_none() {
                return Ok(None);
            }
            answers.extend(values.into_iter().zip(own));
        }
        let size = |(value, answer): (&String, &mut A)| {
            (BYTES_PER_VALUE + value.len() + answer.finish()) as u64
        };
        let bytes = answers.iter_mut().map(size).sum();
        drop(room);
        let memory = view.borrow_memory(bytes);
        Ok(memory.map(|_memory| Pass { answers, _memory }))
    }
}
