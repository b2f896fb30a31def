//! Questions that reports once answered with a wrong number.

use bitshelf::Expr;
use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::{
    CohortRule, Entry, Import, Period, Policy, RetentionOptions, Stage, StepOrder,
};

use crate::shelf::{Shelf, assert_fails, day, ids};

/// A database with these rows of user, day and event.
fn shelf(rows: &[(&str, &str, &str)]) -> Shelf {
    let shelf = Shelf::new();
    rows.iter()
        .for_each(|(user, day, event)| shelf.track(event, user, day));
    shelf
}

#[test]
fn the_dormant_of_an_unfinished_week_are_not_named() {
    let shelf = shelf(&[
        ("a", "2025-01-06", "e"),
        ("b", "2025-01-07", "e"),
        ("a", "2025-01-13", "e"),
    ]);
    shelf.report(|reports| {
        let weekly = reports.by(Period::WEEK);
        let active = weekly
            .active("e")
            .unwrap()
            .into_iter()
            .map(|row| row.complete);
        let stages = weekly
            .lifecycle("e")
            .unwrap()
            .into_iter()
            .map(|row| row.complete);
        assert_eq!(
            active.chain(stages).collect::<Vec<_>>(),
            [true, false, true, false]
        );
        let users = |stage| weekly.lifecycle_users("e", day("2025-01-13"), stage);
        assert_fails(
            users(Stage::Dormant),
            &["week of 2025-01-13 is not complete"],
        );
        assert!(users(Stage::Returning).is_ok());
    });
}

#[test]
fn periods_after_the_last_day_loaded_are_not_complete() {
    let shelf = shelf(&[
        ("a", "2025-01-06", "e"),
        ("a", "2025-01-13", "e"),
        ("b", "2025-01-19", "e"),
    ]);
    let week_one = || {
        shelf.report(|reports| {
            let weekly = reports.by(Period::WEEK).to(day("2025-03-02"));
            weekly
                .retention("e", &RetentionOptions::default())
                .unwrap()
                .pooled(1)
        })
    };
    assert_eq!(week_one(), Some((1, 1)));
    // A stray day in the future proves nothing, but another event that went on does.
    shelf.track("other", "c", "2085-01-01");
    assert_eq!(week_one(), Some((1, 1)));
    shelf.track("other", "c", "2025-01-26");
    assert_eq!(week_one(), Some((1, 2)));
}

#[test]
fn default_ranges_end_no_later_than_today() {
    let shelf = shelf(&[
        ("a", "2025-01-06", "e"),
        ("b", "2085-01-01", "e"),
        ("b", "2085-01-01", "later"),
    ]);
    shelf.report(|reports| {
        assert_eq!(
            reports.range(&["e"]).unwrap(),
            (day("2025-01-06"), day("2025-01-06"))
        );
        assert_eq!(reports.distinct_users("*").unwrap(), 1);
        assert_fails(reports.active("later"), &["after today"]);
        assert_eq!(
            reports.to(day("2085-01-01")).distinct_users("e").unwrap(),
            2
        );
    });
}

#[test]
fn the_last_days_end_with_today_or_with_the_range() {
    let shelf = shelf(&[("a", "2025-01-06", "e")]);
    shelf.set_clock("2025-03-31T12:00Z");
    let range = |to: Option<&str>, length| {
        let range = shelf.report(|reports| reports.to(to.map(day)).last(length)?.range(&["e"]));
        range.map(|(from, to)| format!("{from} {to}")).unwrap()
    };
    assert_eq!(range(None, 30.days()), "2025-03-02 2025-03-31");
    assert_eq!(
        range(Some("2025-02-28"), 1.month()),
        "2025-02-01 2025-02-28"
    );
}

#[test]
fn a_streak_is_as_of_today_unless_the_range_ends_sooner() {
    let shelf = shelf(&[("a", "2025-01-01", "e"), ("a", "2025-01-02", "e")]);
    shelf.set_clock("2025-02-02T12:00Z");
    let streak = |to: Option<&str>| {
        let user = shelf.report(|reports| reports.to(to.map(day)).user("a", "e"));
        user.unwrap().current_streak
    };
    assert_eq!((streak(None), streak(Some("2025-01-02"))), (0, 2));
}

#[test]
fn a_streak_that_reaches_dropped_days_is_a_least_value() {
    let (shelf, today) = (Shelf::new(), day("2030-01-01"));
    let rows = (0..200).map(|ago| format!("a,{},e\n", today - ago.days()));
    let log = format!("user,day,event\n{}b,{today},e", rows.collect::<String>());
    shelf.import(&Import::default(), log).unwrap();
    let keep_days = Some(90);
    shelf.keep(
        "e",
        Policy {
            keep_days,
            ..Policy::default()
        },
    );
    shelf.report(|reports| {
        let streak = |id| {
            let user = reports.user(id, "e").unwrap();
            (
                user.current_streak,
                user.current_capped,
                user.longest_capped,
            )
        };
        assert_eq!(
            [streak("a"), streak("b")],
            [(91, true, true), (1, false, false)]
        );
        assert!(reports.streaks("e").unwrap().is_capped());
        assert_fails(reports.streak_users("e", 100..=u32::MAX), &["dropped"]);
        assert!(!reports.from(today).streaks("e").unwrap().is_capped());
    });
}

#[test]
fn entrants_with_time_left_are_open_and_have_not_dropped_out() {
    let shelf = shelf(&[
        ("a", "2025-03-01", "view"),
        ("b", "2025-03-18", "view"),
        ("c", "2025-03-21", "buy"),
    ]);
    let (steps, view) = (["view", "buy"], shelf.db.snapshot().unwrap());
    shelf.report(|reports| {
        let funnel = reports.funnel(&steps, 7).unwrap();
        assert_eq!((funnel[0].open, funnel[1].open), (0, 1));
        let dropped = reports.funnel_dropouts(&steps, 7, None, StepOrder::SameDayOrLater);
        assert_eq!(ids(&view, &dropped.unwrap()), ["a"]);
    });
}

#[test]
fn a_second_attempt_counts_with_any_entry() {
    let shelf = shelf(&[
        ("a", "2025-03-01", "view"),
        ("a", "2025-03-20", "view"),
        ("a", "2025-03-21", "buy"),
    ]);
    let buyers = |entry| {
        let funnel = shelf.report(|reports| reports.entry(entry).funnel(&["view", "buy"], 7));
        funnel.unwrap()[1].later_day
    };
    assert_eq!([Entry::First, Entry::Any].map(buyers), [0, 1]);
}

#[test]
fn an_event_with_a_policy_and_no_data_has_no_users() {
    let shelf = Shelf::new();
    let keep_days = Some(90);
    shelf.keep(
        "e",
        Policy {
            keep_days,
            ..Policy::default()
        },
    );
    shelf.track("other", "a", "2025-01-01");
    shelf.report(|reports| {
        assert_eq!(reports.user("a", "e").unwrap().days, []);
        assert_eq!(reports.distinct_users("e").unwrap(), 0);
        assert_eq!(reports.streaks("e").unwrap().at_least(1), 0);
        assert_eq!(reports.funnel(&["other", "e"], 7).unwrap()[1].later_day, 0);
    });
}

#[test]
fn a_mistyped_audience_or_column_suggests_the_near_one() {
    let shelf = shelf(&[("a", "2025-01-01", "e")]);
    shelf
        .db
        .transaction(|tx| tx.set_ids("plan:pro", &["a"]))
        .unwrap();
    shelf.report(|reports| {
        for typed in ["plan:Pro", "Plan:pro", "e:2025-01-01 - plan:por"] {
            let narrowed = reports.clone().only_known(Expr::parse(typed).unwrap());
            assert_fails(narrowed, &["did you mean \"plan:pro\""]);
        }
        assert_fails(reports.split("Plan"), &["did you mean \"plan\""]);
        assert_fails(reports.active("e|ee"), &["\"ee\"", "did you mean \"e\""]);
        assert_fails(reports.active("x*"), &["no data for the event \"x*\""]);
    });
}

#[test]
fn an_audience_of_raw_offsets_is_refused_for_mapped_ids() {
    let shelf = shelf(&[("7", "2025-01-01", "e")]);
    shelf.db.set("raw", 0).unwrap();
    shelf.report(|reports| {
        let reports = reports.only("raw");
        assert_fails(reports.active("e"), &["raw offsets"]);
        assert_fails(reports.streaks("e"), &["raw offsets"]);
        assert_fails(reports.user("7", "e"), &["raw offsets"]);
    });
}

#[test]
fn users_without_a_value_have_a_row_of_their_own() {
    let shelf = shelf(&[
        ("a", "2025-01-01", "e"),
        ("b", "2025-01-01", "e"),
        ("c", "2025-01-01", "e"),
    ]);
    let with = |key, id| {
        shelf.db.transaction(|tx| tx.set_ids(key, &[id])).unwrap();
        shelf.report(|reports| {
            let segments = reports.split_users_of(&["e"], "plan").unwrap().into_iter();
            let rows = segments.map(|(value, reports)| {
                assert_eq!(
                    reports.streaks("e").unwrap().at_least(1),
                    reports.distinct_users("e").unwrap()
                );
                format!("{value}={}", reports.distinct_users("e").unwrap())
            });
            rows.collect::<Vec<_>>()
        })
    };
    assert_eq!(with("plan:pro", "a"), ["pro=1", "(none)=2"]);
    assert_eq!(with("plan:(none)", "b"), ["pro=1", "(none)=2"]);
    assert_eq!(with("plan:pro", "c"), ["(none)=1", "pro=2"]);
}

#[test]
fn a_split_by_too_many_values_is_refused() {
    let shelf = Shelf::new();
    let mut tx = shelf.db.begin().unwrap();
    for value in 0..=100_000 {
        tx.set(format!("email:{value}"), value).unwrap();
    }
    tx.commit().unwrap();
    shelf.report(|reports| assert_fails(reports.split("email"), &["limited to 100,000"]));
}

#[test]
fn a_triangle_of_many_tiles_equals_its_cells_counted_one_by_one() {
    let (shelf, mut rng) = (Shelf::new(), fastrand::Rng::with_seed(1));
    let first = day("2020-01-01");
    let mut tx = shelf.db.begin().unwrap();
    for number in (0..900).filter(|number| number % 7 != 3) {
        let users: Vec<u64> = (0..20).map(|_| rng.u64(..30 + number)).collect();
        tx.set_many(format!("e:{}", first + (number as i64).days()), &users)
            .unwrap();
    }
    tx.commit().unwrap();
    let view = shelf.db.snapshot().unwrap();
    let reports = bitshelf_analytics::Reports::new(&view).unwrap();
    for (cohort, unbounded, periods) in [
        (CohortRule::First, false, None),
        (CohortRule::First, true, Some(400)),
        (CohortRule::Any, true, None),
    ] {
        let options = RetentionOptions {
            returning: None,
            cohort,
            periods,
            unbounded,
            ..RetentionOptions::default()
        };
        let cohorts = reports.retention("e", &options).unwrap().cohorts;
        for _ in 0..150 {
            let row = &cohorts[rng.usize(..cohorts.len())];
            let offset = rng.usize(..row.cells.len());
            let count = |offset| {
                let users = reports.retention_users("e", &options, row.period, offset);
                users.unwrap().count(&view).unwrap()
            };
            let expected = (count(None), count(Some(offset as u32)));
            assert_eq!(
                (row.size, row.cells[offset].users),
                expected,
                "{} {offset}",
                row.period
            );
        }
    }
}

#[test]
fn users_found_by_a_scan_may_be_many_and_may_replace_their_audience() {
    let shelf = Shelf::new();
    let mut tx = shelf.db.begin().unwrap();
    tx.set_range("e:2025-01-01", 0..2_500_000).unwrap();
    tx.set_range("e:2025-01-02", 5..2_500_000).unwrap();
    tx.set_range("kept", 0..2_400_000).unwrap();
    let reports = bitshelf_analytics::Reports::new(&tx).unwrap().only("kept");
    let users = reports.streak_users("e", 2..=2).unwrap();
    assert_eq!(users.count(&tx).unwrap(), 2_399_995);
    assert_eq!(users.store(&mut tx, "kept").unwrap(), 2_399_995);
    assert_eq!(tx.count_range("kept", 5..2_400_000).unwrap(), 2_399_995);
}

#[test]
fn every_report_notices_a_cancellation() {
    let shelf = shelf(&[("a", "2025-01-01", "e"), ("a", "2025-01-02", "e")]);
    let cancel = bitshelf::Cancel::new();
    let view = shelf.db.cancellable(&cancel).snapshot().unwrap();
    let reports = bitshelf_analytics::Reports::new(&view).unwrap();
    assert!(reports.active("e").is_ok());
    cancel.cancel();
    for outcome in [
        reports.active("e").map(drop),
        reports.events().map(drop),
        reports
            .retention("e", &RetentionOptions::default())
            .map(drop),
        reports.lifecycle("e").map(drop),
        reports.stickiness("e").map(drop),
        reports.streaks("e").map(drop),
        reports.funnel(&["e", "e"], 7).map(drop),
        reports.user("a", "e").map(drop),
    ] {
        assert_fails(outcome, &["cancel"]);
    }
}

#[test]
fn a_comparison_leaves_out_open_windows_and_refuses_shared_users() {
    let shelf = shelf(&[
        ("a1", "2025-03-01", "view"),
        ("a1", "2025-03-02", "buy"),
        ("a2", "2025-03-01", "view"),
        ("b1", "2025-03-01", "view"),
        ("b2", "2025-03-20", "view"),
        ("b2", "2025-03-21", "buy"),
    ]);
    for (arm, users) in [("a", ["a1", "a2", "a3"]), ("b", ["b1", "b2", "b3"])] {
        shelf.db.transaction(|tx| tx.set_ids(arm, &users)).unwrap();
    }
    shelf.report(|reports| {
        let counts = |steps: &[&str]| {
            let result = reports.compare(steps, 7, "a", "b").unwrap().unwrap();
            [result.control, result.variant].map(|group| (group.converted, group.users))
        };
        assert_eq!(counts(&["buy"]), [(1, 3), (1, 3)]);
        assert_eq!(counts(&["view", "buy"]), [(1, 2), (0, 1)]);
        assert_eq!(
            reports
                .clone()
                .only("a")
                .compare(&["buy"], 7, "a", "b")
                .unwrap(),
            None
        );
        assert_fails(
            reports.compare(&["buy"], 7, "a", Expr::any(["a", "b"])),
            &["3 of their users"],
        );
        assert_fails(
            reports.compare(&["view", "buy"], 30, "a", "b"),
            &["has had 30 days yet"],
        );
    });
}
