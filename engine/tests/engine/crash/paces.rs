//! Writes to the page file that sync before their commit, or that make many commits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use bitshelf::Result;
use bitshelf::testing::{Action, Fault, Step};

use super::file_name;
use super::scenarios::noise;
use crate::support::{Rig, verify};

fn is_on_pages(step: &Step, action: Action) -> bool {
    step.action == action && file_name(step).contains("redb")
}

#[test]
fn a_sync_that_fails_beside_the_writing_fails_the_commit() -> Result<()> {
    let rig = Rig {
        threads: 2,
        ..Rig::default()
    };
    let db = rig.open()?;
    db.set("kept", 1)?;
    let (writer, has_failed) = (thread::current().id(), Arc::new(AtomicBool::new(false)));
    let failed = has_failed.clone();
    rig.disk.intercept(move |_, step| {
        // This gives the thread that syncs the time to start.
        if is_on_pages(step, Action::Write) && !failed.load(SeqCst) {
            thread::sleep(Duration::from_millis(20));
        }
        let is_beside = is_on_pages(step, Action::Sync) && thread::current().id() != writer;
        (is_beside && !failed.swap(true, SeqCst)).then_some(Fault::Io)
    });
    let outcome = db.transaction(|tx| {
        // A checkpoint of fewer chunks keeps to one thread while the machine is busy.
        (0..20_000).try_for_each(|key| tx.set(key.to_string(), 0).map(drop))?;
        tx.write_bytes("large", 0, &noise(8 << 20))
    });
    rig.disk.stop_intercepting();
    assert!(has_failed.load(SeqCst));
    assert!(outcome.unwrap_err().to_string().contains("simulated"));
    let db = rig.on(rig.disk.after_power_loss(1)).open()?;
    assert_eq!((db.count("kept")?, db.count("large")?), (1, 0));
    verify(&db)
}

#[test]
fn compaction_syncs_in_small_steps_only_beside_other_writes() -> Result<()> {
    let syncs_of_compaction = |has_company: bool| -> Result<u64> {
        let (rig, bytes) = (Rig::default(), noise(8 << 20));
        let (db, syncs) = (rig.open()?, Arc::new(AtomicU64::new(0)));
        db.transaction(|tx| tx.write_bytes("large", 0, &bytes))?;
        let counter = syncs.clone();
        rig.disk.intercept(move |_, step| {
            counter.fetch_add(is_on_pages(step, Action::Sync).into(), SeqCst);
            None
        });
        let mut commits = 0;
        db.compact(|_| commits += u64::from(has_company && db.set("live", commits).unwrap()))?;
        rig.disk.stop_intercepting();

        let (db, mut read) = (rig.on(rig.disk.after_power_loss(1)).open()?, bytes.clone());
        db.snapshot()?.read_bytes("large", 0, &mut read)?;
        assert!(read == bytes && db.count("live")? == commits);
        Ok(syncs.load(SeqCst))
    };
    let (alone, beside) = (syncs_of_compaction(false)?, syncs_of_compaction(true)?);
    assert!(beside > 2 * alone, "{beside} syncs, and {alone} alone");
    Ok(())
}

#[test]
fn a_transaction_reuses_the_disk_that_it_has_staged_and_replaced() -> Result<()> {
    const KEY_BYTES: usize = 2 << 20;
    let rig = Rig {
        cache_size: 1 << 20,
        ..Rig::default()
    };
    let (db, kept) = (rig.open()?, noise(KEY_BYTES));
    db.transaction(|tx| tx.write_bytes("key", 0, &kept))?;
    let (before, mut tx) = (db.snapshot()?, db.begin()?);
    for _ in 0..20 {
        tx.write_bytes("key", 0, &noise(KEY_BYTES))?;
    }
    let used = rig.disk.used();
    assert!(used < 10 * KEY_BYTES as u64, "{used} bytes");
    tx.commit()?;
    // These can reuse whatever the commit has freed, unless the snapshot holds on to it.
    for _ in 0..4 {
        db.transaction(|tx| tx.write_bytes("key", 0, &noise(KEY_BYTES)))?;
    }
    let mut read = vec![0; KEY_BYTES];
    before.read_bytes("key", 0, &mut read)?;
    assert!(read == kept);
    verify(&db)
}
