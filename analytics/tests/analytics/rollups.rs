//! That roll-ups are used, stay within their space, and are never trusted when stale.

use bitshelf::{Key, Space};
use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::{IdMode, Setup, track, upkeep};

use crate::shelf::{Shelf, day};

/// 120 days in which each of 100,000 users is active with this chance.
fn rolled_up(density: f64) -> Shelf {
    let (shelf, mut rng) = (Shelf::new(), fastrand::Rng::with_seed(1));
    shelf
        .set_up(Setup {
            zone: None,
            ids: Some(IdMode::Direct),
        })
        .unwrap();
    for day in day("2025-01-01").series(1.day()).take(120) {
        let users: Vec<u64> = (0..(1e5 * density) as u32)
            .map(|_| rng.u64(..100_000))
            .collect();
        shelf.db.set_many(format!("login:{day}"), &users).unwrap();
    }
    upkeep(&shelf.db).unwrap();
    shelf
}

fn february(shelf: &Shelf) -> u64 {
    shelf
        .report(|reports| {
            reports
                .from(day("2025-02-01"))
                .to(day("2025-02-28"))
                .distinct_users("login")
        })
        .unwrap()
}

fn february_by_days(shelf: &Shelf) -> u64 {
    shelf
        .db
        .count(bitshelf::Expr::parse("any(login:2025-02-*)").unwrap())
        .unwrap()
}

#[test]
fn a_roll_up_answers_through_late_events_and_until_a_direct_write() {
    let shelf = rolled_up(0.1);
    // A bit that only the roll-up holds shows which of the two a report reads.
    let marked = Key::in_space(Space(128), "rollup:2025-02-01:2025-02-28:login");
    shelf.db.set(marked, 1 << 40).unwrap();
    assert_eq!(february(&shelf), february_by_days(&shelf) + 1);
    shelf.track("login", "200000", "2025-02-10");
    assert_eq!(february(&shelf), february_by_days(&shelf) + 1);

    shelf.db.clear("login:2025-02-10", 200_000).unwrap();
    assert_eq!(february(&shelf), february_by_days(&shelf));
    shelf.track("login", "200001", "2025-02-10");
    assert_eq!(february(&shelf), february_by_days(&shelf));
    upkeep(&shelf.db).unwrap();
    assert_eq!(february(&shelf), february_by_days(&shelf));
}

#[test]
fn a_direct_write_in_the_transaction_of_a_late_event_shows() {
    let shelf = rolled_up(0.1);
    let mut tx = shelf.db.begin().unwrap();
    track(&mut tx, "login", "200000", "2025-02-10".parse().unwrap()).unwrap();
    tx.set("login:2025-02-10", 200_001).unwrap();
    tx.commit().unwrap();
    assert_eq!(february(&shelf), february_by_days(&shelf));
}

#[test]
fn an_expired_day_is_dropped_from_its_roll_ups() {
    let shelf = rolled_up(0.1);
    let soon = shelf.db.snapshot().unwrap().now() + std::time::Duration::from_secs(60);
    shelf
        .db
        .transaction(|tx| tx.expire_at("login:2025-02-10", Some(soon)))
        .unwrap();
    upkeep(&shelf.db).unwrap();
    let before = february(&shelf);
    shelf.wait_until("2030-01-02T00:00Z");
    assert_eq!(february(&shelf), before);
    upkeep(&shelf.db).unwrap();
    let rest = shelf.report(|reports| {
        reports
            .from(day("2025-02-11"))
            .to(day("2025-02-28"))
            .distinct_users("login")
    });
    let days = (11..=28).map(|day| format!("login:2025-02-{day}"));
    assert_eq!(
        rest.unwrap(),
        shelf.db.count(bitshelf::Expr::any(days)).unwrap()
    );
    assert_eq!(february(&shelf), before, "the archive holds just that day");
}

#[test]
fn roll_ups_take_at_most_two_fifths_of_the_days() {
    for density in [0.001, 0.01, 0.03, 0.2] {
        let shelf = rolled_up(density);
        shelf.db.checkpoint().unwrap();
        let view = shelf.db.snapshot().unwrap();
        let size = |space| -> u64 {
            let keys = view.keys(space, "*").map(|entry| entry.unwrap().0);
            keys.map(|key| view.size(key).unwrap().unwrap().disk_bytes)
                .sum()
        };
        let share = size(Space(128)) as f64 / size(Space::MAIN) as f64;
        assert!(
            share <= 0.4 && (density < 0.1 || share > 0.3),
            "{density}: {share}"
        );
    }
}

#[test]
fn upkeep_writes_nothing_when_nothing_is_due_and_clears_up_after_deleted_days() {
    let shelf = rolled_up(0.1);
    let versions = || {
        let view = shelf.db.snapshot().unwrap();
        view.keys(Space(128), "*")
            .map(|entry| entry.unwrap().1.version)
            .collect::<Vec<_>>()
    };
    let before = versions();
    upkeep(&shelf.db).unwrap();
    assert_eq!(versions(), before);

    for day in day("2025-01-01").series(1.day()).take(120) {
        shelf.db.delete(format!("login:{day}")).unwrap();
    }
    upkeep(&shelf.db).unwrap();
    assert_eq!(shelf.hidden("rollup*"), []);
}
