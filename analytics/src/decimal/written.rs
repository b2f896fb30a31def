//! Amounts as files hold them: `12.5`, `$ 1,234.50`, `1.234,50 €`, `(5.00)` or `1.5E-2`.

use super::{Decimal, MOST_PLACES};
use crate::id::Reason;

/// Money keeps its two places even where they are zeros.
const USUAL_PLACES: u8 = 2;
/// The digits that survive a trip through a 64-bit float.
const FLOAT_DIGITS: u32 = 15;
/// With its places, an amount of this many digits packs into 64 bits.
const MOST_DIGITS: u32 = 17;

const NOT_A_NUMBER: Reason = "is not an amount";
const TOO_LONG: Reason = "has more than 17 digits";

/// What stands between the whole part of an amount and its decimal places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// As in `1,234.50`.
    Point,
    /// As in `1.234,50`.
    Comma,
}

/// What an amount shows of the decimal mark of its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hint {
    Point,
    Comma,
    /// Such as `1.234`, which was read as if the mark were a point.
    EitherWithPoint,
    /// Such as `1,234`, which was read as if the mark were a point.
    EitherWithComma,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Written<'a> {
    pub amount: Decimal,
    /// A symbol or a code, or nothing.
    pub currency: &'a str,
    pub hint: Option<Hint>,
}

impl<'a> Written<'a> {
    /// Reads a trimmed cell, which may be one that stands for no amount.
    #[inline]
    pub fn read(cell: &'a [u8], mark: Option<DecimalMark>) -> Result<Option<Written<'a>>, Reason> {
        match plain(cell).filter(|_| mark != Some(DecimalMark::Comma)) {
            Some(amount) => Ok(Some(Written {
                hint: (amount.places > 0).then_some(Hint::Point),
                currency: "",
                amount,
            })),
            None => read_slowly(str::from_utf8(cell).map_err(|_| NOT_A_NUMBER)?, mark),
        }
    }
}

/// Digits with at most two places, as nearly all amounts are.
#[inline]
fn plain(cell: &[u8]) -> Option<Decimal> {
    let (whole, fraction) = match cell {
        _ if cell.len() > MOST_DIGITS as usize => return None,
        [whole @ .., b'.', _, _] | [whole @ .., b'.', _] => (whole, &cell[whole.len() + 1..]),
        whole => (whole, &[][..]),
    };
    let mut units = crate::id::integer(whole)?;
    for digit in fraction {
        units = units * 10 + u64::from(char::from(*digit).to_digit(10)?);
    }
    Some(Decimal::new(units.into(), fraction.len() as u8))
}

#[cold]
fn read_slowly(cell: &str, mark: Option<DecimalMark>) -> Result<Option<Written<'_>>, Reason> {
    let missing = [
        "", "-", "null", "\\n", "nan", "na", "n/a", "#n/a", "<na>", "none",
    ];
    if missing.iter().any(|word| cell.eq_ignore_ascii_case(word)) {
        return Ok(None);
    }
    let start = cell
        .find(|c: char| c.is_ascii_digit())
        .ok_or(NOT_A_NUMBER)?;
    let start = start - usize::from(cell[..start].ends_with(['.', ',']));
    let end = cell.rfind(|c: char| c.is_ascii_digit()).unwrap_or(start) + 1;
    let (negative, currency) = surroundings(&cell[..start], &cell[end..]).ok_or(NOT_A_NUMBER)?;
    let (number, exponent) = match cell[start..end].split_once(['e', 'E']) {
        Some((number, exponent)) => (number, exponent.parse::<i8>().map_err(|_| NOT_A_NUMBER)?),
        None => (&cell[start..end], 0),
    };

    let hint = hint(number);
    let has_comma = mark.map_or(hint == Some(Hint::Comma), |mark| mark == DecimalMark::Comma);
    let (mark, grouping) = if has_comma { (',', '.') } else { ('.', ',') };
    let (whole, fraction) = number.split_once(mark).unwrap_or((number, ""));
    let groups: Vec<_> = whole
        .split([grouping, ' ', '\'', '’', '\u{a0}', '\u{202f}'])
        .collect();
    // India puts two digits in all groups but the last.
    if let [first, middle @ .., last] = &groups[..]
        && !((1..=3).contains(&first.len())
            && middle.iter().all(|group| matches!(group.len(), 2 | 3))
            && last.len() == 3)
    {
        return Err(NOT_A_NUMBER);
    }
    let mut units: i128 = 0;
    for digit in groups.into_iter().chain([fraction]).flat_map(str::chars) {
        let digit = digit.to_digit(10).ok_or(NOT_A_NUMBER)?;
        units = (units.checked_mul(10))
            .and_then(|units| units.checked_add(digit.into()))
            .ok_or(TOO_LONG)?;
    }
    let amount = scaled(units, fraction.len() as i32 - i32::from(exponent))?;
    Ok(Some(Written {
        amount: Decimal::new(
            if negative {
                -amount.units
            } else {
                amount.units
            },
            amount.places,
        ),
        currency,
        hint,
    }))
}

/// Whether what stands before and after the digits makes them negative, and the currency in it.
fn surroundings<'a>(before: &'a str, after: &'a str) -> Option<(bool, &'a str)> {
    let is_sign = |c: char| matches!(c, '-' | '−' | '+' | '(' | ')');
    let signs: String = (before.chars().chain(after.chars()))
        .filter(|c| is_sign(*c))
        .collect();
    let negative = match &*signs {
        "" | "+" => false,
        "-" | "−" | "()" => true,
        _ => return None,
    };
    let currency = match [before, after]
        .map(|part| part.trim_matches(|c: char| is_sign(c) || c.is_whitespace()))
    {
        [currency, ""] | ["", currency] => currency,
        _ => return None,
    };
    // Other letters may change the number, as in `5k` or `2 M`.
    let is_symbol = |c: char| matches!(c, '$' | '¢'..='¥' | '₠'..='₿');
    let letters = currency.trim_end_matches(is_symbol);
    let is_currency = letters.bytes().all(|letter| letter.is_ascii_uppercase())
        && (letters.len() < currency.len() || matches!(letters.len(), 0 | 3));
    (is_currency || matches!(currency, "kr" | "zł" | "Kč" | "Ft")).then_some((negative, currency))
}

fn hint(number: &str) -> Option<Hint> {
    let last = number.rfind(['.', ','])?;
    let (whole, is_point) = (&number[..last], number[last..].starts_with('.'));
    let could_group =
        number.len() - last == 4 && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
    // A character that repeats can only be grouping digits.
    let repeats = whole.contains(&number[last..=last]);
    Some(match (could_group, is_point) {
        (true, true) => Hint::EitherWithPoint,
        (true, false) => Hint::EitherWithComma,
        _ if is_point != repeats => Hint::Point,
        _ => Hint::Comma,
    })
}

/// `units` with this many places, which may be negative, within the limits of an amount.
fn scaled(units: i128, places: i32) -> Result<Decimal, Reason> {
    let factor = 10i128
        .checked_pow((-places).max(0) as u32)
        .ok_or(TOO_LONG)?;
    let units = units.checked_mul(factor).ok_or(TOO_LONG)?;
    let places = u8::try_from(places.max(0)).map_err(|_| TOO_LONG)?;
    let mut amount = Decimal::new(units, places).trimmed_to(USUAL_PLACES);
    let digits = amount.units.checked_ilog10().map_or(0, |log| log + 1);
    // A float prints 0.1 + 0.2 as 0.30000000000000004. What lies past its precision is noise.
    if amount.places > MOST_PLACES && digits > FLOAT_DIGITS {
        let noise = (digits - FLOAT_DIGITS).min(amount.places.into());
        let unit = 10i128.pow(noise);
        let rounded = amount.units / unit + i128::from(amount.units % unit >= unit / 2);
        amount = Decimal::new(rounded, amount.places - noise as u8).trimmed_to(USUAL_PLACES);
    }
    if amount.places > MOST_PLACES {
        return Err("has more than 9 decimal places");
    }
    (amount.units < 10i128.pow(MOST_DIGITS))
        .then_some(amount)
        .ok_or(TOO_LONG)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number, its currency and what it says of the decimal mark.
    type Parts<'a> = (String, &'a str, Option<Hint>);

    fn read(cell: &str) -> Result<Option<Parts<'_>>, Reason> {
        let written = Written::read(cell.as_bytes(), None)?;
        Ok(written.map(|it| (it.amount.to_string(), it.currency, it.hint)))
    }

    #[test]
    fn amounts_are_read_as_people_write_them() {
        let (point, comma) = (Some(Hint::Point), Some(Hint::Comma));
        for (cell, amount, currency, hint) in [
            ("7", "7", "", None),
            ("-0.05", "-0.05", "", point),
            (".5", "0.5", "", point),
            ("$ 50.67", "50.67", "$", point),
            ("-US$1,234.50", "-1234.50", "US$", point),
            ("($5.00)", "-5.00", "$", point),
            ("1,234,567", "1234567", "", point),
            ("₹12,34,567.80", "1234567.80", "₹", point),
            ("1.234,5 €", "1234.5", "€", comma),
            ("1 234,567 EUR", "1234.567", "EUR", comma),
            ("0,125", "0.125", "", comma),
            ("1,234", "1234", "", Some(Hint::EitherWithComma)),
            ("1.234", "1.234", "", Some(Hint::EitherWithPoint)),
            ("12.340000000", "12.34", "", point),
            ("1.5E-2", "0.015", "", point),
            ("2e3", "2000", "", None),
            ("0.30000000000000004", "0.30", "", point),
            ("19.989999999999998", "19.99", "", point),
        ] {
            assert_eq!(
                read(cell),
                Ok(Some((amount.to_owned(), currency, hint))),
                "{cell}"
            );
        }
        assert_eq!(
            [read(""), read("NULL"), read("\\N")],
            [Ok(None), Ok(None), Ok(None)]
        );
        let long = "9".repeat(60);
        for cell in [
            "free",
            "5k",
            "2 M",
            "15%",
            "1.2.3",
            "1,23,4",
            "--1",
            "1-2",
            "1e99",
            "0.3333333333",
            &long,
        ] {
            assert!(read(cell).is_err(), "{cell}");
        }
    }
}
