//! The flags that choose a report's days and users.

use anyhow::Result;
use bitshelf::{Expr, View};
use bitshelf_analytics::jiff::civil::Date;
use bitshelf_analytics::{Reports, Time};

use crate::bitmaps::expression;
use crate::output;

/// Which days and which users.
#[derive(clap::Args)]
pub struct Scope {
    /// The first day [default: the first with data]
    #[arg(long, value_name = "DAY", value_parser = day)]
    pub from: Option<Date>,
    /// The last day, included [default: the last with data]
    #[arg(long, value_name = "DAY", value_parser = day)]
    pub to: Option<Date>,
    /// Count only the users in this key or expression, such as 'plan:pro - staff'
    #[arg(long = "where", value_name = "EXPR", value_parser = filter)]
    pub filter: Option<(String, Expr)>,
}

pub fn day(text: &str) -> Result<Date> {
    match text.parse()? {
        Time::Day(day) => Ok(day),
        _ => anyhow::bail!("give a day without a time, such as 2025-02-17"),
    }
}

fn filter(text: &str) -> Result<(String, Expr)> {
    Ok((text.to_owned(), Expr::parse(text)?))
}

impl Scope {
    pub fn reports<'a>(&self, view: &'a View) -> Result<Reports<'a>> {
        let reports = Reports::new(view)?.from(self.from).to(self.to);
        let Some((text, filter)) = &self.filter else {
            return Ok(reports);
        };
        expression::warn_of_mistakes(view, filter)?;
        if view.id_count()? > 0 && !view.uses_ids(filter)? && view.min(filter)?.is_some() {
            output::note(format_args!(
                "warning: {text} holds raw offsets, which are not the ids of imported or tracked \
                 users; `set KEY --ids` takes those"
            ));
        }
        Ok(reports.only(filter))
    }
}
