//! Failed writes and syncs, a full disk, and panics: each error says what has happened, and the
//! same handle or a new one then finds everything that was acknowledged.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bitshelf::testing::{Action, Fault};
use bitshelf::{Db, Durability, Error, Format, Result};
use parking_lot::Mutex;

use super::file_name;
use super::judge::{Judge, Moment, Reaction, Recorder};
use super::scenarios::{Scenario, fill, noise};
use crate::model::{Scale, Terrain};
use crate::support::{Rig, eventually, for_seeds, verify};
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
    if let Err(error) = &outcome {
        assert!(error.to_string().contains("simulated"), "{about}: {error}");
        work.promises.failed_with(error, &work.model);
    }
    survives(&mut work, index, &about).map(|()| true)
}

#[track_caller]
fn assert_refuses_writes(db: &Db, cause: &str) {
    for outcome in [
        db.set("refused", 1).map(drop),
        db.checkpoint(),
        db.check_writable(),
    ] {
        let error = outcome.expect_err("a write was accepted while the cause was there");
        assert!(
            matches!(error, Error::Poisoned { .. }) && error.to_string().contains(cause),
            "{error}"
        );
    }
}

/// The promises hold if the power goes now, and also if the database first recovers over a cache
/// that still shows what a failed sync has lost.
fn survives(work: &mut Workload, seed: u64, about: &str) -> Result<()> {
    let mut judge = Judge::new(seed);
    let mut crash = |work: &Workload, when: &str| {
        let verdict = judge.lose_power(&Moment::now(&work.rig, &work.promises), seed % 2 * seed);
        verdict.unwrap_or_else(|why| panic!("{about}{when}, {why}"));
    };
    crash(work, "");
    let recovered = match seed % 4 {
        0 => {
            work.kill();
            work.recover()
        }
        1 => work.recover(),
        _ => work.heal(),
    };
    recovered.inspect_err(|_| eprintln!("{about}"))?;
    work.set_many("after the failure", &[1])?;
    work.durably(Db::flush)?;
    crash(work, " and recovering");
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
    work.model.assert_matches(&*db.snapshot()?)?;
    // Every write is durable, so that closing cannot tidy up is no failure.
    work.close()?;
    work.model
        .assert_matches(&*work.rig.open_read_only()?.snapshot()?)
}

#[test]
fn compaction_without_room_for_its_copy_shrinks_the_file_in_place() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    for key in ["dropped", "large"] {
        db.transaction(|tx| tx.write_bytes(key, 0, &noise(2 << 20)))?;
    }
    db.compact(|_| {})?;
    let (count, used) = (db.count("large")?, rig.disk.used());
    // A purge has no way but a copy.
    let elsewhere = rig.on(rig.disk.after_kill());
    elsewhere.disk.set_capacity(Some(used + (1 << 20)));
    assert!(matches!(elsewhere.open()?.purge(), Err(Error::Io { .. })));

    rig.disk.set_capacity(Some(used + (1 << 20)));
    db.delete("dropped")?;
    db.compact(|_| {})?;
    assert!(rig.disk.used() < 5 << 19, "{} bytes", rig.disk.used());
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
        work.heal()?;
        work.check()
    });
}

#[test]
fn a_panic_in_the_background_loses_nothing() -> Result<()> {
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
    let count = db.count("enough for a checkpoint")?;
    eventually("a checkpoint", || db.stats().unwrap().last_error.is_some());
    assert!(db.set("after the panic", 1)?);
    eventually("health", || db.stats().unwrap().last_error.is_none());
    db.close()?;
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
fn a_commit_awaited_after_closing_a_failed_database_writes_nothing() -> Result<()> {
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
    db.close()?;
    rig.disk.stop_intercepting();

    let next = rig.open()?;
    next.set("next", 1)?;
    pending.wait()?;
    let db = rig.on(rig.disk.after_power_loss(0)).open()?;
    assert_eq!((db.count("pending")?, db.count("next")?), (1, 1));
    Ok(())
}

#[test]
fn writes_are_refused_while_the_cause_lasts_and_no_longer() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    db.set("before", 1)?;
    let (clone, snapshot) = (db.clone(), db.snapshot()?);
    rig.disk
        .intercept(|_, step| step.action.is_sync().then_some(Fault::Io));
    assert!(matches!(
        db.set("unknown", 1),
        Err(Error::UnknownOutcome { .. })
    ));
    assert_refuses_writes(&clone, "simulated");
    assert_eq!(db.count("unknown")?, 0, "an unproven commit is visible");
    rig.disk.stop_intercepting();
    assert!(clone.set("after", 1)?);
    assert_eq!((snapshot.count("before")?, db.count("refused")?), (1, 0));
    let shown = db.count("unknown")?;
    assert_eq!(
        rig.on(rig.disk.after_power_loss(0))
            .open()?
            .count("unknown")?,
        shown
    );
    Ok(())
}

#[test]
fn an_idle_handle_recovers_by_itself() -> Result<()> {
    let rig = Rig::default();
    let db = rig.options().background(true).open(rig.path)?;
    rig.disk
        .intercept(|_, step| step.action.is_sync().then_some(Fault::Io));
    assert!(db.set("a", 1).is_err() && db.check_writable().is_err());
    rig.disk.stop_intercepting();
    eventually("a recovery", || db.check_writable().is_ok());
    Ok(())
}

/// Any step can fail, reads too, as when descriptors run out. So can any step of the recovery.
#[test]
fn failures_during_recovery_lose_nothing() {
    let mut states = 0;
    for_seeds(24, |seed| {
        let mut work = Workload::random(seed, Scale::TINY);
        work.rig.durability = Durability::PowerLoss;
        let mut judge = Judge::new(seed);
        fill(&mut work)?;
        for _ in 0..4 {
            let (mut rng, odds) = (judge.rng.fork(), [8, 30, 120][judge.rng.usize(..3)]);
            let recorder = Recorder::start(&work.rig, &work.promises, move |step| Reaction {
                record: step.action.changes_disk() && rng.u8(..40) == 0,
                fault: (rng.u8(..odds) == 0).then_some(Fault::Io),
            });
            let failure = (0..30).find_map(|_| work.write_or_tidy().err());
            failure
                .iter()
                .for_each(|error| work.promises.failed_with(error, &work.model));
            for _ in 0..4 {
                let outcome = work.db()?.begin().map(drop);
                assert!(
                    !matches!(outcome, Err(Error::Damaged { .. })),
                    "{outcome:?}"
                );
            }
            work.rig.disk.stop_intercepting();
            for moment in recorder.take() {
                judge.crash(&moment).unwrap_or_else(|why| panic!("{why}"));
            }
            work.heal()?;
            let verdict = judge.lose_power(&Moment::now(&work.rig, &work.promises), seed);
            verdict.unwrap_or_else(|why| panic!("after {failure:?}: {why}"));
        }
        states += judge.states;
        work.check()
    });
    println!("{states} crash states");
}

#[test]
fn a_transaction_that_fills_the_disk_gives_its_space_back() {
    for_seeds(6, |seed| {
        let rig = Rig {
            cache_size: [1 << 20, 4 << 20][seed as usize % 2],
            ..Rig::default()
        };
        let db = rig.open()?;
        db.transaction(|tx| tx.write_bytes("kept", 0, &noise(3 << 20)))?;
        db.compact(|_| {})?;
        let (count, used) = (db.count("kept")?, rig.disk.used());
        rig.disk
            .set_capacity(Some(used + (6 << 20) + fastrand::u64(..4 << 20)));
        let error = db
            .transaction(|tx| tx.write_bytes("too large", 0, &noise(16 << 20)))
            .unwrap_err();
        assert!(matches!(error, Error::Io { .. }), "{error}");
        // Something else takes whatever room is left.
        rig.disk.set_capacity(Some(rig.disk.used()));
        let db = match seed % 3 {
            0 => db.close().and_then(|()| rig.open())?,
            _ => db.set("small", 1).map(|_| db)?,
        };
        assert!(
            rig.disk.used() < used + (1 << 20),
            "{} bytes, from {used}",
            rig.disk.used()
        );
        assert_eq!((db.count("kept")?, db.count("too large")?), (count, 0));
        verify(&db)
    });
}

#[test]
fn a_flush_reports_deferred_commits_that_a_failure_has_cost() -> Result<()> {
    let rig = Rig {
        durability: Durability::Close,
        ..Rig::default()
    };
    let db = rig.options().exclusive(true).open(rig.path)?;
    db.set("in memory", 1)?;
    rig.disk
        .intercept(|_, step| (step.action == Action::Write).then_some(Fault::Io));
    assert!(db.checkpoint().is_err());
    rig.disk.stop_intercepting();
    db.set("after", 1)?;
    assert!(matches!(db.flush(), Err(Error::UnknownOutcome { .. })));
    db.flush()
}

#[test]
fn a_call_that_panics_halfway_cannot_commit() -> Result<()> {
    struct Faulty(std::io::Cursor<Vec<u8>>);
    impl std::io::Read for Faulty {
        fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
            let read = self.0.read(out)?;
            assert!(read > 0, "the caller's bug");
            Ok(read)
        }
    }
    let db = Rig::default().open()?;
    db.set("loaded", 7)?;
    let mut tx = db.begin()?;
    let load = || {
        tx.load(
            "loaded",
            Format::Redis,
            Faulty(std::io::Cursor::new(noise(5 << 20))),
        )
    };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(load)).is_err());
    assert!(matches!(tx.commit(), Err(Error::Panicked { .. })));
    assert_eq!(db.count("loaded")?, 1);
    Ok(())
}
