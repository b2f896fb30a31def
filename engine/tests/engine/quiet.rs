//! An application that writes little costs its machine little: few bytes, and no waking threads.

use std::sync::Arc;
use std::time::Duration;

use bitshelf::testing::Action;
use bitshelf::{Durability, Result};
use parking_lot::Mutex;

use crate::crash::scenarios::noise;
use crate::support::{Rig, eventually};

/// Each change that the disk gets from now on, with the start of its file's name.
fn record_changes(rig: &Rig) -> Arc<Mutex<Vec<(Action, String)>>> {
    let changes = Arc::new(Mutex::new(Vec::new()));
    let recorded = changes.clone();
    rig.disk.intercept(move |_, step| {
        // Opening a lock file would create it if it were missing, which it is not.
        if step.action.changes_disk() && step.action != Action::Create {
            let name = step.path.file_stem().unwrap_or_default().to_string_lossy();
            recorded.lock().push((step.action, name.into_owned()));
        }
        None
    });
    changes
}

#[test]
fn a_rare_write_touches_only_the_log_and_syncs_once() -> Result<()> {
    let rig = Rig::default();
    let db = rig.options().background(true).open(rig.path)?;
    db.set("seen", 0)?;
    let changes = record_changes(&rig);
    for minute in 1..=100 {
        rig.clock.advance(60);
        db.set("seen", minute)?;
        // The second write is the mark which says that the record has been synced.
        let expected = [Action::Write, Action::Sync, Action::Write].map(|it| (it, "log".into()));
        assert_eq!(std::mem::take(&mut *changes.lock()), expected, "{minute}");
    }
    assert_eq!(
        rig.on(rig.disk.after_power_loss(0)).open()?.count("seen")?,
        101
    );
    Ok(())
}

#[test]
fn opening_reading_and_closing_write_nothing() -> Result<()> {
    let rig = Rig::default();
    rig.open()?.set_many("seen", &[1, 2, 3])?;
    let (files, changes) = (rig.files(), record_changes(&rig));
    for exclusive in [false, true] {
        rig.clock.advance(3 * 24 * 60 * 60);
        let options = rig.options().cold_after(Duration::MAX).exclusive(exclusive);
        let db = options.background(true).open(rig.path)?;
        assert_eq!(db.count("seen")?, 3);
        db.maintain(Duration::from_millis(50))?;
        db.flush()?;
        db.close()?;
    }
    assert_eq!(*changes.lock(), []);
    assert!(rig.files() == files);
    Ok(())
}

/// A writer that thinks itself alone leaves the board as it is, until another handle has looked.
#[test]
fn an_idle_second_handle_sees_each_write_and_reads_no_file_in_between() -> Result<()> {
    let rig = Rig::default();
    let first = rig.open()?;
    (0..3).try_for_each(|offset| first.set("seen", offset).map(drop))?;
    let second = rig.open()?;
    for count in 3..8 {
        assert_eq!(second.count("seen")?, count);
        let steps = rig.disk.steps();
        second.count("seen")?;
        // The simulated disk cannot be mapped, so the board takes one read.
        assert_eq!(rig.disk.steps(), steps + 1);
        first.set("seen", count)?;
    }
    Ok(())
}

#[test]
fn changes_are_written_once_they_are_slow_to_replay_or_hold_much_disk() -> Result<()> {
    let rig = Rig::default();
    let options = rig.options().cold_after(Duration::MAX).background(true);
    let db = options.open(rig.path)?;
    let stats = || db.stats().unwrap();
    db.transaction(|tx| (0..20_000).try_for_each(|offset| tx.set("seen", offset).map(drop)))?;
    eventually("a checkpoint", || stats().checkpoints == 1);

    for key in ["deleted", "expiring"] {
        db.transaction(|tx| tx.write_bytes(key, 0, &noise(2 << 20)))?;
    }
    db.checkpoint()?;
    db.delete("deleted")?;
    eventually("freeing a deleted key", || stats().live_bytes < 3 << 20);
    let expiry = rig.clock.now() + Duration::from_secs(100);
    db.transaction(|tx| tx.expire_at("expiring", Some(expiry)))?;
    rig.clock.advance(200);
    // The thread sleeps by the real clock, and learns of the other's jump from a write.
    let mut offsets = 0..;
    eventually("dropping an expired key", || {
        rig.clock.advance(1);
        db.begin()
            .unwrap()
            .set("unused", offsets.next().unwrap())
            .unwrap();
        stats().expired_keys == 1
    });
    Ok(())
}

#[test]
fn a_rare_deferred_write_is_synced_and_lets_others_write() -> Result<()> {
    for exclusive in [false, true] {
        let rig = Rig {
            durability: Durability::Close,
            ..Rig::default()
        };
        let options = rig.options().background(true).exclusive(exclusive);
        let db = options.open(rig.path)?;
        for offset in 0..2 {
            db.set("seen", offset)?;
            let survivor = || rig.on(rig.disk.after_power_loss(0)).open_read_only();
            eventually("a sync", || {
                survivor().unwrap().get("seen", offset).unwrap()
            });
        }
        if !exclusive {
            let other = rig.options().lock_timeout(Duration::from_secs(120));
            other.open(rig.path)?.set("seen", 2)?;
        }
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn the_threads_sleep_through_rare_writes_and_take_no_signals() -> Result<()> {
    /// A field of the status of each of the library's threads.
    fn of_threads(field: &str) -> Vec<String> {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap();
        let status = tasks.map(|task| std::fs::read_to_string(task.unwrap().path().join("status")));
        let own = status
            .flatten()
            .filter(|it| it.starts_with("Name:\tbitshelf"));
        let value = |status: String| {
            let line = status.lines().find_map(|line| line.strip_prefix(field));
            line.unwrap().trim().to_owned()
        };
        own.map(value).collect()
    }

    let name = "quiet::the_threads_sleep_through_rare_writes_and_take_no_signals";
    crate::support::alone(name, |dir| {
        let db = bitshelf::Db::open(dir)?;
        // A burst, after which the turn has to be given back.
        (0..50).try_for_each(|offset| db.set("burst", offset).map(drop))?;
        let wake_ups = || of_threads("voluntary_ctxt_switches:");
        eventually("a second of rare writes that wakes no thread", || {
            let before = wake_ups();
            for _ in 0..5 {
                std::thread::sleep(Duration::from_millis(200));
                db.set("rare", fastrand::u64(..)).unwrap();
            }
            before.len() == 2 && before == wake_ups()
        });
        for mask in of_threads("SigBlk:") {
            let mask = u64::from_str_radix(&mask, 16).unwrap();
            let is_blocked = |signal: i32| mask >> (signal - 1) & 1 == 1;
            let signals = [libc::SIGINT, libc::SIGTERM, libc::SIGCHLD, libc::SIGSEGV];
            assert_eq!(signals.map(is_blocked), [true, true, true, false]);
        }
        Ok(())
    })
}
