//! The flags that choose a report's days and users.

use std::time::Duration;

use anyhow::Result;
use bitshelf::View;
use bitshelf_analytics::jiff::civil::Date;
use bitshelf_analytics::jiff::{Span, SpanRelativeTo};
use bitshelf_analytics::{Reports, Shards, Time};

use super::wrong_usage;

/// The help of every argument that names events.
pub const EVENTS: &str = "An event; some of its rows, as 'buy[country=DE]'; several, as 'a|b', 'checkout_*' or '*'; or a key pattern such as login:stat:%Y%m%d";

/// Which days and which users.
#[derive(clap::Args)]
pub struct Scope {
    /// The first day [default: the first with data]
    #[arg(long, value_name = "DAY", value_parser = day)]
    pub from: Option<Date>,
    /// The last day, included [default: the last with data, up to today]
    #[arg(long, value_name = "DAY", value_parser = day)]
    pub to: Option<Date>,
    /// A range that ends with today or --to, such as 30d, 8w or 6mo; in `active` also 1h or 15m
    #[arg(long, value_name = "LENGTH", value_parser = length, conflicts_with = "from")]
    last: Option<Length>,
    /// Count only the users in this key or expression, such as 'plan:pro - staff' or 'times(purchase) >= 3'
    #[arg(long = "where", value_name = "EXPR", value_parser = filter)]
    pub filter: Option<String>,
    /// How offsets were split over the keys of a pattern with {shard}: mod:N or range:N
    #[arg(long, value_name = "RULE")]
    shards: Option<Shards>,
    /// The hash in which the application maps each user's id to their offset
    #[arg(long, value_name = "HASH")]
    id_map: Option<String>,
}

#[derive(Clone, Copy)]
enum Length {
    Days(Span),
    /// One with hours or less in it, which only buckets can answer.
    Time(Duration),
}

pub fn day(text: &str) -> Result<Date> {
    match text.parse()? {
        Time::Day(day) => Ok(day),
        _ => anyhow::bail!("give a day without a time, such as 2025-02-17"),
    }
}

fn length(text: &str) -> Result<Length> {
    let span: Span = text.parse()?;
    anyhow::ensure!(span.is_positive(), "it must be longer than nothing");
    if span.years(0).months(0).weeks(0).days(0).is_zero() {
        return Ok(Length::Days(span));
    }
    let time = span.to_duration(SpanRelativeTo::days_are_24_hours())?;
    Ok(Length::Time(time.try_into()?))
}

pub fn filter(text: &str) -> Result<String> {
    Reports::check_syntax(text)?;
    Ok(text.to_owned())
}

impl Scope {
    /// Takes out a `--last` in hours or minutes, for the report that can answer it.
    pub fn take_recent(&mut self) -> Option<Duration> {
        let Some(Length::Time(time)) = self.last else {
            return None;
        };
        self.last = None;
        Some(time)
    }

    pub fn reports<'a>(&self, view: &'a View) -> Result<Reports<'a>> {
        let mut reports = Reports::new(view)?
            .from(self.from)
            .to(self.to)
            .shards(self.shards);
        if let Some(hash) = &self.id_map {
            reports = reports.id_map(hash);
        }
        match self.last {
            Some(Length::Days(days)) => reports = reports.last(days)?,
            Some(Length::Time(_)) => {
                wrong_usage("this report takes --last in days, weeks or months, such as 30d or 6mo")
            }
            None => {}
        }
        Ok(match &self.filter {
            Some(filter) => reports.matching(filter)?,
            None => reports,
        })
    }
}
