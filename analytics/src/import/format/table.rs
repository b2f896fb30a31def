//! Reads text in rows and columns.

use std::ops::Range;

use super::chunks::{self, Chunk, Chunks};
use super::header::{self, Header, Layout};
use super::{aligned, delimited};
use crate::import::FileSummary;
use crate::import::pipeline::Job;
use crate::import::rows::{Fault, Row, Rows};
use crate::import::short::Short;
use crate::{Result, id};

pub fn read(mut chunks: Chunks, job: Job) -> Result<FileSummary> {
    let header = header::find(chunks.head(), job.import);
    let Header {
        layout,
        columns,
        end,
    } = header.map_err(|problem| job.bad_columns(problem))?;
    chunks.skip(end);
    let next = |chunk: &mut Chunk| match layout {
        Layout::Separated(separator) => {
            let cut = |text: &[u8], _: &mut _| delimited::whole_records(text, separator);
            chunks.next(chunk, "has a quote that is never closed", cut)
        }
        Layout::Aligned(_) => chunks.next(chunk, "has no end", |text, _| chunks::whole_lines(text)),
    };
    job.run(layout.name(), &columns, next, |chunk, rows| match &layout {
        Layout::Separated(separator) => delimited::parse(chunk, *separator, rows),
        Layout::Aligned(ruler) => aligned::parse(chunk, ruler, rows),
    })
}

/// One record of a chunk, split into cells.
pub struct TableRow<'a> {
    pub chunk: &'a Chunk,
    pub record: Range<usize>,
    /// The chunk's text, or a copy of the record without its quotes.
    pub text: &'a [u8],
    pub cells: &'a [Range<usize>],
}

impl Row for TableRow<'_> {
    #[inline]
    fn cell(&self, column: usize) -> &[u8] {
        // Spreadsheets leave out empty cells at the end of a row.
        self.cells
            .get(column)
            .map_or(&[], |cell| &self.text[cell.clone()])
    }

    #[inline]
    fn short(&self, column: usize) -> Option<Short> {
        let cell = self.cells.get(column)?;
        Short::start_of(&self.text[cell.start..], cell.len())
    }

    fn line(&self) -> u64 {
        self.chunk.line_at(self.record.start)
    }
}

impl TableRow<'_> {
    #[inline]
    pub fn push_to(&self, rows: &mut Rows) {
        let width = rows.columns().names.len();
        if self.cells.len() > width && !self.is_blank_from(width) {
            self.refuse(rows, None);
        } else if let Err(fault) = rows.push(self) {
            self.refuse(rows, Some(fault));
        }
    }

    fn is_blank_from(&self, column: usize) -> bool {
        (column..self.cells.len()).all(|column| id::trim(self.cell(column)).is_empty())
    }

    /// Rejects the row for a fault or for its number of cells, unless it holds no data at all: a
    /// blank, a rule, a comment, or the header again where files were joined.
    #[cold]
    pub fn refuse(&self, rows: &mut Rows, fault: Option<Fault>) {
        let columns = rows.columns();
        let record = &self.chunk.text()[self.record.clone()];
        let is_name = |column: usize| {
            id::trim(self.cell(column)).eq_ignore_ascii_case(columns.names[column].as_bytes())
        };
        if self.is_blank_from(0)
            || record.iter().all(|byte| b"-=+|:,; \t".contains(byte))
            || (record.starts_with(b"#") && self.cells.len() != columns.names.len())
            || columns.used().all(is_name)
        {
            return;
        }
        match fault {
            Some(fault) if columns.used().all(|column| column < self.cells.len()) => {
                rows.reject(self, fault);
            }
            _ => {
                let (found, wanted) = (self.cells.len(), columns.names.len());
                let cells = if found == 1 { "cell" } else { "cells" };
                let reason = format!("has {found} {cells}, but the header has {wanted}");
                rows.reject_text(|| self.line(), None, record, &reason);
            }
        }
    }
}
