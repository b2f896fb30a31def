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
    let [
        ..,
        Integer(control_users),
        Integer(control_converted),
        Integer(variant_users),
        Integer(variant_converted),
        Share(difference),
        Share(low),
        Share(high),
        Integer(confidence),
        _,
    ] = *row
    else {
        unreachable!("these are the columns of a comparison");
    };
    let group = |converted: u64, users: u64| {
        let percent = 100.0 * (converted as f64 / users as f64);
        let (converted, users) = (grouped(converted), grouped(users));
        Cell::from(format!("{percent:.2}% ({converted} of {users})"))
    };
    let [difference, low, high] = [difference, low, high].map(|it| format!("{:+.2}", 100.0 * it));
    let interval = format!("{low} to {high} points ({confidence}%, Newcombe)");
    let fields = vec![
        ("control", group(control_converted, control_users)),
        ("variant", group(variant_converted, variant_users)),
        ("difference", format!("{difference} points").into()),
        ("interval", interval.into()),
    ];
    Table::record(Format::Table, fields)
}
