//! A few thousand rows as typed columns: what every reader yields.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use jiff::civil::date;

use crate::Remedy;

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Some rows of the selected columns.
pub struct Batch<'a> {
    /// The bytes of all cells of text.
    pub text: Text<'a>,
    /// In the order of the selection.
    pub columns: Vec<Column>,
    /// How many values each column has.
    pub rows: usize,
    /// Where the rows are in their file.
    pub lines: Lines,
    /// If [asked for](crate::Selection::hashes_records), a hash of each row's whole record.
    pub hashes: Vec<u64>,
    /// Records that could not be split into cells. They are not among the rows.
    pub refused: Vec<Refused>,
}

/// The bytes of a batch's cells. Most stay where the reader found them, in `source`.
#[derive(Default)]
pub struct Text<'a> {
    /// The part of the file that the rows came from.
    pub source: &'a [u8],
    /// Cells that had to be unquoted or spelled out. Their places follow on from the source's.
    made: Vec<u8>,
}

/// Where a cell lies in a [`Text`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The position of its first byte.
    pub start: u32,
    /// The position after its last.
    pub end: u32,
}

/// One column of a batch.
pub struct Column {
    /// Its values. That of a row without one means nothing.
    pub values: Values,
    /// Which rows have no value. It is empty if all have one, and an empty text says the same.
    pub nulls: Vec<bool>,
    /// Which cells of text were numbers in the file, and so are spelled with a decimal point and
    /// without grouping. It is empty if none were.
    pub numbers: Vec<bool>,
    /// Whether its cells are arbitrary bytes, in which white space is not padding.
    pub is_binary: bool,
}

/// One value for each row. Files of text yield only text.
pub enum Values {
    /// Cells in the batch's [`Text`].
    Text(Vec<Place>),
    /// The same text in every row.
    Same(Place),
    /// Positions in a dictionary, which many batches share.
    Coded(Vec<i32>, Arc<Dictionary>),
    /// Whole numbers.
    Integers(Vec<i64>),
    /// Floats, with the size from which whole numbers of their type may have been rounded.
    Floats(Vec<f64>, f64),
    /// Days since 1970.
    Dates(Vec<i32>),
    /// Dates with times of day.
    Times {
        /// Microseconds since 1970.
        micros: Vec<i64>,
        /// Whether they count on the clock of UTC, and not on a local one.
        utc: bool,
    },
}

/// The distinct texts of a [coded](Values::Coded) column.
#[derive(Default)]
pub struct Dictionary {
    /// Their bytes.
    pub text: Text<'static>,
    /// Their places, by code.
    pub entries: Vec<Place>,
}

/// How to tell a row's line, which only messages need.
pub enum Lines {
    /// Rows of text.
    Text {
        /// Where each starts in the source.
        starts: Vec<u32>,
        /// The number of the source's first line.
        first: u64,
        /// The byte that ends a line.
        line_end: u8,
    },
    /// Rows are counted from this number.
    Counted(u64),
    /// The number of each row.
    Listed(Vec<u64>),
}

/// A record that could not be split into cells.
pub struct Refused {
    /// Its text.
    pub record: Place,
    /// What is wrong, worded to follow the record in a sentence.
    pub reason: &'static str,
    /// What might let it in.
    pub remedy: Option<Remedy>,
    /// For the first few of a batch, a more exact wording of the reason.
    pub detail: String,
}

impl Place {
    /// Whether the cell has no bytes.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// The positions of its bytes.
    #[inline]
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
    /// A text whose cells all lie in `source` so far.
    pub fn new(source: &'a [u8]) -> Text<'a> {
        let made = Vec::new();
        Text { source, made }
    }

    #[cfg(feature = "arrow")]
    pub(crate) fn len(&self) -> usize {
        self.source.len() + self.made.len()
    }

    /// The bytes of a cell.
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

    /// Adds a copy of `cell`.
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
            numbers: Vec::new(),
            is_binary: false,
        }
    }
}

impl Column {
    /// Whether a row is marked as having no value.
    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.get(row) == Some(&true)
    }

    /// Whether the file gives a cell the type of a number.
    #[inline]
    pub fn is_number(&self, row: usize) -> bool {
        matches!(self.values, Values::Integers(_) | Values::Floats(..))
            || self.numbers.get(row) == Some(&true)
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
        match &self.values {
            Values::Dates(days) => write_day(days[row].into(), out),
            Values::Times { micros, .. } => write_day(micros[row].div_euclid(MICROS_PER_DAY), out),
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
    /// The text of one cell. See [`Column::cell`].
    #[inline]
    pub fn cell<'a>(&'a self, column: usize, row: usize, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        self.columns[column].cell(&self.text, row, scratch)
    }

    /// The line on which a row starts.
    pub fn line(&self, row: usize) -> u64 {
        match &self.lines {
            Lines::Text { starts, .. } => self.line_at(starts[row]),
            Lines::Counted(first) => first + row as u64,
            Lines::Listed(numbers) => numbers[row],
        }
    }

    /// The line of a position in the source, which only text has.
    pub fn line_at(&self, position: u32) -> u64 {
        match self.lines {
            Lines::Text {
                first, line_end, ..
            } => {
                let before = &self.text.source[..position as usize];
                first + memchr::memchr_iter(line_end, before).count() as u64
            }
            Lines::Counted(_) | Lines::Listed(_) => 0,
        }
    }
}

/// Writes the date that is `days` after the start of 1970.
pub(crate) fn write_day(days: i64, out: &mut Vec<u8>) -> std::io::Result<()> {
    match date(1970, 1, 1).checked_add(jiff::SignedDuration::from_hours(days * 24)) {
        Ok(date) => write!(out, "{date}"),
        Err(_) => write!(out, "{days} days since 1970"),
    }
}

/// Writes the time of day that is `micros` after midnight.
#[cfg(any(feature = "arrow", feature = "xlsx"))]
pub(crate) fn write_clock(micros: i64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    // Writing to a vector cannot fail.
    let _ = write!(
        out,
        "{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    );
    if fraction != 0 {
        let _ = write!(out, ".{fraction:06}");
    }
}
