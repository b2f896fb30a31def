//! Every report, worked out user by user from its definition.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::jiff::civil::Date;
use bitshelf_analytics::{CohortRule, Period, RetentionOptions, Stage, StepOrder};

pub type People = BTreeSet<u64>;

/// For each event and user, the days.
#[derive(Clone, Default)]
pub struct Model(pub BTreeMap<&'static str, BTreeMap<u64, BTreeSet<Date>>>);

#[derive(Clone, Debug)]
pub struct Question {
    pub from: Date,
    pub to: Date,
    pub by: Period,
    pub only: Option<People>,
}

impl Question {
    /// The first day of the period that holds `day`.
    pub fn start(&self, mut day: Date) -> Date {
        let starts = |day: Date| match self.by {
            Period::Day => true,
            Period::Week(first) => day.weekday() == first,
            Period::Month => day.day() == 1,
            Period::Total => day == self.from,
        };
        while !starts(day) {
            day -= 1.day();
        }
        day
    }

    pub fn days(&self) -> impl Iterator<Item = Date> {
        self.from.series(1.day()).take_while(|&day| day <= self.to)
    }

    /// Each period's name, and its first and last day in the range.
    pub fn periods(&self) -> Vec<(Date, Date, Date)> {
        let mut periods = BTreeMap::new();
        for day in self.days() {
            periods.entry(self.start(day)).or_insert((day, day)).1 = day;
        }
        periods
            .into_iter()
            .map(|(name, (first, last))| (name, first, last))
            .collect()
    }
}

impl Model {
    pub fn add(&mut self, event: &'static str, user: u64, day: Date) {
        self.0
            .entry(event)
            .or_default()
            .entry(user)
            .or_default()
            .insert(day);
    }

    pub fn remove(&mut self, event: &'static str, user: u64, day: Date) {
        self.0
            .entry(event)
            .or_default()
            .entry(user)
            .or_default()
            .remove(&day);
    }

    pub fn who(
        &self,
        q: &Question,
        event: &str,
        test: impl Fn(u64, &BTreeSet<Date>) -> bool,
    ) -> People {
        let users = self.0[event]
            .iter()
            .filter(|&(&user, days)| test(user, days));
        users
            .map(|(&user, _)| user)
            .filter(|user| q.only.as_ref().is_none_or(|only| only.contains(user)))
            .collect()
    }

    pub fn active(&self, q: &Question, event: &str, first: Date, last: Date) -> People {
        self.who(q, event, |_, days| {
            days.range(first..=last).next().is_some()
        })
    }

    fn new_in(&self, q: &Question, event: &str, first: Date, last: Date) -> People {
        self.who(q, event, |_, days| {
            days.first().is_some_and(|day| (first..=last).contains(day))
        })
    }

    pub fn cohort(&self, q: &Question, event: &str, rule: CohortRule, period: usize) -> People {
        let (_, first, last) = q.periods()[period];
        match rule {
            CohortRule::First => self.new_in(q, event, first, last),
            CohortRule::Any => self.active(q, event, first, last),
        }
    }

    pub fn returners(&self, q: &Question, event: &str, options: &RetentionOptions) -> Vec<People> {
        let event = options.returning.as_deref().unwrap_or(event);
        let of = |(_, first, last)| {
            self.active(q, event, first, if options.unbounded { q.to } else { last })
        };
        q.periods().into_iter().map(of).collect()
    }

    pub fn lifecycle(&self, q: &Question, event: &str) -> Vec<[(Stage, People); 4]> {
        let periods = q.periods();
        let end = periods[0].0 - 1.day();
        let mut previous = self.active(q, event, q.start(end), end);
        let stages = |(_, first, last)| {
            let (now, new) = (
                self.active(q, event, first, last),
                self.new_in(q, event, first, last),
            );
            let before = std::mem::replace(&mut previous, now.clone());
            [
                (Stage::Resurrected, &(&now - &new) - &before),
                (Stage::New, new),
                (Stage::Returning, &now & &before),
                (Stage::Dormant, &before - &now),
            ]
        };
        periods.into_iter().map(stages).collect()
    }

    /// Each user's number of active days, and their longest run.
    pub fn days_and_runs(&self, q: &Question, event: &str) -> BTreeMap<u64, (u32, u32)> {
        let measure = |user: u64| {
            let (mut days, mut run, mut longest) = (0, 0, 0);
            for day in q.days() {
                let active = self.0[event][&user].contains(&day);
                days += u32::from(active);
                run = if active { run + 1 } else { 0 };
                longest = longest.max(run);
            }
            (user, (days, longest))
        };
        self.active(q, event, q.from, q.to)
            .into_iter()
            .map(measure)
            .collect()
    }

    /// Those who got through all of `steps`.
    pub fn funnel(&self, q: &Question, steps: &[&str], window: u32, order: StepOrder) -> People {
        self.who(q, steps[0], |user, days| {
            let Some(&entry) = days.range(q.from..=q.to).next() else {
                return false;
            };
            let mut taken = vec![(steps[0], entry)];
            steps[1..].iter().all(|&step| {
                let previous = taken[taken.len() - 1].1;
                let fits = |&&day: &&Date| {
                    (day > previous || (day == previous && order == StepOrder::SameDayOrLater))
                        && day <= entry + i64::from(window).days()
                        && !taken.contains(&(step, day))
                };
                let found = self.0[step]
                    .get(&user)
                    .and_then(|days| days.iter().find(fits))
                    .copied();
                taken.extend(found.map(|day| (step, day)));
                found.is_some()
            })
        })
    }
}
