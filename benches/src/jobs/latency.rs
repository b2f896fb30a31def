//! The 99th percentile of a get and of a durable set, while the database is busy and while idle.

use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::Result;
use bitshelf::{Db, Expr};

use crate::report::{Report, Row, Unit};
use crate::settings::Settings;
use crate::timing::{once, quantile};
use crate::workload::{DAYS, Kind, USERS, Workload, key, keys};

/// Without a pause, the many calls made between two stalls would hide the stalls.
const PAUSE: Duration = Duration::from_micros(100);
const LEAST_SAMPLES: usize = 2000;

pub fn run(settings: &Settings, report: &mut Report) -> Result<()> {
    if !settings.wants("resources", "latency") {
        return Ok(());
    }
    let directory = settings.scratch()?;
    Workload::get(Kind::Dense, settings)?.write(DAYS, directory.path())?;
    let db = Db::open(directory.path())?;
    let days: Vec<Expr> = keys(DAYS).into_iter().map(Expr::key).collect();
    let query = || Ok(db.snapshot()?.pairwise(&days).map(drop)?);
    query()?;
    let dirty_every_page = || {
        // New offsets each time: writes that change nothing leave a checkpoint nothing to do.
        let offsets: Vec<_> = (0..10_000).map(|_| fastrand::u64(..USERS)).collect();
        db.transaction(|tx| {
            (1..8).try_for_each(|day| Ok(tx.set_many(key(day), &offsets).map(drop)?))
        })
    };
    let nothing = || Ok(());
    let rest = || {
        sleep(Duration::from_millis(100));
        Ok(())
    };
    let idle = percentiles(&db, nothing, rest)?;
    for (work, busy) in [
        ("query", percentiles(&db, nothing, query)?),
        (
            "checkpoint",
            percentiles(&db, dirty_every_page, || Ok(db.checkpoint()?))?,
        ),
        (
            "compaction",
            percentiles(&db, nothing, || Ok(db.compact(|_| {}).map(drop)?))?,
        ),
    ] {
        for (call, (busy, idle)) in ["get", "set"].iter().zip(busy.into_iter().zip(idle)) {
            let row = Row::new(
                Kind::Dense,
                format!("p99 {call} during a {work}"),
                Unit::Seconds,
                busy,
            );
            report.add(row.beside("idle", idle).target("idle", 1.0 / 3.0))?;
        }
    }
    Ok(db.close()?)
}

/// Samples gets and sets while `work` runs on another thread, again and again if it is short.
fn percentiles(
    db: &Db,
    prepare: impl Fn() -> Result<()>,
    work: impl Fn() -> Result<()> + Sync,
) -> Result<[f64; 2]> {
    let day = &keys(1)[0];
    let (mut gets, mut sets) = (Vec::new(), Vec::new());
    while gets.len() < LEAST_SAMPLES {
        prepare()?;
        thread::scope(|scope| {
            let worker = scope.spawn(&work);
            loop {
                // A set that changed nothing would need no sync, so offsets must not repeat.
                let offset = fastrand::u64(..USERS);
                gets.push(once(|| Ok(db.get(day, offset)?))?.0);
                sets.push(once(|| Ok(db.set("live", offset)?))?.0);
                sleep(PAUSE);
                if worker.is_finished() {
                    return worker.join().expect("the work panicked");
                }
            }
        })?;
    }
    Ok([gets, sets].map(|samples| quantile(samples, 0.99)))
}
