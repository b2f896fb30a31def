//! A year of daily keys that expire after 30 days, on real files, with readers at work and nothing
//! but the background thread to tidy up.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use bitshelf::{Db, Expr, Options, Result, Space};
use parking_lot::Mutex;

use crate::support::{Clock, verify};

const DAY: u64 = 24 * 60 * 60;
const USERS: u64 = 8_000_000;
/// The background paces itself by real time, so a day cannot pass at once.
const DAY_TAKES: Duration = Duration::from_millis(120);
const MIB: f64 = (1 << 20) as f64;

#[test]
#[ignore = "takes a minute, and prints its figures"]
fn a_year_of_daily_keys() -> Result<()> {
    let (dir, clock, done) = (
        tempfile::tempdir().unwrap(),
        Clock::default(),
        AtomicBool::new(false),
    );
    let time = clock.clone();
    let options = Options::new()
        .cache_size(16 << 20)
        .clock(move || time.now());
    let db = options.open(&dir)?;
    let query_times = Mutex::new(Vec::new());
    let read = |db: Db| {
        while !done.load(Relaxed) {
            let start = Instant::now();
            let view = db.snapshot().unwrap();
            assert!(view.count(Expr::glob("day:*")).unwrap() <= USERS);
            assert!(view.keys(Space::MAIN, "day:*").count() <= 30);
            query_times.lock().push(start.elapsed());
            drop(view);
            thread::sleep(DAY_TAKES / 2);
        }
    };
    let months = thread::scope(|scope| {
        let follower = options.clone().read_only(true).open(&dir)?;
        scope.spawn(|| read(db.clone()));
        scope.spawn(|| read(follower));
        println!("month  most memory  most disk  set p50, p99  30-day union p50, p99");
        let months = (0..12).map(|month| {
            let (mut set_times, mut memory, mut disk) = (Vec::new(), 0.0, 0.0);
            for day in month * 30..(month + 1) * 30 {
                let start = Instant::now();
                record_day(&db, day, &mut set_times)?;
                (memory, disk) = (resident_mib().max(memory), disk_mib(dir.path()).max(disk));
                thread::sleep(DAY_TAKES.saturating_sub(start.elapsed()));
                clock.advance(DAY);
            }
            let [sets, queries] =
                [set_times, std::mem::take(&mut query_times.lock())].map(percentiles);
            println!(
                "{:5}  {memory:7.0} MiB  {disk:5.0} MiB  {sets:.2?}  {queries:.1?}",
                month + 1
            );
            Ok([memory, disk])
        });
        let months: Result<Vec<_>> = months.collect();
        done.store(true, Relaxed);
        months
    })?;
    for figure in 0..2 {
        let most =
            |months: &[[f64; 2]]| months.iter().map(|month| month[figure]).fold(0.0, f64::max);
        assert!(
            most(&months[8..]) <= 1.25 * most(&months[1..5]),
            "{months:?}"
        );
    }
    verify(&db)
}

/// A quarter of the users, in bulk, and then some one by one.
fn record_day(db: &Db, day: u64, set_times: &mut Vec<Duration>) -> Result<()> {
    let key = format!("day:{day:03}");
    let words: Vec<_> = (0..USERS / 64)
        .map(|_| fastrand::u64(..) & fastrand::u64(..))
        .collect();
    db.transaction(|tx| {
        tx.set_words(&key, 0, &words)?;
        tx.expire_at(&key, Some(tx.now() + Duration::from_secs(30 * DAY)))
    })?;
    for _ in 0..50 {
        let start = Instant::now();
        db.set(&key, fastrand::u64(..USERS))?;
        set_times.push(start.elapsed());
    }
    Ok(())
}

fn percentiles(mut times: Vec<Duration>) -> [Duration; 2] {
    times.sort();
    [50, 99].map(|percent| times[times.len() * percent / 100])
}

/// 0 where the system does not say.
fn resident_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.lines().find_map(|line| {
        line.strip_prefix("VmRSS:")?
            .trim_end_matches("kB")
            .trim()
            .parse()
            .ok()
    });
    kib.unwrap_or(0.0) / 1024.0
}

fn disk_mib(dir: &Path) -> f64 {
    let files = std::fs::read_dir(dir)
        .unwrap()
        .filter_map(|entry| entry.ok()?.metadata().ok());
    #[cfg(unix)]
    let sizes = files.map(|file| std::os::unix::fs::MetadataExt::blocks(&file) * 512);
    #[cfg(not(unix))]
    let sizes = files.map(|file| file.len());
    sizes.sum::<u64>() as f64 / MIB
}
