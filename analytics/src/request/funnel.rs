//! The rows of a funnel, which is counted by days, in true order, or both.

use std::time::Duration;

use jiff::civil::Date;

use super::counted::{Counted, Spread};
use super::{Cell, FunnelOptions};
use crate::{
    Error, ExactStep, FunnelPeriod, FunnelStep, Reports, Result, StepOrder, Users, Window,
};

impl Window {
    /// Its length, if it counts calendar days. Only such a funnel can be counted without times.
    pub(crate) fn days(self) -> Option<u32> {
        match self {
            Window::Days(days) => Some(days),
            Window::Elapsed(_) => None,
        }
    }

    /// The result of a call that needs times, or nothing if there are none and days can stand in.
    pub(crate) fn unless_only_days<T>(self, exact: Result<T>) -> Result<Option<T>> {
        match exact {
            Err(Error::NoTimes { .. }) if self.days().is_some() => Ok(None),
            exact => exact.map(Some),
        }
    }
}

impl FunnelOptions {
    /// A row for each step.
    pub(super) fn rows(&self, reports: &Reports) -> Result<Vec<Counted>> {
        let FunnelOptions { steps, window, .. } = self;
        let exact = window.unless_only_days(reports.exact_funnel(steps, *window))?;
        let by_days = window.days().map(|days| reports.funnel(steps, days));
        Ok(self.both(by_days.transpose()?, exact))
    }

    /// Those rows for each period of entry, between the period and whether it is complete.
    pub(super) fn trend_rows(&self, reports: &Reports) -> Result<Vec<Counted>> {
        let FunnelOptions { steps, window, .. } = self;
        let exact = window.unless_only_days(reports.exact_funnel_trend(steps, *window))?;
        let by_days = window.days().map(|days| reports.funnel_trend(steps, days));
        let mut exact = exact.into_iter().flatten();
        let mut by_days = by_days.transpose()?.into_iter().flatten();
        let mut rows = Vec::new();
        loop {
            let (by_days, exact) = (by_days.next(), exact.next());
            let Some((period, complete)) = exact.as_ref().map(head).or(by_days.as_ref().map(head))
            else {
                return Ok(rows);
            };
            for mut row in self.both(by_days.map(|it| it.steps), exact.map(|it| it.steps)) {
                row.cells.insert(0, period.into());
                row.cells.push(complete.into());
                rows.push(row);
            }
        }
    }

    /// The median is left empty here, since medians do not add up over shards.
    fn both(
        &self,
        by_days: Option<Vec<FunnelStep>>,
        exact: Option<Vec<ExactStep>>,
    ) -> Vec<Counted> {
        let (mut by_days, mut exact) = (by_days.into_iter().flatten(), exact.into_iter().flatten());
        let row = |(step, event): (u64, &String)| {
            let (by_days, exact) = (by_days.next(), exact.next());
            let counts = [
                by_days.as_ref().map(|it| it.same_day_or_later),
                by_days.as_ref().map(|it| it.later_day),
                (by_days.map(|it| it.open)).or(exact.as_ref().map(|it| it.open)),
                exact.as_ref().map(|it| it.users),
                None,
            ];
            let mut cells = vec![step.into(), event.as_str().into()];
            cells.extend(counts.map(|count| count.map_or(Cell::Empty, Cell::Integer)));
            let spread = exact.map(|it| Box::new(Spread::Durations(it.durations)));
            Counted { cells, spread }
        };
        (1..).zip(&self.steps).map(row).collect()
    }

    /// The users who reached `step`, or who `dropped` out before it. They are those of the exact
    /// funnel, unless there are no times or `order` asks for later days.
    pub(super) fn users(
        &self,
        reports: &Reports,
        step: Option<usize>,
        order: StepOrder,
        dropped: bool,
    ) -> Result<Users> {
        let (steps, window) = (&self.steps, self.window);
        let reached = step.unwrap_or(steps.len());
        if order == StepOrder::SameDayOrLater {
            let exact = match dropped {
                true => reports.exact_funnel_dropouts(steps, window, step),
                false => reports.exact_funnel_users(steps, window, reached),
            };
            if let Some(users) = window.unless_only_days(exact)? {
                return Ok(users);
            }
        }
        match dropped {
            true => reports.funnel_dropouts(steps, self.days(), step, order),
            false => reports.funnel_users(steps, self.days(), reached, order),
        }
    }

    /// The window of a count by days. [`Request::conflict`](super::Request::conflict) has refused any other.
    pub(super) fn days(&self) -> u32 {
        self.window.days().unwrap_or_default()
    }
}

fn head<S>(period: &FunnelPeriod<S>) -> (Date, bool) {
    (period.period, period.complete)
}

/// Reads a time such as `30m` or `7d`, in which a day is 24 hours.
pub(super) fn elapsed(text: &str) -> Option<Duration> {
    let span: jiff::Span = text.parse().ok()?;
    let time = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours());
    time.ok()?.try_into().ok()
}
