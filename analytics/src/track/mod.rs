//! Records events as they happen, and answers an application's questions about one user.

mod cells;
mod event;
mod options;
mod write;

use std::ops::RangeInclusive;

use bitshelf::Db;
use jiff::civil::Date;

use crate::{Error, Reports, Result, Setup, Streak, UserActivity};

pub use event::{Event, IntoId, User};
pub use options::{EventDetails, PolicyChange};
pub use write::{track, track_all};

/// A handle for live use. Clones are cheap and share the database, so give one to each thread.
///
/// It remembers nothing between calls, so other processes may write the database in turn.
///
/// ```
/// use bitshelf_analytics::{Tracker, User, jiff::civil::date};
///
/// # let dir = tempfile::tempdir()?;
/// let tracker = Tracker::new(bitshelf::Db::open(dir.path())?);
/// tracker.track(User::id(42).did("login"))?;
/// assert_eq!(tracker.streak(User::id(42), "login")?.days, 1);
///
/// let day = date(2025, 1, 6);
/// tracker.track_all(["ada", "bo"].map(|name| User::id(name).did("login").at(day)))?;
/// let january = date(2025, 1, 1)..=date(2025, 1, 31);
/// assert_eq!(tracker.calendar(User::id("ada"), "login", january)?.days, [day]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tracker {
    db: Db,
}

impl Tracker {
    /// A tracker with the database's own zone and id mode. In a new database they are UTC and
    /// mapped ids.
    pub fn new(db: Db) -> Tracker {
        Tracker { db }
    }

    /// A tracker that fixes the zone and the id mode of a new database, and refuses a database that
    /// has others.
    pub fn with_setup(db: Db, setup: &Setup) -> Result<Tracker> {
        db.transaction(|tx| setup.apply(tx))?;
        Ok(Tracker { db })
    }

    /// The database, for [`Reports`] and everything else.
    pub fn db(&self) -> &Db {
        &self.db
    }

    /// Records one event durably, and returns whether it was the user's first of that name that day.
    pub fn track(&self, event: Event) -> Result<bool> {
        Ok(self.track_all([event])?[0])
    }

    /// Records all of the events or, if one is refused, none. It is one commit, and so far quicker
    /// than a call of [`track`](Self::track) for each.
    pub fn track_all<'a>(&self, events: impl IntoIterator<Item = Event<'a>>) -> Result<Vec<bool>> {
        let events: Vec<Event> = events.into_iter().collect();
        self.db.transaction(|tx| track_all(tx, &events))
    }

    /// The days among `days` on which the user did `event`. An event that nobody has done yet
    /// gives an empty calendar.
    pub fn calendar(
        &self,
        user: User,
        event: &str,
        days: RangeInclusive<Date>,
    ) -> Result<UserActivity> {
        let (from, to) = days.into_inner();
        let snapshot = self.db.snapshot()?;
        let reports = Reports::new(&snapshot)?.from(from).to(to);
        match reports.user(user.0, event) {
            Err(Error::UnknownEvent { .. }) => Ok(UserActivity::none(from, to)),
            activity => activity,
        }
    }

    /// The user's run of consecutive days with `event`, as of today.
    pub fn streak(&self, user: User, event: &str) -> Result<Streak> {
        let snapshot = self.db.snapshot()?;
        match Reports::new(&snapshot)?.user(user.0, event) {
            Err(Error::UnknownEvent { .. }) => Ok(Streak::default()),
            activity => Ok(activity?.streak()),
        }
    }
}
