//! A database on a full disk can always delete, and then write again.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bitshelf::testing::{Action, Fault, Step};
use bitshelf::{Db, Options, Result};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::crash::scenarios::noise;
use crate::support::{Rig, for_seeds, verify};

/// Writes keys of about one size until the disk is full, and knows what each must hold.
struct Filler {
    rng: Rng,
    key_bytes: usize,
    counts: BTreeMap<u64, u64>,
    next_key: u64,
}

impl Filler {
    fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            key_bytes: [1_500, 20_000, 150_000, 700_000][seed as usize % 4],
            counts: BTreeMap::new(),
            next_key: 0,
        }
    }

    /// Adds a key. It also sets a bit in an old one, for which a checkpoint copies a whole chunk.
    fn write(&mut self, db: &Db) -> Result<()> {
        let bytes = noise(self.rng.usize(self.key_bytes / 2..self.key_bytes));
        let (key, old) = (self.next_key, self.rng.choice(self.counts.keys()).copied());
        let offset = self.rng.u64(..self.key_bytes as u64 * 4);
        let was_new = db.transaction(|tx| {
            tx.write_bytes(key.to_string(), 0, &bytes)?;
            old.map_or(Ok(false), |old| tx.set(old.to_string(), offset))
        })?;
        let ones = bytes.iter().map(|byte| u64::from(byte.count_ones())).sum();
        self.counts.insert(key, ones);
        *self.counts.entry(old.unwrap_or(key)).or_default() += u64::from(was_new);
        self.next_key += 1;
        Ok(())
    }

    /// Like an application, it does not give up at the first error.
    fn fill(&mut self, db: &Db) {
        for _ in 0..4 {
            let error = std::iter::repeat_with(|| self.write(db)).find_map(Result::err);
            let error = error.unwrap().to_string().to_lowercase();
            let is_full = error.contains("no storage space") || error.contains("no space left");
            assert!(is_full && !error.contains("cannot be known"), "{error}");
        }
    }

    /// Deletes about half of the keys, in about twenty transactions of at most a hundred.
    fn delete_half(&mut self, db: &Db) -> Result<()> {
        let half = self.counts.len().div_ceil(2);
        let doomed = match self.rng.bool() {
            true => Vec::from_iter(self.counts.keys().copied().take(half)),
            false => Vec::from_iter(self.counts.keys().copied().step_by(2)),
        };
        for keys in doomed.chunks(half.div_ceil(20).min(100)) {
            delete(db, keys)?;
            keys.iter().for_each(|key| _ = self.counts.insert(*key, 0));
        }
        self.check(db)?;
        self.counts.retain(|_, count| *count > 0);
        Ok(())
    }

    fn check(&self, db: &Db) -> Result<()> {
        for (key, count) in &self.counts {
            assert_eq!(db.count(key.to_string())?, *count, "key {key}");
        }
        verify(db)
    }
}

fn delete(db: &Db, keys: &[u64]) -> Result<()> {
    db.transaction(|tx| (keys.iter()).try_for_each(|it| tx.delete(it.to_string()).map(drop)))
}

/// `take_the_rest` stands for another program that uses up whatever room is left.
fn fill_delete_and_write_again(
    seed: u64,
    disk_bytes: usize,
    open: impl Fn() -> Result<Db>,
    take_the_rest: impl Fn(),
) -> Result<()> {
    let (mut filler, mut db) = (Filler::new(seed), open()?);
    for round in 0..2 {
        filler.fill(&db);
        let stored = filler.counts.values().sum::<u64>() as usize / 4;
        assert!(stored > disk_bytes / 3, "{stored} bytes fill the disk");
        if filler.rng.bool() {
            db.close()?;
            take_the_rest();
            db = open()?;
        }
        take_the_rest();
        filler.delete_half(&db)?;
        if (seed / 4 + round).is_multiple_of(2) {
            db.compact(|_| {})?;
        }
        for _ in 0..(stored / 4 / filler.key_bytes).max(1) {
            filler.write(&db)?;
        }
        filler.check(&db)?;
    }
    db.close()?;
    filler.check(&open()?)
}

#[test]
fn on_the_simulated_disk() {
    for_seeds(20, |seed| {
        let rig = Rig {
            cache_size: [512 << 20, 8 << 20, 1 << 20][seed as usize % 3],
            ..Rig::default()
        };
        let disk_bytes = [3, 4, 6, 8][seed as usize % 4] << 20;
        rig.disk.set_capacity(Some(disk_bytes as u64));
        // Moving pages instead can use up the reserve, as seed 50 would, so only a few seeds do that.
        rig.disk.set_punches_holes(![0, 1, 6, 11].contains(&seed));
        let take_the_rest = || rig.disk.set_capacity(Some(rig.disk.used()));
        fill_delete_and_write_again(seed, disk_bytes, || rig.open(), take_the_rest)
    });
}

fn write_large_keys(db: &Db, mut keys: Range<u64>) -> Result<()> {
    let bytes = noise(100_000);
    keys.try_for_each(|key| db.transaction(|tx| tx.write_bytes(key.to_string(), 0, &bytes)))
}

/// redb doubles a compacted file and fills it from the far end, which leaves a hole in its middle.
fn open_with_a_hole(rig: &Rig, compacted_keys: u64) -> Result<Db> {
    let db = rig.open()?;
    write_large_keys(&db, 0..compacted_keys)?;
    db.compact(|_| {})?;
    write_large_keys(&db, compacted_keys..compacted_keys / 14 * 19)?;
    Ok(db)
}

/// Moving the last pages into the hole would take several times the reserve.
#[test]
fn shrinking_a_file_with_a_hole_leaves_the_reserve() -> Result<()> {
    let rig = Rig::default();
    open_with_a_hole(&rig, 154)?.close()?;
    rig.disk.set_capacity(Some(rig.disk.used() + (3 << 19)));
    let db = rig.open()?;
    assert!(write_large_keys(&db, 1000..2000).is_err());
    delete(&db, &[0, 1])?;
    drop(db.begin()?);
    let reserve_bytes = rig.files()["reserve"].len();
    assert!(reserve_bytes > 1 << 20, "{reserve_bytes} bytes are left");
    verify(&db)
}

/// redb may try the hole before the pages of the deleted keys.
#[test]
fn a_small_deletion_makes_room_in_a_file_with_a_hole() -> Result<()> {
    let rig = Rig {
        cache_size: 1 << 20,
        ..Rig::default()
    };
    let db = open_with_a_hole(&rig, 70)?;
    rig.disk.set_capacity(Some(rig.disk.used()));
    assert!(write_large_keys(&db, 1000..2000).is_err());
    (0..8).try_for_each(|key| delete(&db, &[key]))?;
    write_large_keys(&db, 0..3)?;
    verify(&db)
}

/// The disk fills for another reason, while the log holds commits that the page file lacks.
#[test]
fn logged_commits_always_have_room_for_their_checkpoint() {
    for_seeds(8, |seed| {
        let (rig, mut filler) = (Rig::default(), Filler::new(seed));
        let db = rig.open()?;
        for round in 0..3 {
            (0..(1 << 20) / filler.key_bytes).try_for_each(|_| filler.write(&db))?;
            if round < 2 {
                db.checkpoint()?;
            }
        }
        let rig = rig.on(rig.disk.after_kill());
        rig.disk.set_capacity(Some(rig.disk.used()));
        let db = rig.open()?;
        db.checkpoint()?;
        filler.check(&db)
    });
}

/// A nearly full XFS refuses to rename a file, which a new segment of the log needs.
#[test]
fn a_commit_goes_on_without_room_to_rename_a_file() -> Result<()> {
    let (rig, mut filler) = (Rig::default(), Filler::new(2));
    let db = rig.open()?;
    filler.write(&db)?;
    let is_first = Arc::new(AtomicBool::new(true));
    let is_awaited = is_first.clone();
    rig.disk.intercept(move |_, step| {
        (step.action == Action::Rename && is_first.swap(false, Relaxed)).then_some(Fault::Full)
    });
    while is_awaited.load(Relaxed) {
        filler.write(&db)?;
    }
    filler.write(&db)?;
    filler.check(&rig.on(rig.disk.after_power_loss(0)).open()?)
}

/// A full XFS has no room even for an empty file, such as the lock of the first rewrite.
#[test]
fn compaction_shrinks_in_place_without_room_for_a_new_file() -> Result<()> {
    let rig = Rig::default();
    let db = rig.open()?;
    write_large_keys(&db, 0..20)?;
    db.checkpoint()?;
    let file_bytes = db.stats()?.page_file_bytes;
    delete(&db, &Vec::from_iter(0..15))?;
    let is_lock = |step: &Step| step.action == Action::Create && step.path.ends_with("upkeep.lock");
    rig.disk
        .intercept(move |_, step| is_lock(step).then_some(Fault::Full));
    db.compact(|_| {})?;
    assert!(db.stats()?.page_file_bytes < file_bytes / 2);
    verify(&db)
}

/// A disk without a free byte, and twelve batches of keys to delete. Each key shares its leaf with
/// keys that stay, so a batch copies leaves worth over half of the reserve.
fn full_of_small_keys() -> Result<(Rig, Db, Vec<Vec<u64>>)> {
    let rig = Rig::default();
    rig.disk.set_capacity(Some(4 << 20));
    let (db, mut filler) = (rig.open()?, Filler::new(0));
    filler.fill(&db);
    // Beginning a transaction refills the reserve, which a test's reader would prevent.
    drop(db.begin()?);
    rig.disk.set_capacity(Some(rig.disk.used()));
    let doomed = Vec::from_iter(filler.counts.into_keys().step_by(4));
    let batches = Vec::from_iter(doomed.chunks(40).take(12).map(<[u64]>::to_vec));
    assert_eq!(batches.len(), 12);
    Ok((rig, db, batches))
}

#[test]
fn deletions_go_on_while_another_program_takes_all_free_room() -> Result<()> {
    let (rig, db, batches) = full_of_small_keys()?;
    let held = rig.disk.used();
    delete(&db, &batches[0])?;
    assert_eq!(rig.disk.used(), held, "the reserve has given room away");
    for keys in &batches[1..] {
        // Beginning a transaction shrinks the page file.
        drop(db.begin()?);
        rig.disk.set_capacity(Some(rig.disk.used()));
        delete(&db, keys)?;
    }
    verify(&db)
}

/// The snapshot stands for any thread that is held up while it reads, as upkeep can be.
#[test]
fn deletions_wait_for_a_passing_reader() -> Result<()> {
    let (_rig, db, batches) = full_of_small_keys()?;
    let snapshot = db.snapshot()?;
    delete(&db, &batches[0])?;
    std::thread::scope(|scope| {
        let deleter = scope.spawn(|| batches[1..].iter().try_for_each(|it| delete(&db, it)));
        std::thread::sleep(Duration::from_millis(700));
        drop(snapshot);
        deleter.join().unwrap()
    })?;
    verify(&db)
}

/// This is how the server deletes for many clients: it waits briefly for each turn, and syncs once.
#[test]
fn hasty_deletions_that_share_a_sync_wait_for_a_passing_reader() -> Result<()> {
    let (_rig, db, batches) = full_of_small_keys()?;
    let (mut snapshot, mut commits) = (Some(db.snapshot()?), Vec::new());
    for keys in batches {
        let mut tx = loop {
            match db.begin_timeout(Duration::from_micros(200)) {
                Err(bitshelf::Error::Busy { .. }) => drop(snapshot.take()),
                tx => break tx?,
            }
        };
        (keys.iter()).try_for_each(|it| tx.delete(it.to_string()).map(drop))?;
        commits.push(tx.submit()?);
    }
    commits.into_iter().try_for_each(|commit| commit.wait())?;
    verify(&db)
}

#[test]
fn a_reader_that_stays_is_waited_for_once() -> Result<()> {
    let (_rig, db, batches) = full_of_small_keys()?;
    let _snapshot = db.snapshot()?;
    delete(&db, &batches[0][..20])?;
    drop(db.begin()?);
    let (start, file_bytes) = (Instant::now(), db.stats()?.page_file_bytes);
    (0..10).try_for_each(|_| db.begin().map(drop))?;
    assert!(start.elapsed() < Duration::from_secs(18));
    assert_eq!(db.stats()?.page_file_bytes, file_bytes, "waiting took room");
    delete(&db, &batches[1][..10])
}

/// Another handle has read nothing yet, so its answers must come from the file.
#[test]
fn no_hole_is_punched_under_a_reader() -> Result<()> {
    let (rig, db, batches) = full_of_small_keys()?;
    let keys = Vec::from_iter(batches[0].iter().map(u64::to_string));
    let counts: Vec<_> = keys
        .iter()
        .map(|key| db.count(key))
        .collect::<Result<_>>()?;
    let reader = rig.open_read_only()?;
    let snapshot = reader.snapshot()?;
    delete(&db, &batches[0])?;
    drop(db.begin()?);
    for (key, count) in keys.iter().zip(counts) {
        assert_eq!(snapshot.count(key)?, count);
    }
    Ok(())
}

#[test]
fn power_may_fail_while_room_is_given_back() -> Result<()> {
    let (rig, db, batches) = full_of_small_keys()?;
    let (held, disks) = (rig.disk.used(), Arc::new(Mutex::new(Vec::new())));
    let kept = disks.clone();
    rig.disk.intercept(move |disk, step| {
        if step.action.changes_disk() && step.number % 3 == 0 {
            kept.lock().push(disk.after_power_loss(step.number));
        }
        None
    });
    batches[..3].iter().try_for_each(|keys| delete(&db, keys))?;
    drop(db.begin()?);
    rig.disk.stop_intercepting();
    assert!(rig.disk.used() < held, "no room has come back");
    let disks = std::mem::take(&mut *disks.lock());
    disks.into_iter().try_for_each(|disk| {
        disk.set_capacity(None);
        verify(&rig.on(disk).open()?)
    })
}

#[test]
#[ignore = "needs BITSHELF_TEST_SMALL_DISK, a directory on an empty file system of 24 MiB"]
fn on_a_real_disk() {
    let disk = std::env::var_os("BITSHELF_TEST_SMALL_DISK").unwrap();
    for_seeds(12, |seed| {
        let dir = tempfile::tempdir_in(&disk).unwrap();
        let options = Options::new()
            .cache_size([512 << 20, 8 << 20, 1 << 20][seed as usize % 3])
            .lock_timeout(Duration::MAX);
        // The file is made first, since a full XFS has no room for a new one.
        let ballast = tempfile::tempfile_in(&dir).unwrap();
        let take_the_rest = || assert!((&ballast).write_all(&vec![1; 25 << 20]).is_err());
        let open = || options.open(dir.path().join("db"));
        fill_delete_and_write_again(seed, 24 << 20, open, take_the_rest)
    });
}
