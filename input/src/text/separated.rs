//! CSV and its kin.
//!
//! Vector compares find every separator, line end and quote, and one state machine walks those
//! marks. It both cuts the text into chunks and splits their records, so the two cannot disagree.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64};

use super::MOST_COLUMNS;
use super::chunks::{self, Cells, Chunk};
use super::table::Table;
use crate::Quoting;
use crate::batch::{Place, Text};
use crate::{Failure, Remedy};

/// Marks are found for this many bytes at a time, which bounds their memory.
const WINDOW: usize = 16 << 10;
/// A grid holds all marks of its chunk at once.
const LONGEST_GRID: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub separator: u8,
    pub quoting: Quoting,
}

#[derive(Default)]
struct Record {
    range: Range<usize>,
    /// With their quotes. Those beyond the table's width are only counted.
    cells: Vec<Place>,
    count: usize,
    /// Whether one of the cells beyond the width holds something.
    has_surplus: bool,
    quotes: Quotes,
}

#[derive(Clone, Copy, Default)]
struct Quotes {
    are_present: bool,
    /// Whether they do more than wrap whole cells, or something is escaped.
    are_irregular: bool,
    hold_line_end: bool,
    /// Whether text follows a closing quote in its cell.
    end_early: bool,
}

impl Dialect {
    /// The length of the whole records at the start of `text`.
    pub fn whole_records(self, text: &[u8]) -> usize {
        let [quote, escape] = self.specials();
        if self.quoting == Quoting::None
            || memchr::memchr2(quote, escape.max(quote), text).is_none()
        {
            return chunks::whole_lines(text);
        }
        // Without a mark for the separator, each record is one cell.
        self.scan(text, b'\n', 1, |_| {})
    }

    pub fn parse(self, chunk: &Chunk, table: &Table, out: &mut Cells) -> Result<(), Failure> {
        if self.parse_grid(chunk, table, out).is_some() {
            return Ok(());
        }
        let (text, mut stray) = (chunk.text(), None);
        self.scan(text, self.separator, table.names.len(), |record| {
            if record.quotes.are_present {
                if record.quotes.hold_line_end && self.swallows_rows(text, record, table) {
                    stray.get_or_insert(record.range.start);
                }
                for &position in &table.wanted {
                    if let Some(cell) = record.cells.get_mut(position) {
                        *cell = self.unquote(&mut out.text, *cell, record.quotes);
                    }
                }
            }
            let fits = !record.has_surplus && record.count >= table.least_cells;
            table.push(out, record.range.clone(), &record.cells, record.count, fits);
        });
        stray.map_or(Ok(()), |start| {
            let line = chunk.line_at(start);
            let problem = format!("a quote on line {line} would swallow the rows after it");
            Err(Failure::Layout(problem, Some(Remedy::Quoting)))
        })
    }

    /// A shortcut for a chunk without quotes, in which every line is a row with all its cells. Its
    /// marks then form a grid, from which each column is read off. Any other chunk is left as it is.
    fn parse_grid(self, chunk: &Chunk, table: &Table, out: &mut Cells) -> Option<()> {
        let (text, [quote, escape]) = (chunk.text(), self.specials());
        let time = table.wanted.iter().position(|it| Some(*it) == table.time)?;
        let has_quotes =
            quote != b'\n' && memchr::memchr2(quote, escape.max(quote), text).is_some();
        if has_quotes || text.len() > LONGEST_GRID {
            return None;
        }
        // A chunk may start with the end of the header's line, and the last one gets a further end.
        let first = text.iter().position(|byte| !b"\r\n".contains(byte))?;
        let added = usize::from(text.ends_with(b"\n\n"));
        let lines = chunk
            .lines
            .checked_sub(added + memchr::memchr_iter(b'\n', &text[..first]).count())?;
        let grid = &text[first..text.len() - added];
        // A carriage return is one more mark in each row.
        let has_returns = grid.ends_with(b"\r\n");
        let width = table.names.len() + usize::from(has_returns);
        // The start of each cell is one past a mark, so the first cell gets one too.
        let (mut starts, mut marks) = (Vec::with_capacity(text.len() / 4), Vec::new());
        starts.push(first as u32);
        for (window, base) in grid
            .chunks(WINDOW)
            .zip((first as u32 + 1..).step_by(WINDOW))
        {
            find(
                window,
                [self.separator, b'\n', b'\r', b'\n', b'\n'],
                &mut marks,
            );
            starts.extend(marks.iter().map(|&mark| base + u32::from(mark)));
        }
        let rows = || (0..lines).map(|row| &starts[row * width..=(row + 1) * width]);
        let is_line = |row: &[u32]| {
            let end = row[width] as usize - 1;
            text[end] == b'\n' && (!has_returns || text[..end].ends_with(b"\r"))
        };
        // With the right marks at the ends of all rows, the others can only be separators.
        let returns = memchr::memchr_iter(b'\r', grid).count();
        if starts.len() - 1 != lines * width
            || returns != lines * usize::from(has_returns)
            || !rows().all(is_line)
        {
            return None;
        }
        let column = |&position: &usize| {
            let cell = |row: &[u32]| Place {
                start: row[position],
                end: row[position + 1] - 1,
            };
            Vec::from_iter(rows().map(cell))
        };
        let columns = Vec::from_iter(table.wanted.iter().map(column));
        // As in `Table::push`, this tells rows from rules and headers.
        let is_row = |time: &Place| !time.is_empty() && text[time.start as usize].is_ascii_digit();
        (columns[time].iter().all(is_row)).then(|| {
            out.set(
                rows().map(|row| row[0] as usize..row[width] as usize),
                columns,
            )
        })
    }

    /// The cells of a single line.
    pub fn split_line(self, line: &[u8]) -> Vec<Vec<u8>> {
        let (line, mut cells) = ([line, b"\n"].concat(), Vec::new());
        let mut text = Text::new(&line);
        self.scan(&line, self.separator, MOST_COLUMNS + 1, |record| {
            for &cell in &record.cells {
                let cell = self.unquote(&mut text, cell, record.quotes);
                cells.push(text.get(cell).to_vec());
            }
        });
        cells
    }

    /// The quote and the escape character. One that the dialect lacks is a line end again.
    fn specials(self) -> [u8; 2] {
        match self.quoting {
            Quoting::Rfc => *b"\"\n",
            Quoting::Backslash => *b"\"\\",
            Quoting::None => *b"\n\n",
        }
    }

    /// Calls `visit` with each record that is ended and not empty, and returns where the last ends.
    #[inline(always)]
    fn scan(
        self,
        text: &[u8],
        split: u8,
        width: usize,
        mut visit: impl FnMut(&mut Record),
    ) -> usize {
        let [quote, escape] = self.specials();
        let (mut record, mut marks) = (Record::default(), Vec::new());
        let (mut start, mut cell_start) = (0, 0);
        // A mark before `resume` has been escaped.
        let (mut is_quoted, mut resume) = (false, 0);
        for (window, base) in text.chunks(WINDOW).zip((0..).step_by(WINDOW)) {
            find(window, [split, b'\n', b'\r', quote, escape], &mut marks);
            for at in marks.iter().map(|&mark| base + usize::from(mark)) {
                let byte = text[at];
                let is_line_end = byte == b'\n' || byte == b'\r';
                if at < resume {
                    continue;
                } else if (byte != split && !is_line_end) || is_quoted {
                    resume = self.follow_quotes(text, at, &mut is_quoted, &mut record.quotes);
                    continue;
                }
                if record.count < width {
                    record.cells.push((cell_start..at).into());
                } else {
                    let cell = crate::trim(&text[cell_start..at]);
                    record.has_surplus |= !matches!(cell, b"" | b"\"\"");
                }
                (record.count, cell_start) = (record.count + 1, at + 1);
                if is_line_end {
                    if at > start {
                        record.range = start..at;
                        visit(&mut record);
                    }
                    record.cells.clear();
                    (record.count, record.has_surplus) = (0, false);
                    (record.quotes, start) = (Quotes::default(), at + 1);
                }
            }
        }
        start
    }

    /// Takes a mark that ends no cell, and returns the position of the next one that counts.
    #[inline(always)]
    fn follow_quotes(
        self,
        text: &[u8],
        at: usize,
        is_quoted: &mut bool,
        seen: &mut Quotes,
    ) -> usize {
        let is_boundary = |byte: Option<&u8>| {
            byte.is_none_or(|&byte| byte == self.separator || byte == b'\n' || byte == b'\r')
        };
        let is_solid = |byte: &&u8| **byte != b' ' || self.separator == b' ';
        seen.are_present = true;
        match (text[at], *is_quoted, text.get(at + 1)) {
            (b'\\', ..) if self.quoting == Quoting::Backslash => {
                seen.are_irregular = true;
                return at + 2;
            }
            (b'"', true, Some(b'"')) => {
                seen.are_irregular = true;
                return at + 2;
            }
            (b'"', true, _) => {
                *is_quoted = false;
                seen.end_early |= !is_boundary(text[at + 1..].iter().find(is_solid));
                seen.are_irregular |= seen.end_early;
            }
            // Anywhere but at the start of a cell, a quote is just a character.
            (b'"', false, _) => *is_quoted = is_boundary(text[..at].iter().rfind(is_solid)),
            (byte, ..) => seen.hold_line_end |= byte != self.separator,
        }
        at + 1
    }

    #[inline(always)]
    fn unquote(self, text: &mut Text, cell: Place, quotes: Quotes) -> Place {
        let raw = &text.source[cell.range()];
        match raw {
            _ if !quotes.are_present => cell,
            [b'"', .., b'"'] if !quotes.are_irregular => Place {
                start: cell.start + 1,
                end: cell.end - 1,
            },
            [first, ..] if !quotes.are_irregular && !matches!(first, b' ' | b'"') => cell,
            _ => text.make(|out| self.unescape(raw, out)),
        }
    }

    fn unescape(self, raw: &[u8], out: &mut Vec<u8>) {
        let has_escapes = self.quoting == Quoting::Backslash;
        if has_escapes && raw == b"\\N" {
            return;
        }
        let inner = raw.trim_ascii_start().strip_prefix(b"\"");
        let mut is_quoted = inner.is_some();
        let mut bytes = inner.unwrap_or(raw).iter().copied().peekable();
        while let Some(byte) = bytes.next() {
            match byte {
                b'\\' if has_escapes => out.extend(bytes.next().map(|escaped| match escaped {
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    other => other,
                })),
                b'"' if is_quoted && bytes.next_if_eq(&b'"').is_none() => is_quoted = false,
                _ => out.push(byte),
            }
        }
    }

    /// Whether a record of several lines is rather several rows with a stray quote: its quotes end
    /// in the middle of a cell, or each of its lines is a row with a time of its own.
    #[cold]
    fn swallows_rows(self, text: &[u8], record: &Record, table: &Table) -> bool {
        let text = &text[record.range.start..=record.range.end];
        let is_row = |line: Range<usize>| {
            let mut cells = text[line].split(|&byte| byte == self.separator);
            let is_time = |cell| (table.options.is_time)(crate::trim(cell));
            cells.clone().count() == table.names.len()
                && (table.time).is_none_or(|time| cells.nth(time).is_some_and(is_time))
        };
        record.quotes.end_early
            || (table.options.quoting.is_none() && chunks::lines(text).all(is_row))
    }
}

/// Replaces `marks` by the positions of the `wanted` bytes in a window.
fn find(window: &[u8], wanted: [u8; 5], marks: &mut Vec<u16>) {
    #[inline(always)]
    fn find<S: Simd>(simd: S, window: &[u8], wanted: [u8; 5], marks: &mut Vec<u16>) {
        let [a, b, c, d, e] = wanted;
        let (blocks, tail) = window.as_chunks::<64>();
        for (block, start) in blocks.iter().zip((0u16..).step_by(64)) {
            let bytes = u8x64::from_slice(simd, block);
            let found = bytes.simd_eq(a) | bytes.simd_eq(b) | bytes.simd_eq(c);
            let mut found = (found | bytes.simd_eq(d) | bytes.simd_eq(e)).to_bitmask();
            let length = marks.len() + found.count_ones() as usize;
            // Eight at a time, even if fewer are left: a loop of varying length would mispredict.
            while marks.len() < length {
                let mut eight = [0; 8];
                for mark in &mut eight {
                    *mark = start + found.trailing_zeros() as u16;
                    found &= found.wrapping_sub(1);
                }
                marks.extend_from_slice(&eight);
            }
            marks.truncate(length);
        }
        let tail = (blocks.len() as u16 * 64..).zip(tail);
        marks.extend(tail.filter_map(|(at, byte)| wanted.contains(byte).then_some(at)));
    }
    marks.clear();
    dispatch!(Level::new(), simd => find(simd, window, wanted, marks));
}
