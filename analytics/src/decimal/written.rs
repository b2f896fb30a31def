//! Amounts as files hold them: `12.5`, `$ 1,234.50`, `1.234,50 €`, `(5.00)` or `1.5E-2`.

use super::{Decimal, MOST_PLACES};
use crate::id::Reason;

/// Money keeps its two places even where they are zeros.
const USUAL_PLACES: u8 = 2;
/// The digits that survive a trip through a 64-bit float.
const FLOAT_DIGITS: u32 = 15;
/// A number with too many places and at least this many digits was printed from a float.
const LEAST_FLOAT_DIGITS: u32 = 12;
/// With its places, an amount of this many digits packs into 64 bits.
const MOST_DIGITS: u32 = 17;

const DASHES: [char; 3] = ['-', '–', '—'];
/// Currencies that are written with letters other than their code, with or without a point.
const ABBREVIATIONS: [&str; 11] = [
    "kr", "zł", "kč", "ft", "fr", "sfr", "rs", "rp", "lei", "руб", "円",
];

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
    Shows(DecimalMark),
    /// Such as `1.234` and `1,234`, whose one mark may group thousands or start the decimal places.
    Either(DecimalMark),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Written<'a> {
    pub amount: Decimal,
    /// A symbol or a code, or nothing.
    pub currency: &'a str,
    pub hint: Option<Hint>,
}

impl<'a> Written<'a> {
    /// Reads a trimmed cell, which may be one that stands for no amount. `mark` is the decimal mark
    /// of a cell that does not show its own.
    #[inline]
    pub fn read(cell: &'a [u8], mark: DecimalMark) -> Result<Option<Written<'a>>, Reason> {
        match plain(cell) {
            Some(amount) => Ok(Some(Written {
                hint: (amount.places > 0).then_some(Hint::Shows(DecimalMark::Point)),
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
fn read_slowly(cell: &str, mark: DecimalMark) -> Result<Option<Written<'_>>, Reason> {
    let missing = [
        "", "-", "null", "\\n", "nan", "na", "n/a", "#n/a", "<na>", "none",
    ];
    if missing.iter().any(|word| cell.eq_ignore_ascii_case(word)) {
        return Ok(None);
    }
    let Some(start) = cell.find(|c: char| c.is_ascii_digit()) else {
        return accounting_zero(cell).map(Some).ok_or(NOT_A_NUMBER);
    };
    // The point in `$.50` is a decimal mark, but that in `kr.50` ends an abbreviation.
    let before_mark = cell[..start].strip_suffix(['.', ',']);
    let start = before_mark
        .filter(|it| !it.ends_with(char::is_alphabetic))
        .map_or(start, str::len);
    let end = cell.rfind(|c: char| c.is_ascii_digit()).unwrap_or(start) + 1;
    // In `50,-` the dash stands for no cents, and shows the decimal mark.
    let after_dash = cell[end..]
        .strip_prefix(['.', ','])
        .filter(|it| it.starts_with(DASHES));
    let after = after_dash.map_or(&cell[end..], |it| it.trim_start_matches(DASHES));
    let end = end + usize::from(after_dash.is_some());
    let (negative, currency) = surroundings(&cell[..start], after).ok_or(NOT_A_NUMBER)?;
    let (number, exponent) = match cell[start..end].split_once(['e', 'E']) {
        Some((number, exponent)) => (number, exponent.parse::<i8>().map_err(|_| NOT_A_NUMBER)?),
        None => (&cell[start..end], 0),
    };

    // Nobody groups the digits before an exponent.
    let hint = match hint(number) {
        Some(Hint::Either(mark)) if number.len() < end - start => Some(Hint::Shows(mark)),
        hint => hint,
    };
    let has_comma = DecimalMark::Comma
        == if let Some(Hint::Shows(shown)) = hint {
            shown
        } else {
            mark
        };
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

/// Excel's accounting format shows zero as a dash beside the currency, as in `$ -`.
fn accounting_zero(cell: &str) -> Option<Written<'_>> {
    let (before, after) = cell.split_once(DASHES)?;
    let (_, currency) = surroundings(before, after).filter(|(is_negative, _)| !is_negative)?;
    let (amount, hint) = (Decimal::default(), None);
    Some(Written {
        amount,
        currency,
        hint,
    })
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
    let abbreviation = currency.strip_suffix('.').unwrap_or(currency);
    match ABBREVIATIONS.contains(&&*abbreviation.to_lowercase()) {
        true => Some((negative, abbreviation)),
        false => is_currency.then_some((negative, currency)),
    }
}

fn hint(number: &str) -> Option<Hint> {
    let last = number.rfind(['.', ','])?;
    let (whole, is_point) = (&number[..last], number[last..].starts_with('.'));
    let could_group =
        number.len() - last == 4 && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
    // A character that repeats can only be grouping digits.
    let repeats = whole.contains(&number[last..=last]);
    let mark = |is_point| {
        if is_point {
            DecimalMark::Point
        } else {
            DecimalMark::Comma
        }
    };
    Some(match could_group {
        true => Hint::Either(mark(is_point)),
        false => Hint::Shows(mark(is_point != repeats)),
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
    // A float prints 0.1 + 0.2 as 0.30000000000000004, and 100 / 3 as 33.333333333333336.
    if amount.places > MOST_PLACES && digits >= LEAST_FLOAT_DIGITS {
        let noise = digits
            .saturating_sub(FLOAT_DIGITS)
            .min(amount.places.into());
        let dropped = noise.max((amount.places - MOST_PLACES).into());
        let round = |unit| amount.units / unit + i128::from(amount.units % unit >= unit / 2);
        let rounded = 10i128.checked_pow(dropped).map_or(0, round);
        amount = Decimal::new(rounded, amount.places - dropped as u8).trimmed_to(USUAL_PLACES);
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
        let written = Written::read(cell.as_bytes(), DecimalMark::Point)?;
        Ok(written.map(|it| (it.amount.to_string(), it.currency, it.hint)))
    }

    #[test]
    fn amounts_are_read_as_people_write_them() {
        let (point, comma) = (
            Some(Hint::Shows(DecimalMark::Point)),
            Some(Hint::Shows(DecimalMark::Comma)),
        );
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
            ("1,234", "1234", "", Some(Hint::Either(DecimalMark::Comma))),
            ("1.234", "1.234", "", Some(Hint::Either(DecimalMark::Point))),
            ("12.340000000", "12.34", "", point),
            ("1.5E-2", "0.015", "", point),
            ("2e3", "2000", "", None),
            ("0.30000000000000004", "0.30", "", point),
            ("19.989999999999998", "19.99", "", point),
            ("0.09999999999999432", "0.10", "", point),
            ("-33.333333333333336", "-33.333333333", "", point),
            ("5.551115123125783e-17", "0.00", "", point),
            ("kr.50", "50", "kr", None),
            ("Rs. 1,50,000.50", "150000.50", "Rs", point),
            ("12,50 kr.", "12.50", "kr", comma),
            ("$.50", "0.50", "$", point),
            ("1.500,- €", "1500", "€", comma),
            ("Fr. 20.–", "20", "Fr", point),
            ("5.00-", "-5.00", "", point),
            ("$ -", "0", "$", None),
            ("- €", "0", "€", None),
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
            "USD.50",
            "to-do",
            "--",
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
