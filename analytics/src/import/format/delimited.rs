//! CSV and its kin.
//!
//! Vector compares find every separator, line end and quote. Records whose quotes merely wrap
//! cells are read in place from those marks, and `csv-core` reads all others.

use std::ops::Range;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64};
use memchr::memchr;

use super::chunks::{Chunk, whole_lines};
use super::table::TableRow;
use crate::import::rows::Rows;

/// The length of the whole records at the start of `text`: up to its last line end outside quotes.
pub fn whole_records(text: &[u8], separator: u8) -> usize {
    let mut end = whole_lines(text);
    if memchr(b'"', &text[..end]).is_none() {
        return end;
    }
    let mut quoted = Vec::new();
    let mut quotes = marks(&text[..end], [b'"'; 4])
        .into_iter()
        .map(|at| at as usize)
        .peekable();
    while let Some(open) = quotes.next() {
        // Inside a cell, a quote is just a character.
        if open == 0 || [separator, b'\n', b'\r'].contains(&text[open - 1]) {
            let mut close = quotes.next();
            while close.is_some_and(|at| quotes.next_if_eq(&(at + 1)).is_some()) {
                close = quotes.next();
            }
            quoted.push(open..close.unwrap_or(end));
        }
    }
    for cell in quoted.iter().rev() {
        if cell.start < end && end <= cell.end {
            end = whole_lines(&text[..cell.start]);
        }
    }
    end
}

/// The positions of the `wanted` bytes in `text`.
fn marks(text: &[u8], wanted: [u8; 4]) -> Vec<u32> {
    #[inline(always)]
    fn find<S: Simd>(simd: S, text: &[u8], wanted: [u8; 4]) -> Vec<u32> {
        let [a, b, c, d] = wanted;
        let mut marks = Vec::with_capacity(text.len() / 8);
        let (blocks, tail) = text.as_chunks::<64>();
        for (block, start) in blocks.iter().zip((0..).step_by(64)) {
            let bytes = u8x64::from_slice(simd, block);
            let found = bytes.simd_eq(a) | bytes.simd_eq(b) | bytes.simd_eq(c) | bytes.simd_eq(d);
            let mut found = found.to_bitmask();
            let length = marks.len() + found.count_ones() as usize;
            // Eight at a time, even if fewer are left: a loop of varying length would mispredict.
            while marks.len() < length {
                let mut eight = [0; 8];
                for mark in &mut eight {
                    *mark = start + found.trailing_zeros();
                    found &= found.wrapping_sub(1);
                }
                marks.extend_from_slice(&eight);
            }
            marks.truncate(length);
        }
        let tail = (blocks.len() as u32 * 64..).zip(tail);
        marks.extend(
            tail.filter(|(_, byte)| wanted.contains(byte))
                .map(|(at, _)| at),
        );
        marks
    }
    dispatch!(Level::new(), simd => find(simd, text, wanted))
}

pub fn parse(chunk: &Chunk, separator: u8, rows: &mut Rows) {
    let text = chunk.text();
    let marks = marks(text, [separator, b'\n', b'\r', b'"']);
    let (mut quoted, mut cells) = (None, Vec::new());
    let (mut start, mut marks) = (0, &marks[..]);
    while !marks.is_empty() {
        cells.clear();
        let (end, source) = match split_in_place(text, start, separator, marks, &mut cells) {
            Some((end, rest)) => {
                marks = rest;
                (end, text)
            }
            None => {
                let quoted = quoted.get_or_insert_with(|| Quoted::new(separator));
                let end = start + quoted.split(&text[start..], &mut cells);
                marks = &marks[marks.iter().take_while(|&&at| at as usize <= end).count()..];
                (end, &quoted.text[..])
            }
        };
        if end > start {
            TableRow {
                chunk,
                record: start..end,
                text: source,
                cells: &cells,
            }
            .push_to(rows);
        }
        start = end + 1;
    }
}

/// Splits the record at `start`, and returns the position of its line end and the marks after it.
#[inline]
fn split_in_place<'a>(
    text: &[u8],
    mut start: usize,
    separator: u8,
    mut marks: &'a [u32],
    cells: &mut Vec<Range<usize>>,
) -> Option<(usize, &'a [u32])> {
    loop {
        let mut end = *marks.split_off_first()? as usize;
        if text[end] == b'"' {
            let &[close, after] = marks.split_off(..2)? else {
                return None;
            };
            let (close, after) = (close as usize, after as usize);
            if end != start || text[close] != b'"' || after != close + 1 || text[after] == b'"' {
                return None;
            }
            cells.push(start + 1..close);
            end = after;
        } else {
            cells.push(start..end);
        }
        if text[end] != separator {
            return Some((end, marks));
        }
        start = end + 1;
    }
}

/// Splits records that need unquoting.
struct Quoted {
    reader: Reader,
    text: Vec<u8>,
}

impl Quoted {
    fn new(separator: u8) -> Quoted {
        let reader = ReaderBuilder::new().delimiter(separator).build();
        Quoted {
            reader,
            text: vec![0; 1024],
        }
    }

    /// Splits the first record of `input` into `self.text`, and returns the position of its end.
    fn split(&mut self, input: &[u8], cells: &mut Vec<Range<usize>>) -> usize {
        self.reader.reset();
        cells.clear();
        let (mut read, mut start, mut end) = (0, 0, 0);
        loop {
            let (result, taken, given) = self
                .reader
                .read_field(&input[read..], &mut self.text[end..]);
            (read, end) = (read + taken, end + given);
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull => self.text.resize(self.text.len() * 2, 0),
                ReadFieldResult::End => return read.saturating_sub(1),
                ReadFieldResult::Field { record_end } => {
                    cells.push(self.without_padded_quotes(start..end));
                    start = end;
                    if record_end {
                        return read.saturating_sub(1);
                    }
                }
            }
        }
    }

    /// In `a, "b"` the space hides the quote from the reader.
    fn without_padded_quotes(&self, cell: Range<usize>) -> Range<usize> {
        let text = &self.text[cell.clone()];
        let padding = text.len() - text.trim_ascii_start().len();
        match text.trim_ascii() {
            [b'"', inner @ .., b'"'] if padding > 0 => {
                cell.start + padding + 1..cell.start + padding + 1 + inner.len()
            }
            _ => cell,
        }
    }
}

/// The cells of a single line.
pub fn split_line(line: &[u8], separator: u8) -> Vec<Vec<u8>> {
    let (mut quoted, mut cells) = (Quoted::new(separator), Vec::new());
    quoted.split(line, &mut cells);
    cells
        .into_iter()
        .map(|cell| quoted.text[cell].to_vec())
        .collect()
}
