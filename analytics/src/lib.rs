//! Exact product analytics on a [`bitshelf`] database.
//!
//! An event's users for one day are the ordinary bitmap `EVENT:YYYY-MM-DD`. [`Tracker`] and
//! [`Import`] write those bitmaps, [`Reports`] reads them, and [`Page`] draws the reports as HTML.
//!
//! ```
//! use bitshelf_analytics::{Reports, Tracker, User, jiff::civil::date};
//!
//! # let dir = tempfile::tempdir()?;
//! let db = bitshelf::Db::open(dir.path())?;
//! Tracker::new(db.clone()).track_all([
//!     User::id("ada").did("login").at(date(2025, 1, 1)),
//!     User::id("bo").did("login").at(date(2025, 1, 1)),
//!     User::id("ada").did("login").at(date(2025, 1, 2)),
//! ])?;
//!
//! let snapshot = db.snapshot()?;
//! let reports = Reports::new(&snapshot)?;
//! let daily: Vec<u64> = reports.active("login")?.iter().map(|day| day.users).collect();
//! assert_eq!(daily, [2, 1]);
//! assert_eq!(reports.distinct_users("login")?, 2);
//! assert_eq!(reports.streaks("login")?.at_least(2), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod advice;
mod alias;
mod calendar;
mod currency;
mod decimal;
mod deprecated;
mod digits;
mod error;
mod forget;
mod forgotten;
mod id;
mod identity;
mod import;
mod measure;
mod merge;
mod old_ids;
pub mod options;
mod own_layout;
mod page;
mod report;
mod request;
mod roll_up;
mod setting;
mod store;
mod time;
mod track;
mod write;

pub use alias::{alias, ids_to_alias};
pub use bitshelf::IdMode;
pub use bitshelf_input::{Input, Quoting};
pub use calendar::Period;
pub use decimal::{Decimal, DecimalMark};
#[expect(deprecated)]
pub use deprecated::{check_offsets, id_kind};
pub use digits::{elapsed_time, grouped};
pub use error::{BadRow, Error, Result, Skipped};
pub use forget::{forget, forget_without_trace};
pub use import::{
    EventName, FileSummary, Filter, Import, ImportSummary, Progress, Replaced, SampleRow,
};
pub use jiff;
pub use measure::Measure;
pub use merge::{Copies, Merge, MergeSource, MergeSummary, RawKeys};
pub use own_layout::{ForgottenInLayout, OwnLayout};
pub use page::{Page, PageRequest};
pub use report::{
    Active, Bucket, Cohort, CohortRule, Comparison, Confidence, Conversion, Distribution,
    Durations, Entry, EventPath, EventSummary, ExactStep, FunnelPeriod, FunnelStep, Lifecycle,
    Means, Outline, PathOptions, Paths, Reports, Retention, RetentionCell, RetentionOptions,
    Sample, Shards, Stage, StepOrder, Streak, Total, UserActivity, Users, Window, split_events,
};
pub use request::{
    Answer, Cell, Column, ColumnKind, DaysOptions, FunnelOptions, Length, Partial, Question,
    Report, Request, Scope, Table,
};
pub use roll_up::roll_up;
pub use setting::Setting;
pub use store::{
    BucketWidth, Load, LoadKind, LoadedEvent, LoadedFile, Policy, Setup, delete_all_keys,
    delete_each, delete_keys, loads, note_expiry, upkeep,
};
pub use time::{DateOrder, Time};
pub use track::{Event, EventDetails, IntoId, PolicyChange, Tracker, User, track, track_all};
pub use write::{ImportMode, Removed};
