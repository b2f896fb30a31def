//! Ranges that cut a period, and days that are missing or dropped.

use bitshelf_analytics::options::Dialect;
use bitshelf_analytics::{
    DaysOptions, Page, Period, Policy, Report, Request, RetentionOptions, Scope, Stage,
};

use crate::shelf::{Shelf, assert_fails, day, ids};

/// `a` comes on three Mondays and a Thursday, and `b` on the first Monday and the second Friday.
fn march() -> Shelf {
    let shelf = Shelf::new();
    for date in ["03", "10", "17", "27"] {
        shelf.track("x", "a", &format!("2025-03-{date}"));
    }
    shelf.track("x", "b", "2025-03-03");
    shelf.track("x", "b", "2025-03-14");
    shelf.track("other", "a", "2025-04-30");
    shelf
}

#[test]
fn no_range_makes_a_user_dormant_in_a_period_in_which_they_came() {
    march().report(|all| {
        let all = all.by(Period::WEEK);
        let whole = all.lifecycle("x").unwrap();
        let stages = whole.iter().map(|it| (it.returning, it.dormant));
        assert_eq!(Vec::from_iter(stages), [(0, 0), (2, 0), (1, 1), (1, 0)]);
        for from in 3..=30 {
            for to in from..=30 {
                let [first, last] = [from, to].map(|it| day(&format!("2025-03-{it:02}")));
                let found = all.clone().from(first).to(last).lifecycle("x").unwrap();
                assert_eq!(found, whole[(from - 3) / 7..=(to - 3) / 7], "{from} {to}");
            }
        }
    });
    let shelf = march();
    let view = shelf.db.snapshot().unwrap();
    let request = Request {
        by: Period::WEEK,
        scope: Scope {
            from: Some(day("2025-03-11")),
            ..Scope::default()
        },
        ..Request::new(Report::Lifecycle {
            event: "x".into(),
            pick: Some((day("2025-03-11"), Stage::Returning)),
        })
    };
    assert_eq!(ids(&view, &request.users(&view).unwrap()), ["a", "b"]);
}

#[test]
fn a_period_whose_start_is_cut_is_not_complete() {
    march().report(|all| {
        let reports = all.by(Period::WEEK).from(day("2025-03-14"));
        let weeks = reports.active("x").unwrap();
        assert_eq!((weeks[0].users, weeks[0].complete), (1, false));
        assert!(weeks[1].complete);

        let options = RetentionOptions {
            cohort: bitshelf_analytics::CohortRule::Any,
            ..RetentionOptions::default()
        };
        let cohorts = reports.retention("x", &options).unwrap().cohorts;
        assert!(cohorts[0].cells.iter().all(|cell| !cell.complete));
        assert!(cohorts[1].cells[0].complete);
    });
}

#[test]
fn the_last_weeks_or_months_start_on_a_periods_first_day() {
    let shelf = march();
    for (last, to, by, first) in [
        ("2w", "2025-03-20", Period::WEEK, "2025-03-10"),
        ("2w", "2025-03-23", Period::WEEK, "2025-03-10"),
        ("2d", "2025-03-20", Period::WEEK, "2025-03-17"),
        ("2mo", "2025-04-20", Period::Month, "2025-03-01"),
        ("2w", "2025-03-20", Period::Total, "2025-03-07"),
    ] {
        let weeks = shelf.report(|all| {
            let reports = all.by(by).to(day(to)).last(last.parse().unwrap());
            reports.unwrap().range(&["x"]).unwrap()
        });
        assert_eq!(weeks, (day(first), day(to)), "{last} {to}");
    }
}

#[test]
fn missing_days_of_a_known_event_are_empty() {
    march().report(|all| {
        let users = |text| all.clone().matching(text)?.distinct_users("x");
        assert_eq!(users("any(x:{2025-03-11..2025-03-16})").unwrap(), 1);
        assert_eq!(users("x:2025-03-11").unwrap(), 0);
        assert_fails(users("any(y:{2025-03-11..2025-03-16})"), &["no key"]);
    });
}

#[test]
fn a_range_that_dropped_days_shorten_is_named() {
    let shelf = march();
    shelf.wait_until("2030-01-05T00:00Z");
    for user in ["a", "b"] {
        shelf.track("x", user, "2029-12-30");
    }
    let keep_days = Some(30);
    shelf.keep(
        "x",
        Policy {
            keep_days,
            ..Policy::default()
        },
    );
    let page = Page {
        funnel: vec!["x".into(), "other".into()],
        ..Page::default()
    };
    let html = shelf.report(|all| page.render(&all)).unwrap();
    let funnel = html.split_once("took the steps in order").unwrap().1;
    assert!(funnel[..150].contains("– 30 Dec 2029, since earlier days"));

    let request = Request::new(Report::Stickiness(DaysOptions {
        event: "x".into(),
        min: None,
        days: None,
    }));
    let notes = request
        .notes(&shelf.db.snapshot().unwrap(), Dialect::Rust)
        .unwrap();
    assert!(notes[0].contains("to 2029-12-30, since earlier days"));
    let dropped = shelf.report(|all| all.matching("x:2025-03-10").map(drop));
    assert_fails(dropped, &["dropped"]);
}
