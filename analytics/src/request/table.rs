//! The result of a request.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{BucketWidth, Decimal, Policy};

/// Rows of cells, one for each column. See [`Request`](crate::Request).
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// The columns, as in the command line's CSV.
    pub columns: Vec<Column>,
    /// The rows.
    pub rows: Vec<Vec<Cell>>,
}

/// One column of a [`Table`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column {
    /// Its name.
    pub name: &'static str,
    /// What it holds.
    pub kind: ColumnKind,
}

/// Which [`Cell`] a column holds, where it is not [`Empty`](Cell::Empty).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    /// Text.
    Text,
    /// A day.
    Day,
    /// An integer that describes its row, such as an offset or a step.
    Number,
    /// An integer that counts users or their events.
    Count,
    /// An amount.
    Amount,
    /// A share, or a mean.
    Share,
    /// A length of time.
    Seconds,
    /// A flag.
    Flag,
}

/// One value of a [`Table`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cell {
    /// No value.
    Empty,
    /// A name or an id. An id need not be UTF-8.
    Text(Vec<u8>),
    /// A day in the database's zone.
    Day(Date),
    /// A whole number.
    Integer(u64),
    /// An exact sum.
    Amount(#[serde(with = "units_and_places")] Decimal),
    /// A share of users, or a difference of two, where 1 is all; or a mean for each user.
    Share(f64),
    /// A length of time.
    Seconds(f64),
    /// Yes or no.
    Flag(bool),
}

impl ColumnKind {
    pub(super) const fn named(self, name: &'static str) -> Column {
        Column { name, kind: self }
    }
}

impl Table {
    /// An array with one object for each row.
    ///
    /// An amount of over 15 digits is a string, since many readers would round it. Bytes that are not
    /// UTF-8 become `\xNN`.
    pub fn to_json(&self) -> String {
        let object = |row: &Vec<Cell>| {
            let fields = self.columns.iter().zip(row);
            let fields = fields.map(|(column, cell)| format!("{:?}:{}", column.name, cell.json()));
            format!("{{{}}}", Vec::from_iter(fields).join(","))
        };
        format!(
            "[{}]",
            Vec::from_iter(self.rows.iter().map(object)).join(",")
        )
    }
}

impl Cell {
    /// Its number, if it is an integer.
    pub fn integer(&self) -> Option<u64> {
        match *self {
            Cell::Integer(number) => Some(number),
            _ => None,
        }
    }

    fn json(&self) -> String {
        match self {
            Cell::Empty => "null".into(),
            Cell::Text(bytes) => {
                let chunks = bytes.utf8_chunks();
                let text =
                    chunks.map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii()));
                Value::String(text.collect()).to_string()
            }
            Cell::Day(day) => format!("\"{day}\""),
            Cell::Integer(number) => number.to_string(),
            Cell::Amount(amount) if amount.units().unsigned_abs() >= 10u128.pow(f64::DIGITS) => {
                format!("\"{amount}\"")
            }
            Cell::Amount(amount) => amount.to_string(),
            Cell::Share(share) => format!("{share:.6}"),
            Cell::Seconds(seconds) => seconds.to_string(),
            Cell::Flag(flag) => flag.to_string(),
        }
    }
}

impl Policy {
    pub(super) const COLUMNS: [Column; 3] = [
        ColumnKind::Number.named("keep_days"),
        ColumnKind::Flag.named("totals"),
        ColumnKind::Text.named("buckets"),
    ];

    pub(super) fn cells(self) -> [Cell; 3] {
        let buckets = self.buckets.map(|width| match width {
            BucketWidth::Hour => "hour",
            BucketWidth::FiveMinutes => "5min",
        });
        [
            self.keep_days.map_or(Cell::Empty, Cell::from),
            self.totals.into(),
            buckets.map_or(Cell::Empty, Cell::from),
        ]
    }

    /// The policy as one row, after the name of its event.
    pub fn table(self, event: &str) -> Table {
        Table {
            columns: [&[ColumnKind::Text.named("event")], &Policy::COLUMNS[..]].concat(),
            rows: vec![[&[event.into()], &self.cells()[..]].concat()],
        }
    }
}

macro_rules! cells_from {
    ($($source:ty),+ => |$value:ident| $cell:expr) => {$(
        impl From<$source> for Cell {
            fn from($value: $source) -> Cell {
                $cell
            }
        }
    )+};
}

cells_from!(u32, usize => |number| Cell::Integer(number as u64));
cells_from!(u64 => |number| Cell::Integer(number));
cells_from!(&str, String, &[u8] => |text| Cell::Text(text.into()));
cells_from!(Date => |day| Cell::Day(day));
cells_from!(bool => |flag| Cell::Flag(flag));

mod units_and_places {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::Decimal;

    pub fn serialize<S: Serializer>(amount: &Decimal, out: S) -> Result<S::Ok, S::Error> {
        (amount.units(), amount.places()).serialize(out)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<Decimal, D::Error> {
        Deserialize::deserialize(input).map(|(units, places)| Decimal::new(units, places))
    }
}
