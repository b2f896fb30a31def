//! A few thousand rows as typed columns: what every reader yields, and all that mapping sees.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use super::fault::Fault;
use crate::calendar::{Day, Span};

pub(super) struct Batch<'a> {
    pub text: Text<'a>,
    pub columns: Vec<Column>,
    pub rows: usize,
    pub lines: Lines,
    /// Records that could not be split into cells. They are not among the rows.
    pub refused: Vec<Refused>,
}

/// The bytes of a batch's cells. Most stay where the reader found them, in `source`.
#[derive(Default)]
pub(super) struct Text<'a> {
    pub source: &'a [u8],
    /// Cells that had to be unquoted or spelled out. Their places follow on from the source's.
    made: Vec<u8>,
}

/// Where a cell lies in a [`Text`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    pub start: u32,
    pub end: u32,
}

pub(super) struct Column {
    pub values: Values,
    /// Which rows have no value. It is empty if all have one, and an empty text says the same.
    pub nulls: Vec<bool>,
    /// Whether its cells are arbitrary bytes, in which white space is not padding.
    pub is_binary: bool,
}

/// One value for each row. Only Parquet has types so far.
#[cfg_attr(not(feature = "parquet"), allow(dead_code))]
pub(super) enum Values {
    Text(Vec<Place>),
    /// The same text in every row.
    Same(Place),
    /// Positions in a dictionary, which many batches share.
    Coded(Vec<i32>, Arc<Dictionary>),
    Integers(Vec<i64>),
    /// With the size from which whole numbers of their type may have been rounded.
    Floats(Vec<f64>, f64),
    /// Days since 1970.
    Dates(Vec<i32>),
    /// Seconds since 1970, in UTC or on a local clock.
    Seconds {
        values: Vec<i64>,
        utc: bool,
    },
}

#[derive(Default)]
pub(super) struct Dictionary {
    pub text: Text<'static>,
    pub entries: Vec<Place>,
}

/// How to tell a row's line, which only messages need.
pub(super) enum Lines {
    /// Rows start at these positions of the source, whose first line has this number.
    Text {
        starts: Vec<u32>,
        first: u64,
        line_end: u8,
    },
    /// Rows are counted from this number.
    #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
    Counted(u64),
}

pub(super) struct Refused {
    pub record: Place,
    pub fault: Fault,
    /// A more exact wording of the fault.
    pub detail: String,
}

impl Place {
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl From<Range<usize>> for Place {
    #[inline]
    fn from(range: Range<usize>) -> Place {
        Place {
            start: range.start as u32,
            end: range.end as u32,
        }
    }
}

impl<'a> Text<'a> {
    pub fn new(source: &'a [u8]) -> Text<'a> {
        let made = Vec::new();
        Text { source, made }
    }

    #[inline(always)]
    pub fn get(&self, place: Place) -> &[u8] {
        &self.starting_at(place)[..place.range().len()]
    }

    /// A cell and whatever follows it, for those who load several bytes at once.
    #[inline(always)]
    pub fn starting_at(&self, place: Place) -> &[u8] {
        match (place.start as usize).checked_sub(self.source.len()) {
            None => &self.source[place.start as usize..],
            Some(start) => &self.made[start..],
        }
    }

    /// Adds the cell that `write` appends.
    #[inline]
    pub fn make(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Place {
        let start = self.source.len() + self.made.len();
        write(&mut self.made);
        (start..self.source.len() + self.made.len()).into()
    }

    #[inline]
    pub fn add(&mut self, cell: &[u8]) -> Place {
        self.make(|made| made.extend_from_slice(cell))
    }
}

impl From<Values> for Column {
    fn from(values: Values) -> Column {
        Column {
            values,
            nulls: Vec::new(),
            is_binary: false,
        }
    }
}

impl Column {
    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.get(row) == Some(&true)
    }

    /// A cell as a CSV file of the same table would hold it. Other types are spelled in `scratch`.
    #[inline]
    pub fn cell<'a>(&'a self, text: &'a Text, row: usize, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        match &self.values {
            Values::Text(places) => text.get(places[row]),
            Values::Same(place) => text.get(*place),
            _ if self.is_null(row) => &[],
            Values::Coded(codes, dictionary) => {
                dictionary.text.get(dictionary.entries[codes[row] as usize])
            }
            _ => {
                scratch.clear();
                // Writing to a vector cannot fail.
                let _ = self.spell(row, scratch);
                scratch
            }
        }
    }

    fn spell(&self, row: usize, out: &mut Vec<u8>) -> std::io::Result<()> {
        let mut date = |day, number: i64| match Span::SUPPORTED.holds(day) {
            true => write!(out, "{day}"),
            false => write!(out, "{number} since 1970"),
        };
        match &self.values {
            Values::Dates(days) => date(Day(days[row]), days[row].into()),
            Values::Seconds { values, .. } => date(Day::of_second(values[row]), values[row]),
            Values::Integers(values) => {
                out.write_all(itoa::Buffer::new().format(values[row]).as_bytes())
            }
            // In this spelling it is refused as a rounded id.
            Values::Floats(values, exact) if values[row].abs() >= *exact => {
                write!(out, "{:.16e}", values[row])
            }
            Values::Floats(values, _) => write!(out, "{}", values[row]),
            Values::Text(_) | Values::Same(_) | Values::Coded(..) => Ok(()),
        }
    }
}

impl Batch<'_> {
    #[inline]
    pub fn cell<'a>(&'a self, column: usize, row: usize, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        self.columns[column].cell(&self.text, row, scratch)
    }

    /// The line on which a row starts.
    pub fn line(&self, row: usize) -> u64 {
        match &self.lines {
            Lines::Text { starts, .. } => self.line_at(starts[row]),
            Lines::Counted(first) => first + row as u64,
        }
    }

    /// The line of a position in the source.
    pub fn line_at(&self, position: u32) -> u64 {
        match self.lines {
            Lines::Text {
                first, line_end, ..
            } => {
                let before = &self.text.source[..position as usize];
                first + memchr::memchr_iter(line_end, before).count() as u64
            }
            Lines::Counted(first) => first,
        }
    }
}
