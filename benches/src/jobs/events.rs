//! The `events` group: live tracking beside SQLite, joining ids, and what a daily import writes.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use bitshelf::Db;
use bitshelf_analytics::jiff::civil::date;
use bitshelf_analytics::jiff::{Timestamp, ToSpan};
use bitshelf_analytics::{Decimal, Import, Input, Measure, Reports, Tracker, User, alias};
use rusqlite::Connection;

use super::{check, disk_bytes};
use crate::report::{Report, Row, Unit};
use crate::settings::Settings;
use crate::timing::once;

const EVENTS: [&str; 3] = ["login", "view", "buy"];
/// Events that are tracked before the timing starts, so that most users are known.
const WARM_EVENTS: usize = 1_000_000;
const TRACKED_USERS: u64 = 1_000_000;
const IMPORTED_USERS: u64 = 4_000_000;
const ROWS_PER_DAY: usize = 100_000;

pub fn run(settings: &Settings, report: &mut Report) -> Result<()> {
    if settings.wants("events", "track") {
        for (batch, events, target) in [(10_000, 1_000_000, 5.0), (100, 200_000, 4.0)] {
            report.add(track(settings, batch, events)?.target("SQLite", target))?;
        }
        report.add(track_rows(settings)?.target("SQLite", 2.0))?;
    }
    if settings.wants("events", "join") {
        for devices in [1_000_000, 100_000] {
            report.add(join(settings, devices)?)?;
        }
    }
    // Only Linux tells how much a process has written.
    if settings.wants("events", "daily") && cfg!(target_os = "linux") {
        for has_uuids in [false, true] {
            import_daily(settings, has_uuids, report)?;
        }
    }
    Ok(())
}

/// One of `users`. Low numbers are the more active.
fn someone(rng: &mut fastrand::Rng, users: u64) -> u64 {
    (rng.f64().powi(2) * users as f64) as u64
}

/// It returns the number of users for whom an event was their first of that name today.
type Record<'a> = dyn FnMut(&[(String, &str)]) -> Result<u64> + 'a;

fn track(settings: &Settings, batch: usize, timed: usize) -> Result<Row> {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut event = |_| {
        (
            format!("user-{}", someone(&mut rng, TRACKED_USERS)),
            EVENTS[rng.usize(..3)],
        )
    };
    let events = Vec::from_iter((0..WARM_EVENTS + timed).map(&mut event));
    let (warm, events) = events.split_at(WARM_EVENTS);
    let time = |record: &mut Record| {
        record(warm)?;
        let (seconds, firsts) = once(|| events.chunks(batch).map(record).sum::<Result<u64>>())?;
        anyhow::Ok((seconds / timed as f64, firsts))
    };

    let (directory, day) = (settings.scratch()?, date(2025, 1, 1));
    let tracker = Tracker::new(Db::open(directory.path().join("bitshelf"))?);
    let (ours, firsts) = time(&mut |batch| {
        let events = batch
            .iter()
            .map(|(user, event)| User::id(user).did(*event).at(day));
        Ok(tracker.track_all(events)?.into_iter().map(u64::from).sum())
    })?;
    drop(tracker);

    let insert_into = |name: &str, key: &str| {
        let table = format!("CREATE TABLE events (event TEXT, day INTEGER, user TEXT{key}");
        let connection = sqlite(&directory.path().join(name), &table)?;
        let mut insert = connection.prepare("INSERT OR IGNORE INTO events VALUES (?, 20089, ?)")?;
        time(&mut |batch| {
            connection.execute_batch("BEGIN")?;
            let rows = batch
                .iter()
                .map(|(user, event)| insert.execute((event, user)));
            let added = rows.sum::<Result<usize, _>>()?;
            Ok(connection.execute_batch("COMMIT").map(|()| added as u64)?)
        })
    };
    let (keyed, expected) =
        insert_into("keyed", ", PRIMARY KEY (event, day, user)) WITHOUT ROWID")?;
    check("bitshelf", "track", firsts, expected)?;
    // It cannot tell a user's first event, or answer any question without reading all rows.
    let (appended, _) = insert_into("appended", ")")?;
    let row = Row::new(format!("batches of {batch}"), "track", Unit::Rate, ours);
    Ok(row
        .beside("SQLite", keyed)
        .beside("SQLite, no index", appended))
}

fn sqlite(path: &Path, tables: &str) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -524288;
         PRAGMA wal_autocheckpoint = 100000; {tables}"
    ))?;
    Ok(connection)
}

/// A user, a time in microseconds, a country and cents.
type Purchase = (String, i64, &'static str, i64);

/// Purchases with a country and an amount, in durable batches of 100.
fn track_rows(settings: &Settings) -> Result<Row> {
    const TIMED: usize = 200_000;
    let mut rng = fastrand::Rng::with_seed(6);
    let purchase = |number: usize| {
        let user = format!("user-{}", someone(&mut rng, TRACKED_USERS));
        let micros = 1_735_689_600_000_000 + number as i64 * 50_000;
        (
            user,
            micros,
            ["DE", "US", "FR", "IN"][rng.usize(..4)],
            rng.i64(100..20_000),
        )
    };
    let purchases = Vec::from_iter((0..WARM_EVENTS + TIMED).map(purchase));
    let time = |record: &mut dyn FnMut(&[Purchase]) -> Result<()>| {
        let (warm, timed) = purchases.split_at(WARM_EVENTS);
        record(warm)?;
        anyhow::Ok(once(|| timed.chunks(100).try_for_each(record))?.0 / TIMED as f64)
    };

    let directory = settings.scratch()?;
    let db = Db::open(directory.path().join("bitshelf"))?;
    let tracker = Tracker::new(db.clone());
    let ours = time(&mut |batch| {
        let events = batch.iter().map(|(user, micros, country, cents)| {
            let event = User::id(user)
                .did("buy")
                .at(Timestamp::UNIX_EPOCH + micros.microseconds());
            event
                .property("country", *country)
                .amount("amount", Decimal::new((*cents).into(), 2))
        });
        Ok(tracker.track_all(events).map(drop)?)
    })?;
    let total =
        Reports::new(&*db.snapshot()?)?.totals("buy", &Measure::Sum("amount".into()))?[0].total;
    db.close()?;

    let connection = sqlite(
        &directory.path().join("sqlite"),
        "CREATE TABLE events (event TEXT, day INTEGER, user TEXT, time INTEGER, country TEXT, cents INTEGER,
         PRIMARY KEY (event, day, user, time)) WITHOUT ROWID",
    )?;
    let mut insert = connection.prepare("INSERT INTO events VALUES ('buy', 20089, ?, ?, ?, ?)")?;
    let theirs = time(&mut |batch| {
        connection.execute_batch("BEGIN")?;
        for (user, micros, country, cents) in batch {
            insert.execute((user, micros, country, cents))?;
        }
        Ok(connection.execute_batch("COMMIT")?)
    })?;
    let cents: i64 = connection.query_row("SELECT sum(cents) FROM events", [], |row| row.get(0))?;
    check("bitshelf", "track", total.units() as u64, cents as u64)?;
    Ok(Row::new("with rows, batches of 100", "track", Unit::Rate, ours).beside("SQLite", theirs))
}

/// Each device and each user has four rows in 30 days, and two devices go to each user.
fn join(settings: &Settings, devices: u64) -> Result<Row> {
    let (directory, mut rng) = (settings.scratch()?, fastrand::Rng::with_seed(5));
    let pairs =
        Vec::from_iter((0..devices).map(|device| (uuid(device), format!("user-{}", device / 2))));
    let mut log = "user,anonymous_id,day,event\n".to_owned();
    for (device, user) in &pairs {
        for who in [("", &**device); 4].into_iter().chain([(&**user, ""); 2]) {
            let (day, event) = (rng.u8(1..=30), EVENTS[rng.usize(..3)]);
            writeln!(log, "{},{},2025-01-{day:02},{event}", who.0, who.1)?;
        }
    }
    let db = Db::open(&directory)?;
    Import::default().run(&db, [Input::reader("log", log.as_bytes())], |_| {})?;
    let (seconds, done) = once(|| Ok(db.transaction(|tx| alias(tx, &pairs))?))?;
    check("bitshelf", "join", done.joined, devices)?;
    let users = Reports::new(&*db.snapshot()?)?.distinct_users("*")?;
    check("bitshelf", "join", users, devices / 2)?;
    Ok(Row::new(
        format!("{devices} devices"),
        "join",
        Unit::Seconds,
        seconds,
    ))
}

fn written_bytes() -> Result<f64> {
    let counters = fs::read_to_string("/proc/self/io")?;
    let written = counters
        .lines()
        .find_map(|line| line.strip_prefix("wchar: "));
    Ok(written.context("no count of written bytes")?.parse()?)
}

/// Each day opens the database, imports and closes, as a command does.
fn import_daily(settings: &Settings, has_uuids: bool, report: &mut Report) -> Result<()> {
    let (directory, mut rng) = (settings.scratch()?, fastrand::Rng::with_seed(4));
    let name = if has_uuids { "UUIDs" } else { "integer ids" };
    let mut written = Vec::new();
    for number in 0..settings.days {
        let (day, mut log) = (
            date(2020, 1, 1) + number.days(),
            "user,day,event\n".to_owned(),
        );
        for _ in 0..ROWS_PER_DAY {
            let (user, event) = (someone(&mut rng, IMPORTED_USERS), EVENTS[rng.usize(..3)]);
            match has_uuids {
                true => writeln!(log, "{},{day},{event}", uuid(user))?,
                false => writeln!(log, "{user},{day},{event}")?,
            }
        }
        let (before, db) = (written_bytes()?, Db::open(&directory)?);
        let summary = Import::default().run(&db, [Input::reader("log", log.as_bytes())], |_| {})?;
        check("bitshelf", "daily", summary.rows, ROWS_PER_DAY as u64)?;
        db.close()?;
        written.push(written_bytes()? - before);
    }
    let (first, last) = (written.len().saturating_sub(30), written.len());
    let mean = written[first..].iter().sum::<f64>() / (last - first) as f64;
    let job = format!("written by a daily import, days {first} to {last}");
    report.add(Row::new(name, job, Unit::Bytes, mean))?;
    report.add(Row::new(
        name,
        "disk after them",
        Unit::Bytes,
        disk_bytes(directory.path())?,
    ))
}

fn uuid(user: u64) -> String {
    let hex = format!("{:032x}", fastrand::Rng::with_seed(user).u128(..));
    [0..8, 8..12, 12..16, 16..20, 20..32]
        .map(|part| &hex[part])
        .join("-")
}
