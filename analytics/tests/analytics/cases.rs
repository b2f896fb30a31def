//! Inputs that other bitmap stores got wrong, and the edges of each report.

use bitshelf_analytics::{IdMode, Import, Period, Reports, Setup, StepOrder};

use crate::shelf::{Shelf, assert_fails, day, ids};

#[test]
fn a_week_spans_the_new_year() {
    let shelf = Shelf::new();
    shelf.track("login", "a", "2025-12-30");
    shelf.track("login", "b", "2026-01-02");
    let weeks = shelf
        .report(|reports| reports.by(Period::WEEK).active("login"))
        .unwrap();
    let weeks: Vec<_> = weeks.iter().map(|week| (week.period, week.users)).collect();
    assert_eq!(weeks, [(day("2025-12-29"), 2)]);
}

#[test]
fn days_follow_the_clock_change() {
    let times = ["2025-03-09T04:30Z", "2025-03-10T04:30Z"];
    let (tracked, imported) = (Shelf::new(), Shelf::new());
    tracked.set_zone("America/New_York");
    imported.set_zone("america/new_york");
    for time in times {
        tracked.track("login", "a", time);
        imported
            .import(
                &Import::default(),
                format!("user,time,event\na,{time},login"),
            )
            .unwrap();
    }
    assert_eq!(
        tracked.contents(),
        ["login:2025-03-08=a", "login:2025-03-10=a"]
    );
    assert_eq!(imported.contents(), tracked.contents());
}

#[test]
fn one_event_serves_one_funnel_step() {
    let shelf = Shelf::new();
    shelf.track("A", "a", "2025-01-01");
    let steps = shelf
        .report(|reports| reports.funnel(&["A", "A"], 7))
        .unwrap();
    let steps: Vec<_> = steps
        .iter()
        .map(|step| (step.same_day_or_later, step.later_day))
        .collect();
    assert_eq!(steps, [(1, 1), (0, 0)]);
}

#[test]
fn a_stranger_is_not_active_and_gets_no_offset() {
    let shelf = Shelf::new();
    shelf.track("login", "a", "2025-01-01");
    let tx = shelf.db.begin().unwrap();
    assert_eq!(
        Reports::new(&tx)
            .unwrap()
            .user("stranger", "login")
            .unwrap()
            .days,
        []
    );
    assert_eq!(tx.id_count().unwrap(), 1);
}

#[test]
fn racing_threads_give_a_new_id_one_offset() {
    let shelf = Shelf::new();
    let firsts = std::thread::scope(|scope| {
        let track = || shelf.try_track("login", "a", "2025-01-01").unwrap();
        let threads: Vec<_> = (0..16).map(|_| scope.spawn(track)).collect();
        threads
            .into_iter()
            .map(|thread| u32::from(thread.join().unwrap()))
            .sum::<u32>()
    });
    assert_eq!(firsts, 1);
    assert_eq!(shelf.contents(), ["login:2025-01-01=a"]);
}

#[test]
fn wide_ids_come_back_unchanged() {
    let wide = [
        "10204510554222024",
        "18446744073709551615",
        "33383002443812481",
    ];
    let log = wide
        .map(|id| format!(r#"{{"user":{id},"time":"2025-01-01","event":"e"}}"#))
        .join("\n");
    for mode in [IdMode::Mapped, IdMode::Direct] {
        let shelf = Shelf::new();
        shelf
            .set_up(Setup {
                zone: None,
                ids: Some(mode),
            })
            .unwrap();
        shelf.import(&Import::default(), &log).unwrap();
        assert_eq!(
            shelf.contents(),
            [format!("e:2025-01-01={}", wide.join(","))]
        );
    }
}

#[test]
fn zones_and_id_modes_are_never_mixed() {
    let shelf = Shelf::new();
    shelf.db.set("raw:2025-01-01", 7).unwrap();
    assert_fails(
        shelf.try_track("raw", "a", "2025-01-01"),
        &["raw:2025-01-01", "raw offsets"],
    );
    assert_fails(
        shelf.try_track("raw", "a", "2025-01-02"),
        &["raw:2025-01-01"],
    );
    assert_fails(
        shelf.import(&Import::default(), "user,day,event\na,2025-01-02,raw"),
        &["raw offsets"],
    );
    assert_eq!(shelf.contents(), ["raw:2025-01-01=7"]);

    shelf.track("login", "a", "2025-01-01");
    assert_fails(
        shelf.set_up(Setup {
            zone: Some("Asia/Tokyo".into()),
            ids: None,
        }),
        &["UTC", "Asia/Tokyo"],
    );
    assert_fails(
        shelf.set_up(Setup {
            zone: None,
            ids: Some(IdMode::Direct),
        }),
        &["mapped", "direct"],
    );
    assert_fails(
        shelf.report(|reports| reports.funnel(&["login", "raw"], 7)),
        &["cannot count both"],
    );
}

#[test]
fn a_mistyped_event_suggests_the_near_one() {
    let shelf = Shelf::new();
    shelf.track("login", "a", "2025-01-01");
    shelf.track("purchase", "a", "2025-01-01");
    assert_fails(
        shelf.report(|reports| reports.active("lgoin")),
        &["did you mean \"login\""],
    );
    assert_fails(
        shelf.report(|reports| reports.streaks("Purchase")),
        &["did you mean \"purchase\""],
    );
}

#[test]
fn event_names_are_not_globs_or_prefixes() {
    let shelf = Shelf::new();
    let names = ["a", "a*", "a:b", "[a]", "100%", "a\\"];
    for name in names {
        shelf.track(name, name, "2025-01-01");
    }
    for name in names {
        assert_eq!(
            shelf
                .report(|reports| reports.distinct_users(name))
                .unwrap(),
            1,
            "{name}"
        );
    }
    assert_eq!(
        shelf.report(|reports| reports.events()).unwrap().len(),
        names.len()
    );
}

#[test]
fn a_pattern_reads_keys_that_others_wrote() {
    let shelf = Shelf::new();
    shelf.db.set_many("stat:20250131:login", &[1, 2]).unwrap();
    shelf.db.set_many("stat:20250201:login", &[2, 3]).unwrap();
    shelf.db.set_many("stat:20250201:pay", &[9]).unwrap();
    let streaks = shelf
        .report(|reports| reports.streaks("stat:%Y%m%d:login"))
        .unwrap();
    assert_eq!(streaks.rows().collect::<Vec<_>>(), [(1, 2), (2, 1)]);
}

#[test]
fn a_streak_that_ended_yesterday_is_still_current() {
    let shelf = Shelf::new();
    for day in ["2025-01-01", "2025-01-02"] {
        shelf.track("login", "a", day);
    }
    let current = || {
        shelf
            .report(|reports| reports.user("a", "login"))
            .unwrap()
            .current_streak
    };
    shelf.set_clock("2025-01-03T12:00Z");
    assert_eq!(current(), 2);
    shelf.set_clock("2025-01-04T00:00Z");
    assert_eq!(current(), 0);
}

#[test]
fn stored_users_keep_their_ids_and_can_be_forgotten() {
    let shelf = Shelf::new();
    shelf.track("login", "a", "2025-01-01");
    shelf.track("login", "b", "2025-01-01");
    let mut tx = shelf.db.begin().unwrap();
    let users = Reports::new(&tx)
        .unwrap()
        .funnel_users(&["login"], 7, 1, StepOrder::LaterDay)
        .unwrap();
    assert_eq!(ids(&tx, &users), ["a", "b"]);
    assert_eq!(users.store(&mut tx, "kept").unwrap(), 2);
    tx.forget("a").unwrap();
    tx.commit().unwrap();
    assert_eq!(shelf.contents(), ["kept=b", "login:2025-01-01=b"]);
}
