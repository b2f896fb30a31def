//! Deleted data leaves every file.

use bitshelf::{Db, Result};

use crate::crash::scenarios::noise;
use crate::support::Rig;

pub const SECRET: &str = "email:someone@example.org";

pub fn holds_secret(rig: &Rig) -> bool {
    let has = |bytes: &Vec<u8>| {
        bytes
            .windows(SECRET.len())
            .any(|it| it == SECRET.as_bytes())
    };
    rig.files().values().any(has)
}

/// Leaves the secret in the page file, in the log, and in a segment that waits to be used again.
fn write_and_delete(rig: &Rig) -> Result<Db> {
    let db = rig.open()?;
    for round in 0..5 {
        db.transaction(|tx| tx.write_bytes("ballast", 0, &noise(3 << 20)))?;
        db.set(SECRET, round)?;
        db.checkpoint()?;
    }
    db.delete(SECRET)?;
    db.checkpoint()?;
    assert!(holds_secret(rig));
    Ok(db)
}

#[test]
fn at_once_on_a_purge_even_beside_other_handles() -> Result<()> {
    let rig = Rig::default();
    let db = write_and_delete(&rig)?;
    let (other, snapshot) = (rig.open()?, db.snapshot()?);
    other.purge()?;
    assert!(!holds_secret(&rig));
    assert!(db.set("after", 1)? && !holds_secret(&rig));
    assert_eq!(
        snapshot.count_range("ballast", 1..)?,
        other.snapshot()?.count_range("ballast", 1..)?
    );
    Ok(())
}

#[test]
fn within_the_hour_on_a_request_and_across_a_crash() -> Result<()> {
    let rig = Rig::default();
    let db = write_and_delete(&rig)?;
    let mut tx = db.begin()?;
    tx.request_purge();
    tx.commit()?;
    let rig = rig.on(rig.disk.after_power_loss(0));
    let db = rig
        .options()
        .cold_after(std::time::Duration::MAX)
        .open(rig.path)?;
    rig.clock.advance(59 * 60);
    let steps = (0..1_000)
        .take_while(|_| db.maintain_step().unwrap())
        .count();
    assert!(steps < 1_000, "the request is never met");
    assert!(!holds_secret(&rig));
    Ok(())
}

#[test]
fn from_a_backup_at_its_next_update_after_a_small_deletion() -> Result<()> {
    let rig = Rig::default();
    let copy = Rig {
        path: "/copy",
        ..rig.clone()
    };
    let db = rig.open()?;
    db.set(SECRET, 1)?;
    db.checkpoint()?;
    db.backup(copy.path)?;
    assert!(holds_secret(&copy));
    let mut tx = db.begin()?;
    tx.delete(SECRET)?;
    tx.request_purge();
    tx.commit()?;
    db.backup(copy.path)?;
    assert!(!holds_secret(&copy));
    Ok(())
}
