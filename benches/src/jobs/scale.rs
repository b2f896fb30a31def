//! Dense data larger than the budget, written day by day and queried: time and peak memory.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use bitshelf::{Expr, Options};

use super::{MIB, check, child, disk_bytes};
use crate::report::{Report, Row, Unit};
use crate::settings::Settings;
use crate::timing::once;
use crate::workload::{Activity, DAYS, USERS, key, keys};

/// Group, job, users, days and budget in MiB.
const RUNS: [(&str, &str, u64, u64, u64); 5] = [
    ("resources", "memory-8", USERS, 30, 8),
    ("resources", "memory-64", USERS, 30, 64),
    ("resources", "memory-512", USERS, 60, 512),
    ("scale", "scale-users", 10 * USERS, 30, 512),
    ("scale", "scale-days", USERS, 365, 512),
];
const TIMED: [&str; 4] = ["write", "union-all", "intersection-7", "pairs"];

pub fn run(settings: &Settings, report: &mut Report) -> Result<()> {
    for (group, job, users, days, mebibytes) in RUNS {
        if !settings.wants(group, job) {
            continue;
        }
        let directory = settings.scratch()?;
        let line = child::line_from("scale", directory.path(), &[users, days, mebibytes * MIB])?;
        let figures = line.split_whitespace().map(str::parse);
        let figures: Vec<f64> = figures.collect::<Result<_, _>>()?;
        let name = format!(
            "{} M users, {days} days, {mebibytes} MiB",
            users / 1_000_000
        );
        for (job, &seconds) in TIMED.iter().zip(&figures) {
            report.add(Row::new(&name, job, Unit::Seconds, seconds))?;
        }
        let disk = Row::new(&name, "disk", Unit::Bytes, disk_bytes(directory.path())?);
        report.add(disk.beside("plain bitsets", (users * days / 8) as f64))?;
        report.add(
            Row::new(&name, "peak memory", Unit::Bytes, figures[TIMED.len()])
                .beside("budget + 64 MiB", ((mebibytes + 64) * MIB) as f64)
                .target("budget + 64 MiB", 1.0),
        )?;
    }
    Ok(())
}

/// Runs in the child. Prints the seconds of each of `TIMED`, then the peak resident bytes.
pub fn measure(directory: &Path, users: u64, days: usize, budget: u64) -> Result<()> {
    let activity = Activity::skewed(users, 0.2);
    let db = Options::new().cache_size(budget).open(directory)?;
    let mut write = 0.0;
    for day in 0..days {
        let mut tx = db.begin()?;
        for first_word in activity.chunks() {
            let words = activity.words(day, first_word);
            write += once(|| Ok(tx.set_words(key(day), first_word, &words)?))?.0;
        }
        write += once(|| Ok(tx.commit()?))?.0;
    }
    write += once(|| Ok(db.checkpoint()?))?.0;

    let inputs: Vec<Expr> = keys(days).into_iter().map(Expr::key).collect();
    let (union, any_day) = once(|| Ok(db.count(Expr::any(&inputs))?))?;
    let (intersection, whole_week) = once(|| Ok(db.count(Expr::all(&inputs[..7]))?))?;
    let (pairs, matrix) = once(|| Ok(db.snapshot()?.pairwise(&inputs[..DAYS])?))?;
    db.close()?;

    let plain = |days: &[usize], combine| plain_count(&activity, days, combine);
    let all: Vec<usize> = (0..days).collect();
    check("bitshelf", "union", any_day, plain(&all, |a, b| a | b))?;
    check(
        "bitshelf",
        "intersection",
        whole_week,
        plain(&all[..7], |a, b| a & b),
    )?;
    check(
        "bitshelf",
        "pairs",
        matrix[3][29],
        plain(&[3, 29], |a, b| a & b),
    )?;
    println!("{write} {union} {intersection} {pairs} {}", peak_memory()?);
    Ok(())
}

fn plain_count(activity: &Activity, days: &[usize], combine: fn(u64, u64) -> u64) -> u64 {
    let chunk = |first_word| {
        let words = days.iter().map(|&day| activity.words(day, first_word));
        words.reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| combine(a, b)).collect())
    };
    let words = activity.chunks().filter_map(chunk).flatten();
    words.map(|word| u64::from(word.count_ones())).sum()
}

fn peak_memory() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status").context("peak memory needs Linux")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes = line.context("no VmHWM")?.trim_end_matches("kB").trim();
    Ok(kibibytes.parse::<u64>()? * 1024)
}
