//! Random histories and questions, answered by bitshelf and by the model.

use bitshelf::View;
use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::jiff::civil::{Date, Weekday};
use bitshelf_analytics::{
    CohortRule, Entry, Error, IdMode, Import, Period, Policy, Reports, Result, RetentionOptions,
    Setup, Stage, StepOrder, Users, upkeep,
};
use fastrand::Rng;

use crate::model::{Model, People, Question, Rules, SELECTORS};
use crate::shelf::{Shelf, day, ids};

const EVENTS: [&str; 3] = ["login", "share", "pay"];
const DAYS: i64 = 100;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn selector(rng: &mut Rng) -> &'static str {
    pick(rng, &SELECTORS).0
}

/// The history crosses a new year and a February.
fn some_day(rng: &mut Rng) -> Date {
    day("2023-12-01") + rng.i64(0..DAYS).days()
}

struct World {
    rng: Rng,
    shelf: Shelf,
    model: Model,
    users: Vec<u64>,
    mapped: bool,
}

impl World {
    fn new(seed: u64) -> World {
        let mut rng = Rng::with_seed(seed);
        // Mapped ids, and direct ones that are dense, on several pages, and scattered.
        let (mapped, spread) = [
            (true, u64::MAX),
            (false, 700),
            (false, 300_000),
            (false, u64::MAX),
        ][seed as usize % 4];
        // Days with a handful of users are too small to pay for roll-ups.
        let crowd = if seed.is_multiple_of(3) {
            3..30
        } else {
            150..300
        };
        let users: Vec<u64> = (0..rng.usize(crowd)).map(|_| rng.u64(..spread)).collect();
        let quiet: Vec<Date> = (0..rng.usize(..25)).map(|_| some_day(&mut rng)).collect();
        let (mut model, mut log) = (Model::default(), Vec::new());
        for (event, rate) in EVENTS.into_iter().zip([1.0, 0.4, 0.1]) {
            for &user in &users {
                let (start, keen) = (
                    some_day(&mut rng) - 30.days(),
                    rng.f64().powi(2) * 1.2 * rate,
                );
                for day in day("2023-12-01").series(1.day()).take(DAYS as usize) {
                    if day >= start && rng.f64() < keen && !quiet.contains(&day)
                        || (user, day.day()) == (users[0], 9)
                    {
                        model.add(event, user, day);
                        log.push(format!("{user},{day},{event}\n"));
                    }
                }
            }
        }
        rng.shuffle(&mut log);
        let ids = Some(if mapped {
            IdMode::Mapped
        } else {
            IdMode::Direct
        });
        let import = Import {
            setup: Setup { zone: None, ids },
            ..Import::default()
        };
        let shelf = Shelf::new();
        shelf.set_clock("2024-03-10T12:00Z");
        shelf
            .import(&import, format!("user,day,event\n{}", log.concat()))
            .unwrap();
        World {
            rng,
            shelf,
            model,
            users,
            mapped,
        }
    }

    fn offset(&self, user: u64) -> Option<u64> {
        let known = || {
            self.shelf
                .db
                .snapshot()
                .unwrap()
                .offset_of(user.to_string())
                .unwrap()
        };
        if self.mapped { known() } else { Some(user) }
    }

    /// One of the changes that could leave a roll-up stale.
    fn disturb(&mut self) {
        let (event, day) = (pick(&mut self.rng, &EVENTS), some_day(&mut self.rng));
        let user = pick(&mut self.rng, &self.users);
        let (key, db) = (format!("{event}:{day}"), &self.shelf.db);
        match (self.rng.u8(..12), self.offset(user)) {
            _ if day.day() == 9 => {}
            (0..3, Some(offset)) => {
                db.clear(key, offset).unwrap();
                self.model.remove(event, user, day);
            }
            (3..5, Some(offset)) if db.count(&key).unwrap() > 0 => {
                db.set(key, offset).unwrap();
                self.model.add(event, user, day);
            }
            (5, _) => {
                db.delete(key).unwrap();
                self.users
                    .iter()
                    .for_each(|&user| self.model.remove(event, user, day));
            }
            (6, _) => upkeep(db).unwrap(),
            (7, _) => db.checkpoint().unwrap(),
            _ => self.track(event, user, day),
        }
    }

    fn track(&mut self, event: &'static str, user: u64, day: Date) {
        self.shelf.track(event, &user.to_string(), &day.to_string());
        self.model.add(event, user, day);
    }

    fn question(&mut self) -> Question {
        let rng = &mut self.rng;
        let (a, b) = (some_day(rng) - 5.days(), some_day(rng) + 5.days());
        let by = pick(
            rng,
            &[
                Period::Day,
                Period::WEEK,
                Period::Week(Weekday::Sunday),
                Period::Month,
            ],
        );
        let only =
            (rng.u8(..3) == 0).then(|| self.users.iter().copied().filter(|_| rng.bool()).collect());
        Question {
            from: a.min(b),
            to: a.max(b),
            by,
            only,
        }
    }

    /// Asks every report, and returns each one's outcome. A wrong answer panics.
    fn ask(&mut self, q: &Question) -> [Result<()>; 5] {
        let offsets: Vec<u64> = q
            .only
            .iter()
            .flatten()
            .filter_map(|&user| self.offset(user))
            .collect();
        self.shelf.db.delete("only").unwrap();
        if self.mapped {
            self.shelf.db.transaction(|tx| tx.use_ids("only")).unwrap();
        }
        self.shelf.db.set_many("only", &offsets).unwrap();
        let view = self.shelf.db.snapshot().unwrap();
        let reports = Reports::new(&view).unwrap().from(q.from).to(q.to).by(q.by);
        let reports = if q.only.is_some() {
            reports.only("only")
        } else {
            reports
        };
        let event = selector(&mut self.rng);
        let model = self.model.with_selectors();
        let days = model.0["*"]
            .values()
            .flatten()
            .filter(|day| **day <= reports.today());
        let settled = (*days.max().unwrap()).min(reports.today() - 1.day());
        let (check, rng) = (
            Check {
                model: &model,
                settled,
                view: &view,
                reports,
                q,
                event,
            },
            &mut self.rng,
        );
        [
            check.active(rng),
            check.retention(rng),
            check.lifecycle(rng),
            check.days(rng),
            check.funnel(rng),
        ]
    }
}

struct Check<'a> {
    model: &'a Model,
    view: &'a View,
    reports: Reports<'a>,
    q: &'a Question,
    event: &'static str,
    /// The last day that has both ended and been loaded.
    settled: Date,
}

impl Check<'_> {
    #[track_caller]
    fn same(&self, users: Users, expected: &People) {
        let mut expected: Vec<String> = expected.iter().map(u64::to_string).collect();
        expected.sort();
        assert_eq!(ids(self.view, &users), expected, "{:?}", self.q);
    }

    fn active(&self, rng: &mut Rng) -> Result<()> {
        let Check {
            model,
            reports,
            q,
            event,
            ..
        } = self;
        let found: Vec<_> = reports
            .active(event)?
            .iter()
            .map(|row| (row.period, row.users))
            .collect();
        let count = |(name, first, last)| (name, model.active(q, event, first, last).len() as u64);
        assert_eq!(
            found,
            q.periods().into_iter().map(count).collect::<Vec<_>>(),
            "{q:?}"
        );
        self.same(
            reports.active_users(event, None)?,
            &model.active(q, event, q.from, q.to),
        );
        let (name, first, last) = pick(rng, &q.periods());
        self.same(
            reports.active_users(event, Some(name))?,
            &model.active(q, event, first, last),
        );

        let window = rng.u32(1..45);
        let start = |day: Date| day - i64::from(window - 1).days();
        let found: Vec<_> = reports
            .rolling_active(event, window)?
            .iter()
            .map(|row| (row.period, row.users))
            .collect();
        assert_eq!(
            found,
            q.days()
                .map(|day| count((day, start(day), day)))
                .collect::<Vec<_>>(),
            "{q:?}"
        );
        self.same(
            reports.rolling_users(event, window, None)?,
            &model.active(q, event, start(q.to), q.to),
        );
        Ok(())
    }

    fn retention(&self, rng: &mut Rng) -> Result<()> {
        let Check {
            model,
            reports,
            q,
            event,
            ..
        } = self;
        let options = RetentionOptions {
            returning: rng.bool().then(|| selector(rng).into()),
            cohort: pick(rng, &[CohortRule::First, CohortRule::Any]),
            periods: rng.bool().then(|| rng.u32(..12)),
            unbounded: rng.bool(),
            ..RetentionOptions::default()
        };
        let mut found = reports.retention(event, &options)?.cohorts.into_iter();
        let (periods, returners) = (q.periods(), model.returners(q, event, &options));
        for (index, &(name, ..)) in periods.iter().enumerate() {
            let cohort = model.cohort(q, event, options.cohort, index);
            if cohort.is_empty() {
                continue;
            }
            let cells =
                (index..periods.len()).take(options.periods.map_or(usize::MAX, |n| n as usize + 1));
            let cells = cells.map(|later| {
                let last = periods[later].2;
                let has_ended = q.start(last + 1.day()) > last && last <= self.settled;
                let complete = has_ended && name >= q.from;
                ((&cohort & &returners[later]).len() as u64, complete)
            });
            let row = found.next().unwrap();
            assert_eq!(
                (row.period, row.size),
                (name, cohort.len() as u64),
                "{q:?} {options:?}"
            );
            let row: Vec<_> = row
                .cells
                .iter()
                .map(|cell| (cell.users, cell.complete))
                .collect();
            assert_eq!(row, cells.collect::<Vec<_>>(), "{name} {q:?} {options:?}");
            if rng.u8(..8) == 0 {
                let offset = rng.usize(..row.len());
                let users = reports.retention_users(event, &options, name, Some(offset as u32))?;
                self.same(users, &(&cohort & &returners[index + offset]));
            }
        }
        assert_eq!(found.next(), None);
        Ok(())
    }

    fn lifecycle(&self, rng: &mut Rng) -> Result<()> {
        let Check {
            model,
            reports,
            q,
            event,
            ..
        } = self;
        // Periods count whole, but for their days after both the range and today.
        let mut whole = Question {
            from: q.start(q.from),
            ..(*q).clone()
        };
        while q.by != Period::Total
            && whole.to < reports.today()
            && q.start(whole.to + 1.day()) <= whole.to
        {
            whole.to += 1.day();
        }
        let (found, expected) = (reports.lifecycle(event)?, model.lifecycle(&whole, event));
        assert_eq!(found.len(), expected.len());
        let listed = rng.usize(..found.len());
        for (index, (row, stages)) in found.into_iter().zip(expected).enumerate() {
            for (stage, people) in stages {
                let users = match stage {
                    Stage::New => row.new,
                    Stage::Returning => row.returning,
                    Stage::Resurrected => row.resurrected,
                    Stage::Dormant => row.dormant,
                };
                assert_eq!(users, people.len() as u64, "{stage:?} {row:?} {q:?}");
                if index == listed {
                    match reports.lifecycle_users(event, row.period, stage) {
                        users if stage == Stage::Dormant && !row.complete => {
                            assert!(users.is_err())
                        }
                        users => self.same(users?, &people),
                    }
                }
            }
        }
        Ok(())
    }

    fn days(&self, rng: &mut Rng) -> Result<()> {
        let Check {
            model,
            reports,
            q,
            event,
            ..
        } = self;
        let all = model.days_and_runs(q, event);
        let with = |test: &dyn Fn((u32, u32)) -> bool| -> People {
            all.iter()
                .filter(|(_, found)| test(**found))
                .map(|(&user, _)| user)
                .collect()
        };
        let (stickiness, streaks) = (reports.stickiness(event)?, reports.streaks(event)?);
        assert_eq!(stickiness.rows().count(), q.days().count());
        for ((n, sticky), (_, streaking)) in stickiness.rows().zip(streaks.rows()) {
            assert_eq!(
                sticky,
                with(&|(days, _)| days == n).len() as u64,
                "{n} {q:?}"
            );
            assert_eq!(
                streaking,
                with(&|(_, run)| run == n).len() as u64,
                "{n} {q:?}"
            );
        }
        let least = rng.u32(1..6);
        let wanted = least..=pick(rng, &[least, least + 3, u32::MAX]);
        self.same(
            reports.stickiness_users(event, wanted.clone())?,
            &with(&|(days, _)| wanted.contains(&days)),
        );
        self.same(
            reports.streak_users(event, wanted.clone())?,
            &with(&|(_, run)| wanted.contains(&run)),
        );

        for (user, &(days, longest)) in all.iter().take(3) {
            let found = reports.user(user.to_string(), event)?;
            assert_eq!(
                (found.days.len() as u32, found.longest_streak),
                (days, longest)
            );
        }
        Ok(())
    }

    fn funnel(&self, rng: &mut Rng) -> Result<()> {
        let steps: Vec<&str> = (0..rng.usize(1..5)).map(|_| selector(rng)).collect();
        let window = pick(rng, &[0, 1, 3, 7, 40, 400]);
        let entry = pick(rng, &[Entry::First, Entry::Any]);
        let order = pick(rng, &[StepOrder::SameDayOrLater, StepOrder::LaterDay]);
        let (rules, reports) = (
            Rules {
                window,
                entry,
                order,
            },
            self.reports.clone().entry(entry),
        );
        let found = reports.funnel(&steps, window)?;
        let about = format!("{steps:?} {rules:?} {:?}", self.q);

        // Those who got through each step, and those of them who did so with time to spare.
        let mut reached: Vec<(People, People)> = Vec::new();
        for (step, found) in (1..).zip(found) {
            let attempts = self.model.attempts(self.q, &steps[..step], rules);
            let users: People = attempts.keys().copied().collect();
            self.same(reports.funnel_users(&steps, window, step, order)?, &users);
            let open = reached
                .last()
                .map_or(0, |(_, in_time)| (in_time - &users).len());
            let expected = (users.len() as u64, open as u64);
            match order {
                StepOrder::SameDayOrLater => assert_eq!(
                    (found.same_day_or_later, found.open),
                    expected,
                    "{step} {about}"
                ),
                StepOrder::LaterDay => assert_eq!(found.later_day, expected.0, "{step} {about}"),
            }
            let stopped = |(before, in_time): &(People, People)| &(before - in_time) - &users;
            if let Some(before) = reached.last() {
                self.same(
                    reports.funnel_dropouts(&steps, window, Some(step), order)?,
                    &stopped(before),
                );
            }
            if step == steps.len() && step > 1 {
                self.same(
                    reports.funnel_dropouts(&steps, window, None, order)?,
                    &stopped(&reached[0]),
                );
            }

            let durations = reports.days_to_convert(&steps, window, step, order)?;
            let (mut expected, mut in_time) = (vec![0; durations.len()], People::new());
            for (user, attempts) in attempts {
                let days = attempts
                    .iter()
                    .map(|(first, last)| (*last - *first).get_days());
                expected[days.min().unwrap() as usize] += 1;
                let is_open =
                    |(first, _): &(Date, Date)| *first + i64::from(window).days() > self.settled;
                in_time.extend(attempts.iter().any(is_open).then_some(user));
            }
            assert_eq!(durations, expected, "{step} {about}");
            reached.push((users, in_time));
        }
        Ok(())
    }
}

#[test]
fn reports_agree_with_the_model_whatever_is_written_meanwhile() {
    let mut rolled_up = 0;
    for seed in 0..24 {
        let mut world = World::new(seed);
        rolled_up += world.shelf.hidden("rollup:*").len();
        for _ in 0..8 {
            let question = world.question();
            world.ask(&question).into_iter().for_each(Result::unwrap);
            (0..4).for_each(|_| world.disturb());
        }
    }
    assert!(
        rolled_up > 300,
        "only {rolled_up} roll-ups were put to the test"
    );
}

#[test]
fn with_days_dropped_a_report_is_right_or_refused() {
    let (mut answered_from_totals, mut refused) = (0, 0);
    for seed in 100..116 {
        let mut world = World::new(seed);
        let mut totals = seed % 3 != 0;
        for keep in [80, 61, 45] {
            totals ^= world.rng.u8(..5) == 0;
            for event in EVENTS {
                world.shelf.keep(
                    event,
                    Policy {
                        keep_days: Some(keep),
                        totals,
                        buckets: None,
                    },
                );
                let (user, day) = (pick(&mut world.rng, &world.users), some_day(&mut world.rng));
                world.track(event, user, day);
            }
            let horizon = day("2024-03-10") - i64::from(keep).days();
            for _ in 0..5 {
                let mut question = world.question();
                if world.rng.bool() {
                    question.from = question.start(question.from);
                }
                let outcomes = world.ask(&question);
                answered_from_totals += usize::from(question.from < horizon && outcomes[1].is_ok());
                for error in outcomes.into_iter().filter_map(Result::err) {
                    assert!(matches!(error, Error::Dropped { .. }), "{error}");
                    // A month before the range, or a window of 44 days, may reach back to them.
                    assert!(question.from < horizon + 62.days(), "{question:?}: {error}");
                    refused += 1;
                }
            }
        }
    }
    assert!(
        answered_from_totals > 10 && refused > 10,
        "{answered_from_totals} {refused}"
    );
}

#[test]
fn jumps_of_the_clock_that_are_taken_back_drop_no_day() {
    for seed in 200..206 {
        let mut world = World::new(seed);
        let policy = Policy {
            keep_days: Some(110),
            totals: seed % 2 == 0,
            buckets: None,
        };
        EVENTS
            .iter()
            .for_each(|event| world.shelf.keep(event, policy));
        for round in 0..5 {
            // Each wrong clock, ahead or behind, runs for up to 20 hours.
            let mut wrong = day("2024-03-10") + world.rng.i64(-2000..2000).days();
            wrong = if round == 0 { day("2025-03-10") } else { wrong };
            for hour in (0..world.rng.u8(1..6)).map(|reading| reading * 5) {
                world.shelf.set_clock(&format!("{wrong}T{hour:02}:00Z"));
                world.disturb();
                upkeep(&world.shelf.db).unwrap();
            }
            world
                .shelf
                .set_clock(&format!("2024-03-10T{}:00Z", 13 + round));
            world.disturb();
            let question = world.question();
            world.ask(&question).into_iter().for_each(Result::unwrap);
        }
        assert_eq!(world.shelf.hidden("dropped:*"), []);
        world.shelf.wait_until("2025-03-10T12:00Z");
        upkeep(&world.shelf.db).unwrap();
        assert!(
            world
                .shelf
                .contents()
                .iter()
                .all(|key| key.starts_with("only"))
        );
    }
}
