//! A database on a simulated disk, with a clock that tests set.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bitshelf::{Db, Options, Space, View};
use bitshelf_analytics::jiff::Timestamp;
use bitshelf_analytics::jiff::civil::Date;
use bitshelf_analytics::{
    Error, Import, ImportSummary, Input, Policy, Reports, Result, Setup, Users, track,
};
use bitshelf_wal::sim::SimDisk;
use parking_lot::Mutex;

pub struct Shelf {
    pub db: Db,
    pub disk: SimDisk,
    now: Arc<Mutex<SystemTime>>,
}

pub fn day(text: &str) -> Date {
    text.parse().unwrap()
}

fn instant(text: &str) -> SystemTime {
    text.parse::<Timestamp>().unwrap().try_into().unwrap()
}

/// The ids of some users, sorted.
pub fn ids(view: &View, users: &Users) -> Vec<String> {
    let mut ids = Vec::new();
    let add = |id: &[u8]| {
        ids.push(String::from_utf8(id.to_vec()).unwrap());
        Ok::<_, Error>(())
    };
    users.for_each_id(view, add).unwrap();
    ids.sort();
    ids
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, causes: &[&str]) {
    let message = result.err().expect("it should fail").to_string();
    for cause in causes {
        assert!(message.contains(cause), "{message}");
    }
}

impl Shelf {
    pub fn new() -> Shelf {
        Shelf::on(SimDisk::new(), Options::new())
    }

    pub fn on(disk: SimDisk, options: Options) -> Shelf {
        Shelf::at(disk, options, "/db")
    }

    pub fn at(disk: SimDisk, options: Options, path: &str) -> Shelf {
        let now = Arc::new(Mutex::new(instant("2030-01-01T00:00Z")));
        let clock = Arc::clone(&now);
        let options = options
            .file_system(Arc::new(disk.clone()))
            .background(false);
        let db = options.clock(move || *clock.lock()).open(path).unwrap();
        Shelf { db, disk, now }
    }

    pub fn set_clock(&self, time: &str) {
        *self.now.lock() = instant(time);
    }

    /// Lets the time up to `time` pass, so that it is no jump. The last two days pass in small steps,
    /// which gives the database the time to believe the leap before them.
    pub fn wait_until(&self, time: &str) {
        let (end, step) = (instant(time), Duration::from_secs(600));
        let mut now = (*self.now.lock()).max(end - 300 * step);
        while now < end {
            now = end.min(now + step);
            *self.now.lock() = now;
            self.db.begin().unwrap().commit().unwrap();
        }
    }

    pub fn set_up(&self, setup: Setup) -> Result<()> {
        self.db.transaction(|tx| setup.apply(tx))
    }

    pub fn set_zone(&self, zone: &str) {
        self.set_up(Setup {
            zone: Some(zone.into()),
            ids: None,
        })
        .unwrap();
    }

    pub fn keep(&self, event: &str, policy: Policy) {
        self.db.transaction(|tx| policy.apply(tx, event)).unwrap();
    }

    pub fn try_track(&self, event: &str, user: &str, at: &str) -> Result<bool> {
        self.db
            .transaction(|tx| track(tx, event, user, at.parse()?))
    }

    #[track_caller]
    pub fn track(&self, event: &str, user: &str, at: &str) {
        self.try_track(event, user, at).unwrap();
    }

    pub fn import(&self, import: &Import, log: impl AsRef<[u8]>) -> Result<ImportSummary> {
        import.run(&self.db, [Input::reader("log", log.as_ref())], |_| {})
    }

    pub fn report<T>(&self, report: impl FnOnce(Reports) -> T) -> T {
        report(Reports::new(&self.db.snapshot().unwrap()).unwrap())
    }

    /// Every visible key with its users, as `key=id,id`.
    pub fn contents(&self) -> Vec<String> {
        let view = self.db.snapshot().unwrap();
        let describe = |entry: bitshelf::Result<(bitshelf::Key, bitshelf::KeyInfo)>| {
            let (key, info) = entry.unwrap();
            let id = |offset: bitshelf::Result<u64>| match info.is_mapped() {
                true => String::from_utf8(view.id_of(offset.unwrap()).unwrap().unwrap()).unwrap(),
                false => offset.unwrap().to_string(),
            };
            let mut ids: Vec<String> = view.iter(&key).unwrap().map(id).collect();
            ids.sort();
            format!("{key}={}", ids.join(","))
        };
        view.keys(Space::MAIN, "*").map(describe).collect()
    }

    /// The names of analytics' own keys that match a glob.
    pub fn hidden(&self, glob: &str) -> Vec<bitshelf::Key> {
        let view = self.db.snapshot().unwrap();
        view.keys(Space(128), glob)
            .map(|entry| entry.unwrap().0)
            .collect()
    }
}
