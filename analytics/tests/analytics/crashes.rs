//! Power is lost at every step of imports, late events and upkeep.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bitshelf::{Expr, Options};
use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::{Import, Period, Policy, upkeep};
use bitshelf_wal::sim::{Action, SimDisk};
use parking_lot::Mutex;

use crate::shelf::{Shelf, day};

fn log(seed: u64, rows: usize) -> String {
    let (mut rng, mut log) = (
        fastrand::Rng::with_seed(seed),
        "user,day,event\n".to_owned(),
    );
    for _ in 0..rows {
        let day = day("2025-01-20") + rng.i64(0..25).days();
        writeln!(log, "u{},{day},login", rng.usize(..rows / 8)).unwrap();
    }
    log
}

/// What a reader can tell of a database: its ids, its days, and its months.
fn state(shelf: &Shelf) -> String {
    let view = shelf.db.snapshot().unwrap();
    let days = view
        .keys(bitshelf::Space::MAIN, "*")
        .map(|entry| entry.unwrap());
    let days: Vec<_> = days
        .map(|(key, info)| (key.to_string(), info.count))
        .collect();
    let months = shelf
        .report(|reports| reports.by(Period::Month).active("login"))
        .ok();
    if let Some(months) = &months {
        let by_days = view
            .count(Expr::parse("any(login:2025-02-*)").unwrap())
            .unwrap();
        assert_eq!(months[1].users, by_days, "a roll-up is stale");
    }
    assert_eq!(shelf.hidden("import:*"), []);
    format!("{} {days:?} {months:?}", view.id_count().unwrap())
}

#[test]
fn a_crash_leaves_each_write_whole_or_absent_and_no_roll_up_stale() {
    // The smallest cache makes the larger import stage its pages on disk.
    let options = || Options::new().cache_size(1 << 20);
    let shelf = Shelf::on(SimDisk::new(), options());
    let small = Import {
        memory: 1 << 16,
        ..Import::default()
    };
    let newcomer = || {
        shelf
            .db
            .snapshot()
            .unwrap()
            .offset_of("late")
            .unwrap()
            .unwrap()
    };
    let writes: [&dyn Fn(); 9] = [
        &|| drop(shelf.import(&Import::default(), log(1, 2000)).unwrap()),
        &|| shelf.track("login", "late", "2025-02-04"),
        &|| shelf.db.checkpoint().unwrap(),
        &|| assert!(shelf.db.clear("login:2025-02-04", newcomer()).unwrap()),
        &|| upkeep(&shelf.db).unwrap(),
        &|| drop(shelf.import(&small, log(2, 200_000)).unwrap()),
        &|| assert!(shelf.db.set("login:2025-02-11", newcomer()).unwrap()),
        &|| {
            shelf.set_clock("2025-02-20T00:00Z");
            shelf.keep(
                "login",
                Policy {
                    keep_days: Some(25),
                    totals: true,
                    buckets: None,
                },
            );
            shelf.set_clock("2030-01-01T00:00Z");
        },
        &|| shelf.db.checkpoint().unwrap(),
    ];

    let (done, crashes) = (
        Arc::new(AtomicUsize::new(0)),
        Arc::new(Mutex::new(Vec::new())),
    );
    let (progress, taken) = (Arc::clone(&done), Arc::clone(&crashes));
    shelf.disk.intercept(move |disk, step| {
        if step.action != Action::Read {
            let after = [disk.after_power_loss(step.number), disk.after_kill()];
            taken
                .lock()
                .extend(after.map(|disk| (progress.load(Ordering::SeqCst), disk)));
        }
        None
    });
    let mut states = vec![state(&shelf)];
    for write in writes {
        write();
        done.fetch_add(1, Ordering::SeqCst);
        states.push(state(&shelf));
    }
    shelf.disk.stop_intercepting();

    let crashes = std::mem::take(&mut *crashes.lock());
    assert!(crashes.len() > 50, "{}", crashes.len());
    for (done, disk) in crashes {
        let found = state(&Shelf::on(disk, options()));
        assert!(
            states[done..].iter().take(2).any(|state| *state == found),
            "during write {done}: {found}"
        );
    }
}
