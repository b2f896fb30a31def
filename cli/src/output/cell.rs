//! One value of a table, and its spelling in each format.

use bytesize::ByteSize;
use jiff::civil::Date;

use super::text;

/// Above this, JSON readers that use doubles (JavaScript, jq) round an integer.
const LARGEST_EXACT_DOUBLE: u128 = (1 << 53) - 1;

pub enum Cell {
    /// No value: blank, or `null` in JSON.
    Empty,
    /// Anyone's text. It need not be UTF-8, and is made safe as it is written.
    Text(Vec<u8>),
    Integer(i128),
    /// A number with a decimal point, as it is to be written.
    Decimal(String),
    Bool(bool),
    /// A number of bytes: rounded for people, exact for programs.
    Size(u64),
}

impl Cell {
    pub(super) fn is_numeric(&self) -> bool {
        matches!(self, Self::Integer(_) | Self::Decimal(_) | Self::Size(_))
    }

    pub(super) fn for_terminal(&self) -> String {
        match self {
            Self::Empty => String::new(),
            Self::Text(bytes) => text::inert(bytes).into_owned(),
            Self::Integer(number) => number.to_string(),
            Self::Decimal(number) => number.clone(),
            Self::Bool(value) => value.to_string(),
            Self::Size(bytes) => ByteSize(*bytes).to_string(),
        }
    }

    pub(super) fn for_csv(&self) -> String {
        match self {
            Self::Text(bytes) => text::for_spreadsheet(bytes).into_owned(),
            Self::Size(bytes) => bytes.to_string(),
            _ => self.for_terminal(),
        }
    }

    pub(super) fn for_json(&self) -> String {
        match self {
            Self::Empty => "null".into(),
            Self::Text(bytes) => text::for_json(bytes),
            Self::Integer(number) if number.unsigned_abs() > LARGEST_EXACT_DOUBLE => {
                format!("\"{number}\"")
            }
            Self::Decimal(number)
                if number.trim_start_matches('-').len() > f64::DIGITS as usize + 1 =>
            {
                format!("\"{number}\"")
            }
            _ => self.for_csv(),
        }
    }
}

macro_rules! cells_from {
    ($($source:ty),+ => |$value:ident| $cell:expr) => {$(
        impl From<$source> for Cell {
            fn from($value: $source) -> Self {
                $cell
            }
        }
    )+};
}

cells_from!(u32, u64, i64, usize => |number| Self::Integer(number as i128));
cells_from!(&str, String, &[u8] => |text| Self::Text(text.into()));
cells_from!(Vec<u8> => |text| Self::Text(text));
cells_from!(Date => |day| day.to_string().into());
cells_from!(bool => |value| Self::Bool(value));

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Empty, Into::into)
    }
}
