//! A funnel, for people.

use anyhow::Result;
use bitshelf::View;
use bitshelf_analytics::Request;

use super::table::{self, integer};
use crate::output::Format;

pub fn print(view: &View, request: &Request) -> Result<()> {
    let mut entered = 0;
    table::print_adapted(
        view,
        request,
        Format::Table,
        Some("of step 1"),
        |mut row, print| {
            let [step, same_day, later_day] = [0, 2, 3].map(|at| integer(request, &row, at));
            if step == 1 {
                entered = later_day;
            }
            row.push(share([later_day, same_day], entered).into());
            print(row)
        },
    )
}

fn share(bounds: [u64; 2], entered: u64) -> String {
    let [low, high] =
        bounds.map(|users| format!("{:.1}%", 100.0 * users as f64 / entered.max(1) as f64));
    match low == high {
        true => low,
        false => format!("{low} to {high}"),
    }
}
