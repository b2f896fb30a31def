//! `user`.

use std::io::Write;

use anyhow::Result;
use bitshelf_analytics::{Report, Request, UserActivity};

use super::refuse;
use super::scope::{self, Scope};
use super::table::print_whole;
use super::triangle::shade;
use crate::database::Database;
use crate::output::{self, Cell, Format, FormatArg, Table};

/// Show one user's calendar, active days and streaks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bitshelf user ada@example.com login --from 2025-01-01")]
pub struct User {
    /// The user's own id
    #[arg(allow_negative_numbers = true)]
    id: String,
    #[arg(help = scope::EVENTS)]
    event: String,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    format: FormatArg,
}

impl User {
    pub fn run(self, database: &Database) -> Result<()> {
        let scope = bitshelf_analytics::Scope::from(self.scope);
        refuse(scope.conflict());
        if self.format.format != Format::Table {
            let (id, event) = (self.id.into(), self.event);
            let request = Request {
                scope,
                ..Request::new(Report::User { id, event })
            };
            let table = database.read(|view| Ok(request.table(view)?))?;
            return print_whole(self.format.format, table);
        }
        let user = database.read(|view| Ok(scope.reports(view)?.user(&self.id, &self.event)?))?;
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
