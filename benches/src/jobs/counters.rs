//! A 6-bit counter for each user, beside Redis's `BITFIELD`.

use anyhow::Result;
use bitshelf::{Db, Field, Overflow};

use super::{check, disk_bytes};
use crate::peers::{Peer, Pipeline, Server, Syncs};
use crate::questions::croaring;
use crate::report::{Report, Row, Unit};
use crate::settings::Settings;
use crate::timing::once;
use crate::workload::{Kind, Workload, key};

/// How many counters are incremented one by one.
const SINGLES: usize = 1_000_000;

pub fn run(settings: &Settings, report: &mut Report) -> Result<()> {
    if !settings.wants("counters", "counters") {
        return Ok(());
    }
    for kind in [Kind::Small, Kind::Sparse, Kind::Dense] {
        measure(settings, &Workload::get(kind, settings)?, report)?;
    }
    Ok(())
}

fn measure(settings: &Settings, workload: &Workload, report: &mut Report) -> Result<()> {
    let (kind, field) = (workload.kind, Field::unsigned(6)?);
    let users = croaring::load(workload, 1)?.first();
    let some = &users[..users.len().min(SINGLES)];
    let directory = settings.scratch()?;
    workload.write(1, directory.path())?;
    let db = Db::open(directory.path())?;

    let (all_at_once, changed) = once(|| {
        Ok(db.transaction(|tx| {
            tx.increment_fields("streak", field, key(0), 1, Overflow::Saturate)
        })?)
    })?;
    check("bitshelf", "counters", changed, users.len() as u64)?;
    let (one_by_one, total) = once(|| {
        db.transaction(|tx| {
            let mut total = 0;
            for user in some {
                let new = tx.increment_field("streak", field, user * 6, 1, Overflow::Saturate)?;
                total += new.unwrap_or(0) as u64;
            }
            Ok(total)
        })
    })?;
    check("bitshelf", "counters", total, 2 * some.len() as u64)?;
    db.delete(key(0))?;
    db.close()?;

    let redis = redis(settings, some)?;
    for (job, cost) in [
        ("counters, by expression", all_at_once / users.len() as f64),
        ("counters, one by one", one_by_one / some.len() as f64),
    ] {
        report.add(Row::new(kind, job, Unit::Rate, cost).beside("Redis", redis))?;
    }
    if kind == Kind::Dense {
        report.add(worst_case_disk(settings, users[users.len() - 1] + 1)?)?;
    }
    Ok(())
}

/// Random values leave nothing to compress.
fn worst_case_disk(settings: &Settings, users: u64) -> Result<Row> {
    let directory = settings.scratch()?;
    let db = Db::open(directory.path())?;
    let mut counters = vec![0; (users * 6 / 8) as usize];
    fastrand::Rng::with_seed(11).fill(&mut counters);
    db.transaction(|tx| tx.write_bytes("streak", 0, &counters))?;
    db.close()?;
    let bytes = disk_bytes(directory.path())?;
    let row = Row::new(Kind::Dense, "counters, disk", Unit::Bytes, bytes);
    Ok(row.beside("limit", 80e6).target("limit", 1.0))
}

/// Unsynced, a thousand increments to a command.
fn redis(settings: &Settings, users: &[u64]) -> Result<Option<f64>> {
    let Some(mut server) = Server::start(settings, Peer::Redis, Syncs::Never)? else {
        return Ok(None);
    };
    let commands = users.chunks(1000).map(|users| {
        let increments = users.iter().map(|user| format!(" INCRBY u6 #{user} 1"));
        format!(
            "BITFIELD streak OVERFLOW SAT{}",
            increments.collect::<String>()
        )
    });
    let pipeline: Pipeline = commands.collect();
    let (seconds, values) = once(|| server.client.run(&pipeline))?;
    check(
        "Redis",
        "counters",
        values.iter().sum::<i64>() as u64,
        users.len() as u64,
    )?;
    Ok(Some(seconds / users.len() as f64))
}
