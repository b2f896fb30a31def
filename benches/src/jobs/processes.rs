//! Several processes that each commit single durable writes to one database, beside SQLite.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bitshelf::Db;
use rusqlite::Connection;

use super::check;
use crate::report::{Report, Row, Unit};
use crate::settings::Settings;

const PROCESSES: u64 = 4;
const RUN: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Store {
    Bitshelf,
    Sqlite,
}

pub fn run(settings: &Settings, report: &mut Report) -> Result<()> {
    if !settings.wants("writes", "processes") || settings.quick {
        return Ok(());
    }
    let (ours, theirs) = (
        race(settings, Store::Bitshelf)?,
        race(settings, Store::Sqlite)?,
    );
    let rate = Row::new("4 processes", "single durable writes", Unit::Rate, ours.0);
    report.add(rate.beside("SQLite", theirs.0).target("SQLite", 1.5))?;
    let wait = Row::new("4 processes", "longest write", Unit::Seconds, ours.1);
    report.add(wait.beside("SQLite", theirs.1))
}

/// The seconds for each write of all processes together, and those of the longest single write.
fn race(settings: &Settings, store: Store) -> Result<(f64, f64)> {
    let directory = settings.scratch()?;
    let (name, count): (_, &dyn Fn() -> Result<u64>) = match store {
        Store::Bitshelf => ("bitshelf", &|| Ok(Db::open(&directory)?.count("seen")?)),
        Store::Sqlite => ("sqlite", &|| {
            let query = "SELECT count(*) FROM seen";
            let rows: i64 = sqlite(directory.path())?.query_row(query, [], |row| row.get(0))?;
            Ok(rows as u64)
        }),
    };
    count()?;
    let mut children = Vec::new();
    for number in 0..PROCESSES {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["racer", name])
            .arg(directory.path())
            .arg(number.to_string());
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        lines.next().context("a writer did not start")??;
        children.push((child, lines));
    }
    let start = Instant::now();
    children
        .iter_mut()
        .for_each(|(child, _)| drop(child.stdin.take()));
    let (mut writes, mut longest) = (0, 0f64);
    for (_, lines) in &mut children {
        let line = lines.next().context("a writer failed")??;
        let (own_writes, own_longest) = line.split_once(' ').context("a writer's line")?;
        writes += own_writes.parse::<u64>()?;
        longest = longest.max(own_longest.parse()?);
    }
    let seconds = start.elapsed().as_secs_f64();
    children
        .iter_mut()
        .try_for_each(|(child, _)| child.wait().map(drop))?;
    check(name, "processes", count()?, writes)?;
    Ok((seconds / writes as f64, longest))
}

/// One of the processes. It says when it is ready, and starts when its input ends.
pub fn write(store: Store, directory: &Path, number: u64) -> Result<()> {
    match store {
        Store::Bitshelf => {
            let db = Db::open(directory)?;
            write_for_a_while(number, |offset| Ok(db.set("seen", offset).map(drop)?))
        }
        Store::Sqlite => {
            let connection = sqlite(directory)?;
            let mut insert = connection.prepare("INSERT INTO seen VALUES (?)")?;
            write_for_a_while(number, |offset| {
                Ok(insert.execute([offset as i64]).map(drop)?)
            })
        }
    }
}

fn write_for_a_while(number: u64, mut write: impl FnMut(u64) -> Result<()>) -> Result<()> {
    println!("ready");
    io::copy(&mut io::stdin(), &mut io::sink())?;
    let (start, mut writes, mut longest) = (Instant::now(), 0, Duration::ZERO);
    while start.elapsed() < RUN {
        let before = Instant::now();
        // Rising keys are the cheapest for SQLite's tree.
        write((number << 24) + writes)?;
        (writes, longest) = (writes + 1, longest.max(before.elapsed()));
    }
    Ok(writeln!(
        io::stdout(),
        "{writes} {}",
        longest.as_secs_f64()
    )?)
}

fn sqlite(directory: &Path) -> Result<Connection> {
    let connection = Connection::open(directory.join("seen.sqlite"))?;
    connection.busy_timeout(Duration::from_secs(60))?;
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         CREATE TABLE IF NOT EXISTS seen (user INTEGER PRIMARY KEY)",
    )?;
    Ok(connection)
}
