//! Cuts a batch of rows into chunks.

use std::ops::Range;

use super::column::PackedColumn;
use super::schema::MAX_COLUMNS;
use super::texts::{SortedTexts, renumber};
use super::{Cells, MAX_ROWS, RowChunk, RowMask, Rows};
use crate::Result;
use crate::base::error::check_limit;
use crate::base::threads;
use crate::bitmap::chunk::Chunk;

/// A chunk whose texts and cells, at a byte for each cell, come to more than this is cut again.
const MAX_BYTES: usize = 256 << 10;
const MAX_TEXT_BYTES: u64 = 1 << 20;
const NANOS_PER_ROW: u64 = 20;

/// Ascending chunks of rows that have been [checked](Rows::check), and may be in any order.
pub fn chunks_of(rows: &Rows, threads: usize) -> Result<Vec<RowChunk>> {
    check_limit("the number of columns", rows.columns.len(), MAX_COLUMNS)?;
    let order = rows.order();
    let parts: Vec<_> = equal_parts(0..rows.len(), rows.len().div_ceil(MAX_ROWS)).collect();
    let threads = threads::useful(threads, rows.len() as u64 * NANOS_PER_ROW);
    let built = threads::map(&parts, threads, |part| {
        let mut chunks = Vec::new();
        match &order {
            Some(order) => build(&rows.pick(&order[part.clone()]), 0..part.len(), &mut chunks),
            None => build(rows, part.clone(), &mut chunks),
        }
        .map(|()| chunks)
    })?;
    Ok(built.into_iter().flatten().collect())
}

fn equal_parts(range: Range<usize>, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let (size, longer) = (range.len() / parts.max(1), range.len() % parts.max(1));
    let border = move |part: usize| range.start + size * part + longer.min(part);
    (0..parts).map(move |part| border(part)..border(part + 1))
}

/// A column of one chunk, before it is packed.
struct Draft<'a> {
    name: &'a str,
    cells: Vec<i64>,
    /// Only those that the cells use.
    texts: Option<Vec<&'a str>>,
}

impl<'a> Draft<'a> {
    /// `None` if every cell is missing.
    fn new(name: &'a str, column: &'a Cells, range: Range<usize>) -> Option<Self> {
        let cells = &column.values[range];
        cells.iter().find(|cell| **cell != Cells::MISSING)?;
        let mut cells = cells.to_vec();
        let texts = column.texts.as_ref().map(|all| {
            let mut used = Vec::new();
            renumber(&mut cells, all.len(), |index| {
                used.push(all[index].as_str());
                used.len() as i64 - 1
            });
            used
        });
        Some(Self { name, cells, texts })
    }

    fn pack(mut self) -> (Box<str>, PackedColumn) {
        let texts = (self.texts).map(|texts| SortedTexts::of(&texts, &mut self.cells));
        (self.name.into(), PackedColumn::of(&mut self.cells, texts))
    }
}

/// Appends the chunks of a range of sorted rows: one, unless the rows are wide.
fn build(rows: &Rows, range: Range<usize>, out: &mut Vec<RowChunk>) -> Result<()> {
    let drafts: Vec<_> = (rows.columns.iter())
        .filter_map(|(name, column)| Draft::new(name, column, range.clone()))
        .collect();
    let mut bytes = drafts.len() * range.len();
    for text in drafts.iter().flat_map(|draft| &draft.texts).flatten() {
        check_limit("a cell's text in bytes", text.len(), MAX_TEXT_BYTES)?;
        bytes += text.len();
    }
    if bytes > MAX_BYTES && range.len() > 1 {
        drop(drafts);
        let parts = (bytes / MAX_BYTES + 1).min(range.len());
        return equal_parts(range, parts).try_for_each(|part| build(rows, part, out));
    }

    let offsets = &rows.offsets[range.clone()];
    let (mut members, mut count, mut previous) = (vec![0; offsets.len()], 0, !offsets[0]);
    let starts = RowMask::of_items(offsets, |offset| {
        let is_new = offset != std::mem::replace(&mut previous, offset);
        members[count] = offset;
        count += usize::from(is_new);
        is_new
    });
    out.push(RowChunk::new(
        Chunk::of_offsets(&members[..count]),
        starts,
        PackedColumn::of(&mut rows.times[range].to_vec(), None),
        drafts.into_iter().map(Draft::pack).collect(),
    ));
    Ok(())
}
