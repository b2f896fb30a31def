//! Exact product analytics on a [`bitshelf`] database.
//!
//! An event's users for one day are the ordinary bitmap `EVENT:YYYY-MM-DD`. [`track`] and
//! [`Import`] write those bitmaps, [`Reports`] reads them, and [`Page`] draws the reports as HTML.
//!
//! ```
//! use bitshelf_analytics::{Reports, track};
//!
//! # let dir = tempfile::tempdir()?;
//! let db = bitshelf::Db::open(dir.path())?;
//! db.transaction(|tx| {
//!     track(tx, "login", "ada", "2025-01-01 09:30".parse()?)?;
//!     track(tx, "login", "bo", "2025-01-01".parse()?)?;
//!     track(tx, "login", "ada", "2025-01-02T08:00:00Z".parse()?)
//! })?;
//!
//! let snapshot = db.snapshot()?;
//! let reports = Reports::new(&snapshot)?;
//! let daily: Vec<u64> = reports.active("login")?.iter().map(|day| day.users).collect();
//! assert_eq!(daily, [2, 1]);
//! assert_eq!(reports.distinct_users("login")?, 2);
//! assert_eq!(reports.streaks("login")?.at_least(2), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calendar;
mod error;
mod id;
mod import;
mod page;
mod report;
mod store;
mod time;
mod track;

pub use calendar::Period;
pub use error::{BadRow, Error, Result};
pub use import::{FileSummary, Import, ImportSummary, Input, Progress};
pub use jiff;
pub use page::{Page, grouped};
pub use report::{
    Active, Bucket, Cohort, CohortRule, Distribution, EventSummary, FunnelStep, Lifecycle, Reports,
    Retention, RetentionCell, RetentionOptions, Stage, StepOrder, UserActivity, Users,
};
pub use store::{BucketWidth, IdMode, Policy, Setup, roll_up, upkeep};
pub use time::{DateOrder, Time};
pub use track::track;
