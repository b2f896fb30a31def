//! The measurements, by group.

mod child;
mod counters;
mod dictionary;
mod latency;
mod queries;
mod resources;
mod scale;
mod writes;

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

pub use child::Child;

use crate::report::Report;
use crate::settings::Settings;

const MIB: u64 = 1 << 20;

pub fn run(settings: &Settings, report: &mut Report) -> Result<()> {
    for kind in settings.workloads() {
        queries::run(settings, kind, report)?;
    }
    writes::run(settings, report)?;
    resources::run(settings, report)?;
    latency::run(settings, report)?;
    dictionary::run(settings, report)?;
    counters::run(settings, report)?;
    scale::run(settings, report)
}

fn check(who: &str, job: &str, answer: u64, expected: u64) -> Result<()> {
    ensure!(
        answer == expected,
        "{job}: {who} answered {answer}, not {expected}"
    );
    Ok(())
}

/// The length of all of a database's files, its log included.
fn disk_bytes(directory: &Path) -> Result<f64> {
    let mut total = 0.0;
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        total += if entry.file_type()?.is_dir() {
            disk_bytes(&entry.path())?
        } else {
            entry.metadata()?.len() as f64
        };
    }
    Ok(total)
}
