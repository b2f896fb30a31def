//! The tracker.

use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::{BucketWidth, IdMode, Policy, Setup, Time, Tracker, User};

use crate::shelf::{Shelf, assert_fails, day};

#[test]
fn a_batch_stores_and_answers_as_its_events_do_one_by_one() {
    for (seed, ids) in [(1, IdMode::Mapped), (2, IdMode::Direct)] {
        let (mut rng, shelves) = (fastrand::Rng::with_seed(seed), [Shelf::new(), Shelf::new()]);
        let [single, batched] = shelves.each_ref().map(|shelf| {
            let buckets = Some(BucketWidth::Hour);
            let policy = Policy {
                buckets,
                ..Policy::default()
            };
            shelf.keep("login", policy);
            let (zone, ids) = (Some("Asia/Tokyo".into()), Some(ids));
            Tracker::with_setup(shelf.db.clone(), &Setup { zone, ids }).unwrap()
        });
        for _ in 0..10 {
            let event = |_| {
                let at = (day("2025-01-01") + rng.i64(0..20).days()).at(rng.i8(0..3), 0, 0, 0);
                let name = ["login", "pay"][rng.usize(..2)];
                User::id(rng.u64(..30)).did(name).at(at)
            };
            let events: Vec<_> = (0..100).map(event).collect();
            let firsts = events.iter().map(|e| single.track(e.clone()).unwrap());
            let firsts: Vec<bool> = firsts.collect();
            assert_eq!(batched.track_all(events).unwrap(), firsts);
        }
        assert_eq!(shelves[0].contents(), shelves[1].contents());
    }
}

#[test]
fn one_bad_event_refuses_the_whole_batch() {
    let shelf = Shelf::new();
    let events = ["ada", ""].map(|id| User::id(id).did("login"));
    let mut tx = shelf.db.begin().unwrap();
    let outcome = bitshelf_analytics::track_all(&mut tx, &events);
    assert_fails(outcome, &["missing user id"]);
    assert_eq!(tx.id_count().unwrap(), 0);
    tx.commit().unwrap();
    assert_eq!(shelf.contents(), [""; 0]);
}

#[test]
fn a_streak_is_as_of_today_and_a_new_install_has_none() {
    let shelf = Shelf::new();
    shelf.set_clock("2025-01-03T12:00Z");
    let tracker = Tracker::new(shelf.db.clone());
    let streak = || tracker.streak(User::id(42), "login").unwrap().days;
    let calendar = || {
        let days = day("2025-01-02")..=day("2025-01-31");
        tracker
            .calendar(User::id("42"), "login", days)
            .unwrap()
            .days
    };
    assert_eq!((streak(), calendar()), (0, vec![]));

    for at in [Time::from(day("2025-01-01")), day("2025-01-02").into()] {
        assert!(tracker.track(User::id(42).did("login").at(at)).unwrap());
    }
    assert_eq!((streak(), calendar()), (2, vec![day("2025-01-02")]));
    shelf.set_clock("2025-01-04T00:00Z");
    assert_eq!(streak(), 0);
}
