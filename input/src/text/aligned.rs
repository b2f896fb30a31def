//! Columns lined up with spaces, where a cell such as `2025-02-17 09:30` may hold a space itself.

use std::ops::Range;

use super::MOST_COLUMNS;
use super::chunks::{self, Cells};
use super::table::Table;
use crate::batch::Place;

/// Where the header's names stand, in characters.
#[derive(Clone, Debug)]
pub struct Ruler(Vec<Range<usize>>);

impl Ruler {
    /// Reads a header whose names are `gap` or more spaces apart.
    pub fn new(line: &[u8], gap: usize) -> (Ruler, Vec<Vec<u8>>) {
        let mut cells = Vec::new();
        split(line, 0..line.len(), gap, &mut cells);
        let mut at = (0, 0);
        let mut column = |byte| {
            at = (byte, at.1 + width(&line[at.0..byte]));
            at.1
        };
        let places = cells
            .iter()
            .map(|cell| column(cell.start)..column(cell.end));
        (
            Ruler(places.collect()),
            cells.into_iter().map(|cell| line[cell].to_vec()).collect(),
        )
    }

    /// Gives each word to the one name it stands under, or else to the cell before it or, if cells
    /// are `flush_right`, after it. This finds empty cells too, but only in rows that are lined up.
    fn measure(
        &self,
        text: &[u8],
        line: Range<usize>,
        words: &[Range<usize>],
        flush_right: bool,
    ) -> Option<Vec<Range<usize>>> {
        let mut cells = vec![0..0; self.0.len()];
        let mut previous: Option<usize> = None;
        for word in words {
            let start = width(&text[line.start..word.start]);
            let end = start + width(&text[word.clone()]);
            let mut under =
                (0..self.0.len()).filter(|&i| self.0[i].start < end && start < self.0[i].end);
            let column = match (under.next(), under.next()) {
                (Some(column), None) => column,
                (None, _) if flush_right => self.0.iter().position(|name| name.start >= end)?,
                (None, _) => previous?,
                _ => return None,
            };
            let cell = &mut cells[column];
            *cell = if previous == Some(column) {
                cell.start
            } else {
                word.start
            }..word.end;
            previous = Some(column);
        }
        let flush = |(cell, name): (&Range<usize>, &Range<usize>)| {
            let edge = |at| width(&text[line.start..at]);
            cell.is_empty() || edge(cell.start) == name.start || edge(cell.end) == name.end
        };
        cells.iter().zip(&self.0).all(flush).then_some(cells)
    }
}

/// The number of UTF-8 characters.
fn width(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte & 0xc0 != 0x80).count()
}

/// Splits a line at each tab and each run of `gap` or more spaces, outside double quotes.
fn split(text: &[u8], line: Range<usize>, gap: usize, cells: &mut Vec<Range<usize>>) {
    cells.clear();
    let mut at = line.start;
    loop {
        at = line.end - text[at..line.end].trim_ascii_start().len();
        let rest = &text[at..line.end];
        let length = match rest {
            _ if rest.is_empty() || cells.len() > MOST_COLUMNS => return,
            [b'"', inner @ ..] if let Some(length) = memchr::memchr(b'"', inner) => {
                cells.push(at + 1..at + 1 + length);
                at += length + 2;
                continue;
            }
            _ => (1..rest.len())
                .find(|&i| rest[i] == b'\t' || rest[i..].iter().take(gap).all(|&byte| byte == b' '))
                .unwrap_or(rest.len()),
        };
        cells.push(at..at + length);
        at += length;
    }
}

pub fn parse(ruler: &Ruler, table: &Table, out: &mut Cells) {
    let (text, wanted) = (out.text.source, ruler.0.len());
    let (mut cells, mut places) = (Vec::new(), Vec::new());
    for line in chunks::lines(text) {
        split(text, line.clone(), 2, &mut cells);
        if cells.len() != wanted {
            split(text, line.clone(), 1, &mut cells);
            let measure = |flush_right| ruler.measure(text, line.clone(), &cells, flush_right);
            if let Some(measured) = measure(false).or_else(|| measure(true)) {
                cells = measured;
            } else if let Some(time) = table.time.filter(|_| cells.len() > wanted) {
                // With single spaces throughout, only the time can be the cell of several words.
                let last = time + cells.len() - wanted;
                let whole = cells[time].start..cells[last].end;
                if (table.options.is_time)(&text[whole.clone()]) {
                    cells.splice(time..=last, [whole]);
                }
            }
        }
        places.clear();
        places.extend(cells.iter().cloned().map(Place::from));
        table.push(out, line, &places, cells.len(), cells.len() == wanted);
    }
}
