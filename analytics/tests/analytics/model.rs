//! Every report, worked out user by user from its definition.

use std::collections::{BTreeMap, BTreeSet};

use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::jiff::civil::Date;
use bitshelf_analytics::{CohortRule, Entry, Period, RetentionOptions, Stage, StepOrder};

pub type People = BTreeSet<u64>;

/// Selectors, with the events that each stands for.
pub const SELECTORS: [(&str, &[&str]); 6] = [
    ("login", &["login"]),
    ("share", &["share"]),
    ("pay", &["pay"]),
    ("login|pay", &["login", "pay"]),
    ("*a*", &["share", "pay"]),
    ("*", &["login", "share", "pay"]),
];

fn events_of(selector: &str) -> &'static [&'static str] {
    SELECTORS
        .iter()
        .find(|(name, _)| *name == selector)
        .unwrap()
        .1
}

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

    /// The same, with an entry for every selector.
    pub fn with_selectors(&self) -> Model {
        let mut all = Model::default();
        for (selector, events) in SELECTORS {
            for (&user, days) in events.iter().flat_map(|event| &self.0[event]) {
                all.0
                    .entry(selector)
                    .or_default()
                    .entry(user)
                    .or_default()
                    .extend(days);
            }
        }
        all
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

    /// For each user who got through all of `steps`, the first and last day of each such attempt.
    pub fn attempts(
        &self,
        q: &Question,
        steps: &[&str],
        rules: Rules,
    ) -> BTreeMap<u64, Vec<(Date, Date)>> {
        let of_user = |user: u64| {
            let entries = self.0[steps[0]][&user].range(q.from..=q.to);
            let entries = entries.take(if rules.entry == Entry::First {
                1
            } else {
                usize::MAX
            });
            let attempts = entries.filter_map(|&entry| {
                let end = entry + i64::from(rules.window).days();
                let finish =
                    self.earliest_finish(user, steps, &mut Vec::new(), (entry, end), rules.order);
                Some((entry, finish?))
            });
            (user, attempts.collect::<Vec<_>>())
        };
        let users = self.active(q, steps[0], q.from, q.to).into_iter();
        users
            .map(of_user)
            .filter(|(_, attempts)| !attempts.is_empty())
            .collect()
    }

    /// Tries every event that could serve the next step. Of an event's days only the first that is
    /// free, and the one after it, can be the best choice.
    fn earliest_finish(
        &self,
        user: u64,
        steps: &[&str],
        taken: &mut Vec<(&'static str, Date)>,
        (entry, end): (Date, Date),
        order: StepOrder,
    ) -> Option<Date> {
        let previous = taken.last().map(|(_, day)| *day);
        let Some(step) = steps.get(taken.len()) else {
            return previous;
        };
        let (first, last) = match (previous, order) {
            (None, _) => (entry, entry),
            (Some(day), StepOrder::SameDayOrLater) => (day, end),
            (Some(day), StepOrder::LaterDay) => (day + 1.day(), end),
        };
        let mut finishes = Vec::new();
        for &event in events_of(step) {
            let days = self.0[event]
                .get(&user)
                .into_iter()
                .flat_map(|days| days.range(first..));
            for &day in days.take(2).filter(|&&day| day <= last) {
                if !taken.contains(&(event, day)) {
                    taken.push((event, day));
                    finishes.extend(self.earliest_finish(user, steps, taken, (entry, end), order));
                    taken.pop();
                }
            }
        }
        finishes.into_iter().min()
    }
}

/// How a funnel is counted.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub window: u32,
    pub entry: Entry,
    pub order: StepOrder,
}
