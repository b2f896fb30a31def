//! `stickiness` and `streaks`, which both sort users by a number of days.

use anyhow::Result;
use bitshelf::View;
use bitshelf_analytics::{DaysOptions, Request};

use super::table::{self, integer};
use crate::output::{self, Format};

pub fn print(view: &View, request: &Request, options: &DaysOptions, format: Format) -> Result<()> {
    if options.is_one_number() && request.split.is_none() {
        return output::line(integer(request, &request.table(view)?.rows[0], 0));
    }
    if options.is_one_number() || format != Format::Table {
        return table::print(view, request, format);
    }
    // People are spared the rows of zeros at the end of each segment.
    let mut waiting = Vec::new();
    table::print_adapted(view, request, format, |row, print| {
        let [days, users] = [0, 1].map(|column| integer(request, &row, column));
        if days == 1 {
            waiting.clear();
        }
        waiting.push(row);
        match users {
            0 => Ok(()),
            _ => waiting.drain(..).try_for_each(print),
        }
    })
}
