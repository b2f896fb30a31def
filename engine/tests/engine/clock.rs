//! No single reading of the clock destroys data, and time that has really passed does.

use std::time::Duration;

use bitshelf::{Db, Result, Space};

use crate::support::{Rig, for_seeds};

const HOUR: u64 = 60 * 60;
const DAY: u64 = 24 * HOUR;

fn write_expiring(rig: &Rig, db: &Db, key: &str, seconds: u64) -> Result<()> {
    db.transaction(|tx| {
        tx.set_range(key, 0..100)?;
        tx.expire_at(key, Some(rig.clock.now() + Duration::from_secs(seconds)))
            .map(drop)
    })
}

fn tidy(db: &Db) -> Result<()> {
    while db.maintain_step()? {}
    db.compact(|_| {})
}

#[test]
fn a_jump_that_is_taken_back_destroys_nothing() {
    for_seeds(12, |seed| {
        let (rig, mut rng) = (Rig::default(), fastrand::Rng::with_seed(seed));
        let (mut db, mut now, mut expiries) = (rig.open()?, 0, Vec::new());
        for round in 0..25 {
            let life = rng.u64(1..20 * DAY);
            write_expiring(&rig, &db, &format!("{round}"), life)?;
            expiries.push(now + life);

            // The clock is wrong for less than a day, in either direction, with or without restarts.
            let error = [HOUR, 3 * DAY, 365 * DAY, 9_000 * DAY][rng.usize(..4)];
            let error = if rng.u8(..3) == 0 {
                error.wrapping_neg()
            } else {
                error
            };
            rig.clock.advance(error);
            for _ in 0..rng.u8(1..4) {
                if rng.bool() {
                    db = db.close().and_then(|()| rig.open())?;
                }
                db.set("other", rng.u64(..))?;
                tidy(&db)?;
                let pause = rng.u64(..7 * HOUR);
                now += pause;
                rig.clock.advance(pause);
            }
            rig.clock.put_back(error);

            let pause = [0, 60, HOUR, 2 * DAY][rng.usize(..4)];
            now += pause;
            rig.clock.advance(pause);
            for (key, expiry) in expiries.iter().enumerate() {
                assert_eq!(
                    db.count(format!("{key}"))?,
                    if now < *expiry { 100 } else { 0 },
                    "{key}"
                );
            }
        }
        Ok(())
    });
}

#[test]
fn a_machine_that_was_off_for_a_year_drops_its_keys_a_day_later() -> Result<()> {
    let rig = Rig::default();
    let stored_keys = || -> Result<u64> {
        let db = rig.open()?;
        tidy(&db)?;
        // One is the engine's list of epochs.
        Ok(db.verify()?.keys - 1)
    };
    write_expiring(&rig, &rig.open()?, "old", 30 * DAY)?;
    rig.clock.advance(365 * DAY);
    assert_eq!((rig.open()?.count("old")?, stored_keys()?), (0, 1));
    rig.clock.advance(23 * HOUR);
    assert_eq!(stored_keys()?, 1);
    rig.clock.advance(2 * HOUR);
    assert_eq!(stored_keys()?, 0);
    Ok(())
}

#[test]
fn neither_a_write_nor_a_backup_under_a_wrong_clock_loses_a_key() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    write_expiring(&rig, &db, "written", DAY)?;
    write_expiring(&rig, &db, "copied", DAY)?;
    rig.clock.advance(365 * DAY);
    db.set("written", 1_000)?;
    // This one really has lived out its time.
    write_expiring(&rig, &db, "short", 1)?;
    rig.clock.advance(2);
    db.set("short", 1_000)?;
    db.backup("/copy")?;
    rig.clock.put_back(365 * DAY);

    for db in [
        rig.on(rig.disk.after_kill()).open()?,
        rig.options().open("/copy")?,
    ] {
        let keys = db.snapshot()?.keys(Space::MAIN, "*");
        let counts = keys.map(|key| key.map(|(key, info)| format!("{key} {}", info.count)));
        let expected = [
            "copied 100",
            "expired-at-1700086400000:written 100",
            "short 1",
            "written 1",
        ];
        assert_eq!(counts.collect::<Result<Vec<_>>>()?, expected);
    }
    Ok(())
}

#[test]
fn upkeep_rests_while_an_expired_key_waits_to_be_dropped() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    db.transaction(|tx| tx.write_bytes("large", 0, &crate::crash::scenarios::noise(50_000)))?;
    write_expiring(&rig, &db, "large", DAY)?;
    rig.clock.advance(365 * DAY);
    assert!((0..20).any(|_| !db.maintain_step().unwrap()));
    Ok(())
}
