//! What users do after an event, or before it.

mod walk;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bitshelf::Expr;
use parking_lot::Mutex;

use super::frame::Lookback;
use super::part::Part;
use super::selection::{Selection, check_compatible};
use super::timeline::{Crowd, Direction, LEADING, Timeline, by_event};
use super::{Reports, Users};
use crate::calendar::{Period, SECONDS_PER_DAY, Span};
use crate::{Error, Result};
use walk::{Walk, check_paths};

const MOST_STEPS: usize = 10;
const END: &str = "(end)";

/// The choices of a [`paths`](Reports::paths) report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathOptions {
    /// Looks at what came before the event, and not at what followed it.
    pub before: bool,
    /// How many events a path has: from 1, which is the default, to 10.
    pub steps: usize,
    /// A path ends where more than this passes between two events. It is 30 minutes by default.
    pub gap: Duration,
    /// The events that paths are made of, such as `checkout_*|buy`. By default they are all that
    /// have times.
    pub among: Option<String>,
}

impl Default for PathOptions {
    fn default() -> Self {
        PathOptions {
            before: false,
            steps: 1,
            gap: Duration::from_mins(30),
            among: None,
        }
    }
}

/// What followed an event, or came before it.
///
/// ```
/// use bitshelf_analytics::{Import, Input, PathOptions, Reports};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// let log = "user,event,time
/// ada,search,2025-01-01T09:00:00Z
/// ada,view,2025-01-01T09:01:00Z
/// ada,buy,2025-01-01T18:00:00Z";
/// Import::default().run(&db, [Input::reader("log", log.as_bytes())], |_| {})?;
///
/// let (snapshot, options) = (db.snapshot()?, PathOptions { steps: 2, ..PathOptions::default() });
/// let found = Reports::new(&snapshot)?.paths("search", &options)?;
/// assert_eq!((found.paths[0].text.as_str(), found.paths[0].times), ("view > (end)", 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Paths {
    /// The most frequent come first, and equally frequent ones in the order of their texts.
    pub paths: Vec<EventPath>,
    /// The events that no path shows, because some of their days have no times.
    pub left_out: Vec<String>,
}

/// One of the [`Paths`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EventPath {
    /// In order of time, also in a report on what came before.
    pub events: Vec<String>,
    /// Whether it is cut short, because no further event came within the gap.
    pub ends: bool,
    /// Such as `view > buy` or `view > (end)`; before an event, such as `(end) > search`.
    pub text: String,
    /// The users who took it.
    pub users: u64,
    /// How often they did.
    pub times: u64,
}

/// A report on paths whose events and days are settled.
struct Question<'a> {
    event: Arc<Selection>,
    among: Arc<Selection>,
    /// The days of the event's rows, and those that paths from there can reach.
    range: Span,
    reach: Span,
    options: &'a PathOptions,
}

impl Reports<'_> {
    /// For each row of `event` in the range, the events that its user did next, or before. A user's
    /// events of one time count in the order of their names. There may be a million different paths.
    ///
    /// It fails with [`Error::NoTimes`] if an event that is asked for by name lacks rows with times.
    pub fn paths(&self, event: &str, options: &PathOptions) -> Result<Paths> {
        let question = self.path_question(event, options)?;
        let (totals, mut left_out) = (Mutex::new(BTreeMap::new()), BTreeSet::new());
        for part in self.parts(&[&question.event])? {
            let walk = self.path_walk(&question, &part, &mut left_out)?;
            self.starters(&question, &part)?.for_each_roster(|roster| {
                let found = walk.run(roster)?.paths(&walk);
                let mut totals = totals.lock();
                for path in found {
                    let (users, times) = (path.users, path.times);
                    let add = |total: &mut EventPath| {
                        (total.users, total.times) = (total.users + users, total.times + times);
                    };
                    totals
                        .entry(path.text.clone())
                        .and_modify(add)
                        .or_insert(path);
                }
                check_paths(totals.len())
            })?;
            walk.timeline.check()?;
        }
        let mut paths = Vec::from_iter(totals.into_inner().into_values());
        paths.sort_by_key(|path| Reverse(path.times));
        let left_out = left_out.into_iter().collect();
        Ok(Paths { paths, left_out })
    }

    /// The events that [`paths`](Self::paths) would [leave out](Paths::left_out). It counts nothing.
    pub fn events_without_times(&self, event: &str, options: &PathOptions) -> Result<Vec<String>> {
        let (question, mut left_out) = (self.path_question(event, options)?, BTreeSet::new());
        for part in self.parts(&[&question.event])? {
            self.path_walk(&question, &part, &mut left_out)?;
        }
        Ok(left_out.into_iter().collect())
    }

    /// The users who took the path with this [`text`](EventPath::text).
    pub fn path_users(&self, event: &str, options: &PathOptions, text: &str) -> Result<Users> {
        let question = self.path_question(event, options)?;
        self.users(&[&question.event], |part| -> Result<Expr> {
            let walk = self.path_walk(&question, part, &mut BTreeSet::new())?;
            let (timeline, text) = (walk.timeline.clone(), text.to_owned());
            let crowd = self.starters(&question, part)?;
            let users = crowd.into_picked(self.per_user(), move |roster, users| {
                let places = walk.run(roster)?.takers(&walk, &text);
                users.extend(places.into_iter().map(|place| roster.users[place]));
                Ok(())
            })?;
            timeline.check().map(|()| users)
        })
    }

    fn path_question<'o>(&self, event: &str, options: &'o PathOptions) -> Result<Question<'o>> {
        if !(1..=MOST_STEPS).contains(&options.steps) {
            let problem = format!("a path has 1 to {MOST_STEPS} steps");
            return Err(Error::Invalid(problem));
        }
        let event = self.select(event)?;
        let among = (self.unsplit()).select(options.among.as_deref().unwrap_or("*"))?;
        if options.among.is_some() || event.shards().any(Option::is_some) {
            check_compatible(&[&event, &among])?;
        }
        let (zone, longest) = (
            &self.settings().zone,
            options.gap.saturating_mul(options.steps as u32),
        );
        let days_back = match options.before {
            true => longest
                .as_secs()
                .div_ceil(SECONDS_PER_DAY as u64)
                .min(1 << 20) as i32,
            false => 0,
        };
        let range = self
            .frame(&[&event], Period::Day, Lookback::Days(days_back))?
            .range;
        let reach = match options.before {
            true => Span::new(zone.day_before(range.first, longest), range.last),
            false => Span::new(range.first, zone.day_after(range.last, longest)),
        };
        Ok(Question {
            event,
            among,
            range,
            reach,
            options,
        })
    }

    /// The users of one part who have the event.
    fn starters(&self, question: &Question, part: &Part) -> Result<Crowd> {
        let users = part.of(&question.event).users(question.range)?;
        Ok(Crowd::new(self.view, part.narrow(users))?)
    }

    fn path_walk(
        &self,
        question: &Question,
        part: &Part,
        left_out: &mut BTreeSet<String>,
    ) -> Result<Walk> {
        let (own, among) = (part.of(&question.event), part.of(&question.among));
        let mut names = Vec::from_iter(own.0.iter().chain(&among.0).map(|it| it.event.clone()));
        names.sort_unstable();
        names.dedup();
        let marks = |event: &String| Walk::marks(names.partition_point(|name| name < event));
        let mut timeline = Timeline::default();
        for (history, filters) in by_event(&own.0) {
            let marks = marks(&history.event) | LEADING;
            timeline.add(self, (history, filters), question.range, marks)?;
        }
        for (history, filters) in by_event(&among.0) {
            let (event, reach) = (&history.event, question.reach);
            let is_named =
                question.options.among.is_some() || own.0.iter().any(|it| it.event == *event);
            match timeline.add(self, (history, filters), reach, marks(event)) {
                Err(Error::NoTimes { .. } | Error::Dropped { .. }) if !is_named => {
                    left_out.insert(event.clone());
                }
                added => added?,
            }
        }
        let PathOptions {
            before, steps, gap, ..
        } = *question.options;
        Ok(Walk {
            timeline: timeline.into(),
            direction: if before {
                Direction::Backwards
            } else {
                Direction::Forwards
            },
            gap: gap.as_micros().try_into().unwrap_or(i64::MAX),
            names,
            steps,
        })
    }
}
