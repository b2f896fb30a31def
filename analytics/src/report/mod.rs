//! The reports, each read from one view of the database.

mod active;
mod audience;
mod buckets;
mod catalog;
mod comparison;
mod conditions;
mod distribution;
mod entrants;
mod frame;
mod funnel;
mod id_map;
mod lifecycle;
mod means;
mod outline;
mod part;
mod paths;
mod properties;
mod retention;
mod selection;
mod selector;
mod shards;
mod spelling;
mod streaks;
mod student;
mod term;
mod timeline;
mod totals;
mod user;
mod users;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};

use bitshelf::{Expr, View};
use jiff::Timestamp;
use jiff::civil::Date;
use parking_lot::Mutex;

use crate::calendar::{Day, Span};
use crate::error::check_limit;
use crate::store::Settings;
use crate::store::rows::{Currencies, EventRows};
use crate::{Error, Measure, Period, Result};

pub use active::Active;
pub use buckets::Bucket;
pub use catalog::EventSummary;
pub use comparison::{Comparison, Confidence, Conversion};
pub use distribution::Distribution;
pub use funnel::{Durations, Entry, ExactStep, FunnelPeriod, FunnelStep, StepOrder, Window};
pub use lifecycle::{Lifecycle, Stage};
pub use means::{Means, Sample};
pub use outline::Outline;
pub use paths::{EventPath, PathOptions, Paths};
pub use retention::{Cohort, CohortRule, Retention, RetentionCell, RetentionOptions};
pub use shards::Shards;
pub use term::split_events;
pub(crate) use totals::SumName;
pub use totals::Total;
pub use user::{Streak, UserActivity};
pub use users::Users;

/// Reports on one snapshot or transaction, for a range of days and a choice of users.
///
/// Wherever a report takes an event, it also takes several. An event with exactly the name that is
/// written comes first.
///
/// | Written | Means |
/// |---|---|
/// | `login\|purchase`, `*`, `checkout_*` | Any of them |
/// | `purchase[country=DE,AT]` | Its rows with one of these values in a property |
/// | `purchase[amount>100][page=/docs/*][device!=web]` | Its rows that meet all of these |
/// | `login:stat:%Y%m%d` | Keys that were written in other ways, by a `strftime` pattern |
/// | `login:stat:%Y%m%d:{shard}` | Such keys, split by user; see [`Shards`] |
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
    shared: Arc<Shared>,
    id_map: Option<id_map::IdMap>,
    from: Option<Date>,
    to: Option<Date>,
    by: Period,
    entry: Entry,
    entering_in: Option<Date>,
    audience: part::Audience,
    /// Further choices of users, which depend on a report's range.
    conditions: Vec<conditions::Conditions>,
    /// The column and value of the rows that it is narrowed to, in a split by a property.
    property: Option<(String, String)>,
    summing: Option<Measure>,
    shards: Option<Shards>,
}

/// What has been read of the view, which cannot change. Clones share it.
struct Shared {
    settings: Settings,
    /// Set if the view holds only some of the users: the outline of all their databases.
    whole: Option<Arc<Outline>>,
    selections: Mutex<HashMap<String, Arc<selection::Selection>>>,
    /// By event.
    rows: Mutex<HashMap<String, Arc<EventRows>>>,
    /// Whether a split by a column narrows an event, by event and column.
    splits: Mutex<HashMap<(String, String), bool>>,
    /// By selector and column.
    first_values: Mutex<HashMap<(String, String), Arc<entrants::FirstValues>>>,
    split_funnels: funnel::SplitFunnels,
    /// Who passed the latest conditions on totals. Each segment of a split asks again.
    conditions: Mutex<VecDeque<(conditions::Asked, Expr)>>,
    /// Filled only for a part of a whole, whose reports serve one request.
    currencies: Mutex<HashMap<SumName, Arc<Currencies>>>,
    /// The last day, up to today, on which any event has users.
    last_day: OnceLock<Option<Day>>,
}

impl<'a> Reports<'a> {
    /// Reports by day, on all users, from the first day with data to the last that is not after today.
    pub fn new(view: &'a View) -> Result<Reports<'a>> {
        Ok(Reports::with(view, Settings::load(view)?, None))
    }

    /// Reports that have the range and the rows of those on `whole`, and count this view's users.
    pub(crate) fn of_part(view: &'a View, whole: Arc<Outline>, now: Timestamp) -> Result<Self> {
        let mut settings = Settings::load(view)?;
        (settings.now, settings.today) = (now, settings.zone.day_at(now.as_second()));
        Ok(Reports::with(view, settings, Some(whole)))
    }

    fn with(view: &'a View, settings: Settings, whole: Option<Arc<Outline>>) -> Self {
        Reports {
            view,
            shared: Arc::new(Shared {
                settings,
                whole,
                selections: Mutex::default(),
                rows: Mutex::default(),
                splits: Mutex::default(),
                currencies: Mutex::default(),
                first_values: Mutex::default(),
                split_funnels: funnel::SplitFunnels::default(),
                conditions: Mutex::default(),
                last_day: OnceLock::new(),
            }),
            id_map: None,
            from: None,
            to: None,
            by: Period::Day,
            entry: Entry::First,
            entering_in: None,
            audience: part::Audience::default(),
            conditions: Vec::new(),
            property: None,
            summing: None,
            shards: None,
        }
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

    /// Makes the range this many days, weeks, months or years. It ends where [`to`](Self::to) has
    /// said, or else with today. After [`by`](Self::by) a week or month, it starts with the first
    /// period that starts in those days, or with the one that holds them all.
    pub fn last(self, length: jiff::Span) -> Result<Self> {
        let to = self.to.unwrap_or(self.today());
        let from = to.tomorrow().and_then(|end| end.checked_sub(length));
        match from {
            Ok(from) if from <= to => {
                let range = Span::new(from.into(), to.into());
                let period = self.by.around(range.first, range);
                let skips = period.first < range.first && period.last < range.last;
                let first = if skips { period.last + 1 } else { period.first };
                Ok(self.from(first.date()).to(to))
            }
            _ => Err(Error::Invalid(format!("a range cannot be {length:#} long"))),
        }
    }

    /// Groups days into these periods, in the reports that have periods.
    pub fn by(mut self, period: Period) -> Self {
        self.by = period;
        self
    }

    /// Says when users enter a funnel.
    pub fn entry(mut self, entry: Entry) -> Self {
        self.entry = entry;
        self
    }

    /// Counts in a funnel only those who enter in the period that holds this day, as one period of
    /// its [trend](Self::exact_funnel_trend) does.
    pub fn entering_in(mut self, period: impl Into<Option<Date>>) -> Self {
        self.entering_in = period.into();
        self
    }

    /// Gives each cell of a retention report the cohort's total of the event that counts as coming
    /// back.
    pub fn summing(mut self, measure: impl Into<Option<Measure>>) -> Self {
        self.summing = measure.into();
        self
    }

    /// Says how the offsets of keys with `{shard}` in their pattern were split.
    pub fn shards(mut self, rule: impl Into<Option<Shards>>) -> Self {
        self.shards = rule.into();
        self
    }

    /// Names the hash in which an application maps each user's id to their offset. Users are then
    /// listed, and looked up, by those ids.
    pub fn id_map(mut self, hash: impl Into<bitshelf::Key>) -> Self {
        self.id_map = Some(id_map::IdMap(hash.into()));
        self
    }

    /// The name of the zone in which the database counts days.
    pub fn zone(&self) -> &str {
        self.settings().zone.name()
    }

    /// The day in that zone on which the view was taken.
    pub fn today(&self) -> Date {
        self.settings().today.date()
    }

    fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    fn whole(&self) -> Option<&Outline> {
        self.shared.whole.as_deref()
    }

    /// The days on which other parts may have users of `event`, oldest first.
    fn days_elsewhere(&self, event: &str) -> impl DoubleEndedIterator<Item = Day> {
        self.whole().into_iter().flat_map(|whole| whole.days(event))
    }
}
