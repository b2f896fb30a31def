//! Keep policies.

use std::time::Duration;

use bitshelf::{Key, Space};
use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::{
    Import, Period, Policy, RetentionOptions, Tracker, User, delete_keys, note_expiry, upkeep,
};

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

    shelf.wait_until("2025-01-31T23:59:59+09:00");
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
    shelf.wait_until("2025-03-01T12:00Z");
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

/// Forty days up to the clock's, on each of which "a" and a newcomer are active.
fn forty_days() -> (Shelf, String) {
    let shelf = Shelf::new();
    let days = (0..40).map(|ago| day("2030-01-01") - ago.days());
    let rows = days.map(|day| format!("a,{day},login\n{day},{day},login\n"));
    let log = format!("user,day,event\n{}", rows.collect::<String>());
    shelf.import(&Import::default(), &log).unwrap();
    (shelf, log)
}

fn newcomers(shelf: &Shelf) -> Vec<u64> {
    let days = shelf.report(|reports| reports.lifecycle("login")).unwrap();
    days.iter().map(|day| day.new).collect()
}

#[test]
fn dropped_days_that_are_imported_again_count_again_but_late_events_do_not() {
    for totals in [false, true] {
        let (shelf, log) = forty_days();
        let before = newcomers(&shelf);
        shelf.keep("login", keep(5, totals));
        shelf.keep("login", keep(90, totals));

        shelf.track("login", "a", "2029-12-20");
        let that_day = || shelf.report(|reports| reports.from(day("2029-12-20")).active("login"));
        assert_fails(that_day(), &["dropped"]);
        let recent = log.lines().take(1 + 2 * 20).collect::<Vec<_>>().join("\n");
        shelf.import(&Import::default(), recent).unwrap();
        assert_eq!(that_day().unwrap()[0].users, 2);
        assert!(newcomers(&shelf).iter().all(|new| *new == 1));

        shelf.import(&Import::default(), &log).unwrap();
        assert_eq!(newcomers(&shelf), before);
        assert_eq!(shelf.hidden("dropped:*"), []);
    }
}

#[test]
fn days_that_format_one_dropped_count_again_once_all_are_back() {
    let (shelf, log) = forty_days();
    let before = newcomers(&shelf);
    shelf.keep("login", keep(5, false));
    shelf.keep("login", keep(90, false));
    shelf.db.delete(&shelf.hidden("lost:*")[0]).unwrap();
    for date in ["2029-11-23", "2029-12-26"] {
        shelf.track("login", "a", date);
    }
    assert_eq!(newcomers(&shelf).len(), 5);
    shelf.import(&Import::default(), &log).unwrap();
    assert_eq!(newcomers(&shelf), before);
}

#[test]
fn the_users_of_an_expired_day_do_not_come_back_as_new() {
    let shelf = Shelf::new();
    shelf.set_clock("2030-01-01T10:00Z");
    shelf.track("login", "a", "2030-01-01");
    let mut tx = shelf.db.begin().unwrap();
    let expiry = tx.now() + Duration::from_secs(15 * 3600);
    tx.expire_at("login:2030-01-01", Some(expiry)).unwrap();
    tx.commit().unwrap();
    shelf.track("login", "b", "2030-01-01");

    for date in ["2030-01-02", "2030-01-03"] {
        shelf.wait_until(&format!("{date}T02:00Z"));
        shelf.track("login", "c", date);
    }
    shelf.track("login", "a", "2030-01-03");
    shelf.track("login", "b", "2030-01-03");
    upkeep(&shelf.db).unwrap();
    assert_eq!(newcomers(&shelf).last(), Some(&0));
    assert_eq!(
        shelf.contents(),
        ["login:2030-01-02=c", "login:2030-01-03=a,b,c"]
    );
}

#[test]
fn deleting_the_oldest_days_drops_them_and_deleting_all_removes_the_event() {
    let (shelf, _) = forty_days();
    let delete = |keys: Vec<Key>| shelf.db.transaction(|tx| delete_keys(tx, &keys)).unwrap();
    let keys = [
        "login:2029-11-23",
        "login:2029-11-24",
        "login:2029-12-31",
        "missing",
    ];
    assert_eq!(delete(keys.map(Key::from).into()), 3);
    let mut expected = vec![1; 37];
    expected[35] = 0;
    assert_eq!(newcomers(&shelf), expected);

    let view = shelf.db.snapshot().unwrap();
    let rest = view.keys(Space::MAIN, "*").map(|entry| entry.unwrap().0);
    assert_eq!(delete(rest.collect()), 37);
    upkeep(&shelf.db).unwrap();
    assert_eq!(shelf.hidden("*login*"), []);
}

#[test]
fn one_wrong_reading_of_the_clock_destroys_nothing() {
    let (shelf, log) = forty_days();
    shelf.keep("login", keep(90, false));
    let mut tx = shelf.db.begin().unwrap();
    let expiry = tx.now() + Duration::from_secs(30 * 86_400);
    tx.expire_at("login:2029-12-25", Some(expiry)).unwrap();
    note_expiry(&mut tx, &"login:2029-12-25".into()).unwrap();
    tx.commit().unwrap();
    let before = (shelf.contents(), newcomers(&shelf));

    shelf.set_clock("2031-01-01T00:00Z");
    let tracker = Tracker::new(shelf.db.clone());
    tracker.track(User::id("a").did("other")).unwrap();
    shelf.keep("login", keep(91, false));
    upkeep(&shelf.db).unwrap();

    shelf.set_clock("2030-01-01T01:00Z");
    shelf.db.delete("other:2031-01-01").unwrap();
    assert_eq!((shelf.contents(), newcomers(&shelf)), before);
    shelf.import(&Import::default(), log).unwrap();
    shelf.wait_until("2030-01-04T00:00Z");
    upkeep(&shelf.db).unwrap();
    assert_eq!((shelf.contents(), newcomers(&shelf)), before);
}

#[test]
fn a_device_that_was_off_for_a_year_drops_its_old_days_a_little_later() {
    let (shelf, _) = forty_days();
    shelf.keep("login", keep(90, false));
    let days_left = |date: &str| {
        shelf.set_clock(&format!("{date}T09:00Z"));
        shelf.track("login", "a", date);
        shelf.contents().len()
    };
    assert_eq!(
        ["2031-01-01", "2031-01-02", "2031-01-03"].map(days_left),
        [41, 2, 3]
    );
}

#[test]
fn days_that_a_lasting_wrong_clock_dropped_can_be_imported_again() {
    let (shelf, log) = forty_days();
    shelf.keep("login", keep(30, false));
    let before = newcomers(&shelf);
    shelf.wait_until("2031-01-01T00:00Z");
    upkeep(&shelf.db).unwrap();
    assert_eq!(shelf.contents(), [""; 0]);

    shelf.set_clock("2030-01-01T01:00Z");
    shelf.import(&Import::default(), log).unwrap();
    assert_eq!(newcomers(&shelf), before);
    // The policy goes on from the right date, even when only other events are written.
    shelf.wait_until("2030-01-21T00:00Z");
    shelf.track("other", "a", "2030-01-21");
    assert_eq!(shelf.contents().len(), 11 + 1);
}
