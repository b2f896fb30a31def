//! Writers that take turns. Handles on the simulated disk exclude each other as processes do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use bitshelf::testing::Fault;
use bitshelf::{Db, Error, Result};
use parking_lot::Mutex;

use super::judge::{Judge, Moment, Reaction, Recorder};
use super::scenarios::fill;
use crate::model::Scale;
use crate::readers::is_header_locked;
use crate::support::{for_seeds, verify};
use crate::workload::Workload;

/// A workload, and a second handle on its database.
fn two_writers(seed: u64) -> Result<(Workload, Db)> {
    let mut work = Workload::random(seed, Scale::TINY);
    fill(&mut work)?;
    let other = work.rig.open()?;
    Ok((work, other))
}

#[test]
fn each_sees_what_the_others_have_written() {
    for_seeds(24, |seed| {
        let (mut work, other) = two_writers(seed)?;
        let mut others = [other, work.rig.open()?];
        for _ in 0..60 {
            let other = &mut others[work.terrain.rng.usize(..2)];
            match work.terrain.rng.u8(..4) {
                0 => work.model.assert_matches(&*other.snapshot()?)?,
                1 => {
                    *other = work
                        .switch_to(other.clone())
                        .unwrap_or_else(|| other.clone())
                }
                _ => {}
            }
            work.step()?;
            // A step may close the handle that it has.
            others
                .iter_mut()
                .filter(|db| db.snapshot().is_err())
                .for_each(|db| *db = work.rig.open().unwrap());
            work.ask()?;
        }
        others.iter().try_for_each(verify)?;
        work.check()
    });
}

#[test]
fn power_loss_at_every_step_of_a_hand_over() {
    let mut states = 0;
    for_seeds(4, |seed| {
        let (mut work, mut other) = two_writers(seed)?;
        let (mut judge, mut rng) = (Judge::new(seed), fastrand::Rng::with_seed(seed));
        let recorder = Recorder::start(&work.rig, &work.promises, move |step| {
            // The writes of a page file's pages have scenarios of their own.
            let is_of_pages = step.path.to_string_lossy().contains("pages.");
            let record = step.action.changes_disk() && (!is_of_pages || rng.u8(..10) == 0);
            Reaction {
                record,
                fault: None,
            }
        });
        for _ in 0..10 {
            // One process's checkpoint or compaction makes the other's commits durable too.
            work.write_or_tidy()?;
            other = work.switch_to(other).unwrap();
        }
        for moment in recorder.take() {
            judge.crash(&moment).unwrap_or_else(|why| panic!("{why}"));
        }
        states += judge.states;
        Ok(())
    });
    println!("{states} crash states");
}

/// To the files, a process that is killed is one whose every step fails from some point on.
#[test]
fn one_writer_dies_at_every_step_and_the_other_goes_on() {
    let mut states = 0;
    for_seeds(5, |seed| {
        for last_step in 0.. {
            fastrand::seed(seed);
            let (mut work, survivor) = two_writers(seed)?;
            let victim = work.switch_to(survivor.clone()).unwrap();
            work.write_or_tidy()?;
            work.switch_to(victim);
            let is_dead = Arc::new(AtomicBool::new(false));
            let (dies, steps) = (is_dead.clone(), Mutex::new(0));
            work.rig.disk.intercept(move |_, step| {
                let is_of_pages = step.path.to_string_lossy().contains("pages.");
                let counts = step.action.is_sync() || (step.action.changes_disk() && !is_of_pages);
                *steps.lock() += u64::from(counts);
                dies.fetch_or(*steps.lock() > last_step, SeqCst);
                dies.load(SeqCst).then_some(Fault::Io)
            });
            let outcome = (0..2).try_for_each(|_| work.write_or_tidy());
            drop(work.switch_to(survivor));
            work.rig.disk.stop_intercepting();
            if !is_dead.load(SeqCst) {
                return outcome;
            }
            work.heal()?;
            work.commit()?;
            let mut judge = Judge::new(last_step);
            let verdict = judge.crash(&Moment::now(&work.rig, &work.promises));
            verdict.unwrap_or_else(|why| panic!("killed after {last_step} steps, {why}"));
            states += judge.states;
            work.check()?;
        }
        Ok(())
    });
    println!("{states} crash states");
}

#[test]
fn the_other_reads_and_tries_to_write_at_every_step() {
    for_seeds(6, |seed| {
        let (mut work, other) = two_writers(seed)?;
        let (promises, refusals) = (work.promises.clone(), Arc::new(Mutex::new(0)));
        let (counter, mut rng) = (refusals.clone(), work.terrain.rng.fork());
        let odds = Mutex::new(move |one_in| rng.u8(..one_in) == 0);
        work.rig.disk.intercept(move |disk, step| {
            let mut refusals = counter.try_lock()?;
            let is_of_pages = step.path.to_string_lossy().contains("pages.");
            if (is_of_pages && !odds.lock()(20)) || is_header_locked(disk) {
                return None;
            }
            let allowed = promises.now().after_kill;
            let check = |view| {
                allowed
                    .matching(view)
                    .unwrap()
                    .unwrap_or_else(|why| panic!("before {step:?}: {why}"))
            };
            let snapshot = other.snapshot().unwrap();
            check(&snapshot);
            match other.begin_timeout(Duration::ZERO) {
                Err(Error::Busy { .. }) => *refusals += 1,
                begun => drop(allowed.matching(&begun.unwrap()).unwrap().unwrap()),
            }
            None
        });
        (0..8).try_for_each(|_| work.write_or_tidy())?;
        work.rig.disk.stop_intercepting();
        assert!(*refusals.lock() > 0);
        work.check()
    });
}

/// One handle's flush must not write while that handle's next transaction is catching up.
#[test]
fn flushes_in_other_threads_overwrite_nothing() -> Result<()> {
    let rig = crate::support::Rig {
        durability: bitshelf::Durability::ProcessCrash,
        ..Default::default()
    };
    let options = rig.options().lock_timeout(Duration::MAX);
    let handles = [options.open(rig.path)?, options.open(rig.path)?];
    let is_done = AtomicBool::new(false);
    rig.disk.intercept(|_, _| {
        std::thread::yield_now();
        None
    });
    std::thread::scope(|scope| {
        for db in &handles {
            scope.spawn(|| {
                while !is_done.load(SeqCst) && db.flush().is_ok() {
                    std::thread::yield_now()
                }
            });
        }
        let written = (0..60u64).try_for_each(|round| {
            handles[round as usize % 2].transaction(|tx| {
                tx.write_bytes("fills segments", 0, &super::scenarios::noise(9_000))?;
                tx.set("rounds", round).map(drop)
            })
        });
        is_done.store(true, SeqCst);
        written
    })?;
    assert_eq!(rig.on(rig.disk.after_kill()).open()?.count("rounds")?, 60);
    Ok(())
}
