//! The id dictionary on UUIDs, beside a Redis hash, and on integers.

use std::path::Path;

use anyhow::Result;
use bitshelf::{Db, Options};

use super::{check, disk_bytes};
use crate::peers::{Peer, Pipeline, Server, Syncs};
use crate::report::{Report, Row, Unit};
use crate::settings::Settings;
use crate::timing::once;

const BATCH: u64 = 100_000;
const LOOKUP_BATCHES: u64 = 5;

fn uuid(index: u64) -> String {
    let hex = format!("{:032x}", fastrand::Rng::with_seed(index).fork().u128(..));
    [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ]
    .join("-")
}

/// The indexes of the ids to allot, in batches.
fn new_ids(total: u64) -> impl Iterator<Item = Vec<u64>> {
    // A large batch reads the whole index, so a bulk load of more ids uses larger ones.
    let batch = BATCH.max(total / 100);
    let starts = (0..total).step_by(batch as usize);
    starts.map(move |start| (start..total.min(start + batch)).collect())
}

/// The indexes of the ids to look up, in batches.
fn known_ids(total: u64) -> impl Iterator<Item = Vec<u64>> {
    let mut rng = fastrand::Rng::with_seed(9);
    (0..LOOKUP_BATCHES).map(move |_| (0..BATCH).map(|_| rng.u64(..total)).collect())
}

/// The seconds for each id in the first batch, which finds nothing in memory, and in the others.
fn first_and_later(batches: &[f64]) -> [f64; 2] {
    let (first, later) = batches.split_at(1);
    [first, later].map(|it| it.iter().sum::<f64>() / (it.len() as u64 * BATCH) as f64)
}

fn uuids(indexes: &[u64]) -> Vec<String> {
    indexes.iter().copied().map(uuid).collect()
}

struct Costs {
    allot: f64,
    /// The first batch of lookups, and the mean of the others.
    look_up: [f64; 2],
    look_up_one: Option<f64>,
    bytes: f64,
}

pub fn run(settings: &Settings, report: &mut Report) -> Result<()> {
    if settings.wants("dictionary", "integers") {
        let mut numbers = Vec::from_iter(1..=settings.ids);
        integers(settings, "ascending", &numbers, report)?;
        fastrand::Rng::with_seed(1).shuffle(&mut numbers);
        integers(settings, "shuffled", &numbers, report)?;
    }
    if !settings.wants("dictionary", "ids") {
        return Ok(());
    }
    let (ours, theirs) = (shelf(settings)?, redis(settings)?);
    let name = format!("{} M UUIDs", settings.ids as f64 / 1e6);
    let row = |job, unit, cost: fn(&Costs) -> f64| {
        Row::new(&name, job, unit, cost(&ours)).beside("Redis", theirs.as_ref().map(cost))
    };
    report.add(row("allot", Unit::Rate, |it| it.allot).target("Redis", 5.0))?;
    report.add(row("look up at first", Unit::Rate, |it| it.look_up[0]))?;
    report.add(row("look up later", Unit::Rate, |it| it.look_up[1]))?;
    if let Some(one) = ours.look_up_one {
        report.add(Row::new(
            &name,
            "look up one, under 8 MiB",
            Unit::Seconds,
            one,
        ))?;
    }
    report.add(
        row("disk after upkeep, beside memory", Unit::Bytes, |it| {
            it.bytes
        })
        .target("Redis", 3.0),
    )
}

/// The disk is as closing leaves it, with no upkeep.
fn integers(settings: &Settings, order: &str, numbers: &[u64], report: &mut Report) -> Result<()> {
    let directory = settings.scratch()?;
    let db = Db::open(directory.path())?;
    let (seconds, ()) = once(|| {
        for batch in numbers.chunks(BATCH as usize) {
            db.transaction(|tx| tx.allot_numbers(batch))?;
        }
        Ok(db.close()?)
    })?;
    let name = format!("{} M {order} integers", numbers.len() as f64 / 1e6);
    report.add(Row::new(
        &name,
        "allot",
        Unit::Rate,
        seconds / numbers.len() as f64,
    ))?;
    report.add(Row::new(
        &name,
        "disk",
        Unit::Bytes,
        disk_bytes(directory.path())?,
    ))?;
    let one = look_up_singly(directory.path(), numbers.len() as u64, |at| {
        numbers[at as usize].to_string()
    })?;
    report.add(Row::new(
        &name,
        "look up one, under 8 MiB",
        Unit::Seconds,
        one,
    ))
}

/// The seconds for one lookup when the index is far larger than the cache.
fn look_up_singly(directory: &Path, total: u64, id_at: impl Fn(u64) -> String) -> Result<f64> {
    const LOOKUPS: u32 = 2000;
    let view = Options::new()
        .cache_size(8 << 20)
        .open(directory)?
        .snapshot()?;
    let (mut rng, mut seconds) = (fastrand::Rng::with_seed(2), 0.0);
    for _ in 0..LOOKUPS {
        let offset = rng.u64(..total);
        let id = id_at(offset);
        let (own, found) = once(|| Ok(view.offset_of(id)?))?;
        check("bitshelf", "look up one", found.unwrap_or(u64::MAX), offset)?;
        seconds += own / f64::from(LOOKUPS);
    }
    Ok(seconds)
}

/// Durable batches under the default budget. The time to allot includes closing.
fn shelf(settings: &Settings) -> Result<Costs> {
    let directory = settings.scratch()?;
    let db = Db::open(directory.path())?;
    let mut allot = 0.0;
    for indexes in new_ids(settings.ids) {
        let ids = uuids(&indexes);
        allot += once(|| Ok(db.transaction(|tx| tx.allot(&ids))?))?.0;
    }
    allot += once(|| Ok(db.close()?))?.0;

    let db = Db::open(directory.path())?;
    let view = db.snapshot()?;
    check("bitshelf", "allot", view.id_count()?, settings.ids)?;
    let mut look_up = Vec::new();
    for indexes in known_ids(settings.ids) {
        let ids = uuids(&indexes);
        let (seconds, offsets) = once(|| Ok(view.offsets_of(&ids)?))?;
        look_up.push(seconds);
        let names = view.ids_of(&offsets.into_iter().flatten().collect::<Vec<_>>())?;
        let same = names
            .iter()
            .flatten()
            .zip(&ids)
            .filter(|(a, b)| *a == b.as_bytes());
        check("bitshelf", "look up", same.count() as u64, BATCH)?;
    }
    drop(view);
    // What the background does a few seconds after the last write.
    db.maintain(std::time::Duration::MAX)?;
    db.close()?;
    Ok(Costs {
        allot: allot / settings.ids as f64,
        look_up: first_and_later(&look_up),
        look_up_one: Some(look_up_singly(directory.path(), settings.ids, uuid)?),
        bytes: disk_bytes(directory.path())?,
    })
}

/// Pipelined and unsynced, and only from id to offset; bitshelf also maps offsets back.
fn redis(settings: &Settings) -> Result<Option<Costs>> {
    let Some(mut server) = Server::start(settings, Peer::Redis, Syncs::Never)? else {
        return Ok(None);
    };
    let client = &mut server.client;
    let mut allot = 0.0;
    for indexes in new_ids(settings.ids) {
        let commands = indexes
            .iter()
            .map(|&it| format!("HSETNX ids {} {it}", uuid(it)));
        let pipeline = commands.collect();
        allot += once(|| client.run(&pipeline))?.0;
    }
    check("Redis", "allot", client.call("HLEN ids")?, settings.ids)?;
    let mut look_up = Vec::new();
    for indexes in known_ids(settings.ids) {
        let commands = indexes
            .chunks(1000)
            .map(|it| format!("HMGET ids {}", uuids(it).join(" ")));
        let pipeline: Pipeline = commands.collect();
        let (seconds, lengths) = once(|| client.run(&pipeline))?;
        look_up.push(seconds);
        let found = lengths.iter().filter(|&&length| length > 0).count();
        check("Redis", "look up", found as u64, BATCH)?;
    }
    Ok(Some(Costs {
        allot: allot / settings.ids as f64,
        look_up: first_and_later(&look_up),
        look_up_one: None,
        bytes: client.info("used_memory")?.parse()?,
    }))
}
