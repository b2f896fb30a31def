//! Unpacks chosen rows of any number of chunks into one batch.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::texts::{TextNumbers, renumber};
use super::{Cells, MAX_ROWS, RowChunk, RowMask, Rows, schema};
use crate::Result;

/// Texts of this many bytes fill a batch, however few its rows are.
const FULL_TEXT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Gatherer {
    offsets: Vec<u64>,
    times: Vec<i64>,
    columns: BTreeMap<String, (Vec<i64>, Option<TextNumbers>)>,
    text_bytes: usize,
}

impl Gatherer {
    /// The rows of one chunk that are in the mask.
    pub fn rows_of(chunk: &RowChunk, mask: &RowMask) -> Result<Rows> {
        let mut gatherer = Self::default();
        gatherer.push(chunk, mask).map(|()| gatherer.take())
    }

    pub fn push(&mut self, chunk: &RowChunk, mask: &RowMask) -> Result<()> {
        if mask.is_empty() {
            return Ok(());
        }
        let start = self.offsets.len();
        chunk.append_offsets(mask, &mut self.offsets);
        chunk.times().append(mask, &mut self.times);
        for (name, column) in chunk.columns() {
            let new = || (Vec::new(), column.is_text().then(TextNumbers::default));
            let (cells, numbers) = self.columns.entry(name.into()).or_insert_with(new);
            schema::check_same(name, numbers.is_some(), column.is_text())?;
            cells.resize(start, Cells::MISSING);
            column.append(mask, cells);
            if let (Some(numbers), Some(texts)) = (numbers, column.sorted_texts()) {
                renumber(&mut cells[start..], texts.len(), |index| {
                    self.text_bytes += texts.get(index).len();
                    numbers.number_of(texts.get(index))
                });
            }
        }
        Ok(())
    }

    /// Whether it holds enough for full chunks.
    pub fn is_full(&self) -> bool {
        self.offsets.len() >= 2 * MAX_ROWS || self.text_bytes >= FULL_TEXT_BYTES
    }

    /// The rows in the order in which they came, without columns that all of them lack. The gatherer
    /// is left empty.
    pub fn take(&mut self) -> Rows {
        let all = std::mem::take(self);
        let len = all.offsets.len();
        let columns = (all.columns.into_iter())
            .filter(|(_, (cells, _))| cells.iter().any(|cell| *cell != Cells::MISSING))
            .map(|(name, (mut values, numbers))| {
                values.resize(len, Cells::MISSING);
                let texts = numbers.map(|numbers| Arc::new(numbers.into_texts()));
                (name, Cells { values, texts })
            });
        Rows {
            offsets: all.offsets,
            times: all.times,
            columns: columns.collect(),
        }
    }
}
