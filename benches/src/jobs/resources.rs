//! Disk, the time to open, and queries on data that is not in the cache.

use std::path::Path;

use anyhow::{Context, Result};
use bitshelf::{Db, Options};

use super::child::{self, UNSAVED_BITS, UNSAVED_KEY};
use super::writes::{distinct, random_offsets};
use super::{MIB, check, disk_bytes};
use crate::peers::{Peer, Server, Syncs};
use crate::questions::{Arguments, Question, croaring, redis, shelf};
use crate::report::{Report, Row, Unit};
use crate::settings::Settings;
use crate::timing::{median, once, quantile};
use crate::workload::{DAYS, Kind, Workload, key};

pub fn run(settings: &Settings, report: &mut Report) -> Result<()> {
    let wants = |job| settings.wants("resources", job);
    if wants("disk") {
        for kind in settings.workloads() {
            disk(settings, kind, report)?;
        }
    }
    if !["open", "cold", "ten-times"].into_iter().any(wants) {
        return Ok(());
    }
    let workload = Workload::get(Kind::Dense, settings)?;
    let with = Arguments::new(&workload, &croaring::load(&workload, 1)?.first());
    let directory = settings.scratch()?;
    workload.write(DAYS, directory.path())?;
    if wants("cold") {
        cold(directory.path(), &with, report)?;
    }
    if wants("ten-times") {
        ten_times(settings, directory.path(), &with, report)?;
    }
    if wants("open") {
        open(settings, directory.path(), &with, report)?;
    }
    Ok(())
}

fn disk(settings: &Settings, kind: Kind, report: &mut Report) -> Result<()> {
    const PORTABLE: &str = "portable Roaring";
    let workload = Workload::get(kind, settings)?;
    let directory = settings.scratch()?;
    let bits = workload.write(usize::MAX, directory.path())?;
    let recent = disk_bytes(directory.path())?;
    let db = Db::open(directory.path())?;
    db.compact(|_| {})?;
    db.close()?;
    let compacted = disk_bytes(directory.path())?;
    let portable: usize = workload.sets.iter().map(Vec::len).sum();
    for (job, bytes, most) in [("disk", recent, 1.15), ("disk, compacted", compacted, 0.8)] {
        let row = Row::new(kind, job, Unit::Bytes, bytes).beside(PORTABLE, portable as f64);
        report.add(match kind {
            Kind::Dense | Kind::Sparse => row.target(PORTABLE, 1.0 / most),
            Kind::Wide => row
                .beside("8 B an id", 8.0 * bits as f64)
                .target("8 B an id", 1.0),
            _ => row,
        })?;
    }
    Ok(())
}

/// The answer that CRoaring gives to a question on the first week.
fn expected(question: Question, with: &Arguments) -> Result<u64> {
    let sets = croaring::load(with.workload, 7)?;
    sets.prepare(question, with)
        .context("CRoaring has no such call")?()
}

/// The first query after opening. The operating system still has the file in memory.
fn cold(directory: &Path, with: &Arguments, report: &mut Report) -> Result<()> {
    let question = Question::Union(7);
    let (right, mut samples) = (expected(question, with)?, Vec::new());
    for _ in 0..5 {
        let db = Db::open(directory)?;
        let (seconds, answer) = once(shelf::prepare(&db, question, with)?)?;
        check("bitshelf", "cold", answer, right)?;
        samples.push(seconds);
        db.close()?;
    }
    let (theirs, _) = once(|| expected(question, with))?;
    let row = Row::new(
        Kind::Dense,
        "cold union-7",
        Unit::Seconds,
        quantile(samples, 0.5),
    );
    report.add(row.beside("CRoaring deserialising first", theirs))
}

/// A week's queries, with a cache that holds a tenth of the week.
fn ten_times(
    settings: &Settings,
    directory: &Path,
    with: &Arguments,
    report: &mut Report,
) -> Result<()> {
    let week: usize = with.workload.sets[..7].iter().map(Vec::len).sum();
    let mebibytes = week as u64 / 10 / MIB;
    let db = Options::new().cache_size(mebibytes * MIB).open(directory)?;
    let mut kvrocks = Server::with_cache(settings, Peer::Kvrocks, Syncs::Never, mebibytes)?;
    for (job, question) in [
        ("union-7", Question::Union(7)),
        ("intersection-7", Question::Intersection),
    ] {
        let ours = median(settings.patience(), shelf::prepare(&db, question, with)?)?;
        check("bitshelf", job, ours.answer, expected(question, with)?)?;
        let mut row = Row::new(
            Kind::Dense,
            format!("{job}, ten times the cache"),
            Unit::Seconds,
            ours.seconds,
        );
        if let Some(server) = &mut kvrocks
            && let Some(call) = redis::prepare(server, question, with)?
        {
            let theirs = median(settings.patience(), call)?;
            check("Kvrocks", job, theirs.answer, ours.answer)?;
            row = row.beside("Kvrocks", theirs.seconds);
        }
        report.add(row.target("Kvrocks", 5.0))?;
    }
    Ok(db.close()?)
}

/// From nothing to the first count: after a clean close, and after a writer was killed.
fn open(
    settings: &Settings,
    directory: &Path,
    with: &Arguments,
    report: &mut Report,
) -> Result<()> {
    let right = expected(Question::Count, with)?;
    let first_answer = |directory: &Path| {
        let (seconds, (db, count)) = once(|| {
            let db = Db::open(directory)?;
            let count = db.count(key(0))?;
            Ok((db, count))
        })?;
        check("bitshelf", "open", count, right)?;
        anyhow::Ok((seconds, db))
    };
    let clean = |directory: &Path| {
        let samples = (0..5).map(|_| {
            first_answer(directory).and_then(|(seconds, db)| Ok(db.close().map(|()| seconds)?))
        });
        anyhow::Ok(quantile(samples.collect::<Result<_>>()?, 0.5))
    };
    let one_day = settings.scratch()?;
    with.workload.write(1, one_day.path())?;
    let row = Row::new(Kind::Dense, "open", Unit::Seconds, clean(directory)?);
    report.add(row.beside("a database of one day", clean(one_day.path())?))?;

    child::line_from("victim", directory, &[])?;
    let (seconds, db) = first_answer(directory)?;
    let unsaved = distinct(&random_offsets(UNSAVED_BITS));
    check(
        "bitshelf",
        "open after a kill",
        db.count(UNSAVED_KEY)?,
        unsaved,
    )?;
    db.close()?;
    let mut row = Row::new(Kind::Dense, "open after a kill", Unit::Seconds, seconds);
    // Redis's best case: an uncompressed snapshot, with no log to replay after it.
    if let Some(mut server) = Server::start(settings, Peer::Redis, Syncs::Never)? {
        server.load(with.workload, DAYS)?;
        server.client.call("SAVE")?;
        server.kill();
        let (seconds, count) = once(|| {
            server.restart()?;
            server.client.call(&format!("BITCOUNT {}", key(0)))
        })?;
        check("Redis", "open after a kill", count, right)?;
        row = row.beside("Redis", seconds);
    }
    report.add(row.target("Redis", 10.0))
}
