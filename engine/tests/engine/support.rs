//! Seeds, a clock that tests move, and a database on a simulated disk.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use bitshelf::testing::SimDisk;
use bitshelf::{Access, Db, Durability, Options, Result};
use fastrand::Rng;
use parking_lot::Mutex;

/// Where the database is on a simulated disk. Its parent has to be created too.
pub const PATH: &str = "/data/db";

fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(
        value
            .parse()
            .unwrap_or_else(|_| panic!("{name} must be a number")),
    )
}

pub fn only_seed() -> Option<u64> {
    setting("BITSHELF_TEST_SEED")
}

/// How many times the usual number of seeds to run.
pub fn effort() -> u64 {
    setting("BITSHELF_TEST_EFFORT").unwrap_or(1)
}

/// Runs `test` on `count` seeds, and names the one that fails.
pub fn for_seeds(count: u64, mut test: impl FnMut(u64) -> Result<()>) {
    for seed in only_seed().map_or(0..count * effort(), |seed| seed..seed + 1) {
        // The engine draws a database's id and its hash seed from here.
        fastrand::seed(seed);
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| test(seed).unwrap())) {
            eprintln!("replay with BITSHELF_TEST_SEED={seed}");
            resume_unwind(panic);
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Clock(Arc<AtomicU64>);

impl Clock {
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
            + Duration::from_secs(self.0.load(Ordering::SeqCst).wrapping_add(1_700_000_000))
    }

    pub fn advance(&self, seconds: u64) {
        self.0.fetch_add(seconds, Ordering::SeqCst);
    }

    pub fn put_back(&self, seconds: u64) {
        self.0.fetch_sub(seconds, Ordering::SeqCst);
    }

    /// A clock that starts at this one's time and goes its own way.
    pub fn detached(&self) -> Self {
        Self(Arc::new(self.0.load(Ordering::SeqCst).into()))
    }
}

/// Everything around a database. Background work is stepped by hand, so a seed replays a run.
#[derive(Clone, Debug)]
pub struct Rig {
    pub disk: SimDisk,
    pub clock: Clock,
    pub path: &'static str,
    pub cache_size: u64,
    pub durability: Durability,
    pub threads: usize,
}

impl Default for Rig {
    fn default() -> Self {
        Self {
            disk: SimDisk::new(),
            clock: Clock::default(),
            path: PATH,
            cache_size: 64 << 20,
            durability: Durability::PowerLoss,
            threads: 1,
        }
    }
}

impl Rig {
    pub fn options(&self) -> Options {
        let clock = self.clock.clone();
        Options::new()
            .file_system(Arc::new(self.disk.clone()))
            .clock(move || clock.now())
            .background(false)
            .cold_after(Duration::from_secs(5))
            .cache_size(self.cache_size)
            .durability(self.durability)
            .threads(self.threads)
    }

    pub fn open(&self) -> Result<Db> {
        self.options().open(self.path)
    }

    pub fn open_read_only(&self) -> Result<Db> {
        self.options().read_only(true).open(self.path)
    }

    /// The contents of the database's files, by name.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let dir = self.disk.dir(self.path);
        let read = |name: String| {
            let file = dir.open(&name, Access::Read).unwrap();
            let mut bytes = vec![0; file.size().unwrap() as usize];
            file.read_at(0, &mut bytes).unwrap();
            (name, bytes)
        };
        dir.list().into_iter().flatten().map(read).collect()
    }

    /// The name of the database's page file.
    pub fn page_file(&self) -> String {
        let names = self.disk.dir(self.path).list().unwrap().into_iter();
        let number = |name: &String| name.split('.').nth(1).and_then(|it| it.parse::<u64>().ok());
        names
            .filter(|name| name.ends_with(".redb"))
            .max_by_key(number)
            .unwrap()
    }

    /// Replaces one of the database's files, or with `None` removes it.
    pub fn put_file(&self, name: &str, bytes: Option<&[u8]>) {
        let dir = self.disk.dir(self.path);
        match bytes {
            Some(bytes) => dir.open_empty(name).unwrap().write_at(0, bytes).unwrap(),
            None => dir.remove(name).unwrap(),
        }
    }

    /// Runs `commit` and perhaps some upkeep, and returns databases as recovered from the power losses
    /// that could have struck meanwhile. With `crashes`, one in twelve writes to the disk has one.
    pub fn commit_amid_power_losses(
        &self,
        db: &Db,
        (mut rng, crashes): (Rng, bool),
        commit: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<Db>> {
        let (upkeep, remains) = (rng.u8(..8), Arc::new(Mutex::new(Vec::new())));
        let (kept, rng) = (remains.clone(), Mutex::new(rng));
        self.disk.intercept(move |disk, step| {
            let mut rng = rng.lock();
            if crashes && step.action.changes_disk() && rng.u8(..12) == 0 {
                kept.lock().push(disk.after_power_loss(rng.u64(..)));
            }
            None
        });
        commit()?;
        match upkeep {
            0 | 1 => db.checkpoint()?,
            2 => db.maintain(Duration::MAX)?,
            3 => db.compact(|_| {})?,
            _ => {}
        }
        self.disk.stop_intercepting();
        let disks = std::mem::take(&mut *remains.lock());
        let recover = |disk| self.on(disk).open().and_then(|db| verify(&db).map(|()| db));
        disks.into_iter().map(recover).collect()
    }

    /// The same settings and time, on another disk.
    pub fn on(&self, disk: SimDisk) -> Self {
        Self {
            disk,
            clock: self.clock.detached(),
            ..self.clone()
        }
    }
}

/// Fails with the first problem that the integrity check finds.
pub fn verify(db: &Db) -> Result<()> {
    match db.verify()?.problems.into_iter().next() {
        Some(problem) => Err(problem),
        None => Ok(()),
    }
}

/// Waits for something that a background thread or another process is to do.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "{what} has not happened"
        );
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Runs `test` in a process of its own, since it changes something that all threads share.
pub fn alone(name: &str, test: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    const VARIABLE: &str = "BITSHELF_TEST_ALONE";
    if let Some(dir) = std::env::var_os(VARIABLE) {
        return test(dir.as_ref());
    }
    let dir = tempfile::tempdir().unwrap();
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command
        .args(["--exact", name])
        .env(VARIABLE, dir.path())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && text.contains("1 passed"),
        "{text}"
    );
    Ok(())
}
