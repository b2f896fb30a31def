//! Web logs in the W3C extended format, as IIS and CloudFront write them.
//!
//! A line `#Fields: date time c-ip ...` names the cells of the lines after it. IIS writes a new one
//! whenever it restarts, and that may name other fields.

use std::ops::Range;
use std::sync::Arc;

use super::access_log::COLUMNS;
use super::chunks::{self, Cells, Chunk, Chunks};
use super::{LINES_SEARCHED, MOST_COLUMNS};
use crate::{Chooser, Failure, Pieces, Place, Schema};

const DIRECTIVE: &[u8] = b"#Fields:";

/// The fields that may hold each of an access log's [`COLUMNS`], best first.
const FIELDS: [&[&str]; COLUMNS.len()] = [
    &["c-ip"],
    &["cs-username"],
    &["time"],
    &["cs-method"],
    &["cs-uri-stem", "cs-uri"],
    &["sc-status"],
    &["sc-bytes", "bytes"],
    &["cs(Referer)"],
    &["cs(User-Agent)"],
    &["x-host-header", "cs-host", "cs(Host)"],
    &["x-forwarded-for", "cs(X-Forwarded-For)"],
];

/// Whole lines, and the fields that were named last before them.
type Piece = (Chunk, Arc<[u8]>);

/// The first line of fields among the directives at the start of a text.
pub fn first_fields(head: &[u8]) -> Option<&[u8]> {
    let lines = chunks::lines(head)
        .take(LINES_SEARCHED)
        .map(|line| &head[line]);
    lines
        .take_while(|line| line.starts_with(b"#"))
        .find_map(|line| line.strip_prefix(DIRECTIVE))
}

pub fn open<'a>(mut chunks: Chunks<'a>, chooser: &dyn Chooser) -> Result<Pieces<'a>, Failure> {
    let mut fields: Arc<[u8]> = first_fields(chunks.head()).unwrap_or_default().into();
    let own = names(&fields)
        .into_iter()
        .filter(|name| !COLUMNS.contains(&&**name));
    let all = COLUMNS.map(String::from).into_iter().chain(own);
    let selection = chooser.select(&Schema::closed("W3C log", all.collect()))?;

    let next = move |(chunk, first): &mut Piece| {
        if !chunks.next(chunk, |text, _| chunks::whole_lines(text))? {
            return Ok(false);
        }
        *first = fields.clone();
        let text = chunk.text();
        let is_line = |&at: &usize| at == 0 || b"\r\n".contains(&text[at - 1]);
        if let Some(at) = memchr::memmem::find_iter(text, DIRECTIVE)
            .filter(is_line)
            .last()
        {
            fields = first_fields(&text[at..]).unwrap_or_default().into();
        }
        Ok(true)
    };
    Ok(Pieces::new(next, move |(chunk, fields), emit| {
        let (text, mut out) = (chunk.text(), Cells::new(chunk, &selection));
        let (mut order, mut cells) = (Order::new(fields, &selection.columns), Vec::new());
        let mut row = Vec::new();
        for line in chunks::lines(text) {
            if let Some(fields) = text[line.clone()].strip_prefix(DIRECTIVE) {
                order = Order::new(fields, &selection.columns);
            } else if text[line.start] == b'#' {
                continue;
            } else if split(text, line.clone(), &mut cells) == order.width {
                order.pick(&cells, &mut out, &mut row);
                out.push(line, row.drain(..));
            } else {
                let detail = || {
                    format!(
                        "has {} cells, but #Fields names {}",
                        cells.len(),
                        order.width
                    )
                };
                out.refuse(
                    line,
                    "has another number of cells than #Fields",
                    None,
                    detail,
                );
            }
        }
        emit(out.finish());
        Ok(())
    }))
}

fn names(fields: &[u8]) -> Vec<String> {
    let fields = String::from_utf8_lossy(fields);
    fields
        .split_whitespace()
        .take(MOST_COLUMNS)
        .map(String::from)
        .collect()
}

/// Where the selected columns are under one line of fields.
struct Order {
    width: usize,
    positions: Vec<Option<usize>>,
    date: Option<usize>,
    time: Option<usize>,
}

impl Order {
    fn new(fields: &[u8], selected: &[(Option<usize>, String)]) -> Order {
        let names = names(fields);
        let find = |wanted: &&str| {
            names
                .iter()
                .position(|name| name.eq_ignore_ascii_case(wanted))
        };
        let position = |(at, name): &(Option<usize>, String)| match FIELDS.get((*at)?) {
            Some(fields) => fields.iter().find_map(find),
            None => find(&name.as_str()),
        };
        Order {
            width: names.len(),
            positions: selected.iter().map(position).collect(),
            date: find(&"date"),
            time: find(&"time"),
        }
    }

    fn pick(&self, cells: &[Range<usize>], out: &mut Cells, row: &mut Vec<Place>) {
        let source = out.text.source;
        row.extend(
            self.positions
                .iter()
                .map(|&position| match (position, self.date) {
                    (None, _) => Place::default(),
                    // The format has all its times in UTC.
                    (Some(time), Some(date)) if position == self.time => out.text.make(|made| {
                        for part in [
                            &source[cells[date].clone()],
                            b"T",
                            &source[cells[time].clone()],
                            b"Z",
                        ] {
                            made.extend_from_slice(part);
                        }
                    }),
                    (Some(at), _) if source[cells[at].clone()] == *b"-" => Place::default(),
                    (Some(at), _) => cells[at].clone().into(),
                }),
        );
    }
}

/// Splits a line at its tabs, or else at its spaces outside quotes. Returns the number of cells.
fn split(text: &[u8], line: Range<usize>, cells: &mut Vec<Range<usize>>) -> usize {
    let end = line.start + text[line.clone()].trim_ascii_end().len();
    let separator = if text[line.start..end].contains(&b'\t') {
        b'\t'
    } else {
        b' '
    };
    let mut at = line.start;
    cells.clear();
    while at < end && cells.len() <= MOST_COLUMNS {
        let rest = &text[at..end];
        let quoted = (separator == b' ' && rest[0] == b'"').then(|| {
            memchr::memchr_iter(b'"', rest)
                .skip(1)
                .find(|&quote| matches!(rest.get(quote + 1), None | Some(b' ')))
        });
        let (cell, length) = match (
            quoted.flatten(),
            memchr::memchr(separator, rest).unwrap_or(rest.len()),
        ) {
            (Some(quote), _) => (at + 1..at + quote, quote + 1),
            (None, length) => (at..at + length, length),
        };
        cells.extend((length > 0 || separator == b'\t').then_some(cell));
        at += length + 1;
    }
    cells.len()
}
