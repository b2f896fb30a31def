//! JSON Lines, arrays of objects, and objects one after another.

mod picker;
mod scanner;
mod template;

use std::collections::BTreeMap;
use std::ops::Range;

use self::picker::{Picked, Picker};
use self::scanner::Scanner;
use self::template::Template;
use super::MOST_COLUMNS;
use super::chunks::{self, Cells, Chunk, Chunks};
use crate::batch::{Batch, Column, Place, Text, Values};
use crate::{Chooser, Failure, Pieces, Schema, Selection};

/// The records whose fields are the first candidates for the columns.
const RECORDS_SEARCHED: usize = 1000;
const LONGEST_PATH: usize = 4096;

pub fn open<'a>(
    mut chunks: Chunks<'a>,
    chooser: &dyn Chooser,
) -> Result<Option<Pieces<'a>>, Failure> {
    let head = chunks.head();
    // In JSON Lines a broken record ends with its line, and may be the first one.
    let is_object = |line: Range<usize>| matches!(head[line].trim_ascii(), [b'{', .., b'}']);
    let is_array = head.trim_ascii_start().starts_with(b"[");
    let by_line = !is_array && chunks::lines(head).take(2).any(is_object);
    let Some(selection) = select(&mut chunks, by_line, is_array, chooser)? else {
        return Ok(None);
    };

    let mut last_byte = 0;
    let next = move |chunk: &mut Chunk| {
        let more = chunks.next(chunk, |text, records| match by_line {
            true => chunks::whole_lines(text),
            false => whole_values(text, records),
        })?;
        if more {
            last_byte = *chunk.text().trim_ascii_end().last().unwrap_or(&last_byte);
        } else if is_array && last_byte != b']' {
            return Err(cut_off());
        }
        Ok(more)
    };
    let picker = Picker::new(selection.columns.iter().map(|(_, path)| path.as_str()));
    Ok(Some(Pieces::new(next, move |chunk, emit| {
        emit(parse(chunk, by_line, &picker, &selection));
        Ok(())
    })))
}

fn cut_off() -> Failure {
    Failure::unreadable("the array is cut off: it has no closing bracket")
}

/// Selects the columns by the first records, and by ever more of them while some are missing.
fn select(
    chunks: &mut Chunks,
    by_line: bool,
    is_array: bool,
    chooser: &dyn Chooser,
) -> Result<Option<Selection>, Failure> {
    let (mut searched, mut is_partial) = (RECORDS_SEARCHED, false);
    loop {
        let (head, mut records) = (chunks.head(), Vec::new());
        let whole = match by_line {
            true => {
                records.extend(chunks::lines(head).take(searched));
                head.len()
            }
            false => whole_values(head, &mut records),
        };
        if records.is_empty() && chunks.is_whole() && whole == head.len() {
            let is_closed = !is_array || head.trim_ascii_end().ends_with(b"]");
            return if is_closed { Ok(None) } else { Err(cut_off()) };
        }
        let mut paths = BTreeMap::new();
        for record in records.iter().take(searched) {
            let mut scanner = Scanner::new(&head[..record.end], record.start);
            if scanner.clone().skip().is_some() {
                add_paths(&mut scanner, "", &mut paths);
            }
        }
        let chosen = match records.first().cloned().unwrap_or(whole..head.len()) {
            first if paths.is_empty() => Err(Failure::unreadable(format!(
                "the record on line {} {}",
                chunks.line_at(first.start),
                problem(&head[first])
            ))),
            _ => chooser.select(&Schema {
                format: if by_line { "JSON Lines" } else { "JSON" },
                unreadable: (paths.values().enumerate())
                    .filter_map(|(at, field)| field.is_nested.then_some(at))
                    .collect(),
                names: paths.into_values().map(|field| field.path).collect(),
                open: vec![String::new()],
                is_partial,
            }),
        };
        if chosen.is_ok() || is_partial {
            return chosen.map(Some);
        }
        let had_all = std::mem::replace(&mut searched, usize::MAX) == usize::MAX;
        if had_all && !chunks.widen_head()? {
            if chunks.is_whole() {
                return chosen.map(Some);
            }
            is_partial = true;
        }
    }
}

struct Field {
    path: String,
    /// Whether it holds an array or an object in some record.
    is_nested: bool,
}

/// Adds the paths of an object's fields. Fields are matched in any letter case, so the spellings
/// of one name are one column.
fn add_paths(
    scanner: &mut Scanner,
    prefix: &str,
    paths: &mut BTreeMap<String, Field>,
) -> Option<()> {
    scanner.members(|scanner, key| {
        let path = format!("{prefix}{}", String::from_utf8_lossy(key));
        let (first, key) = (scanner.peek()?, path.to_ascii_lowercase());
        if first == b'{' && path.len() < LONGEST_PATH {
            paths.entry(key).and_modify(|field| field.is_nested = true);
            return add_paths(scanner, &(path + "."), paths);
        }
        if paths.len() < MOST_COLUMNS {
            let is_nested = paths
                .range(format!("{key}.")..format!("{key}/"))
                .next()
                .is_some();
            paths
                .entry(key)
                .or_insert(Field { path, is_nested })
                .is_nested |= first == b'[';
        }
        scanner.skip()
    })
}

fn problem(record: &[u8]) -> String {
    match serde_json::from_slice::<serde::de::IgnoredAny>(record) {
        Err(error) if error.is_eof() => "is JSON that is cut off".to_owned(),
        Err(error) => format!("is not JSON: {error}"),
        Ok(_) => "is not a JSON object with fields that can be read".to_owned(),
    }
}

fn parse<'a>(chunk: &'a Chunk, by_line: bool, picker: &Picker, selection: &Selection) -> Batch<'a> {
    let (text, mut out) = (chunk.text(), Cells::new(chunk, selection));
    let (mut cells, mut template) = (
        vec![Place::default(); selection.columns.len()],
        Template::default(),
    );
    let (mut records, mut next_line) = (chunk.records.iter(), 0);
    loop {
        let record = match by_line {
            true => {
                // A template finds the end of its record, which saves looking for that of the line.
                while let Some(end) = template.read(text, next_line, &mut cells)
                    && let Some(b'\n' | b'\r') = text.get(end)
                {
                    out.push(next_line..end, cells.iter().copied());
                    next_line = end + 1 + usize::from(text[end..].starts_with(b"\r\n"));
                }
                let line = chunks::lines(&text[next_line..]).next();
                line.map(|line| next_line + line.start..next_line + line.end)
            }
            false => records.next().cloned(),
        };
        let Some(record) = record else {
            return out.finish();
        };
        next_line = record.end + 1;
        if !by_line && template.read(text, record.start, &mut cells) == Some(record.end) {
            out.push(record, cells.iter().copied());
        } else if read_record(record.clone(), (picker, selection), &mut cells, &mut out) {
            template.learn(text, record, picker);
        }
    }
}

/// Adds a record of any shape as a row, or else refuses it. Returns whether it is a row.
fn read_record(
    record: Range<usize>,
    (picker, selection): (&Picker, &Selection),
    cells: &mut [Place],
    out: &mut Cells,
) -> bool {
    let text = out.text.source;
    cells.fill(Place::default());
    let mut picked = Picked {
        text: &mut out.text,
        cells,
        nested: None,
    };
    // The scanner sees the whole chunk, so that it can load eight bytes near a record's end.
    let mut scanner = Scanner::new(text, record.start);
    let read = picker.pick(&mut scanner, &mut picked);
    let rest = read.and_then(|()| text.get(scanner.at..record.end));
    let is_whole = rest.is_some_and(|rest| rest.trim_ascii().is_empty());
    match (is_whole, picked.nested) {
        (true, None) => {
            out.push(record, cells.iter().copied());
            return true;
        }
        (true, Some(column)) => {
            let detail = || {
                format!(
                    "holds more than one value in {:?}",
                    selection.columns[column].1
                )
            };
            out.refuse(record, "holds more than one value in a field", None, detail);
        }
        (false, _) => {
            let detail = || problem(&text[record.clone()]);
            out.refuse(record.clone(), "is not a JSON object", None, detail);
        }
    }
    false
}

/// The field at `path` of each cell of a column that holds JSON objects as text.
pub fn field_of(column: &Column, path: &str, rows: usize, text: &mut Text) -> Column {
    let (picker, mut scratch, mut object) = (Picker::new([path]), Vec::new(), Vec::new());
    let mut cells = vec![Place::default(); rows];
    for (row, cell) in cells.iter_mut().enumerate() {
        column.cell(text, row, &mut scratch).clone_into(&mut object);
        let mut picked = Picked {
            text,
            cells: std::slice::from_mut(cell),
            nested: None,
        };
        // A cell that is not JSON has no fields.
        let _ = picker.pick_nested(&mut Scanner::new(&object, 0), &mut picked);
    }
    Values::Text(cells).into()
}

/// Notes the values in `text`, apart from the brackets and commas of an array around them, and
/// returns the length of those that are whole. Workers check them later, in parallel.
fn whole_values(text: &[u8], records: &mut Vec<Range<usize>>) -> usize {
    let between = |byte: &u8| byte.is_ascii_whitespace() || b",[]".contains(byte);
    let mut at = 0;
    loop {
        at += text[at..].iter().take_while(|byte| between(byte)).count();
        let length = match text.get(at) {
            Some(b'{') => object_length(&text[at..]),
            _ => text[at..].iter().position(between),
        };
        let Some(length) = length else { return at };
        records.push(at..at + length);
        at += length;
    }
}

fn object_length(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth, mut in_string) = (0, 0, false);
    loop {
        match (*text.get(at)?, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => at += 1,
            (b'{', false) => depth += 1,
            (b'}', false) if depth == 1 => return Some(at + 1),
            (b'}', false) => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}
