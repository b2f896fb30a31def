//! Hours and five minutes.

use std::time::Duration;

use bitshelf_analytics::{BucketWidth, Import, Policy};

use crate::shelf::{Shelf, assert_fails};

fn buckets(width: BucketWidth) -> Policy {
    Policy {
        buckets: Some(width),
        ..Policy::default()
    }
}

fn hours(shelf: &Shelf) -> Vec<String> {
    let rows = shelf
        .report(|reports| reports.active_by_bucket("login", BucketWidth::Hour))
        .unwrap();
    rows.iter()
        .map(|row| format!("{} {}", row.start.strftime("%H:%M%:z"), row.users))
        .collect()
}

#[test]
fn the_last_hour_counts_the_buckets_that_overlap_it() {
    let shelf = Shelf::new();
    shelf.set_clock("2025-01-01T23:00Z");
    shelf.keep("login", buckets(BucketWidth::FiveMinutes));
    shelf.set_clock("2025-01-02T00:32Z");
    for (user, time) in [
        ("a", "01T23:29:59"),
        ("b", "01T23:30"),
        ("b", "02T00:10"),
        ("c", "02T00:31"),
    ] {
        shelf.track("login", user, &format!("2025-01-{time}Z"));
    }
    let recent = shelf
        .report(|reports| reports.recent("login", Duration::from_secs(3600)))
        .unwrap();
    assert_eq!(
        (recent.start.timestamp().to_string().as_str(), recent.users),
        ("2025-01-01T23:30:00Z", 2)
    );
    assert_eq!(hours(&shelf), ["23:00+00:00 2", "00:00+00:00 2"]);
}

#[test]
fn a_repeated_hour_is_two_buckets_and_hours_follow_the_local_clock() {
    let log = "user,time,event\na,2025-11-02T05:30Z,login\nb,2025-11-02T06:30Z,login\nc,2025-11-02T06:40Z,login";
    let zones = [
        ("America/New_York", ["01:00-04:00 1", "01:00-05:00 2"]),
        ("Asia/Kolkata", ["11:00+05:30 1", "12:00+05:30 2"]),
    ];
    for (zone, expected) in zones {
        let shelf = Shelf::new();
        shelf.keep("login", buckets(BucketWidth::Hour));
        shelf.set_zone(zone);
        shelf.import(&Import::default(), log).unwrap();
        assert_eq!(hours(&shelf), expected);
    }
}

#[test]
fn times_from_before_the_buckets_are_refused_and_old_buckets_dropped() {
    let shelf = Shelf::new();
    shelf.set_clock("2025-01-01T10:30Z");
    shelf.track("login", "a", "2025-01-01T10:20Z");
    let last_hour = || shelf.report(|reports| reports.recent("login", Duration::from_secs(3600)));
    assert_fails(last_hour(), &["whole days only"]);
    shelf.keep("login", buckets(BucketWidth::Hour));
    assert_fails(last_hour(), &["without their time of day"]);
    let from = crate::shelf::day("2025-01-01");
    let by_hour = shelf.report(|it| it.from(from).active_by_bucket("login", BucketWidth::Hour));
    assert_fails(by_hour, &["without their time of day"]);
    shelf.track("login", "a", "2025-01-01T10:20Z");
    assert_eq!(last_hour().unwrap().users, 1);

    shelf.wait_until("2025-01-09T00:00Z");
    shelf.keep(
        "login",
        Policy {
            keep_days: Some(2),
            ..buckets(BucketWidth::Hour)
        },
    );
    assert_eq!(shelf.contents(), [""; 0]);
}

#[test]
fn an_import_that_fills_buckets_is_no_repeat() {
    let (shelf, log) = (Shelf::new(), "user,time,event\nada,2029-12-01 09:30,login");
    let is_repeat = || shelf.import(&Import::default(), log).unwrap().is_repeat;
    assert!(!is_repeat());
    shelf.keep("login", buckets(BucketWidth::Hour));
    assert!(!is_repeat());
    assert!(is_repeat());
}
