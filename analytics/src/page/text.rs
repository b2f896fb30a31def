//! Numbers and dates as the page spells them.

use jiff::civil::Date;

pub(super) use crate::grouped;
use crate::{Decimal, Period, Reports};

fn unit(number: f64) -> (f64, &'static str) {
    let units = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")];
    units
        .into_iter()
        .find(|(size, _)| number >= *size)
        .unwrap_or((1.0, ""))
}

/// A round number, short enough for an axis.
pub(super) fn short(number: f64) -> String {
    let (size, suffix) = unit(number);
    // Printing and reading it drops the error of a product such as 3 × 0.1.
    let round: f64 = format!("{:.6e}", number / size).parse().unwrap_or_default();
    format!("{round}{suffix}")
}

/// An exact amount, with commas between its thousands.
pub(super) fn amount(amount: Decimal) -> String {
    let mut text = amount.to_string();
    let first_digit = usize::from(text.starts_with('-'));
    let mut point = text.find('.').unwrap_or(text.len());
    while point > first_digit + 3 {
        point -= 3;
        text.insert(point, ',');
    }
    text
}

/// An amount in about three digits, for a cell of a wide table.
pub(super) fn rounded(amount: f64) -> String {
    let (size, suffix) = unit(amount.abs());
    let places = match amount.abs() / size {
        0.0 | 100.0.. => 0,
        1.0.. => 1,
        small => (1.0 - small.log10().floor()) as usize,
    };
    format!("{:.places$}{suffix}", amount / size)
}

/// A number with at least three digits that count.
pub(super) fn significant(number: f64) -> String {
    let places = (2.0 - number.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    format!("{number:.*}", if number == 0.0 { 0 } else { places })
}

/// A mean of users, with a decimal place where one would be noticed.
pub(super) fn mean(users: f64) -> String {
    match users {
        ..0.1 => significant(users),
        ..100.0 if users.fract() != 0.0 => format!("{users:.1}"),
        _ => grouped(users.round() as u64),
    }
}

/// Both ends of a range, or one if they are the same.
pub(super) fn between([low, high]: [String; 2]) -> String {
    if low == high {
        low
    } else {
        format!("{low} – {high}")
    }
}

pub(super) fn count(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        grouped(number),
        if number == 1 { "" } else { "s" }
    )
}

pub(super) fn share(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

pub(super) fn percent(part: u64, whole: u64) -> String {
    match share(part, whole) {
        share if share > 0.0 && share < 0.05 => "<0.1%".into(),
        share => format!("{share:.1}%"),
    }
}

pub(super) fn day(date: Date) -> String {
    date.strftime("%-d %b %Y").to_string()
}

/// A sentence to follow a card's description, if dropped days make its range shorter than the page's.
/// A range that cannot be settled is left to the card's report, which gives the reason.
pub(super) fn shortened(reports: &Reports, events: &[impl AsRef<str>]) -> String {
    let Ok(Some((first, last))) = reports.shortened_range(events) else {
        return String::new();
    };
    let (first, last) = (day(first), day(last));
    format!(". Only {first} – {last}, since earlier days are no longer kept")
}

pub(super) fn period(start: Date, by: Period) -> String {
    match by {
        Period::Day => start.strftime("%a %-d %b %Y").to_string(),
        Period::Month => start.strftime("%B %Y").to_string(),
        Period::Week(_) => format!("Week of {}", day(start)),
        Period::Total => format!("From {}", day(start)),
    }
}

/// The label of a period on an axis that runs from `first` to `last`.
pub(super) fn tick(start: Date, by: Period, (first, last): (Date, Date)) -> String {
    let format = match last.duration_since(first).as_hours() / 24 {
        1400.. => "%Y",
        300.. => "%b %Y",
        _ if by == Period::Month => "%b %Y",
        _ => "%-d %b",
    };
    start.strftime(format).to_string()
}

pub(super) fn capitalised(noun: &str) -> String {
    noun[..1].to_uppercase() + &noun[1..]
}
