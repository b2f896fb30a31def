//! What the program around a database may do: move, fork, cancel, await, and run as someone else.

use std::future::Future;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use bitshelf::testing::{Action, SimDisk};
use bitshelf::{Access, Cancel, Db, Durability, Error, File, FileSystem, Lock, Result};
use parking_lot::Mutex;

use crate::crash::scenarios::noise;
#[cfg(unix)]
use crate::support::Clock;
use crate::support::{Rig, alone, eventually, verify};

#[test]
fn the_working_directory_can_change() -> Result<()> {
    alone("hosts::the_working_directory_can_change", |dir| {
        Db::open(dir.join("other/v.db"))?.set("other", 1)?;
        std::env::set_current_dir(dir).unwrap();
        let db = bitshelf::Options::new()
            .durability(Durability::ProcessCrash)
            .open("v.db")?;
        std::env::set_current_dir("other").unwrap();
        (0..3_000).try_for_each(|offset| db.set("own", offset).map(drop))?;
        db.compact(|_| {})?;
        db.close()?;
        let (own, other) = (Db::open(dir.join("v.db"))?, Db::open("v.db")?);
        assert_eq!(
            (
                own.count("own")?,
                other.count(bitshelf::Expr::any(["own", "other"]))?
            ),
            (3_000, 1)
        );
        verify(&own).and(verify(&other))
    })
}

#[cfg(unix)]
#[test]
fn a_database_that_takes_the_place_of_an_open_one_is_left_alone() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let (path, moved) = (dir.path().join("db"), dir.path().join("moved"));
    let db = Db::open(&path)?;
    std::fs::rename(&path, &moved).unwrap();
    Db::open(&path)?.set("newcomer", 1)?;
    let written = (0..3_000)
        .take_while(|offset| db.set("own", *offset).is_ok())
        .count();
    assert!(db.compact(|_| {}).is_err());
    drop(db);
    let (own, newcomer) = (Db::open(&moved)?, Db::open(&path)?);
    assert_eq!(
        (own.count("own")?, newcomer.count("own")?),
        (written as u64, 0)
    );
    verify(&own).and(verify(&newcomer))
}

#[cfg(unix)]
#[test]
fn writes_to_a_database_that_has_been_removed_fail_and_so_does_closing() -> Result<()> {
    for (exclusive, writes_again) in [(false, false), (false, true), (true, true)] {
        let (dir, clock) = (tempfile::tempdir().unwrap(), Clock::default());
        let (path, now) = (dir.path().join("db"), clock.clone());
        let options = bitshelf::Options::new().exclusive(exclusive);
        let db = options.clock(move || now.now()).open(&path)?;
        db.set("seen", 1)?;
        std::fs::remove_dir_all(&path).unwrap();
        clock.advance(1);
        let mut errors = Vec::from_iter(
            (2..5)
                .filter(|_| writes_again)
                .map(|offset| db.set("seen", offset).unwrap_err()),
        );
        errors.push(db.close().unwrap_err());
        for error in errors {
            assert!(error.to_string().contains("has been removed"), "{error}");
        }
        assert!(!path.exists());
    }
    Ok(())
}

#[test]
fn without_the_mapping_an_emptied_turn_file_is_an_error() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let options = bitshelf::Options::new().memory_map(false).background(false);
    let db = options.open(&dir)?;
    db.set("seen", 1)?;
    std::fs::write(dir.path().join("turn"), "").unwrap();
    for outcome in [db.set("seen", 2).map(drop), db.count("seen").map(drop)] {
        let error = outcome.unwrap_err();
        assert!(error.to_string().contains("emptied"), "{error}");
    }
    drop(db);
    assert_eq!(options.open(&dir)?.count("seen")?, 1);
    Ok(())
}

#[cfg(unix)]
#[test]
#[allow(unsafe_code)]
fn a_forked_child_refuses_the_handle_that_it_inherits_and_can_open_its_own() -> Result<()> {
    alone(
        "hosts::a_forked_child_refuses_the_handle_that_it_inherits_and_can_open_its_own",
        |dir| {
            let db = Db::open(dir)?;
            db.set("before", 1)?;
            let mut tx = db.begin()?.into_owned();
            tx.set("parent", 1)?;
            // SAFETY: The child runs this test's own code and then exits.
            let child = unsafe { libc::fork() };
            if child == 0 {
                let outcomes = [
                    db.set("lost", 1).map(drop),
                    db.count("before").map(drop),
                    tx.commit(),
                ];
                let is_refused = outcomes.iter().all(|it| matches!(it, Err(Error::Forked)));
                drop(db);
                let own = bitshelf::Options::new()
                    .lock_timeout(Duration::MAX)
                    .open(dir);
                let has_written = own
                    .and_then(|own| own.set("child", 1).and(own.close()))
                    .is_ok();
                std::process::exit(i32::from(!(is_refused && has_written)));
            }
            tx.commit()?;
            let mut status = -1;
            // SAFETY: `status` is a place for the call to write to.
            let ended = unsafe { libc::waitpid(child, &mut status, 0) };
            assert_eq!((ended, status), (child, 0));
            db.set("parent", 2)?;
            db.close()?;
            let db = Db::open(dir)?;
            assert_eq!(
                ["parent", "child", "lost"].map(|key| db.count(key).unwrap()),
                [2, 1, 0]
            );
            verify(&db)
        },
    )
}

#[cfg(unix)]
#[test]
fn new_files_take_the_mode_and_owner_of_those_they_replace_or_copy() -> Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
    let dir = tempfile::tempdir().unwrap();
    let (path, copy) = (dir.path().join("db"), dir.path().join("copy"));
    let with_files = |dir: &Path| {
        let files = std::fs::read_dir(dir)
            .unwrap()
            .map(|it| (it.unwrap().path(), 0o640));
        files.chain([(dir.to_owned(), 0o750)]).collect::<Vec<_>>()
    };
    Db::open(&path)?.set("a", 1)?;
    for (path, mode) in with_files(&path) {
        std::fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
        // Only root can give the files away. For anyone else this tests the modes alone.
        chown(&path, Some(4321), Some(4321)).ok();
    }
    let owner = |path: &Path| path.metadata().map(|it| (it.uid(), it.gid())).unwrap();
    let db = Db::open(&path)?;
    db.transaction(|tx| tx.write_bytes("large", 0, &noise(100_000)))?;
    db.compact(|_| {})?;
    db.backup(&copy)?;
    for (file, mode) in [with_files(&path), with_files(&copy)].concat() {
        let found = (file.metadata().unwrap().mode() & 0o777, owner(&file));
        assert_eq!(found, (mode, owner(&path)), "{}", file.display());
    }
    Ok(())
}

#[test]
fn upkeep_inside_a_transaction_is_an_error() -> Result<()> {
    let db = Rig::default().open()?;
    let _tx = db.begin()?;
    for outcome in [
        db.maintain_step().map(drop),
        db.compact(|_| {}),
        db.purge(),
        db.clone().close(),
    ] {
        assert!(matches!(outcome, Err(Error::Invalid { .. })), "{outcome:?}");
    }
    Ok(())
}

#[test]
fn a_thread_that_still_has_its_owned_transaction_does_not_wait_for_ever() -> Result<()> {
    let rig = Rig {
        cache_size: 1 << 20,
        ..Rig::default()
    };
    let db = rig
        .options()
        .background(true)
        .lock_timeout(Duration::from_millis(50))
        .open(rig.path)?;
    db.transaction(|tx| tx.write_bytes("enough for a checkpoint", 0, &noise(200 << 10)))?;
    let mut tx = db.begin()?.into_owned();
    for outcome in [
        db.set("a", 1).map(drop),
        db.compact(|_| {}),
        db.clone().close(),
    ] {
        assert!(matches!(outcome, Err(Error::Busy { .. })), "{outcome:?}");
    }
    tx.set("a", 1)?;
    tx.commit()?;
    db.close()
}

#[test]
fn deferred_commits_are_synced_while_a_long_transaction_is_open() -> Result<()> {
    let rig = Rig {
        durability: Durability::Close,
        ..Rig::default()
    };
    let db = rig.options().background(true).open(rig.path)?;
    // Enough for a checkpoint, for which the background thread then waits.
    db.transaction(|tx| {
        tx.write_bytes("deferred", 0, &noise(3 << 20))
            .and(tx.set("last", 1))
    })?;
    let _long = db.begin()?;
    let survivor = || rig.on(rig.disk.after_power_loss(0)).open_read_only();
    eventually("a sync", || survivor().unwrap().get("last", 1).unwrap());
    Ok(())
}

#[test]
fn waiting_and_compacting_can_be_cancelled() -> Result<()> {
    let rig = Rig::default();
    let (db, cancel) = (rig.open()?, Cancel::new());
    db.transaction(|tx| tx.write_bytes("large", 0, &noise(3 << 20)))?;
    let outcome = db.cancellable(&cancel).compact(|progress| {
        if progress.phase == bitshelf::Phase::Rewriting {
            cancel.cancel();
        }
    });
    assert!(matches!(outcome, Err(Error::Cancelled)));
    assert!(!rig.files().contains_key("pages.new"));

    let other = rig.options().lock_timeout(Duration::MAX).open(rig.path)?;
    let (_open, cancel) = (db.begin()?, Cancel::new());
    thread::scope(|scope| {
        let waiters = [&db, &other].map(|db| db.cancellable(&cancel));
        let waiters = waiters.map(|db| scope.spawn(move || db.set("a", 1)));
        thread::sleep(Duration::from_millis(20));
        cancel.cancel();
        for waiter in waiters {
            assert!(matches!(waiter.join().unwrap(), Err(Error::Cancelled)));
        }
    });
    Ok(())
}

#[test]
fn an_awaited_commit_does_not_block_the_thread_that_polls_it() -> Result<()> {
    struct Unpark(thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let rig = Rig::default();
    let db = rig.options().background(true).open(rig.path)?;
    let mut tx = db.begin()?;
    let slow_disk = Arc::new(Mutex::new(()));
    let (blocked, gate) = (slow_disk.lock(), slow_disk.clone());
    rig.disk.intercept(move |_, step| {
        drop((step.action == Action::Sync).then(|| gate.lock()));
        None
    });
    tx.set("a", 1)?;
    let mut pending = std::pin::pin!(tx.submit()?);
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut poll = || pending.as_mut().poll(&mut Context::from_waker(&waker));
    assert!(poll().is_pending() && poll().is_pending() && db.count("a")? == 0);
    drop(blocked);
    loop {
        match poll() {
            Poll::Ready(outcome) => break outcome?,
            Poll::Pending => thread::park(),
        }
    }
    assert_eq!(rig.on(rig.disk.after_power_loss(0)).open()?.count("a")?, 1);
    Ok(())
}

/// The simulated disk with locks on whole files only, as Android and the BSDs are to redb.
#[derive(Debug)]
struct Plain<T>(T);

impl FileSystem for Plain<SimDisk> {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        Ok(Box::new(Plain(self.0.open(path, access)?)))
    }
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        // Like FAT under Windows, it replaces nothing.
        assert!(self.0.open(to, Access::Read).is_err(), "{}", to.display());
        self.0.rename(from, to)
    }
    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.remove(path)
    }
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.0.list(dir)
    }
    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.0.create_dir(dir)
    }
    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        // The parent can be entered but not listed.
        match dir == Path::new("/data") {
            true => Err(io::ErrorKind::PermissionDenied.into()),
            false => self.0.sync_dir(dir),
        }
    }
}

impl File for Plain<Box<dyn File>> {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.0.read_at(offset, out)
    }
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_at(offset, bytes)
    }
    fn resize(&self, size: u64) -> io::Result<()> {
        self.0.resize(size)
    }
    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }
    fn try_lock(&self, lock: Lock) -> io::Result<bool> {
        self.0.try_lock(lock)
    }
}

#[test]
fn a_system_without_range_locks_has_one_writer_or_any_readers() -> Result<()> {
    let rig = Rig {
        cache_size: 0,
        ..Rig::default()
    };
    let options = rig
        .options()
        .file_system(Arc::new(Plain(rig.disk.clone())))
        .lock_timeout(Duration::ZERO);
    let (write, read) = (
        || options.open(rig.path),
        || options.clone().read_only(true).open(rig.path),
    );
    let db = write()?;
    db.transaction(|tx| tx.write_bytes("a", 0, &noise(200_000)))?;
    let (snapshot, count) = (db.snapshot()?, db.count("a")?);
    for _ in 0..4 {
        db.transaction(|tx| tx.write_bytes("a", 0, &noise(200_000)))?;
    }
    db.compact(|_| {})?;
    assert_eq!(
        snapshot.iter("a")?.collect::<Result<Vec<_>>>()?.len() as u64,
        count
    );
    verify(&db)?;
    assert!(
        [write(), read()]
            .iter()
            .all(|it| matches!(it, Err(Error::Locked { .. })))
    );
    db.close()?;

    let readers = [read()?, read()?];
    assert!(matches!(write(), Err(Error::Locked { .. })));
    readers.iter().try_for_each(verify)
}

#[test]
fn databases_differ_even_if_their_makers_share_random_numbers() -> Result<()> {
    let [first, second, copy] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let make = |dir: &tempfile::TempDir| {
        // Forked workers start out alike in the same way.
        fastrand::seed(1);
        let db = Db::open(dir)?;
        db.set("seen", 1).map(|_| db)
    };
    make(&first)?.backup(&copy)?;
    assert!(make(&second)?.backup(&copy).is_err());
    Ok(())
}
