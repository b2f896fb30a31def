//! Funnels in true order, from the times of rows.

mod counts;
mod course;
mod split;
mod ties;

use bitshelf::Expr;

use super::{Durations, Entry, Funnel, FunnelPeriod, Window};
use crate::calendar::{Day, Span};
use crate::report::part::Part;
use crate::report::timeline::{Crowd, Timeline, by_event};
use crate::report::{Reports, Users};
use crate::{Error, Result};
use counts::Groups;
use course::{Course, Progress};
pub(in crate::report) use split::SplitFunnels;

/// The users who reached one step of a funnel in true order.
///
/// ```
/// use std::time::Duration;
/// use bitshelf_analytics::{Import, Input, Reports};
///
/// # let dir = tempfile::tempdir()?;
/// # let db = bitshelf::Db::open(dir.path())?;
/// let log = "user,event,time
/// ada,view,2025-01-01T09:00:00Z
/// ada,buy,2025-01-01T09:05:00Z
/// bo,buy,2025-01-01T10:00:00Z
/// bo,view,2025-01-01T10:01:00Z";
/// Import::default().run(&db, [Input::reader("log", log.as_bytes())], |_| {})?;
///
/// let snapshot = db.snapshot()?;
/// let steps = Reports::new(&snapshot)?.exact_funnel(&["view", "buy"], Duration::from_hours(1))?;
/// assert_eq!((steps[0].users, steps[1].users), (2, 1));
/// assert_eq!(steps[1].durations.median_seconds(), Some(300.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExactStep {
    /// The step's event.
    pub event: String,
    /// The users who took it and every step before it, in order and in time.
    pub users: u64,
    /// Users who reached the step before but not yet this one, and whose window has not closed.
    pub open: u64,
    /// The time from entry to this step. With [`Entry::Any`], each user's quickest attempt counts.
    pub durations: Durations,
}

/// The users who have had their whole window.
pub(in crate::report) struct Finishers {
    pub entered: u64,
    pub finished: u64,
    /// Otherwise steps were taken to be in order if they shared a day.
    pub is_exact: bool,
}

impl Reports<'_> {
    /// The users who reached each step in true order. They enter with a row of the first step in
    /// the range, as [`entry`](Self::entry) says, and each further step takes the earliest row that
    /// fits, even past the range's end. Rows of one time count in the funnel's order, and no row
    /// serves two steps.
    ///
    /// It fails with [`Error::NoTimes`] if an event lacks rows with times on a day that it needs.
    pub fn exact_funnel(
        &self,
        steps: &[impl AsRef<str>],
        window: impl Into<Window>,
    ) -> Result<Vec<ExactStep>> {
        self.count_exactly(&self.settle_funnel(steps, window.into())?)
    }

    /// An [`exact_funnel`](Self::exact_funnel) for each period of entry. With [`Entry::First`] a
    /// user is in one period, and with [`Entry::Any`] in each in which they made an attempt.
    pub fn exact_funnel_trend(
        &self,
        steps: &[impl AsRef<str>],
        window: impl Into<Window>,
    ) -> Result<Vec<FunnelPeriod<ExactStep>>> {
        let funnel = self.settle_funnel(steps, window.into())?;
        if self.entry == Entry::Any {
            return self.trend(&funnel, |period| self.count_exactly(period));
        }
        let starts = Vec::from_iter(funnel.periods.iter().map(|slot| slot.days.first));
        let mut counted = self.count_by_entry(&funnel, &starts)?.into_iter();
        self.trend(&funnel, |_| Ok(counted.next().unwrap_or_default()))
    }

    /// Fails with [`Error::NoTimes`] if [`exact_funnel`](Self::exact_funnel) would, but counts nothing.
    pub fn check_times(&self, steps: &[impl AsRef<str>], window: impl Into<Window>) -> Result<()> {
        let funnel = self.settle_funnel(steps, window.into())?;
        let parts = self.parts(&funnel.events())?;
        (parts.iter()).try_for_each(|part| self.timeline(&funnel, part, steps.len()).map(drop))
    }

    /// The users who reached `step` of an [`exact_funnel`](Self::exact_funnel), counted from 1.
    pub fn exact_funnel_users(
        &self,
        steps: &[impl AsRef<str>],
        window: impl Into<Window>,
        step: usize,
    ) -> Result<Users> {
        let funnel = self.settle_funnel(steps, window.into())?;
        funnel.check_step(step, 1)?;
        self.pick_exactly(&funnel, step, move |progress, place| {
            progress.has_taken(step, place)
        })
    }

    /// Like [`funnel_dropouts`](Self::funnel_dropouts), for an [`exact_funnel`](Self::exact_funnel).
    pub fn exact_funnel_dropouts(
        &self,
        steps: &[impl AsRef<str>],
        window: impl Into<Window>,
        step: Option<usize>,
    ) -> Result<Users> {
        let funnel = self.settle_funnel(steps, window.into())?;
        let (taken, missed) = funnel.taken_and_missed(step)?;
        self.pick_exactly(&funnel, missed, move |progress, place| {
            let has_stopped =
                progress.has_taken(taken, place) && !progress.has_taken(missed, place);
            has_stopped && usize::from(progress.in_time[place]) < taken
        })
    }

    /// Counts those who entered on a day whose entrants have all had their whole window.
    pub(in crate::report) fn finishers(
        &self,
        steps: &[impl AsRef<str>],
        window: Window,
    ) -> Result<Finishers> {
        let funnel = self.settle_funnel(steps, window)?;
        let Span { first, last } = funnel.range;
        let mut days = Span::new(first, last.min(funnel.settled)).days();
        let Some(last) = days.rfind(|day| self.has_closed(&funnel, *day)) else {
            let problem = format!("nobody who entered from {first} on has had {window} yet");
            return Err(Error::Invalid(problem));
        };
        let funnel = self.entering(&funnel, Span::new(first, last));
        let (users, is_exact) = match (self.count_exactly(&funnel), window) {
            (Err(Error::NoTimes { .. }), Window::Days(_)) => {
                let steps = self.count_by_days(&funnel)?.into_iter();
                (Vec::from_iter(steps.map(|it| it.same_day_or_later)), false)
            }
            (steps, _) => (steps?.iter().map(|it| it.users).collect(), true),
        };
        Ok(Finishers {
            entered: users[0],
            finished: users[users.len() - 1],
            is_exact,
        })
    }

    fn count_exactly(&self, funnel: &Funnel) -> Result<Vec<ExactStep>> {
        Ok(self
            .count_by_entry(funnel, &[funnel.range.first])?
            .remove(0))
    }

    /// The steps of those who entered in each of the periods that begin on `starts`.
    fn count_by_entry(&self, funnel: &Funnel, starts: &[Day]) -> Result<Vec<Vec<ExactStep>>> {
        let steps = funnel.steps.iter().map(|step| ExactStep {
            event: step.text.clone(),
            ..ExactStep::default()
        });
        let mut totals = vec![Vec::from_iter(steps); starts.len()].concat();
        for part in self.parts(&funnel.events())? {
            let values = None;
            let counted = match self.count_with_other_values(funnel, &part, starts)? {
                Some(counted) => counted,
                None => self.count_part(funnel, &part, &Groups { starts, values })?,
            };
            counts::add(&mut totals, &counted);
        }
        Ok(totals.chunks(funnel.steps.len()).map(Vec::from).collect())
    }

    fn count_part(&self, funnel: &Funnel, part: &Part, groups: &Groups) -> Result<Vec<ExactStep>> {
        let (course, crowd) = self.course(funnel, part, funnel.steps.len())?;
        let counted = groups.count(&course, &crowd)?;
        course.timeline.check().map(|()| counted)
    }

    /// The users at the places that `picks` chooses, after the first `steps`.
    fn pick_exactly(
        &self,
        funnel: &Funnel,
        steps: usize,
        picks: impl Fn(&Progress, usize) -> bool + Copy + Send + Sync + 'static,
    ) -> Result<Users> {
        self.users(&funnel.events(), |part| -> Result<Expr> {
            let (course, crowd) = self.course(funnel, part, steps)?;
            let timeline = course.timeline.clone();
            let users = crowd.into_picked(self.per_user(), move |roster, users| {
                let (progress, all) = (course.run(roster)?, roster.users.iter().enumerate());
                users.extend(all.filter(|it| picks(&progress, it.0)).map(|it| it.1));
                Ok(())
            })?;
            timeline.check().map(|()| users)
        })
    }

    /// The rows of the first `steps` of a funnel in one part.
    fn timeline(&self, funnel: &Funnel, part: &Part, steps: usize) -> Result<Timeline> {
        let mut timeline = Timeline::default();
        for (index, step) in funnel.steps[..steps].iter().enumerate() {
            for event in by_event(&part.of(step).0) {
                timeline.add(self, event, funnel.days_of_step(index), 1 << index)?;
            }
        }
        Ok(timeline)
    }

    /// The first `steps` of a funnel in one part, and the users who enter it there.
    fn course(&self, funnel: &Funnel, part: &Part, steps: usize) -> Result<(Course, Crowd)> {
        let (timeline, zone) = (self.timeline(funnel, part, steps)?, &self.settings().zone);
        let course = Course {
            closings: Vec::from_iter(timeline.days().map(|day| funnel.window.closing(day, zone))),
            timeline: timeline.into(),
            steps,
            entry: self.entry,
            unknown_from: zone.start_of(funnel.settled + 1),
        };
        Ok((
            course,
            Crowd::new(self.view, self.entrants_of(funnel, part)?)?,
        ))
    }

    fn entrants_of(&self, funnel: &Funnel, part: &Part) -> Result<Expr> {
        let entrants = part.of(&funnel.steps[0]).users(funnel.range)?;
        Ok(part.narrow(self.admitted(funnel, part)?.narrow(entrants)))
    }
}
