//! After a crash at any step, the database holds a prefix of its commits that includes every
//! acknowledged one, and passes the integrity check.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use bitshelf::testing::{Action, SimDisk};
use bitshelf::{Error, Result};
use parking_lot::Mutex;

use super::file_name;
use super::judge::{Judge, Moment, Reaction, Recorder};
use super::scenarios::{Scenario, fill};
use crate::model::{Scale, Terrain};
use crate::support::{Rig, effort, for_seeds, only_seed, verify};
use crate::workload::Workload;

const STATES_PER_SCENARIO: usize = 250;
const STATES_IN_MIXED_RUNS: u64 = 2_500;

pub fn crash_at_every_step(scenario: &Scenario) {
    let mut states = 0;
    for_seeds(1, |seed| {
        let mut work = scenario.prepare(seed)?;
        let (seen, (action, name)) = (Arc::new(AtomicBool::new(false)), scenario.hallmark);
        let sees = seen.clone();
        let recorder = Recorder::start(&work.rig, &work.promises, move |step| {
            sees.fetch_or(
                step.action == action && file_name(step).starts_with(name),
                SeqCst,
            );
            Reaction {
                record: step.action.changes_disk(),
                fault: None,
            }
        });
        (scenario.act)(&mut work)?;
        assert!(
            seen.load(SeqCst),
            "the scenario has no {action:?} of {name}"
        );
        let mut moments = recorder.take();
        moments.push(Moment::now(&work.rig, &work.promises));

        let mut judge = Judge::new(seed);
        for moment in moments
            .iter()
            .cycle()
            .take(STATES_PER_SCENARIO.max(moments.len()))
        {
            judge.crash(moment).unwrap_or_else(|why| panic!("{why}"));
        }
        states += judge.states;
        Ok(())
    });
    println!("{states} crash states");
}

#[test]
fn at_random_in_long_mixed_runs() {
    const RUNS: u64 = 20;
    let mut states = 0;
    for_seeds(RUNS, |seed| {
        let scale = if seed % 4 == 3 {
            Scale::PAGES
        } else {
            Scale::TINY
        };
        let (mut work, mut judge) = (Workload::random(seed, scale), Judge::new(seed));
        let mut rng = judge.rng.fork();
        let recorder = Recorder::start(&work.rig, &work.promises, move |step| {
            // Most steps are writes of a page, and the others are where the state changes.
            let odds = if step.action == Action::Write { 30 } else { 4 };
            Reaction {
                record: step.action.changes_disk() && rng.u8(..odds) == 0,
                fault: None,
            }
        });
        while judge.states < STATES_IN_MIXED_RUNS / RUNS {
            work.step()?;
            for moment in recorder.take() {
                judge.crash(&moment).unwrap_or_else(|why| panic!("{why}"));
            }
        }
        states += judge.states;
        Ok(())
    });
    println!("{states} crash states");
    assert!(only_seed().is_some() || states >= STATES_IN_MIXED_RUNS * effort());
}

/// Each life starts from what the last crash left, so that leftovers can pile up.
#[test]
fn again_and_again_in_one_database() {
    const LIVES: u64 = 30;
    let mut states = 0;
    for_seeds(8, |seed| {
        let mut work = Workload::random(seed, Scale::TINY);
        for _ in 0..LIVES {
            let recorder = Recorder::every_step(&work.rig, &work.promises);
            work.recover()?;
            (0..work.terrain.size(12)).try_for_each(|_| work.step())?;
            let moments = recorder.take();
            work.kill();
            let moment = &moments[work.terrain.rng.usize(..moments.len())];
            (work.rig, work.promises) = moment.remains(&mut work.terrain.rng);
        }
        states += LIVES;
        work.recover()?;
        work.check()
    });
    println!("{states} crash states");
}

#[test]
fn in_the_recovery_from_a_kill_that_left_the_page_files_length_unsynced() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    db.transaction(|tx| tx.write_bytes("large", 0, &super::scenarios::noise(3 << 20)))?;
    let (keep, killed) = std::sync::mpsc::channel();
    let has_grown = AtomicBool::new(false);
    rig.disk.intercept(move |disk, step| {
        if has_grown.swap(step.action == Action::Resize, SeqCst) {
            keep.send(disk.after_kill()).unwrap();
        }
        None
    });
    db.checkpoint()?;
    rig.disk.stop_intercepting();

    let killed = rig.on(killed.recv().unwrap());
    let disks = disks_at_each_step(&killed.disk);
    let _recovered = killed.open()?;
    killed.disk.stop_intercepting();
    for (disk, luck) in disks
        .lock()
        .iter()
        .take(8)
        .flat_map(|disk| (0..8).map(move |luck| (disk, luck)))
    {
        let found = rig
            .on(disk.after_power_loss(luck))
            .options()
            .exclusive(true)
            .open(rig.path)?;
        assert_eq!(found.count("large")?, db.count("large")?);
    }
    Ok(())
}

#[test]
fn a_backup_is_whole_or_refuses_to_open() {
    let mut states = 0;
    for_seeds(1, |seed| {
        let mut work = Workload::new(Rig::default(), Terrain::new(seed, Scale::TINY));
        fill(&mut work)?;
        let disks = disks_at_each_step(&work.rig.disk);
        work.db()?.backup("/elsewhere/copy")?;
        let unfinished = std::mem::take(&mut *disks.lock());
        let disks = unfinished.iter().chain([&work.rig.disk]).enumerate();
        for ((step, disk), luck) in
            disks.flat_map(|step| [0, seed + 1, !seed].map(|luck| (step, luck)))
        {
            let disk = disk.after_power_loss(luck.wrapping_mul(step as u64 + 1));
            match work
                .rig
                .on(disk)
                .options()
                .create(false)
                .open("/elsewhere/copy")
            {
                Err(Error::NotFound { .. } | Error::NotADatabase { .. })
                    if step < unfinished.len() => {}
                copy => {
                    let copy = copy?;
                    work.model.assert_matches(&*copy.snapshot()?)?;
                    verify(&copy)?;
                }
            }
            states += 1;
        }
        Ok(())
    });
    println!("{states} crash states");
}

/// Threads share syncs, and checkpoints and compaction run beside them, as in real use.
#[test]
fn with_real_threads_no_acknowledged_write_is_lost() {
    const THREADS: usize = 4;
    let mut states = 0;
    for_seeds(2, |seed| {
        let rig = Rig {
            cache_size: 100 << 10,
            ..Rig::default()
        };
        let db = rig.options().background(true).open(rig.path)?;
        let acknowledged = Arc::new([const { AtomicU64::new(0) }; THREADS]);
        let moments = Arc::new(Mutex::new(Vec::new()));
        let (counts, taken) = (acknowledged.clone(), moments.clone());
        rig.disk.intercept(move |disk, step| {
            if step.action.is_sync() {
                let counts = counts.each_ref().map(|count| count.load(SeqCst));
                taken.lock().push((counts, disk.after_kill()));
                std::thread::yield_now();
            }
            None
        });
        std::thread::scope(|scope| {
            for (thread, count) in acknowledged.iter().enumerate() {
                let db = &db;
                scope.spawn(move || {
                    for n in 0..150 {
                        db.transaction(|tx| {
                            tx.set(format!("own{thread}"), n << 20)?;
                            tx.set("all", n << 20 | thread as u64)
                        })
                        .unwrap();
                        count.store(n + 1, SeqCst);
                    }
                });
            }
            (0..3).try_for_each(|_| db.compact(|_| {}))
        })?;
        let (moments, mut rng) = (
            std::mem::take(&mut *moments.lock()),
            fastrand::Rng::with_seed(seed),
        );
        for (counts, disk) in rng.choose_multiple(moments, 100) {
            let db = rig.on(disk.after_power_loss(rng.u64(..20))).open()?;
            let (view, mut total) = (db.snapshot()?, 0);
            for (thread, acknowledged) in counts.into_iter().enumerate() {
                let key = format!("own{thread}");
                let found = view.count(&key)?;
                assert!(
                    found >= acknowledged,
                    "{found} of {acknowledged} commits survived"
                );
                assert_eq!(view.max(&key)?, found.checked_sub(1).map(|last| last << 20));
                total += found;
            }
            assert_eq!(view.count("all")?, total);
            verify(&db)?;
            states += 1;
        }
        Ok(())
    });
    println!("{states} crash states");
}

#[test]
fn one_seed_replays_one_run() {
    let run = |seed| -> Result<_> {
        fastrand::seed(seed);
        let mut work = Workload::random(seed, Scale::PAGES);
        let disks = disks_at_each_step(&work.rig.disk);
        (0..40).try_for_each(|_| work.step())?;
        let disks = disks.lock();
        let crashed = disks.iter().step_by(7).map(|disk| Rig {
            disk: disk.after_power_loss(seed),
            ..Rig::default()
        });
        Ok(crashed
            .map(|rig| crc32fast::hash(&rig.files().into_values().flatten().collect::<Vec<_>>()))
            .collect::<Vec<_>>())
    };
    for_seeds(3, |seed| {
        assert_eq!(run(seed)?, run(seed)?);
        Ok(())
    });
}

pub fn disks_at_each_step(disk: &SimDisk) -> Arc<Mutex<Vec<SimDisk>>> {
    let disks = Arc::new(Mutex::new(Vec::new()));
    let taken = disks.clone();
    disk.intercept(move |disk, step| {
        taken
            .lock()
            .extend(step.action.changes_disk().then(|| disk.after_kill()));
        None
    });
    disks
}
