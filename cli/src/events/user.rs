//! One user's calendar, for people.

use std::io::Write;

use anyhow::Result;
use bitshelf::View;
use bitshelf_analytics::{Scope, UserActivity};

use super::triangle::shade;
use crate::output::{self, Cell, Format, Table};

pub fn print(view: &View, scope: &Scope, id: &[u8], event: &str) -> Result<()> {
    let user = scope.reports(view)?.user(id, event)?;
    if user.days.is_empty() {
        return output::line(format_args!("Not active from {} to {}", user.from, user.to));
    }
    print_calendar(&user)?;
    let streak = |days: u32, capped: bool| match capped {
        true => Cell::from(format!("at least {days}")),
        false => days.into(),
    };
    let current = streak(user.current_streak, user.current_capped);
    let longest = streak(user.longest_streak, user.longest_capped);
    let fields = vec![
        ("active_days", user.days.len().into()),
        ("current_streak", current),
        ("longest_streak", longest),
    ];
    Table::record(Format::Table, fields)
}

/// A line for each month from the user's first to their last: active days by number, the others as dots.
fn print_calendar(user: &UserActivity) -> Result<()> {
    let (mut out, style) = (output::stdout(), shade(0.8));
    let every_day = user.days[0]
        .first_of_month()
        .series(bitshelf_analytics::jiff::Span::new().days(1));
    let last = user.to.min(user.days[user.days.len() - 1].last_of_month());
    for day in every_day.take_while(|&day| day <= last) {
        if day.day() == 1 {
            write!(out, "{} ", day.strftime("%Y-%m"))?;
        }
        match user.days.binary_search(&day) {
            Ok(_) => write!(out, " {style}{:>2}{style:#}", day.day())?,
            Err(_) => write!(out, "  {}", if day < user.from { ' ' } else { '.' })?,
        }
        if day == day.last_of_month() || day == last {
            writeln!(out)?;
        }
    }
    writeln!(out)?;
    Ok(out.flush()?)
}
