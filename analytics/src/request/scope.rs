//! A report's days and users.

use std::str::FromStr;
use std::time::Duration;

use bitshelf::View;
use jiff::civil::Date;
use jiff::{Span, SpanRelativeTo};

use crate::{Error, Reports, Result, Shards, Time};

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
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The first day.
    pub from: Option<Date>,
    /// The last day, included.
    pub to: Option<Date>,
    /// The length of the range, in place of `from`.
    pub last: Option<Length>,
    /// The text of an expression for [`Reports::matching`].
    pub filter: Option<String>,
    /// How offsets were split over sharded keys.
    pub shards: Option<Shards>,
    /// The hash in which an application maps ids to offsets.
    pub id_map: Option<String>,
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
        matches!(self.last, Some(Length::Time(_)))
            .then_some("this report takes --last in days, weeks or months, such as 30d or 6mo")
    }

    /// Reports on these days and users.
    pub fn reports<'a>(&self, view: &'a View) -> Result<Reports<'a>> {
        super::refuse(self.conflict())?;
        self.narrow_by_days(Reports::new(view)?)
    }

    /// A length in hours or minutes is left to the one report that can answer it.
    pub(super) fn narrow_by_days<'a>(&self, all: Reports<'a>) -> Result<Reports<'a>> {
        let clash = self.from.and(self.last);
        super::refuse(clash.map(|_| "--from and --last both give the range's start"))?;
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
