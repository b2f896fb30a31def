//! Keep policies.

use bitshelf_analytics::{Period, Policy, RetentionOptions, upkeep};

use crate::shelf::{Shelf, assert_fails, day};

fn keep(days: u32, totals: bool) -> Policy {
    Policy {
        keep_days: Some(days),
        totals,
        buckets: None,
    }
}

#[test]
fn a_day_lasts_thirty_days_from_its_end() {
    let shelf = Shelf::new();
    shelf.set_clock("2025-01-01T00:01+09:00");
    shelf.set_zone("Asia/Tokyo");
    shelf.keep("login", keep(30, false));
    shelf.track("login", "a", "2025-01-01");

    shelf.set_clock("2025-01-31T23:59:59+09:00");
    upkeep(&shelf.db).unwrap();
    assert_eq!(shelf.contents(), ["login:2025-01-01=a"]);
    // A write to any event does the upkeep that is due.
    shelf.set_clock("2025-02-01T00:00:00+09:00");
    shelf.track("other", "b", "2025-02-01");
    assert_eq!(shelf.contents(), ["other:2025-02-01=b"]);
}

#[test]
fn a_user_first_seen_on_a_dropped_day_is_not_new() {
    let shelf = Shelf::new();
    shelf.set_clock("2025-01-01T12:00Z");
    shelf.keep("login", keep(30, false));
    shelf.track("login", "old", "2025-01-01");
    shelf.set_clock("2025-03-01T12:00Z");
    shelf.track("login", "old", "2025-03-01");
    shelf.track("login", "new", "2025-03-01");
    assert_eq!(shelf.contents(), ["login:2025-03-01=new,old"]);

    let today = *shelf
        .report(|reports| reports.lifecycle("login"))
        .unwrap()
        .last()
        .unwrap();
    assert_eq!((today.new, today.resurrected), (1, 1));
    let retention = shelf
        .report(|reports| reports.retention("login", &RetentionOptions::default()))
        .unwrap();
    assert_eq!(
        retention
            .cohorts
            .iter()
            .map(|cohort| cohort.size)
            .collect::<Vec<_>>(),
        [1]
    );
}

#[test]
fn dropped_days_are_never_zeros_and_totals_outlive_them() {
    let shelf = Shelf::new();
    shelf.set_clock("2025-03-10T12:00Z");
    for (user, day) in [
        ("a", "2025-01-08"),
        ("b", "2025-01-31"),
        ("b", "2025-02-01"),
        ("c", "2025-03-09"),
    ] {
        shelf.track("login", user, day);
    }
    let by = |period| {
        shelf
            .report(|reports| reports.by(period).active("login"))
            .unwrap()
    };
    let before = [Period::WEEK, Period::Month, Period::Total].map(by);

    shelf.keep("login", keep(7, true));
    assert_eq!(shelf.contents(), ["login:2025-03-09=c"]);
    assert_eq!([Period::WEEK, Period::Month, Period::Total].map(by), before);
    assert_eq!(by(Period::Day)[0].period, day("2025-02-02"));
    let january = shelf.report(|reports| reports.from(day("2025-01-08")).active("login"));
    assert_fails(january, &["dropped", "2025-02-01", "by week or month"]);

    shelf.keep("login", keep(7, false));
    assert_eq!(shelf.hidden("dropped:*").len(), 1);
    assert_eq!(by(Period::Total), before[2]);
    assert_eq!(
        by(Period::Month)
            .iter()
            .map(|month| month.whole)
            .collect::<Vec<_>>(),
        [false, false]
    );
}

#[test]
fn forgetting_reaches_dropped_days() {
    let shelf = Shelf::new();
    shelf.keep("login", keep(7, true));
    shelf.track("login", "a", "2025-01-01");
    shelf.track("login", "b", "2025-01-01");
    shelf.db.transaction(|tx| tx.forget("a")).unwrap();
    assert_eq!(
        shelf
            .report(|reports| reports.distinct_users("login"))
            .unwrap(),
        1
    );
}
