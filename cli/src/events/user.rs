//! `user`.

use std::io::Write;

use anyhow::Result;
use bitshelf_analytics::UserActivity;

use super::scope::{self, Scope};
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
        let user =
            database.read(|view| Ok(self.scope.reports(view)?.user(&self.id, &self.event)?))?;
        let for_people = self.format.format == Format::Table;
        let streak = |days: u32, capped: bool| match capped && for_people {
            true => Cell::from(format!("at least {days}")),
            false => days.into(),
        };
        let mut fields = vec![
            ("active_days", user.days.len().into()),
            (
                "current_streak",
                streak(user.current_streak, user.current_capped),
            ),
            (
                "longest_streak",
                streak(user.longest_streak, user.longest_capped),
            ),
        ];
        if !for_people {
            let days: Vec<String> = user.days.iter().map(ToString::to_string).collect();
            fields.insert(0, ("user", self.id.into()));
            fields.push(("days", Cell::from(days.join(" "))));
            fields.push(("current_capped", user.current_capped.into()));
            fields.push(("longest_capped", user.longest_capped.into()));
        } else if user.days.is_empty() {
            return output::line(format_args!("Not active from {} to {}", user.from, user.to));
        } else {
            print_calendar(&user)?;
        }
        Table::record(self.format.format, fields)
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
