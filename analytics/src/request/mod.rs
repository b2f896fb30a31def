//! A report as data, and its result as a table. The command line and every binding ask in this way,
//! so a report has the same options and columns everywhere.

mod counted;
mod funnel;
mod notes;
pub(crate) mod options;
mod parts;
mod rows;
mod scope;
mod table;
mod users;

use std::time::Duration;

use bitshelf::View;
use jiff::civil::Date;

use crate::error::check_limit;
use crate::options::Dialect;
use crate::{
    BucketWidth, Confidence, Entry, Error, Measure, PathOptions, Period, Reports, Result,
    RetentionOptions, Stage, StepOrder, Window,
};

pub use options::{Answer, Question};
pub use parts::Partial;
pub use scope::{Length, Scope};
pub use table::{Cell, Column, ColumnKind, Table};

/// The most rows of a table that is returned whole.
const MOST_ROWS: usize = 10_000_000;

/// One report with all its options.
///
/// ```
/// use bitshelf_analytics::{Cell, Report, Request};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.set_many("login:2025-01-01", &[1, 2])?;
/// let request = Request::new(Report::Lifecycle { event: "login".into(), pick: None });
/// let table = request.table(&*db.snapshot()?)?;
/// assert_eq!((table.columns[1].name, &table.rows[0][1]), ("new", &Cell::Integer(2)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Request {
    /// Which report, with the options that only it has.
    pub report: Report,
    /// Which days and which users.
    pub scope: Scope,
    /// The period, in the reports that have one.
    pub by: Period,
    /// A segment or a property, for each of whose values the report is repeated.
    pub split: Option<String>,
}

/// The reports. Each is that of the like-named method of [`Reports`]. Fields that pick users matter
/// only to [`Request::users`].
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields are those methods' arguments")]
pub enum Report {
    Events,
    Active {
        event: String,
        /// Counts in buckets, in place of the request's period.
        buckets: Option<BucketWidth>,
        /// Counts this many days that end with each day.
        window: Option<u32>,
        /// Picks the users of the period that holds this day, in place of the whole range.
        period: Option<Date>,
    },
    Retention {
        event: String,
        options: RetentionOptions,
        /// Adds each cohort's sum of this column.
        sum: Option<String>,
        /// Picks the cohort that holds this day, or those of it who came back at this offset.
        pick: Option<(Date, Option<u32>)>,
    },
    Lifecycle {
        event: String,
        /// Picks the users at one stage in the period that holds this day.
        pick: Option<(Date, Stage)>,
    },
    Stickiness(DaysOptions),
    Streaks(DaysOptions),
    Funnel {
        funnel: FunnelOptions,
        /// Counts users by the days that they needed to reach `step`.
        days_to_convert: bool,
        /// The step to time or pick, from 1, if not the last.
        step: Option<usize>,
        order: StepOrder,
        /// Picks those who stopped.
        dropped: bool,
        /// Repeats the steps for each period of entry.
        trend: bool,
        /// Picks among those who entered in the period that holds this day.
        period: Option<Date>,
    },
    Paths {
        event: String,
        options: PathOptions,
        /// Picks the users who took the path with this text.
        path: Option<String>,
    },
    Total {
        event: String,
        measure: Measure,
    },
    Top {
        event: String,
        measure: Measure,
        /// `usize::MAX` asks for all users.
        limit: usize,
    },
    Compare {
        funnel: FunnelOptions,
        /// The text of an expression, like `variant`.
        control: String,
        variant: String,
        confidence: Confidence,
    },
    CompareMeans {
        event: String,
        measure: Measure,
        control: String,
        variant: String,
        confidence: Confidence,
    },
    User {
        id: Vec<u8>,
        event: String,
    },
}

/// The options of the reports that sort users by a number of days.
#[derive(Clone, Debug)]
pub struct DaysOptions {
    /// The event.
    pub event: String,
    /// Gives one number: the users with at least so many days.
    pub min: Option<u32>,
    /// Gives one number: the users with exactly so many days.
    pub days: Option<u32>,
}

/// Events that users do one after another.
#[derive(Clone, Debug)]
pub struct FunnelOptions {
    /// The events.
    pub steps: Vec<String>,
    /// How long after the first step the others may follow.
    pub window: Window,
    /// When users enter.
    pub entry: Entry,
}

impl Report {
    /// The events whose users, or whose property, a split divides.
    fn subject(&self) -> &str {
        match self {
            Report::Events => "*",
            Report::Active { event, .. }
            | Report::Retention { event, .. }
            | Report::Lifecycle { event, .. }
            | Report::Stickiness(DaysOptions { event, .. })
            | Report::Streaks(DaysOptions { event, .. })
            | Report::Total { event, .. }
            | Report::Top { event, .. }
            | Report::Paths { event, .. }
            | Report::CompareMeans { event, .. }
            | Report::User { event, .. } => event,
            Report::Funnel { funnel, .. } | Report::Compare { funnel, .. } => {
                funnel.steps.first().map_or("*", String::as_str)
            }
        }
    }
}

impl Request {
    /// The report by day, on all days and users.
    pub fn new(report: Report) -> Request {
        Request {
            report,
            scope: Scope::default(),
            by: Period::Day,
            split: None,
        }
    }

    /// Why its options do not go together, in the words of the command line's flags. A request with
    /// a conflict is refused.
    pub fn conflict(&self) -> Option<&'static str> {
        let (buckets, window, period) = match &self.report {
            Report::Active {
                buckets,
                window,
                period,
                ..
            } => (buckets, window, period),
            Report::Stickiness(it) | Report::Streaks(it) if it.min.and(it.days).is_some() => {
                return Some("--min and --days exclude each other");
            }
            Report::Retention {
                options, sum: None, ..
            } if options.cumulative => {
                return Some("--cumulative needs --sum");
            }
            Report::Funnel {
                funnel,
                days_to_convert,
                order,
                ..
            } if funnel.window.days().is_none()
                && (*days_to_convert || *order == StepOrder::LaterDay) =>
            {
                return Some(
                    "--days-to-convert and --later-day count days, so --window is a bare number of them",
                );
            }
            Report::Funnel {
                days_to_convert: true,
                trend: true,
                ..
            } => {
                return Some("--days-to-convert takes no --by");
            }
            _ => return self.scope.conflict(),
        };
        let is_daily = self.by == Period::Day && buckets.is_none();
        let names_days = !is_daily || window.is_some() || self.scope.to.or(*period).is_some();
        if window.is_some() && !is_daily {
            Some("--window counts the days that end with each day, so it takes no other --by")
        } else if self.recent().is_some() && names_days {
            Some("--last in hours or minutes takes no --by, --window, --to or --period")
        } else {
            self.scope.two_starts()
        }
    }

    /// The whole table, of up to 10 million rows.
    pub fn table(&self, view: &View) -> Result<Table> {
        let mut rows = Vec::new();
        let columns = self.for_each_row(view, |_, row| {
            rows.push(row);
            check_limit("the number of rows in a table", rows.len(), MOST_ROWS)
        })?;
        Ok(Table { columns, rows })
    }

    /// Calls `visit` with the columns and each row in turn, in bounded memory, and returns the
    /// columns. A report that is split has `segment` as its first.
    pub fn for_each_row<E: From<Error>>(
        &self,
        view: &View,
        mut visit: impl FnMut(&[Column], Vec<Cell>) -> Result<(), E>,
    ) -> Result<Vec<Column>, E> {
        let mut columns = self.columns();
        self.for_each_segment(view, |segment, reports| {
            self.count(&reports, &mut |counted| {
                let Some(row) = self.finish(segment, counted)? else {
                    return Ok(());
                };
                if row.len() > columns.len() {
                    columns.push(rows::CAPPED);
                }
                visit(&columns, row)
            })
        })?;
        Ok(columns)
    }

    /// Calls `visit` with reports that have the request's options: once, or with the name of each
    /// segment. The users who are in no segment come last.
    pub fn for_each_segment<E: From<Error>>(
        &self,
        view: &View,
        mut visit: impl FnMut(Option<&str>, Reports) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut segments = self.segments(Reports::new(view)?)?.into_iter();
        segments.try_for_each(|(name, reports)| visit(name.as_deref(), reports))
    }

    fn segments<'a>(&self, all: Reports<'a>) -> Result<Vec<(Option<String>, Reports<'a>)>> {
        let reports = self.narrow(all)?;
        let Some(column) = &self.split else {
            return Ok(vec![(None, reports)]);
        };
        let segments = reports.split_users_of(&[self.report.subject()], column)?;
        let named = |(name, reports)| (Some(name), reports);
        Ok(segments.into_iter().map(named).collect())
    }

    fn narrow<'a>(&self, all: Reports<'a>) -> Result<Reports<'a>> {
        refuse(self.conflict())?;
        let reports = self.scope.narrow_by_days(all.by(self.by))?;
        Ok(match &self.report {
            Report::Retention { sum, .. } => reports.summing(sum.clone().map(Measure::Sum)),
            Report::Funnel { funnel, .. } | Report::Compare { funnel, .. } => {
                reports.entry(funnel.entry)
            }
            _ => reports,
        })
    }

    /// The length of a range that is given in hours or minutes.
    fn recent(&self) -> Option<Duration> {
        match self.scope.last? {
            Length::Time(time) => Some(time),
            Length::Days(_) => None,
        }
    }
}

fn refuse(conflict: Option<&str>) -> Result<()> {
    Dialect::Rust.refuse(conflict)
}
