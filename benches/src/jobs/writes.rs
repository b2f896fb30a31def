//! The `writes` group: random bits among 100 million, into a new key.

use std::fs::File;
use std::io::{Seek, Write};
use std::thread;

use anyhow::Result;
use bitshelf::{Db, Key, Options};
use croaring::Bitmap;

use super::check;
use crate::peers::{Peer, Pipeline, Server, Syncs};
use crate::report::{Report, Row, Unit};
use crate::settings::Settings;
use crate::timing::once;
use crate::workload::USERS;

pub const BATCH: usize = 100_000;
const BATCHES: usize = 50;
const SINGLES: usize = 4000;

pub fn random_offsets(count: usize) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(3);
    (0..count).map(|_| rng.u64(..USERS)).collect()
}

pub fn distinct(offsets: &[u64]) -> u64 {
    let mut sorted = offsets.to_vec();
    sorted.sort_unstable();
    sorted.dedup();
    sorted.len() as u64
}

pub fn run(settings: &Settings, report: &mut Report) -> Result<()> {
    let wants = |job| settings.wants("writes", job);
    let row = |job, cost| Row::new("random", job, Unit::Rate, cost);
    if wants("batches") {
        let offsets = random_offsets(BATCHES * BATCH);
        let write = |db: &Db, key: &Key| {
            let mut batches = offsets.chunks(BATCH);
            batches.try_for_each(|batch| Ok(db.set_many(key, batch).map(drop)?))
        };
        let alone = shelf(settings, Options::new().threads(1), &offsets, write)?;
        // The slower the peer, the fewer batches it is given.
        let server =
            |peer, syncs, batches| pipelined(settings, peer, syncs, &offsets[..batches * BATCH]);
        report.add(
            row("batches", shelf(settings, Options::new(), &offsets, write)?)
                .one_thread(alone)
                .beside(
                    "CRoaring",
                    croaring(settings, &offsets, |set, batch| set.add_many(batch))?,
                )
                .beside(
                    "CRoaring sorting first",
                    croaring(settings, &offsets, sort_and_merge)?,
                )
                .beside("Redis", server(Peer::Redis, Syncs::Never, 20)?)
                .beside("Redis synced", server(Peer::Redis, Syncs::EachWrite, 5)?)
                .beside("Kvrocks", server(Peer::Kvrocks, Syncs::Never, 1)?)
                .target("CRoaring", 2.0)
                .target("Redis", 10.0),
        )?;
    }
    if wants("batches-snapshot") {
        let offsets = random_offsets(BATCHES * BATCH);
        let cost = shelf(settings, Options::new(), &offsets, |db, key| {
            db.set_many(key, &offsets[..BATCH])?;
            let old = db.snapshot()?;
            let before = old.count(key)?;
            for batch in offsets.chunks(BATCH).skip(1) {
                db.set_many(key, batch)?;
            }
            check(
                "the old snapshot",
                "batches-snapshot",
                old.count(key)?,
                before,
            )
        })?;
        report.add(row("batches-snapshot", cost))?;
    }
    if wants("unsorted") {
        let offsets = random_offsets(10 * BATCH);
        let cost = shelf(settings, Options::new(), &offsets, |db, key| {
            db.transaction(|tx| {
                offsets
                    .iter()
                    .try_for_each(|&it| Ok(tx.set(key, it).map(drop)?))
            })
        })?;
        let one_by_one =
            |set: &mut Bitmap, batch: &mut [u32]| batch.iter().for_each(|&it| set.add(it));
        report.add(
            row("unsorted", cost).beside("CRoaring", croaring(settings, &offsets, one_by_one)?),
        )?;
    }
    for (job, writers) in [("single", 1), ("single-16", 16)] {
        if wants(job) {
            let offsets = random_offsets(SINGLES * writers.min(8));
            let cost = shelf(settings, Options::new(), &offsets, |db, key| {
                let set = |offset| Ok(db.set(key, offset).map(drop)?);
                in_parallel(&offsets, vec![set; writers])
            })?;
            let row = row(job, cost)
                .beside(
                    "bare sync",
                    (writers == 1).then(|| bare_sync(settings)).transpose()?,
                )
                .beside(
                    "Redis synced",
                    singly(settings, Peer::Redis, writers, &offsets)?,
                )
                .beside(
                    "Kvrocks synced",
                    singly(settings, Peer::Kvrocks, writers, &offsets)?,
                );
            report.add(match writers {
                1 => row.target("bare sync", 0.85),
                _ => row.target("Redis synced", 2.0),
            })?;
        }
    }
    Ok(())
}

/// Seconds for each offset that `write` sets in a new database.
fn shelf(
    settings: &Settings,
    options: Options,
    offsets: &[u64],
    write: impl Fn(&Db, &Key) -> Result<()>,
) -> Result<f64> {
    let directory = settings.scratch()?;
    let (db, key) = (options.open(directory.path())?, Key::new("bits"));
    let (seconds, ()) = once(|| write(&db, &key))?;
    check("bitshelf", "writes", db.count(&key)?, distinct(offsets))?;
    db.close()?;
    Ok(seconds / offsets.len() as f64)
}

fn croaring(
    settings: &Settings,
    offsets: &[u64],
    add: fn(&mut Bitmap, &mut [u32]),
) -> Result<Option<f64>> {
    if !settings.compares_with(Peer::Croaring) {
        return Ok(None);
    }
    let mut narrow: Vec<u32> = offsets.iter().map(|&offset| offset as u32).collect();
    let mut set = Bitmap::new();
    let (seconds, ()) = once(|| {
        narrow
            .chunks_mut(BATCH)
            .for_each(|batch| add(&mut set, batch));
        Ok(())
    })?;
    check("CRoaring", "writes", set.cardinality(), distinct(offsets))?;
    Ok(Some(seconds / offsets.len() as f64))
}

fn sort_and_merge(set: &mut Bitmap, batch: &mut [u32]) {
    batch.sort_unstable();
    set.or_inplace(&Bitmap::of(batch));
}

fn set_bit(offset: u64) -> String {
    format!("SETBIT bits {offset} 1")
}

fn time_server(
    server: Option<Server>,
    offsets: &[u64],
    write: impl FnOnce(&mut Server) -> Result<f64>,
) -> Result<Option<f64>> {
    let Some(mut server) = server else {
        return Ok(None);
    };
    let seconds = write(&mut server)?;
    let count = server.client.call("BITCOUNT bits")?;
    check(server.peer.name(), "writes", count, distinct(offsets))?;
    Ok(Some(seconds / offsets.len() as f64))
}

fn pipelined(
    settings: &Settings,
    peer: Peer,
    syncs: Syncs,
    offsets: &[u64],
) -> Result<Option<f64>> {
    time_server(Server::start(settings, peer, syncs)?, offsets, |server| {
        let encode = |batch: &[u64]| batch.iter().copied().map(set_bit).collect();
        let batches: Vec<Pipeline> = offsets.chunks(BATCH).map(encode).collect();
        Ok(once(|| {
            batches
                .iter()
                .try_for_each(|it| server.client.run(it).map(drop))
        })?
        .0)
    })
}

fn singly(settings: &Settings, peer: Peer, writers: usize, offsets: &[u64]) -> Result<Option<f64>> {
    let offsets = &offsets[..if peer == Peer::Kvrocks {
        SINGLES
    } else {
        offsets.len()
    }];
    time_server(
        Server::start(settings, peer, Syncs::EachWrite)?,
        offsets,
        |server| {
            let mut sets = Vec::new();
            for _ in 0..writers {
                let mut client = server.connect()?;
                sets.push(move |offset| client.call(&set_bit(offset)).map(drop));
            }
            Ok(once(|| in_parallel(offsets, sets))?.0)
        },
    )
}

/// Shares the offsets among the writers, each on its own thread.
fn in_parallel(offsets: &[u64], writers: Vec<impl FnMut(u64) -> Result<()> + Send>) -> Result<()> {
    thread::scope(|scope| {
        let shares = offsets.chunks(offsets.len().div_ceil(writers.len()));
        let threads: Vec<_> = (shares.zip(writers))
            .map(|(share, set)| scope.spawn(|| share.iter().copied().try_for_each(set)))
            .collect();
        threads
            .into_iter()
            .try_for_each(|it| it.join().expect("a writer panicked"))
    })
}

/// The least that a durable write costs: a few bytes into a zero-filled file, then a data sync.
fn bare_sync(settings: &Settings) -> Result<f64> {
    const RECORD: [u8; 64] = [1; 64];
    let directory = settings.scratch()?;
    let mut file = File::create(directory.path().join("log"))?;
    // Page by page: after one big write, the kernel may write back far more than was changed.
    for _ in 0..(SINGLES * RECORD.len()).div_ceil(4096) {
        file.write_all(&[0; 4096])?;
    }
    file.sync_all()?;
    file.rewind()?;
    let (seconds, ()) = once(|| {
        for _ in 0..SINGLES {
            file.write_all(&RECORD)?;
            file.sync_data()?;
        }
        Ok(())
    })?;
    Ok(seconds / SINGLES as f64)
}
