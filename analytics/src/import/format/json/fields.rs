//! Picks the wanted fields out of JSON objects, without building the rest.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::import::format::chunks::Chunk;
use crate::import::rows::{Row, Rows};

struct JsonRow<'a> {
    chunk: &'a Chunk,
    start: usize,
    /// The wanted columns with their values.
    cells: Vec<(usize, Cow<'a, str>)>,
}

impl Row for JsonRow<'_> {
    fn cell(&self, column: usize) -> &[u8] {
        let cell = self.cells.iter().find(|(wanted, _)| *wanted == column);
        cell.map_or(&[], |(_, value)| value.as_bytes())
    }

    fn line(&self) -> u64 {
        self.chunk.line_at(self.start)
    }
}

pub fn parse(chunk: &Chunk, rows: &mut Rows) {
    let columns = rows.columns();
    let paths: Vec<(usize, &str)> = columns
        .used()
        .map(|i| (i, columns.names[i].as_str()))
        .collect();
    let mut row = JsonRow {
        chunk,
        start: 0,
        cells: Vec::new(),
    };
    for record in &chunk.records {
        let text = &chunk.text()[record.clone()];
        row.start = record.start;
        row.cells.clear();
        let fields = Fields {
            paths: &paths,
            prefix: "",
            cells: &mut row.cells,
        };
        let read = str::from_utf8(text)
            .map_err(Error::custom)
            .and_then(|text| fields.read(text));
        if let Err(error) = read {
            rows.reject_text(
                || row.line(),
                None,
                text,
                &format!("is not a usable JSON object: {error}"),
            );
        } else if let Err(fault) = rows.push(&row) {
            rows.reject(&row, fault);
        }
    }
}

/// Reads the object at `prefix`.
struct Fields<'a, 'de> {
    paths: &'a [(usize, &'a str)],
    prefix: &'a str,
    cells: &'a mut Vec<(usize, Cow<'de, str>)>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Fields<'_, 'de> {
    fn read(self, object: &'de str) -> serde_json::Result<()> {
        let mut reader = serde_json::Deserializer::from_str(object);
        self.deserialize(&mut reader)?;
        reader.end()
    }

    /// Takes the value at the first `length` bytes of `path`.
    fn take(
        &mut self,
        (column, path): (usize, &str),
        length: usize,
        value: &'de str,
    ) -> serde_json::Result<()> {
        let text = match (value.as_bytes(), length == path.len()) {
            ([b'{', ..], false) => {
                let (paths, prefix) = (&[(column, path)][..], &path[..=length]);
                return Fields {
                    paths,
                    prefix,
                    cells: self.cells,
                }
                .read(value);
            }
            (b"null", _) | (_, false) => return Ok(()),
            ([b'{' | b'[', ..], _) => {
                return Err(Error::custom(format!("{path:?} holds more than one value")));
            }
            ([b'"', ..], _) if value.contains('\\') => serde_json::from_str::<Text>(value)?.0,
            ([b'"', ..], _) => Cow::Borrowed(&value[1..value.len() - 1]),
            // A number keeps its digits: a float would round ids above 2^53.
            _ => Cow::Borrowed(value),
        };
        self.cells.push((column, text));
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Fields<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Fields<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<(), A::Error> {
        while let Some(Text(key)) = object.next_key()? {
            let (start, end) = (self.prefix.len(), self.prefix.len() + key.len());
            let mut leading = self.paths.iter().filter(|(_, path)| {
                let (path, key) = (path.as_bytes(), key.as_bytes());
                matches!(path.get(end), None | Some(b'.'))
                    && path
                        .get(start..end)
                        .is_some_and(|part| part.eq_ignore_ascii_case(key))
            });
            let Some(first) = leading.next() else {
                object.next_value::<IgnoredAny>()?;
                continue;
            };
            let value: &RawValue = object.next_value()?;
            for &path in std::iter::once(first).chain(leading) {
                self.take(path, end, value.get()).map_err(Error::custom)?;
            }
        }
        Ok(())
    }
}
