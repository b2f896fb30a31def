//! A comparison, for people.

use anyhow::Result;
use bitshelf::View;
use bitshelf_analytics::{self as analytics, Request, grouped};

use crate::output::{self, Cell, Format, Table};

pub fn print(view: &View, request: &Request) -> Result<()> {
    request.for_each_row(view, |_, row| print_row(&row))?;
    Ok(())
}

fn print_row(row: &[analytics::Cell]) -> Result<()> {
    use analytics::Cell::{Integer, Share, Text};

    if let Text(segment) = &row[0] {
        output::line(output::inert(segment))?;
    }
    let own = &row[usize::from(matches!(row[0], Text(_)))..];
    let [
        Integer(control_users),
        Integer(control_converted),
        Integer(variant_users),
        Integer(variant_converted),
        Share(difference),
        Share(low),
        Share(high),
        Integer(confidence),
        _,
        ref rest @ ..,
    ] = *own
    else {
        unreachable!("these are the columns of a comparison");
    };
    let (control, variant, scale, unit, method) = match *rest {
        [Share(control), Share(variant)] => (
            mean(control, control_users),
            mean(variant, variant_users),
            1.0,
            "for each user",
            "Welch",
        ),
        _ => (
            rate(control_converted, control_users),
            rate(variant_converted, variant_users),
            100.0,
            "points",
            "Newcombe",
        ),
    };
    // A narrow interval gets enough places for its ends to differ.
    let places = (1.0 - (scale * (high - low)).log10().floor()).clamp(2.0, 6.0) as usize;
    let [difference, low, high] =
        [difference, low, high].map(|it| format!("{:+.places$}", scale * it));
    let fields = [
        ("control", control),
        ("variant", variant),
        ("difference", format!("{difference} {unit}")),
        (
            "interval",
            format!("{low} to {high} {unit} ({confidence}%, {method})"),
        ),
    ];
    Table::record(
        Format::Table,
        fields.map(|(name, text)| (name, Cell::from(text))).into(),
    )
}

fn rate(converted: u64, users: u64) -> String {
    let percent = 100.0 * (converted as f64 / users as f64);
    format!(
        "{percent:.2}% ({} of {})",
        grouped(converted),
        grouped(users)
    )
}

fn mean(mean: f64, users: u64) -> String {
    format!("{mean:.4} for each of {} users", grouped(users))
}
