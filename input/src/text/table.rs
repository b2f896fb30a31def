//! Reads text in rows and columns.

use std::ops::Range;

use super::aligned;
use super::chunks::{self, Cells, Chunk, Chunks};
use super::header::{self, Header, Shape};
use crate::batch::Place;
use crate::{Chooser, Failure, Options, Pieces, Remedy};

/// What is needed to pick the selected cells from a row.
pub struct Table {
    pub names: Vec<String>,
    /// The position of each column to read.
    pub wanted: Vec<usize>,
    pub time: Option<usize>,
    /// Spreadsheets leave out empty cells at the end of a row, but a row needs this many.
    pub least_cells: usize,
    pub options: Options,
}

pub fn open<'a>(
    mut chunks: Chunks<'a>,
    options: &Options,
    chooser: &dyn Chooser,
) -> Result<Pieces<'a>, Failure> {
    let Header {
        shape,
        names,
        selection,
        end,
    } = super::snowplow::header(chunks.head(), options, chooser)
        .unwrap_or_else(|| header::find(chunks.head(), options, chooser))?;
    chunks.skip(end);
    let table = Table {
        names,
        wanted: selection.positions(),
        time: selection.time,
        least_cells: selection.least_cells,
        options: *options,
    };
    let cut_by = shape.clone();
    let next = move |chunk: &mut Chunk| {
        chunks.next(chunk, |text, _| match &cut_by {
            Shape::Separated(dialect) => dialect.whole_records(text),
            Shape::Aligned(_) => chunks::whole_lines(text),
        })
    };
    Ok(Pieces::new(next, move |chunk, emit| {
        let mut cells = Cells::new(chunk, &selection);
        match &shape {
            Shape::Separated(dialect) => dialect.parse(chunk, &table, &mut cells)?,
            Shape::Aligned(ruler) => aligned::parse(ruler, &table, &mut cells),
        }
        emit(cells.finish());
        Ok(())
    }))
}

impl Table {
    /// Adds a record of `count` cells as a row if they fit the header, and otherwise refuses it.
    #[inline(always)]
    pub fn push(
        &self,
        out: &mut Cells,
        record: Range<usize>,
        cells: &[Place],
        count: usize,
        fits: bool,
    ) {
        // Nearly every row is told from a rule or a header by the first digit of its time.
        let time = self.time.and_then(|time| cells.get(time));
        let first = time.and_then(|&time| out.text.get(time).first());
        let is_plain = fits && first.is_some_and(u8::is_ascii_digit);
        if is_plain || self.admits(out, record.clone(), cells, count, fits) {
            let cell = |&position: &usize| cells.get(position).copied().unwrap_or_default();
            out.push(record, self.wanted.iter().map(cell));
        }
    }

    /// Passes over what holds no data at all: a blank, a rule, a comment, or the header again
    /// where files were joined.
    #[inline(never)]
    fn admits(
        &self,
        out: &mut Cells,
        record: Range<usize>,
        cells: &[Place],
        count: usize,
        fits: bool,
    ) -> bool {
        let (text, width) = (&out.text.source[record.clone()], self.names.len());
        let cell = |place: &Place| crate::trim(out.text.get(*place));
        let is_name = |&position: &usize| {
            let name = self.names[position].as_bytes();
            (cells.get(position)).is_some_and(|place| cell(place).eq_ignore_ascii_case(name))
        };
        if (cells.iter().all(|place| cell(place).is_empty()) && (fits || count <= width))
            || text.iter().all(|byte| b"-=+|:,; \t\"".contains(byte))
            || (text.starts_with(b"#") && count != width)
            || self.wanted.iter().all(is_name)
        {
            return false;
        }
        if !fits {
            let reason = "has another number of cells than the header";
            let remedy = text.contains(&b'\\').then_some(Remedy::Quoting);
            let cells = if count == 1 { "cell" } else { "cells" };
            let detail = || format!("has {count} {cells}, but the header has {width}");
            out.refuse(record, reason, remedy, detail);
        }
        fits
    }
}
