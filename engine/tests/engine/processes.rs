//! Real processes on real files. The writer is this test binary, started again.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use bitshelf::{Db, Options, Result, Space, View};

use crate::model::{assert_same, listed};
use crate::support::{effort, verify};

const DATABASE_VARIABLE: &str = "BITSHELF_TEST_WRITER";
const SLOTS: u64 = 8;

/// What batch `n` puts in place of the key `slot:(n % 8)`. Some are too large for the cache.
fn batch(n: u64) -> Vec<u64> {
    let (count, step) = if n % 23 == 22 {
        (40_000, 1 << 20)
    } else {
        (1 + n * 997 % 3_000, 1 + n % 40)
    };
    (0..count).map(|index| n + index * step).collect()
}

/// Checks that the view holds whole batches only, from the first on, and returns how many.
fn batches_in(view: &View) -> Result<u64> {
    let count = view.count("batches")?;
    assert_eq!(view.first_clear("batches", 0)?, Some(count));
    assert_eq!(
        view.keys(Space::MAIN, "slot:*").count() as u64,
        count.min(SLOTS)
    );
    for n in count.saturating_sub(SLOTS)..count {
        assert_same(
            &listed(view.iter(format!("slot:{}", n % SLOTS))?)?,
            &batch(n),
            &n,
        );
    }
    Ok(count)
}

#[test]
#[ignore = "the child process of the tests beside it"]
fn write_until_killed() -> Result<()> {
    let Some(path) = std::env::var_os(DATABASE_VARIABLE) else {
        return Ok(());
    };
    let db = Options::new()
        .cache_size(1 << 20)
        .lock_timeout(Duration::MAX)
        .open(path)?;
    let compactor = db.clone();
    thread::spawn(move || {
        while compactor.compact(|_| {}).is_ok() {
            thread::sleep(Duration::from_millis(fastrand::u64(..100)));
        }
    });
    loop {
        let mut tx = db.begin()?;
        let n = tx.count("batches")?;
        tx.delete(format!("slot:{}", n % SLOTS))?;
        tx.set_many(format!("slot:{}", n % SLOTS), &batch(n))?;
        tx.set("batches", n)?;
        tx.commit()?;
        // If the parent is gone, this panics and ends the process.
        println!("\nacknowledged {}", n + 1);
    }
}

struct Writer {
    child: Child,
    acknowledged: Arc<AtomicU64>,
    listener: Option<JoinHandle<()>>,
}

impl Writer {
    fn start(path: &Path) -> Self {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args([
                "--exact",
                "processes::write_until_killed",
                "--ignored",
                "--nocapture",
            ])
            .env(DATABASE_VARIABLE, path)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (lines, acknowledged) = (
            BufReader::new(child.stdout.take().unwrap()).lines(),
            Arc::<AtomicU64>::default(),
        );
        let latest = acknowledged.clone();
        let counts =
            lines.filter_map(|line| line.ok()?.strip_prefix("acknowledged ")?.parse().ok());
        let listener = Some(thread::spawn(move || {
            counts.for_each(|count| latest.store(count, SeqCst))
        }));
        Self {
            child,
            acknowledged,
            listener,
        }
    }

    fn acknowledged(&mut self) -> u64 {
        assert_eq!(
            self.child.try_wait().unwrap(),
            None,
            "the writer has failed"
        );
        self.acknowledged.load(SeqCst)
    }

    fn wait_for(&mut self, count: u64) {
        let start = Instant::now();
        while self.acknowledged() < count {
            assert!(
                start.elapsed() < Duration::from_secs(120),
                "the writer is stuck"
            );
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// Returns the last count that this process acknowledged, or 0.
    fn kill(mut self) -> u64 {
        self.acknowledged();
        self.child.kill().unwrap();
        self.listener.take().unwrap().join().unwrap();
        self.acknowledged.load(SeqCst)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn files(path: &Path) -> BTreeMap<std::path::PathBuf, Vec<u8>> {
    let paths = std::fs::read_dir(path)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .map(|path| (path.clone(), std::fs::read(path).unwrap()))
        .collect()
}

#[test]
fn a_killed_writer_leaves_every_acknowledged_batch_and_no_part_of_another() -> Result<()> {
    let (dir, mut known) = (tempfile::tempdir().unwrap(), 0);
    for round in 0..24 * effort() {
        let mut writer = Writer::start(dir.path());
        // Every third one is killed around its start, perhaps while it recovers.
        if round % 3 != 2 {
            writer.wait_for(known + 1);
        }
        thread::sleep(Duration::from_micros(
            fastrand::u64(..50_000) >> (round % 3),
        ));
        let acknowledged = writer.kill().max(known);

        let before = files(dir.path());
        let db = Options::new().read_only(round % 2 == 0).open(&dir)?;
        known = batches_in(&*db.snapshot()?)?;
        assert!(
            (acknowledged..=acknowledged + 1).contains(&known),
            "{known} after {acknowledged}"
        );
        verify(&db)?;
        db.close()?;
        assert!(
            round % 2 == 1 || files(dir.path()) == before,
            "a reader changed the files"
        );
    }
    Ok(())
}

#[test]
fn writers_take_turns_and_a_killed_one_loses_no_write_of_another() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let db = Options::new()
        .cache_size(1 << 20)
        .lock_timeout(Duration::MAX)
        .open(&dir)?;
    let mut writers: Vec<_> = (0..3).map(|_| Writer::start(dir.path())).collect();
    let mut known = 0;
    for round in 0..12 * effort() {
        // Each batch builds on the one before, so a lost or doubled turn shows in the keys.
        writers
            .iter_mut()
            .for_each(|writer| writer.wait_for(known + 1));
        assert!(db.set("own", round)?);
        thread::sleep(Duration::from_micros(fastrand::u64(..20_000)));
        let killed = std::mem::replace(&mut writers[round as usize % 3], Writer::start(dir.path()));
        let acknowledged = writers
            .iter_mut()
            .map(Writer::acknowledged)
            .fold(killed.kill(), u64::max);
        known = batches_in(&*db.snapshot()?)?;
        assert!(known >= acknowledged, "{known} after {acknowledged}");
        assert_eq!(db.count("own")?, round + 1);
    }
    drop(writers);
    batches_in(&*db.begin()?)?;
    verify(&db)
}

#[cfg(unix)]
#[test]
fn a_stopped_writer_is_named_and_loses_nothing() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = Writer::start(dir.path());
    writer.wait_for(1);
    let db = Options::new().lock_timeout(Duration::MAX).open(&dir)?;
    let id = writer.child.id();
    let signal = |name| {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {id}")])
                .status()
                .unwrap()
                .success()
        )
    };
    let (mut own, mut was_named) = (0, false);
    while own < 5 || !was_named {
        let acknowledged = writer.acknowledged();
        writer.wait_for(acknowledged + 2);
        signal("STOP");
        // It may be stopped inside one of redb's own short locks, which has no time-out.
        let outcome = thread::scope(|scope| {
            let attempt = scope.spawn(|| db.begin_timeout(Duration::from_millis(30)).map(drop));
            thread::sleep(Duration::from_millis(60));
            signal("CONT");
            attempt.join().unwrap()
        });
        match outcome {
            Err(bitshelf::Error::Busy { process, .. }) => was_named |= process == Some(id),
            other => other?,
        }
        own += u64::from(db.set("own", own)?);
    }
    let acknowledged = writer.kill();
    assert!(batches_in(&*db.begin()?)? >= acknowledged);
    assert_eq!(db.count("own")?, own);
    Ok(())
}

#[test]
fn readers_see_every_acknowledged_write_across_checkpoints_and_compactions() -> Result<()> {
    let (dir, copies) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut writer = Writer::start(dir.path());
    writer.wait_for(SLOTS);
    // With no cache, every look at a snapshot goes to the file.
    let options = Options::new().read_only(true).cache_size(0);
    let lasting = options.open(&dir)?;
    let (first, checkpoints) = (lasting.snapshot()?, lasting.stats()?.checkpoints);
    let in_first = batches_in(&first)?;

    for round in 0..100 * effort() {
        writer.wait_for(in_first + round * 4);
        let acknowledged = writer.acknowledged();
        let db = if round % 3 == 0 {
            options.open(&dir)?
        } else {
            lasting.clone()
        };
        assert!(batches_in(&*db.snapshot()?)? >= acknowledged);
        if round % 20 == 0 {
            verify(&db)?;
            let copy = copies.path().join(round.to_string());
            db.backup(&copy)?;
            assert!(batches_in(&*Db::open(copy)?.snapshot()?)? >= acknowledged);
        }
    }
    assert!(lasting.stats()?.checkpoints > checkpoints + 10);
    assert_eq!(batches_in(&first)?, in_first);
    Ok(())
}

#[test]
fn readers_outlive_killed_writers() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let options = Options::new().read_only(true).cache_size(0);
    let (mut readers, mut known) = (Vec::new(), 0);
    for round in 0..4 * effort() {
        let mut writer = Writer::start(dir.path());
        writer.wait_for(known + 30);
        // Half of the readers start beside a writer, and half on the files that a dead one left.
        let early = (round % 2 == 0).then(|| options.open(&dir));
        known = writer.kill();
        let db = early.unwrap_or_else(|| options.open(&dir))?;
        let snapshot = db.snapshot()?;
        readers.push((db, batches_in(&snapshot)?, snapshot));
        for (db, count, snapshot) in readers.iter().rev().take(4) {
            assert!(batches_in(&*db.snapshot()?)? >= known);
            assert_eq!(batches_in(snapshot)?, *count);
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs BITSHELF_TEST_SMALL_DISK, a directory on a file system of a few MiB to fill"]
fn a_real_disk_fills_up() -> Result<()> {
    let Some(disk) = std::env::var_os("BITSHELF_TEST_SMALL_DISK") else {
        return Ok(());
    };
    for round in 0..20 {
        let dir = tempfile::tempdir_in(&disk).unwrap();
        let (path, ballast) = (dir.path().join("db"), dir.path().join("ballast"));
        std::fs::write(&ballast, vec![1; (2 << 20) + round * 150_000]).unwrap();
        let db = Options::new()
            .cache_size([1 << 20, 64 << 20][round % 2])
            .open(&path)?;
        let write = |n| db.set_many(format!("{n}"), &batch(n));
        let (acknowledged, error) = (0..100_000)
            .find_map(|n| Some((n, write(n).err()?)))
            .expect("the disk is too large");
        let is_full = |text| error.to_string().contains(text);
        assert!(
            is_full("No space left") || is_full("no storage space"),
            "{error}"
        );

        let check = |db: Db| {
            for n in 0..acknowledged {
                assert_same(
                    &listed(db.snapshot()?.iter(format!("{n}"))?)?,
                    &batch(n),
                    &n,
                );
            }
            verify(&db)
        };
        check(Db::open_read_only(&path)?)?;
        std::fs::remove_file(ballast).unwrap();
        db.set("more", 1)?;
        check(db)?;
    }
    Ok(())
}
