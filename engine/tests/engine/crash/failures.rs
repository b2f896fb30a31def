//! Failed writes and syncs, a full disk, and panics: writes stop, with the cause, and reopening
//! finds everything that was acknowledged.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use bitshelf::testing::{Action, Fault};
use bitshelf::{Db, Error, Result};
use parking_lot::Mutex;

use super::file_name;
use super::judge::{Judge, Moment};
use super::scenarios::{Scenario, fill, noise};
use crate::model::{Scale, Terrain};
use crate::support::{Rig, for_seeds};
use crate::workload::Workload;

pub fn fail_at_every_step(scenario: &Scenario) {
    for_seeds(1, |seed| {
        let mut index = 0;
        while fail_at(scenario, seed, index)? {
            index += 1;
        }
        assert!(index > 0);
        Ok(())
    });
}

/// Fails one step. Returns `false` if there are not that many.
fn fail_at(scenario: &Scenario, seed: u64, index: u64) -> Result<bool> {
    let mut work = scenario.prepare(seed)?;
    let progress = Arc::new(Mutex::new((0, None, None)));
    let shared = progress.clone();
    work.rig.disk.intercept(move |_, step| {
        let (count, previous, failed) = &mut *shared.lock();
        // A stretch of writes to one file counts as one step; the seed picks the write that fails.
        let (this, repeats) = previous.get_or_insert_with(|| (None, 0));
        if !step.action.changes_disk() {
            return None;
        }
        let key = Some((step.action, file_name(step)));
        *repeats = if *this == key && step.action == Action::Write {
            *repeats + 1
        } else {
            0
        };
        *this = key;
        *count += u64::from(*repeats == 0 || *repeats == 1 + seed % 8);
        (*count == index + 1 && failed.is_none()).then(|| {
            *failed = Some((step.action, file_name(step)));
            Fault::Io
        })
    });
    let outcome = (scenario.act)(&mut work);
    work.rig.disk.stop_intercepting();
    let Some((action, file)) = progress.lock().2.clone() else {
        return outcome.map(|()| false);
    };
    let about = format!("after a failed {action:?} of {file}");
    match &outcome {
        Err(error) => assert!(error.to_string().contains("simulated"), "{about}: {error}"),
        // Nothing depends on a file that is being thrown away, or on a second sync of the root.
        Ok(()) => assert!(
            action == Action::Remove || file.starts_with("pages.") || file == "/",
            "{about}: no error"
        ),
    }
    // A failed rewrite costs only its copy.
    if outcome.is_err() && work.is_open() && file != "pages.new" {
        assert_refuses_writes(&work.db()?, "simulated");
    }
    survives(&mut work, index, &about).map(|()| true)
}

#[track_caller]
fn assert_refuses_writes(db: &Db, cause: &str) {
    for outcome in [db.set("refused", 1).map(drop), db.checkpoint(), db.flush()] {
        let error = outcome.expect_err("a write was accepted after a failure");
        assert!(
            matches!(error, Error::Poisoned { .. }) && error.to_string().contains(cause),
            "{error}"
        );
    }
}

/// The promises hold if the power goes now, and also if the database is first reopened over a cache
/// that still shows what a failed sync has lost.
fn survives(work: &mut Workload, seed: u64, about: &str) -> Result<()> {
    let mut judge = Judge::new(seed);
    let mut crash = |work: &Workload, when: &str| {
        let verdict = judge.lose_power(&Moment::now(&work.rig, &work.promises), seed % 2 * seed);
        verdict.unwrap_or_else(|why| panic!("{about}{when}, {why}"));
    };
    crash(work, "");
    if seed.is_multiple_of(3) {
        work.kill();
    }
    work.recover().inspect_err(|_| eprintln!("{about}"))?;
    work.set_many("after the failure", &[1])?;
    work.durably(Db::flush)?;
    crash(work, " and reopening");
    Ok(())
}

#[test]
fn a_disk_that_fills_up_at_any_point_loses_nothing() {
    for_seeds(40, |seed| {
        let mut work = Workload::random(seed, Scale::PAGES);
        for _ in 0..3 {
            let room = work.terrain.size(150_000);
            work.rig
                .disk
                .set_capacity(Some(work.rig.disk.used() + room));
            if let Err(error) = (0..40).try_for_each(|_| work.step()) {
                assert!(error.to_string().contains("no storage space"), "{error}");
            }
            work.rig.disk.set_capacity(None);
            survives(&mut work, seed, "after a full disk")?;
        }
        work.check()
    });
}

#[test]
fn a_full_disk_can_still_be_read() -> Result<()> {
    let mut work = Workload::new(Rig::default(), Terrain::new(0, Scale::TINY));
    fill(&mut work)?;
    work.rig.disk.set_capacity(Some(work.rig.disk.used()));
    let db = work.db()?;
    assert!(
        db.transaction(|tx| tx.write_bytes("large", 0, &noise(1 << 20)))
            .is_err()
    );
    assert_refuses_writes(&db, "no storage space");
    work.model.assert_matches(&*db.snapshot()?)?;
    assert!(work.close().is_err());
    work.model
        .assert_matches(&*work.rig.open_read_only()?.snapshot()?)
}

#[test]
fn compaction_without_room_for_its_copy_costs_nothing() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    db.transaction(|tx| tx.write_bytes("large", 0, &noise(2 << 20)))?;
    db.compact(|_| {})?;
    let (count, used) = (db.count("large")?, rig.disk.used());
    rig.disk.set_capacity(Some(used + (1 << 20)));
    assert!(matches!(db.compact(|_| {}), Err(Error::Io { .. })));
    assert!(
        rig.disk.used() < used + (200 << 10),
        "the unfinished copy is still there"
    );
    db.set("still writable", 1)?;
    db.close()?;
    assert_eq!(rig.open()?.count("large")?, count);
    Ok(())
}

#[test]
fn a_failed_read_is_an_error_and_never_a_wrong_answer() {
    for_seeds(60, |seed| {
        let mut work = Workload::random(seed, Scale::PAGES);
        fill(&mut work)?;
        work.close()?;
        let failing = work.rig.disk.steps() + work.terrain.size(300);
        work.rig.disk.intercept(move |_, step| {
            (step.number == failing && !step.action.changes_disk()).then_some(Fault::Io)
        });
        let outcome = (0..12).try_for_each(|_| work.step().and_then(|()| work.ask()));
        assert!(
            !matches!(outcome, Err(Error::Damaged { .. })),
            "{outcome:?}"
        );
        work.rig.disk.stop_intercepting();
        work.recover()?;
        work.check()
    });
}

#[test]
fn a_panic_in_the_background_stops_writes_and_loses_nothing() -> Result<()> {
    let rig = Rig {
        cache_size: 1 << 20,
        ..Rig::default()
    };
    let db = rig.options().background(true).open(rig.path)?;
    let armed = AtomicBool::new(true);
    rig.disk.intercept(move |_, step| {
        let in_background = std::thread::current().name() == Some("bitshelf");
        let strikes = in_background && step.action == Action::Write && armed.swap(false, SeqCst);
        assert!(!strikes, "a planted bug");
        None
    });
    db.transaction(|tx| tx.write_bytes("enough for a checkpoint", 0, &noise(200 << 10)))?;
    let (count, start) = (db.count("enough for a checkpoint")?, Instant::now());
    while db.stats()?.last_error.is_none() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "no checkpoint began"
        );
        std::thread::sleep(Duration::from_millis(2));
    }
    assert_refuses_writes(&db, "a planted bug");
    assert!(db.close().is_err());
    assert_eq!(rig.open()?.count("enough for a checkpoint")?, count);
    Ok(())
}

#[test]
fn a_panic_in_a_transaction_rolls_it_back_and_no_more() -> Result<()> {
    let db = Rig::default().open()?;
    let work = || {
        db.transaction(|tx| -> Result<()> {
            panic!("the caller's bug, after {}", tx.set("half", 1)?)
        })
    };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err());
    assert!(db.set("half", 1)?);
    Ok(())
}

/// By then the files may be another writer's.
#[test]
fn a_commit_awaited_after_a_failed_close_writes_nothing() -> Result<()> {
    let rig = Rig {
        cache_size: 0,
        ..Rig::default()
    };
    let db = rig.open()?;
    let mut tx = db.begin()?;
    tx.set("pending", 1)?;
    let pending = tx.submit()?;
    rig.disk
        .intercept(|_, step| step.path.ends_with("pages.redb").then_some(Fault::Io));
    assert!(
        db.begin()?
            .write_bytes("staged", 0, &noise(100_000))
            .is_err()
    );
    assert!(db.close().is_err());
    rig.disk.stop_intercepting();

    let next = rig.open()?;
    next.set("next", 1)?;
    pending.wait()?;
    let db = rig.on(rig.disk.after_power_loss(0)).open()?;
    assert_eq!((db.count("pending")?, db.count("next")?), (1, 1));
    Ok(())
}
