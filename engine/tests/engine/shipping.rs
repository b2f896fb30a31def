//! Backups that are brought up to date, and replicas.

use std::cell::Cell;
use std::io;

use bitshelf::testing::{Action, Fault};
use bitshelf::{Db, Error, Replica, Result};

use crate::crash::disks_at_each_step;
use crate::crash::scenarios::{fill, noise};
use crate::model::{Model, Scale, Terrain};
use crate::promises::Allowed;
use crate::purge::{SECRET, holds_secret};
use crate::support::{Rig, for_seeds, verify};
use crate::workload::Workload;

/// Another machine, which tells the same time.
fn machine_beside(rig: &Rig) -> Rig {
    Rig {
        clock: rig.clock.clone(),
        ..Rig::default()
    }
}

fn at(rig: &Rig, path: &'static str) -> Rig {
    Rig {
        path,
        ..rig.clone()
    }
}

fn open_replica(rig: &Rig) -> Result<Replica> {
    rig.options().open_replica(rig.path)
}

fn cut() -> Error {
    let cause = io::Error::from(io::ErrorKind::ConnectionReset).into();
    Error::Stream { cause }
}

#[track_caller]
fn assert_among(db: &Db, models: &[&Model]) -> Result<()> {
    let allowed = Allowed(models.iter().copied().cloned().collect());
    allowed.matching(&*db.snapshot()?)?.unwrap();
    verify(db)
}

#[track_caller]
fn assert_refused(outcome: Result<()>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(matches!(error, Error::NotADatabase { .. }), "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

/// Cuts the link, restarts either side, and opens the copy for writing in between, which gives its
/// blobs ids of its own. One reader watches throughout.
#[test]
fn a_replica_follows_random_work_through_every_break() {
    for_seeds(12, |seed| {
        let scale = [Scale::TINY, Scale::PAGES][seed as usize % 2];
        let mut work = Workload::random(seed, scale);
        let standby = machine_beside(&work.rig);
        let mut replica = open_replica(&standby)?;
        let mut feed = work.db()?.feed();
        replica.update(|request| feed.answer(request))?;
        let (reader, mut shown) = (standby.open_read_only()?, work.model.clone());
        for _ in 0..40 {
            (0..work.terrain.rng.u8(..4)).try_for_each(|_| work.step())?;
            let mut answers_left = work.terrain.rng.u8(..20);
            let updated = replica.update(|request| {
                answers_left = answers_left.checked_sub(1).ok_or_else(cut)?;
                feed.answer(request)
            });
            match updated {
                Ok(()) => shown = work.model.clone(),
                Err(Error::Stream { .. } | Error::Closed) => feed = work.db()?.feed(),
                Err(other) => return Err(other),
            }
            assert_among(&reader, &[&shown])?;
            if work.terrain.one_in(8) {
                drop(replica);
                standby.open()?.close()?;
                assert_among(&reader, &[&shown])?;
                replica = open_replica(&standby)?;
            }
        }
        Ok(())
    });
}

#[test]
fn power_loss_at_every_step_of_an_update_leaves_the_old_state_or_the_new() {
    let mut states = 0;
    for_seeds(2, |seed| {
        let mut work = Workload::new(Rig::default(), Terrain::new(seed, Scale::TINY));
        fill(&mut work)?;
        let (db, standby) = (work.db()?, machine_beside(&work.rig));
        let (mut feed, mut replica) = (db.feed(), open_replica(&standby)?);
        replica.update(|request| feed.answer(request))?;
        for round in 0..4 {
            let old = work.model.clone();
            work.commit()?;
            match round {
                0 => {}
                1 => db.checkpoint()?,
                2 => db.purge()?,
                _ => {
                    drop(replica);
                    standby.open()?.close()?;
                    replica = open_replica(&standby)?;
                }
            }
            work.set_many("k0", &[seed, round])?;
            work.commit()?;

            let disks = disks_at_each_step(&standby.disk);
            replica.update(|request| feed.answer(request))?;
            standby.disk.stop_intercepting();
            let acknowledged = standby.on(standby.disk.after_power_loss(0));
            assert_among(&acknowledged.open_read_only()?, &[&work.model])?;
            for (step, disk) in (1..).zip(&*disks.lock()) {
                let crashed = standby.on(disk.after_power_loss(step * (seed + 1) * (step % 3)));
                assert_among(&crashed.open_read_only()?, &[&old, &work.model])?;
                if step % 2 == 0 {
                    assert_among(&crashed.open()?, &[&old, &work.model])?;
                }
                let mut feed = db.feed();
                open_replica(&crashed)?.update(|request| feed.answer(request))?;
                assert_among(&crashed.open_read_only()?, &[&work.model])?;
                states += 1;
            }
        }
        Ok(())
    });
    println!("{states} crash states");
}

#[test]
fn a_first_copy_goes_on_after_power_loss_at_every_step() {
    for_seeds(1, |seed| {
        let mut work = Workload::new(Rig::default(), Terrain::new(seed, Scale::TINY));
        fill(&mut work)?;
        let (db, standby) = (work.db()?, machine_beside(&work.rig));
        let update = |rig: &Rig| {
            let mut feed = db.feed();
            open_replica(rig)?.update(|request| feed.answer(request))
        };
        let disks = disks_at_each_step(&standby.disk);
        update(&standby)?;
        for (step, disk) in (0..).zip(&*disks.lock()) {
            let crashed = standby.on(disk.after_power_loss(step * (seed + 1)));
            update(&crashed)?;
            assert_among(&crashed.open()?, &[&work.model])?;
        }
        Ok(())
    });
}

#[test]
fn what_has_arrived_is_not_fetched_again() -> Result<()> {
    const DAY_BYTES: usize = 128 << 10;
    let rig = Rig::default();
    let (db, standby) = (rig.open()?, machine_beside(&rig));
    let add_day = |day: u32| {
        db.transaction(|tx| tx.write_bytes(format!("day:{day}"), 0, &noise(DAY_BYTES)))?;
        db.checkpoint()
    };
    (0..100).try_for_each(add_day)?;
    let received = Cell::new(0);
    let update = |most_bytes: usize| {
        let (mut feed, end) = (db.feed(), received.get() + most_bytes);
        open_replica(&standby)?.update(|request| {
            let answer = feed.answer(request)?;
            received.update(|bytes| bytes + answer.len());
            (received.get() < end).then_some(answer).ok_or_else(cut)
        })
    };
    assert!(update(9 << 20).is_err() && standby.open_read_only().is_err());
    update(6 << 20)?;

    add_day(100)?;
    received.set(0);
    let before = standby.disk.used();
    update(2 * DAY_BYTES)?;
    assert!(standby.disk.used() < before + 4 * DAY_BYTES as u64);
    let copy = standby.open_read_only()?;
    assert_eq!(copy.count("day:100")?, db.count("day:100")?);
    verify(&copy)
}

#[test]
fn a_stalled_replica_costs_its_source_bounded_disk() -> Result<()> {
    let rig = Rig::default();
    let (db, standby) = (rig.open()?, machine_beside(&rig));
    let churn = || {
        db.transaction(|tx| tx.write_bytes("hot", 0, &noise(3 << 20)))?;
        db.checkpoint()
    };
    churn()?;
    let (mut feed, mut replica, mut requests) = (db.feed(), open_replica(&standby)?, 0);
    let stalled = replica.update(|request| {
        requests += 1;
        for _ in 0..if requests == 3 { 50 } else { 0 } {
            churn()?;
            feed.limit_disk();
        }
        feed.answer(request)
    });
    assert!(stalled.unwrap_err().to_string().contains("let go"));
    assert!(db.stats()?.page_file_bytes < 90 << 20);
    replica.update(|request| feed.answer(request))?;
    assert_eq!(standby.open_read_only()?.count("hot")?, db.count("hot")?);
    Ok(())
}

#[test]
fn a_backup_that_was_written_to_or_is_of_another_database_is_left_alone() -> Result<()> {
    let rig = Rig::default();
    let (db, copy) = (rig.open()?, at(&rig, "/copy"));
    db.set("a", 1)?;
    db.backup(copy.path)?;
    let other = at(&rig, "/other").open()?;
    let before = copy.files();
    assert_refused(other.backup(copy.path), "another database");
    assert!(copy.files() == before);

    copy.open()?.set("mine", 1)?;
    let before = copy.files();
    assert_refused(db.backup(copy.path), "has been written to");
    assert!(copy.files() == before);
    Ok(())
}

#[test]
fn after_a_failover_only_copies_that_were_not_ahead_go_on() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    for (offset, path) in (0..).zip(["/behind", "/standby", "/ahead"]) {
        db.set("a", offset)?;
        db.backup(path)?;
    }
    let standby = at(&rig, "/standby");
    standby.open_read_only()?.backup("/of-standby")?;
    let promoted = standby.open()?;
    (10..20).try_for_each(|offset| promoted.set("a", offset).map(drop))?;
    promoted.checkpoint()?;
    for path in ["/behind", "/of-standby"] {
        promoted.backup(path)?;
        assert_eq!(at(&rig, path).open_read_only()?.count("a")?, 12);
        assert_refused(db.backup(path), "writes that its source lacks");
    }
    assert_refused(promoted.backup("/ahead"), "writes that its source lacks");
    assert_refused(promoted.backup(rig.path), "no copy");

    rig.options().salvage("/ahead", "/salvaged")?;
    let salvaged = at(&rig, "/salvaged").open()?;
    assert_refused(salvaged.backup("/ahead"), "writes that its source lacks");
    Ok(())
}

#[test]
fn a_source_that_was_put_back_from_its_files_is_refused() -> Result<()> {
    let rig = Rig::default();
    let (db, standby) = (rig.open()?, machine_beside(&rig));
    db.set("a", 1)?;
    let restored = rig.on(rig.disk.after_kill()).open()?;
    db.set("a", 2)?;
    let update = |source: &Db| {
        let mut feed = source.feed();
        open_replica(&standby)?.update(|request| feed.answer(request))
    };
    update(&db)?;
    assert_refused(update(&restored), "writes that its source lacks");
    // It passes the copy's version with the very same key, in its log and then in its root.
    (3..9).try_for_each(|offset| restored.set("a", offset).map(drop))?;
    assert_refused(update(&restored), "writes that its source lacks");
    restored.checkpoint()?;
    assert_refused(update(&restored), "writes that its source lacks");
    assert_eq!(standby.open_read_only()?.count("a")?, 2);
    Ok(())
}

#[test]
fn a_forgotten_id_leaves_the_files_of_a_copy() -> Result<()> {
    let rig = Rig::default();
    let (db, copy) = (rig.open()?, at(&rig, "/copy"));
    let mut feed = db.feed();
    let mut replica = open_replica(&copy)?;
    // The second purge waits for its quarter of an hour, and a promoted copy still owes the third.
    for round in 0..3 {
        db.transaction(|tx| tx.set_ids(SECRET, &["ada"]))?;
        replica.update(|request| feed.answer(request))?;
        db.transaction(|tx| tx.forget("ada"))?;
        db.purge()?;
        assert!(holds_secret(&copy));
        replica.update(|request| feed.answer(request))?;
        if round == 1 {
            assert!(holds_secret(&copy));
            rig.clock.advance(15 * 60);
            replica.update(|request| feed.answer(request))?;
        }
        assert_eq!(holds_secret(&copy), round == 2);
    }
    drop(replica);
    rig.clock.advance(15 * 60);
    copy.open()?.maintain(std::time::Duration::MAX)?;
    assert!(!holds_secret(&copy));
    Ok(())
}

#[test]
fn a_purge_of_the_copy_itself_does_not_stand_for_the_sources_next() -> Result<()> {
    let rig = Rig::default();
    let (db, copy) = (rig.open()?, at(&rig, "/copy"));
    db.transaction(|tx| tx.set_ids(SECRET, &["ada"]))?;
    db.backup(copy.path)?;
    copy.open()?.purge()?;
    rig.clock.advance(1);
    db.transaction(|tx| tx.forget("ada"))?;
    db.backup(copy.path)?;
    assert!(!holds_secret(&copy));
    Ok(())
}

#[test]
fn a_backup_mends_a_damaged_one() -> Result<()> {
    let rig = Rig::default();
    let (db, copy) = (rig.open()?, at(&rig, "/copy"));
    db.transaction(|tx| {
        tx.write_bytes(
            "day",
            0,
            &[noise(40_000), vec![0x99; 64], noise(40_000)].concat(),
        )
    })?;
    db.checkpoint()?;
    db.backup(copy.path)?;
    let mut bytes = copy.files().remove(&copy.page_file()).unwrap();
    let place = bytes.windows(64).position(|it| it == [0x99; 64]).unwrap();
    bytes[place] ^= 1;
    copy.put_file(&copy.page_file(), Some(&bytes));
    assert!(verify(&copy.open_read_only()?).is_err());
    db.backup(copy.path)?;
    verify(&copy.open_read_only()?)
}

#[test]
fn a_snapshot_that_has_lost_its_hold_never_reads_another_blob_of_the_same_id() -> Result<()> {
    let rig = Rig::default();
    let (db, copy) = (rig.open()?, at(&rig, "/copy"));
    db.transaction(|tx| tx.write_bytes("day", 0, &noise(4_000)))?;
    db.backup(copy.path)?;
    // The copy's own checkpoint gives the chunk the id that the source is about to give another.
    copy.open()?.close()?;
    let snapshot = copy.open_read_only()?.snapshot()?;
    let count = snapshot.count("day")?;
    rig.disk
        .intercept(|_, step| (step.action == Action::Read).then_some(Fault::Io));
    assert!(snapshot.count_range("day", 1..).is_err());
    rig.disk.stop_intercepting();

    db.transaction(|tx| tx.write_bytes("day", 0, &[0x11; 4_000]))?;
    db.checkpoint()?;
    db.backup(copy.path)?;
    let found = snapshot.count_range("day", 1..);
    assert!(found.is_err() || found? >= count - 1);
    Ok(())
}

#[test]
fn a_handles_first_write_is_still_the_databases_last() -> Result<()> {
    let rig = Rig::default();
    for offset in 0..3 {
        let db = rig.open()?;
        db.set("a", offset)?;
        for db in [rig.open_read_only()?, db] {
            let view = db.snapshot()?;
            assert_eq!(view.info("a")?.unwrap().version, view.version());
            assert_eq!(view.lineage()?.epochs.0, offset + 1);
        }
    }
    Ok(())
}
