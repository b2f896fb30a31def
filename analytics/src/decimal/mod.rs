//! Exact decimal numbers, and reading them as people write amounts.

mod written;

use std::fmt;
use std::str::FromStr;

pub use written::DecimalMark;
pub(crate) use written::{Hint, Written};

use crate::{Error, Result};

/// The most decimal places of an amount.
pub(crate) const MOST_PLACES: u8 = 9;

/// An exact decimal number: an amount, or a total of amounts or of events. Two are equal if they
/// are the same number, whatever their places.
///
/// ```
/// use bitshelf_analytics::Decimal;
///
/// let price: Decimal = "19.90".parse()?;
/// assert_eq!(price, Decimal::new(199, 1));
/// assert_eq!((price.units(), price.places(), price.to_string().as_str()), (1990, 2, "19.90"));
/// # Ok::<(), bitshelf_analytics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, Eq)]
pub struct Decimal {
    units: i128,
    places: u8,
}

impl Decimal {
    /// `units` divided by 10 to the power of `places`, such as cents and 2.
    pub const fn new(units: i128, places: u8) -> Decimal {
        Decimal { units, places }
    }

    /// The number without its point.
    pub fn units(self) -> i128 {
        self.units
    }

    /// How many of its digits follow the point.
    pub fn places(self) -> u8 {
        self.places
    }

    /// The nearest float, or about so, for drawing.
    pub fn to_f64(self) -> f64 {
        self.units as f64 / 10f64.powi(self.places.into())
    }

    /// Its units at another number of places, rounded down, and whether that is exact.
    pub(crate) fn units_at(self, places: u8) -> Option<(i128, bool)> {
        let factor = 10i128.checked_pow(self.places.abs_diff(places).into())?;
        if places >= self.places {
            return Some((self.units.checked_mul(factor)?, true));
        }
        Some((self.units.div_euclid(factor), self.units % factor == 0))
    }

    /// Its units at `places`, if that is exact and they fit in a key of values.
    pub(crate) fn stored_at(self, places: u8) -> Option<i64> {
        let (units, true) = self.units_at(places)? else {
            return None;
        };
        units.try_into().ok()
    }

    /// The same number without the zeros at its end, down to `places`.
    pub(crate) fn trimmed_to(mut self, places: u8) -> Decimal {
        while self.places > places && self.units % 10 == 0 {
            (self.units, self.places) = (self.units / 10, self.places - 1);
        }
        self
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Decimal) -> bool {
        let (a, b) = (self.trimmed_to(0), other.trimmed_to(0));
        (a.units, a.places) == (b.units, b.places)
    }
}

impl From<i64> for Decimal {
    fn from(whole: i64) -> Decimal {
        Decimal::new(whole.into(), 0)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = usize::from(self.places);
        let mut digits = format!("{:01$}", self.units.unsigned_abs(), places + 1);
        if places > 0 {
            digits.insert(digits.len() - places, '.');
        }
        f.pad_integral(self.units >= 0, "", &digits)
    }
}

/// Reads a plain number, such as `-12.50` or `1e3`.
impl FromStr for Decimal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Decimal> {
        let problem = match Written::read(text.as_bytes(), DecimalMark::Point) {
            Ok(Some(written))
                if written.currency.is_empty()
                    && !text.contains(',')
                    && written.hint != Some(Hint::Shows(DecimalMark::Comma)) =>
            {
                return Ok(written.amount);
            }
            Ok(_) => "is not a plain number, such as 12.50",
            Err(reason) => reason,
        };
        Err(Error::Invalid(format!("{text:?} {problem}")))
    }
}
