//! The reports, each read from one view of the database.

mod active;
mod buckets;
mod catalog;
mod distribution;
mod frame;
mod funnel;
mod lifecycle;
mod retention;
mod streaks;
mod user;
mod users;

use bitshelf::{Expr, View};
use jiff::civil::Date;

use crate::store::Settings;
use crate::{Period, Result};

pub use active::Active;
pub use buckets::Bucket;
pub use catalog::EventSummary;
pub use distribution::Distribution;
pub use funnel::{FunnelStep, StepOrder};
pub use lifecycle::{Lifecycle, Stage};
pub use retention::{Cohort, CohortRule, Retention, RetentionCell, RetentionOptions};
pub use user::{Streak, UserActivity};
pub use users::Users;

/// Reports on one snapshot or transaction, for a range of days and a choice of users.
///
/// Wherever a report takes an event, a key pattern such as `login:stat:%Y%m%d` reads keys that
/// were written in other ways.
///
/// ```
/// use bitshelf_analytics::{Period, Reports, jiff::civil::date};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// db.set_many("login:2025-01-06", &[1, 2, 3])?;
/// db.set_many("login:2025-01-14", &[2, 4])?;
/// db.set_many("plan:pro", &[2, 3])?;
///
/// let snapshot = db.snapshot()?;
/// let reports = Reports::new(&snapshot)?.from(date(2025, 1, 6)).by(Period::WEEK);
/// let weeks = reports.only("plan:pro").active("login")?;
/// assert_eq!((weeks[0].users, weeks[1].users), (2, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Reports<'a> {
    view: &'a View,
    settings: Settings,
    from: Option<Date>,
    to: Option<Date>,
    by: Period,
    filter: Option<Expr>,
}

impl<'a> Reports<'a> {
    /// Reports by day, on all users, from the first to the last day with data.
    pub fn new(view: &'a View) -> Result<Reports<'a>> {
        Ok(Reports {
            view,
            settings: Settings::load(view)?,
            from: None,
            to: None,
            by: Period::Day,
            filter: None,
        })
    }

    /// Starts the range on this day.
    pub fn from(mut self, day: impl Into<Option<Date>>) -> Self {
        self.from = day.into();
        self
    }

    /// Ends the range with this day.
    pub fn to(mut self, day: impl Into<Option<Date>>) -> Self {
        self.to = day.into();
        self
    }

    /// Groups days into these periods, in the reports that have periods.
    pub fn by(mut self, period: Period) -> Self {
        self.by = period;
        self
    }

    /// Counts only these users. A second call narrows the first.
    pub fn only(mut self, users: impl Into<Expr>) -> Self {
        self.filter = Some(self.narrow(users.into()));
        self
    }

    /// The name of the zone in which the database counts days.
    pub fn zone(&self) -> &str {
        self.settings.zone.name()
    }

    /// The day in that zone on which the view was taken.
    pub fn today(&self) -> Date {
        self.settings.today.date()
    }

    fn narrow(&self, users: Expr) -> Expr {
        match &self.filter {
            Some(filter) => users & filter.clone(),
            None => users,
        }
    }
}

/// Adds up the counters that each thread of a scan kept.
fn sum(threads: impl IntoIterator<Item = Vec<u64>>, length: usize) -> Vec<u64> {
    let mut total = vec![0; length];
    for counts in threads {
        total.iter_mut().zip(counts).for_each(|(sum, n)| *sum += n);
    }
    total
}
