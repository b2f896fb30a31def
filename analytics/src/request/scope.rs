//! A report's days and users.

use std::str::FromStr;
use std::time::Duration;

use bitshelf::View;
use jiff::civil::Date;
use jiff::{Span, SpanRelativeTo};

use crate::options::{Given, Value, ValueKind, flag, options};
use crate::{Error, Reports, Result, Shards, Time};

options! {
    /// Which days and which users. Each field is that of the like-named method of [`Reports`].
    ///
    /// ```
    /// use bitshelf_analytics::Scope;
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let db = bitshelf::Db::open(dir.path())?;
    /// db.set_many("login:2025-01-01", &[1, 2])?;
    /// let scope = Scope { to: Some(Scope::day("7 Jan 2025")?), last: Some("1w".parse()?), ..Scope::default() };
    /// assert_eq!(scope.reports(&*db.snapshot()?)?.active("login")?.len(), 7);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[derive(Clone, Debug)]
    pub struct Scope {
        /// The first day. By default the first with data.
        pub from: Option<Date> = flag("from", "DAY"),
        /// The last day, included. By default the last with data, up to today.
        pub to: Option<Date> = flag("to", "DAY"),
        /// A range that ends with today or the last day, such as 30d, 8w or 6mo. `active` also takes
        /// 1h or 15m.
        pub last: Option<Length> = flag("last", "LENGTH"),
        /// The text of an expression for [`Reports::matching`].
        pub filter: Option<String> = read_filter,
        /// How offsets were split over the keys of a pattern with `{shard}`: `mod:N` or `range:N`.
        pub shards: Option<Shards> = flag("shards", "RULE"),
        /// The hash in which the application maps each user's id to their offset.
        pub id_map: Option<String> = flag("id-map", "HASH"),
    }
}

fn read_filter(given: &mut Given) -> Result<Option<String>> {
    let help = "Count only the users in this key or expression, such as 'plan:pro - staff' or \
                'times(purchase) >= 3'.";
    let filter = given.one(flag("where", "EXPR").help(help))?;
    Ok(filter.map(|Filter(text)| text))
}

/// The text of an expression that chooses users.
pub(super) struct Filter(String);

impl Value for Filter {
    fn kind() -> ValueKind {
        ValueKind::Expression
    }

    fn parse(text: &str) -> Result<Self, String> {
        why(Reports::check_syntax(text)).map(|()| Filter(text.into()))
    }
}

impl Value for Date {
    fn kind() -> ValueKind {
        ValueKind::Day
    }

    fn parse(text: &str) -> Result<Self, String> {
        why(Scope::day(text))
    }
}

impl Value for Length {
    fn parse(text: &str) -> Result<Self, String> {
        why(text.parse())
    }
}

impl Value for Shards {
    fn parse(text: &str) -> Result<Self, String> {
        why(text.parse())
    }
}

fn why<T>(outcome: Result<T>) -> Result<T, String> {
    outcome.map_err(|error| error.to_string())
}

/// How long a range is. It parses from text such as `30d`, `6mo` or `15m`.
#[derive(Clone, Copy, Debug)]
pub enum Length {
    /// Days, weeks, months or years.
    Days(Span),
    /// One with hours or less in it, which only buckets can answer.
    Time(Duration),
}

impl FromStr for Length {
    type Err = Error;

    fn from_str(text: &str) -> Result<Length> {
        let invalid = |problem: &dyn ToString| Error::Invalid(problem.to_string());
        let span: Span = text.parse().map_err(|error| invalid(&error))?;
        if !span.is_positive() {
            return Err(invalid(&"it must be longer than nothing"));
        }
        if span.years(0).months(0).weeks(0).days(0).is_zero() {
            return Ok(Length::Days(span));
        }
        let time = span.to_duration(SpanRelativeTo::days_are_24_hours());
        Ok(Length::Time(
            time.map_err(|error| invalid(&error))?.unsigned_abs(),
        ))
    }
}

impl Scope {
    /// Reads a day in any form that an import does, and refuses one with a time.
    pub fn day(text: &str) -> Result<Date> {
        match text.parse()? {
            Time::Day(day) => Ok(day),
            _ => Err(Error::Invalid(
                "give a day without a time, such as 2025-02-17".into(),
            )),
        }
    }

    /// Why it does not suit a report by days, in the words of the command line's flags.
    pub fn conflict(&self) -> Option<&'static str> {
        let is_in_hours = matches!(self.last, Some(Length::Time(_)));
        self.two_starts().or(is_in_hours
            .then_some("this report takes --last in days, weeks or months, such as 30d or 6mo"))
    }

    pub(super) fn two_starts(&self) -> Option<&'static str> {
        (self.from.and(self.last)).map(|_| "--from and --last both give the range's start")
    }

    /// Reports on these days and users.
    pub fn reports<'a>(&self, view: &'a View) -> Result<Reports<'a>> {
        super::refuse(self.conflict())?;
        self.narrow_by_days(Reports::new(view)?)
    }

    /// A length in hours or minutes is left to the one report that can answer it.
    pub(crate) fn narrow_by_days<'a>(&self, all: Reports<'a>) -> Result<Reports<'a>> {
        let mut reports = all.from(self.from).to(self.to).shards(self.shards);
        if let Some(hash) = &self.id_map {
            reports = reports.id_map(hash);
        }
        if let Some(Length::Days(days)) = self.last {
            reports = reports.last(days)?;
        }
        match &self.filter {
            Some(filter) => reports.matching(filter),
            None => Ok(reports),
        }
    }
}
