//! JSON Lines, arrays of objects, and objects one after another.

mod fields;

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::Value;

use super::chunks::{self, Chunk, Chunks};
use crate::Result;
use crate::import::FileSummary;
use crate::import::columns::Columns;
use crate::import::pipeline::Job;

/// Records whose fields are candidates for the columns.
const RECORDS_SEARCHED: usize = 1000;

pub fn read(mut chunks: Chunks, job: Job) -> Result<Option<FileSummary>> {
    let head = chunks.head();
    // In JSON Lines a broken record ends with its line, and may be the first one.
    let is_object = |line: Range<usize>| matches!(head[line].trim_ascii(), [b'{', .., b'}']);
    let by_line =
        head.trim_ascii_start().starts_with(b"{") && chunks::lines(head).take(2).any(is_object);
    let cut = |text: &[u8], records: &mut Vec<Range<usize>>| match by_line {
        true => {
            records.extend(chunks::lines(text));
            chunks::whole_lines(text)
        }
        false => whole_values(text, records),
    };
    let array = head.trim_ascii_start().starts_with(b"[");
    let mut last = 0;
    let mut next = |chunk: &mut Chunk| {
        let more = chunks.next(chunk, "is cut off", cut)?;
        if more {
            last = chunk
                .text()
                .trim_ascii_end()
                .last()
                .copied()
                .unwrap_or(last);
        } else if array && last != b']' {
            return Err(std::io::Error::other(
                "the array is cut off: it has no closing bracket",
            ));
        }
        Ok(more)
    };

    let mut first = Chunk::default();
    while first.records.is_empty() {
        if !next(&mut first).map_err(|cause| job.unreadable(cause))? {
            return Ok(None);
        }
    }
    let columns = columns(&first, &job)?;
    let mut first = Some(first);
    let next = |chunk: &mut Chunk| match first.take() {
        Some(first) => {
            *chunk = first;
            Ok(true)
        }
        None => next(chunk),
    };
    let format = if by_line { "JSON Lines" } else { "JSON" };
    job.run(format, &columns, next, fields::parse).map(Some)
}

fn columns(first: &Chunk, job: &Job) -> Result<Columns> {
    fn add_paths(prefix: &str, value: &Value, paths: &mut BTreeMap<String, String>) {
        for (key, value) in value.as_object().into_iter().flatten() {
            match value {
                Value::Object(_) => add_paths(&format!("{prefix}{key}."), value, paths),
                // Fields are matched in any letter case, so spellings of one name are one column.
                _ => {
                    let path = format!("{prefix}{key}");
                    paths.entry(path.to_ascii_lowercase()).or_insert(path);
                }
            }
        }
    }
    let (mut paths, mut invalid) = (BTreeMap::new(), None);
    for record in first.records.iter().take(RECORDS_SEARCHED) {
        match serde_json::from_slice(&first.text()[record.clone()]) {
            Ok(value) => add_paths("", &value, &mut paths),
            Err(error) => invalid = invalid.or(Some((first.line_at(record.start), error))),
        }
    }
    if let Some((line, error)) = invalid.filter(|_| paths.is_empty()) {
        return Err(job.bad_columns(format!("the record on line {line} is not JSON: {error}")));
    }
    Columns::choose(paths.into_values().collect(), job.import)
        .map_err(|problem| job.bad_columns(problem))
}

/// Notes the values in `text`, apart from the brackets and commas of an array around them, and
/// returns the length of those that are whole. `serde_json` checks them later, in parallel.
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
