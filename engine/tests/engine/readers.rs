//! A read-only handle beside a writer, with the two taking turns at single I/O steps. Handles on the
//! simulated disk exclude each other as processes do, so this replays races that real ones seldom hit.

use std::sync::Arc;

use bitshelf::testing::{Action, Fault, SimDisk};
use bitshelf::{Access, Durability, Result};
use parking_lot::Mutex;

use crate::crash::scenarios::fill;
use crate::model::{Model, Scale, Terrain};
use crate::promises::Allowed;
use crate::support::{PATH, Rig, for_seeds, verify};
use crate::workload::Workload;

/// Whether the side that is about to be interrupted holds redb's header, which the other would wait for.
pub fn is_header_locked(disk: &SimDisk) -> bool {
    let dir = disk.dir(PATH);
    let names = dir
        .list()
        .unwrap()
        .into_iter()
        .filter(|name| name.starts_with("pages."));
    let mut files = names.filter_map(|name| dir.open(&name, Access::Read).ok());
    files.any(|file| file.raw().are_bytes_locked(0..=0).unwrap())
}

fn workload(seed: u64) -> Result<Workload> {
    let durability = [Durability::PowerLoss, Durability::ProcessCrash][seed as usize / 2 % 2];
    let rig = Rig {
        cache_size: [0, 64 << 20][seed as usize % 2],
        durability,
        ..Rig::default()
    };
    let mut work = Workload::new(rig, Terrain::new(seed, Scale::TINY));
    fill(&mut work).map(|()| work)
}

#[test]
fn a_reader_at_any_step_of_a_writer() {
    for_seeds(8, |seed| {
        let mut work = workload(seed)?;
        let (rig, promises) = (work.rig.clone(), work.promises.clone());
        let reader = Mutex::new((rig.open_read_only()?, work.terrain.rng.fork()));
        work.rig.disk.intercept(move |disk, step| {
            let (db, rng) = &mut *reader.try_lock()?;
            let odds = if step.action.is_sync() { 3 } else { 25 };
            if step.action.changes_disk() && rng.u8(..odds) == 0 && !is_header_locked(disk) {
                if rng.u8(..4) == 0 {
                    *db = rig.open_read_only().unwrap();
                    verify(db).unwrap();
                }
                let found = promises.now().after_kill.matching(&db.snapshot().unwrap());
                found
                    .unwrap()
                    .unwrap_or_else(|why| panic!("before {step:?}: {why}"));
            }
            None
        });
        (0..25).try_for_each(|_| work.write_or_tidy())?;
        work.rig.disk.stop_intercepting();
        Ok(())
    });
}

#[test]
fn a_writer_at_any_step_of_a_reader() {
    for_seeds(8, |seed| {
        let work = workload(seed)?;
        let rig = Rig {
            cache_size: 0,
            ..work.rig.clone()
        };
        // With the states that the writer has been through since the reader's call began.
        let writer = Arc::new(Mutex::new((work, Vec::<Model>::new(), 0)));
        let shared = writer.clone();
        rig.disk.intercept(move |disk, _| {
            let (work, states, turns) = &mut *shared.try_lock()?;
            if *turns > 0 && work.terrain.one_in(6) && !is_header_locked(disk) {
                *turns -= 1;
                for _ in 0..=work.terrain.size(2) {
                    work.write_or_tidy().unwrap();
                    states.push(work.model.clone());
                }
            }
            None
        });
        let mut db = rig.open_read_only()?;
        for round in 0..15 {
            {
                let (work, states, turns) = &mut *writer.lock();
                work.write_or_tidy()?;
                (*states, *turns) = (vec![work.model.clone()], 3);
            }
            if round % 3 == 0 {
                db = rig.open_read_only()?;
            }
            let snapshot = db.snapshot()?;
            let allowed = Allowed(writer.lock().1.clone());
            writer.lock().2 = 2;
            allowed
                .matching(&snapshot)?
                .unwrap_or_else(|why| panic!("{why}"));
            verify(&db)?;
        }
        rig.disk.stop_intercepting();
        Ok(())
    });
}

/// A staged commit reaches readers by a record that its writer may not live to write.
#[test]
fn a_reader_sees_what_a_new_writer_recovered() -> Result<()> {
    let rig = Rig {
        cache_size: 0,
        ..Rig::default()
    };
    let (db, reader) = (rig.open()?, rig.open_read_only()?);
    let offsets: Vec<_> = (0..5_000).map(|n| n << 20).collect();
    // The first transaction writes to the log too, as it readies the files.
    drop(db.begin()?);
    rig.disk.intercept(|_, step| {
        let is_log = step.path.to_string_lossy().contains("log.");
        (step.action == Action::Write && is_log).then_some(Fault::Io)
    });
    assert!(db.set_many("a", &offsets).is_err());
    drop(db);
    rig.disk.stop_intercepting();
    let db = rig.open()?;
    assert_eq!(db.set_many("a", &offsets)?, 0);
    assert_eq!(reader.count("a")?, 5_000);
    Ok(())
}

#[test]
fn a_reader_sees_no_commit_that_a_power_cut_could_take_back() -> Result<()> {
    let rig = Rig {
        cache_size: 0,
        ..Rig::default()
    };
    let (db, reader) = (rig.open()?, rig.open_read_only()?);
    let (looks, inner, old_reader) = (Arc::new(Mutex::new(0)), rig.clone(), reader.clone());
    let counter = looks.clone();
    rig.disk.intercept(move |disk, step| {
        let wanted = step.action.is_sync() && !is_header_locked(disk);
        let mut looks = counter.try_lock().filter(|_| wanted)?;
        *looks += 1;
        let count = |rig: &Rig| rig.open_read_only().unwrap().count("a").unwrap();
        let durable = count(&inner.on(disk.after_power_loss(0)));
        let seen = count(&inner).max(old_reader.count("a").unwrap());
        assert!(seen <= durable, "before {step:?}");
        None
    });
    // Short records, records that fill segments, and commits that are staged.
    let mut rng = fastrand::Rng::with_seed(1);
    for len in [1, 1, 900, 900, 900, 5_000, 1, 900] {
        db.set_many("a", &(0..len).map(|_| rng.u64(..)).collect::<Vec<_>>())?;
        assert_eq!(reader.count("a")?, db.count("a")?);
    }
    let submit = |offset| {
        let mut tx = db.begin()?;
        tx.set_many(
            "b",
            &(0..900u64).map(|n| n.pow(6) + offset).collect::<Vec<_>>(),
        )?;
        tx.delete("b")?;
        tx.set("a", offset)?;
        tx.submit()
    };
    // These are still unsynced when their segment is full.
    drop((0..60).map(submit).collect::<Result<Vec<_>>>()?);
    rig.disk.stop_intercepting();
    assert!(*looks.lock() >= 8);
    Ok(())
}
