//! Funnels, by trying every choice of rows.

use std::collections::BTreeMap;

use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::jiff::civil::Date;
use bitshelf_analytics::{CohortRule, Entry, ExactStep, Period, Reports, RetentionOptions, Window};
use fastrand::Rng;

use super::{Row, STEPS, Scope, Step, World, first_page, length};
use crate::shelf::ids;

#[derive(Clone, Debug)]
struct Question {
    steps: Vec<Step>,
    window: Window,
    entry: Entry,
    scope: Scope,
    day: Option<Date>,
    segment: Option<String>,
}

/// One user's way through a funnel.
#[derive(Default)]
struct Way {
    /// The fewest seconds to each step that they took.
    seconds: Vec<u64>,
    /// The most steps that they took in an attempt that is still open.
    in_time: usize,
}

impl Question {
    fn way(&self, world: &World, rows: &[Row]) -> Way {
        let can_enter = |row: &&Row| self.steps[0].1(row) && self.scope.holds(row);
        let first = rows.iter().find(can_enter).map(|row| row.time);
        let mut way = Way::default();
        for (index, row) in rows.iter().enumerate().filter(|(_, row)| can_enter(row)) {
            let page = match self.entry {
                Entry::First if Some(row.time) != first => continue,
                Entry::First => first_page(rows.iter().filter(can_enter)),
                Entry::Any => Some(row.segment()),
            };
            let is_in_segment = self.segment.is_none() || self.segment.as_deref() == page;
            if is_in_segment && self.day.is_none_or(|day| day == row.day) {
                self.extend(world, rows, &mut vec![index], &mut way);
            }
        }
        way
    }

    /// Notes a chain of rows, and tries each row as its next.
    fn extend(&self, world: &World, rows: &[Row], chain: &mut Vec<usize>, way: &mut Way) {
        let (entry, last) = (rows[chain[0]], rows[chain[chain.len() - 1]]);
        let seconds = last.time.duration_since(entry.time).as_secs() as u64;
        match way.seconds.get_mut(chain.len() - 1) {
            Some(fewest) => *fewest = seconds.min(*fewest),
            None => way.seconds.push(seconds),
        }
        let last_day = match self.window {
            Window::Days(days) => entry.day + i64::from(days).days(),
            Window::Elapsed(time) => world.zone.to_datetime(entry.time + time).date(),
        };
        if last_day > world.days.1 {
            way.in_time = way.in_time.max(chain.len());
        }
        let Some((_, serves)) = self.steps.get(chain.len()) else {
            return;
        };
        for (index, row) in rows.iter().enumerate() {
            let is_in_window = match self.window {
                Window::Days(_) => row.day <= last_day,
                Window::Elapsed(time) => row.time <= entry.time + time,
            };
            if serves(row) && row.time >= last.time && is_in_window && !chain.contains(&index) {
                chain.push(index);
                self.extend(world, rows, chain, way);
                chain.pop();
            }
        }
    }

    fn ways(&self, world: &World) -> BTreeMap<String, Way> {
        let users = world.users_in(self.scope);
        users
            .map(|(user, rows)| (user.clone(), self.way(world, rows)))
            .collect()
    }

    fn assert_counts(&self, world: &World, found: &[ExactStep]) {
        let ways = self.ways(world);
        assert_eq!(found.len(), self.steps.len());
        for (index, step) in found.iter().enumerate() {
            let mut seconds = Vec::from_iter(ways.values().filter_map(|it| it.seconds.get(index)));
            seconds.sort_unstable();
            let is_open =
                |way: &&Way| index > 0 && way.seconds.len() == index && way.in_time == index;
            let (users, open) = (seconds.len(), ways.values().filter(is_open).count());
            let median =
                (users > 0).then(|| (seconds[(users - 1) / 2] + seconds[users / 2]) as f64 / 2.0);
            assert_eq!(
                (step.users, step.open, step.durations.median_seconds()),
                (users as u64, open as u64, median),
                "step {index} of {self:?}"
            );
        }
    }

    /// Checks the counts, the trend, the users, and that the readings by days enter the same users.
    fn assert_answers(
        &self,
        world: &World,
        reports: &Reports,
        view: &bitshelf::View,
        rng: &mut Rng,
    ) {
        let (names, window) = (
            Vec::from_iter(self.steps.iter().map(|it| it.0)),
            self.window,
        );
        self.assert_counts(world, &reports.exact_funnel(&names, window).unwrap());
        let trend = reports.exact_funnel_trend(&names, window).unwrap();
        let by_days = reports.funnel_trend(&names[..1], 0).unwrap();
        assert_eq!(
            trend.len() as i32,
            (self.scope.to - self.scope.from).get_days() + 1
        );
        for (period, by_days) in trend.iter().zip(by_days) {
            let day = Some(period.period);
            Question {
                day,
                ..self.clone()
            }
            .assert_counts(world, &period.steps);
            assert_eq!(period.steps[0].users, by_days.steps[0].same_day_or_later);
            assert!(!period.complete || period.steps.iter().all(|step| step.open == 0));
        }

        let day = rng.bool().then(|| trend[rng.usize(..trend.len())].period);
        let (ways, reports) = (
            Question {
                day,
                ..self.clone()
            }
            .ways(world),
            reports.clone().entering_in(day),
        );
        let those = |passes: &dyn Fn(&Way) -> bool| {
            Vec::from_iter(ways.iter().filter(|it| passes(it.1)).map(|it| it.0.clone()))
        };
        let step = rng.usize(2..=names.len());
        let reached = reports.exact_funnel_users(&names, window, step).unwrap();
        assert!(
            ids(view, &reached) == those(&|way| way.seconds.len() >= step),
            "{self:?}"
        );
        let dropped = reports
            .exact_funnel_dropouts(&names, window, Some(step))
            .unwrap();
        let has_dropped = |way: &Way| way.seconds.len() == step - 1 && way.in_time < step - 1;
        assert!(ids(view, &dropped) == those(&has_dropped), "{self:?}");
    }
}

pub fn check(world: &World, rng: &mut Rng) {
    let mut steps = STEPS[..3].to_vec();
    rng.shuffle(&mut steps);
    if rng.bool() {
        steps = (0..rng.usize(2..5))
            .map(|_| STEPS[rng.usize(..STEPS.len())])
            .collect();
    }
    let question = Question {
        steps,
        window: if rng.bool() {
            Window::Days(rng.u32(..3))
        } else {
            length(rng).into()
        },
        entry: [Entry::First, Entry::First, Entry::Any][rng.usize(..3)],
        scope: world.scope(rng),
        day: None,
        segment: None,
    };
    let view = world.shelf.db.snapshot().unwrap();
    let reports = (question.scope.narrow(Reports::new(&view).unwrap())).entry(question.entry);
    question.assert_answers(world, &reports, &view, rng);
    let mut segments = reports
        .split_users_of(&[question.steps[0].0], "page")
        .unwrap();
    // From the second segment on, one run answers for all of them.
    let names = Vec::from_iter(question.steps.iter().map(|it| it.0));
    for (name, reports) in &segments {
        let (segment, steps) = (
            Some(name.clone()),
            reports.exact_funnel(&names, question.window),
        );
        Question {
            segment,
            ..question.clone()
        }
        .assert_counts(world, &steps.unwrap());
    }
    for (name, reports) in &segments {
        let trend = reports.exact_funnel_trend(&names, question.window).unwrap();
        let period = &trend[rng.usize(..trend.len())];
        let (segment, day) = (Some(name.clone()), Some(period.period));
        Question {
            segment,
            day,
            ..question.clone()
        }
        .assert_counts(world, &period.steps);
    }
    let (name, reports) = segments.swap_remove(rng.usize(..segments.len()));
    let segment = Some(name);
    Question {
        segment,
        ..question
    }
    .assert_answers(world, &reports, &view, rng);
}

/// A split chooses a cohort's users by their first row, and any row counts as coming back.
pub fn check_cohorts(world: &World, rng: &mut Rng) {
    let (scope, view) = (world.scope(rng), world.shelf.db.snapshot().unwrap());
    let reports = scope.narrow(Reports::new(&view).unwrap()).by(Period::Day);
    let options = RetentionOptions {
        cohort: [CohortRule::First, CohortRule::Any][rng.usize(..2)],
        ..RetentionOptions::default()
    };
    for (name, reports) in reports.split_users_of(&["view"], "page").unwrap() {
        let mut truth: BTreeMap<(Date, i32), u64> = BTreeMap::new();
        for (_, rows) in world.users_in(scope) {
            let views = Vec::from_iter(rows.iter().copied().filter(STEPS[0].1));
            let days = Vec::from_iter(views.chunk_by(|a, b| a.day == b.day));
            let cohorts = if options.cohort == CohortRule::First {
                1
            } else {
                days.len()
            };
            for (index, entered) in days.iter().enumerate().take(cohorts) {
                if scope.holds(&entered[0]) && first_page(entered.iter()) == Some(&name) {
                    for later in days[index..].iter().filter(|rows| scope.holds(&rows[0])) {
                        let offset = (later[0].day - entered[0].day).get_days();
                        *truth.entry((entered[0].day, offset)).or_default() += 1;
                    }
                }
            }
        }
        let mut found = BTreeMap::new();
        for cohort in reports.retention("view", &options).unwrap().cohorts {
            let cells = (0..).zip(&cohort.cells).filter(|(_, cell)| cell.users > 0);
            found.extend(cells.map(|(offset, cell)| ((cohort.period, offset), cell.users)));
            let users = reports.retention_users("view", &options, cohort.period, None);
            assert_eq!(users.unwrap().count(&view).unwrap(), cohort.size);
        }
        assert_eq!(found, truth, "{name} in {scope:?}");
    }
}
