//! The `rollups` group: distinct users over a date range, through the roll-ups of analytics.

use std::path::Path;

use anyhow::{Context, Result};
use bitshelf::{Db, Options, Space};
use bitshelf_analytics::Reports;
use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::jiff::civil::{Date, date};

use super::check;
use crate::questions::{Arguments, Question, croaring};
use crate::report::{Report, Row, Unit};
use crate::settings::Settings;
use crate::timing::{median, once};
use crate::workload::{DAYS, Kind, Workload};

/// Two months that repeat the workload's 30 days, so that every 30-day range has the same users.
const FIRST_DAY: Date = date(2025, 3, 1);
const DAYS_STORED: usize = 61;
/// Ranges start on 2 to 29 March: four on each weekday, and none is one calendar month.
const RANGES: usize = 28;

pub fn run(settings: &Settings, report: &mut Report) -> Result<()> {
    if !settings.wants("rollups", "date-range") {
        return Ok(());
    }
    let kinds = settings.workloads().into_iter();
    for kind in kinds.filter(|kind| matches!(kind, Kind::Dense | Kind::Sparse)) {
        let (workload, directory) = (Workload::get(kind, settings)?, settings.scratch()?);
        let [days_bytes, rollup_bytes, seconds] = write(&workload, directory.path())?;
        let sets = croaring::load(&workload, DAYS)?;
        let with = Arguments::new(&workload, &sets.first());
        let union = sets
            .prepare(Question::Union(DAYS), &with)
            .context("no union")?;
        let theirs = median(settings.patience(), union)?;

        let time = |options| time_ranges(settings, options, directory.path(), theirs.answer);
        let (alone, ours) = (time(Options::new().threads(1))?, time(Options::new())?);
        for (index, job) in ["date-range, mean", "date-range, slowest"]
            .into_iter()
            .enumerate()
        {
            let row = Row::new(kind, job, Unit::Seconds, ours[index]).one_thread(alone[index]);
            let row = row.beside("CRoaring", theirs.seconds);
            report.add(if kind == Kind::Dense {
                row.target("CRoaring", 5.0)
            } else {
                row
            })?;
        }
        report.add(Row::new(kind, "roll-ups, built", Unit::Seconds, seconds))?;
        let row = Row::new(kind, "roll-ups, disk", Unit::Bytes, rollup_bytes);
        report.add(
            row.beside("their days", days_bytes)
                .target("their days", 2.5),
        )?;
    }
    Ok(())
}

/// Returns the bytes of the days and of their roll-ups, and the seconds it took to build those.
fn write(workload: &Workload, directory: &Path) -> Result<[f64; 3]> {
    let db = Db::open(directory)?;
    for (day, set) in FIRST_DAY
        .series(1.day())
        .zip(workload.sets.iter().cycle())
        .take(DAYS_STORED)
    {
        db.transaction(|tx| tx.load(format!("login:{day}"), workload.kind.format(), &set[..]))?;
    }
    db.checkpoint()?;
    let (seconds, ()) = once(|| Ok(bitshelf_analytics::upkeep(&db)?))?;
    db.checkpoint()?;
    let view = db.snapshot()?;
    let bytes = |space| -> Result<f64> {
        let size = |key| Ok(view.size(key)?.map_or(0, |size| size.disk_bytes) as f64);
        view.keys(space, "*").map(|entry| size(entry?.0)).sum()
    };
    let figures = [bytes(Space::MAIN)?, bytes(Space(128))?, seconds];
    drop(view);
    db.close()?;
    Ok(figures)
}

/// The mean and the largest of the ranges' times.
fn time_ranges(
    settings: &Settings,
    options: Options,
    directory: &Path,
    users: u64,
) -> Result<[f64; 2]> {
    let db = options.read_only(true).open(directory)?;
    let (mut total, mut slowest) = (0.0, 0f64);
    for first in FIRST_DAY.series(1.day()).skip(1).take(RANGES) {
        let last = first + (DAYS as i64 - 1).days();
        let timed = median(settings.patience() / 4, || {
            let view = db.snapshot()?;
            Ok(Reports::new(&view)?
                .from(first)
                .to(last)
                .distinct_users("login")?)
        })?;
        check("bitshelf", "date-range", timed.answer, users)?;
        (total, slowest) = (total + timed.seconds, slowest.max(timed.seconds));
    }
    Ok([total / RANGES as f64, slowest])
}
