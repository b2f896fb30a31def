//! The record that says which roll-ups an event has, and from which versions of its days.
//!
//! It is a list of rows of three little-endian `u64`s: a day, its version and its size, or a span,
//! a marker and the size of its union. Rows have a fixed size so that a late event rewrites only
//! one version.

use bitshelf::{Key, Transaction, View};

use super::{keys, record};
use crate::Result;
use crate::calendar::{Day, Span};

pub(super) const ROW_BYTES: usize = 24;
/// The second word of a row for a union that is stored, or only measured. The row of a day spans
/// that day alone; that of a union, several.
const STORED: u64 = 1;
const MEASURED: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Input {
    pub day: Day,
    pub version: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Union {
    pub span: Span,
    pub bytes: u64,
    /// A union that was not worth its space is remembered, so that it is not built again.
    pub stored: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Manifest {
    /// Oldest first.
    pub inputs: Vec<Input>,
    pub unions: Vec<Union>,
}

fn key(event: &str) -> Key {
    keys::hidden(keys::MANIFEST, event)
}

impl Manifest {
    pub fn load(view: &View, event: &str) -> Result<Manifest> {
        let body = record::read_bytes(view, &key(event))?.unwrap_or_default();
        let mut manifest = Manifest::default();
        for &[days, second, bytes] in body.as_chunks::<8>().0.as_chunks().0 {
            let [days, second, bytes] = [days, second, bytes].map(u64::from_le_bytes);
            let span = Span::new(Day(days as i32), Day((days >> 32) as i32));
            if span.first == span.last {
                let (day, version) = (span.first, second);
                manifest.inputs.push(Input {
                    day,
                    version,
                    bytes,
                });
            } else {
                let stored = second == STORED;
                manifest.unions.push(Union {
                    span,
                    bytes,
                    stored,
                });
            }
        }
        Ok(manifest)
    }

    pub fn save(&self, tx: &mut Transaction, event: &str) -> Result<()> {
        if self.unions.is_empty() {
            tx.delete(key(event))?;
            return Ok(());
        }
        let days =
            |span: Span| u64::from(span.first.0 as u32) | u64::from(span.last.0 as u32) << 32;
        let inputs = self.inputs.iter();
        let inputs = inputs.map(|input| [days(Span::day(input.day)), input.version, input.bytes]);
        let unions = self.unions.iter().map(|union| {
            let marker = if union.stored { STORED } else { MEASURED };
            [days(union.span), marker, union.bytes]
        });
        let words = inputs.chain(unions).flatten();
        let body: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        record::write_bytes(tx, &key(event), &body)
    }

    /// Replaces the stored version of the input at `index`.
    pub fn restamp(tx: &mut Transaction, event: &str, index: usize, version: u64) -> Result<()> {
        let at = record::HEADER_BYTES + (index * ROW_BYTES + 8) as u64;
        tx.write_bytes(key(event), at, &version.to_le_bytes())?;
        Ok(())
    }

    /// The unions whose days are all still as they were: none changed, added or removed.
    pub fn exact<'a>(
        &'a self,
        days: &'a [super::history::DayKey],
    ) -> impl Iterator<Item = Union> + 'a {
        self.unions.iter().copied().filter(|union| {
            let then = within(&self.inputs, union.span, |input| input.day);
            let now = within(days, union.span, |day| day.day);
            let then = then.iter().map(|input| (input.day, input.version));
            then.eq(now.iter().map(|day| (day.day, day.info.version)))
        })
    }
}

/// The items, of a list sorted by day, that fall in `span`.
pub(super) fn within<T>(items: &[T], span: Span, day: impl Fn(&T) -> Day) -> &[T] {
    let items = &items[items.partition_point(|item| day(item) < span.first)..];
    &items[..items.partition_point(|item| day(item) <= span.last)]
}
