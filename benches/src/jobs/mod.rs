//! The measurements, by group.

mod child;
mod counters;
mod days;
mod dictionary;
mod events;
mod latency;
mod processes;
mod queries;
mod resources;
mod rollups;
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
    days::run(settings, report)?;
    rollups::run(settings, report)?;
    writes::run(settings, report)?;
    processes::run(settings, report)?;
    resources::run(settings, report)?;
    latency::run(settings, report)?;
    dictionary::run(settings, report)?;
    events::run(settings, report)?;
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

/// The disk that a database takes, its log included. As for `du`, holes in a file take none.
fn disk_bytes(directory: &Path) -> Result<f64> {
    let mut total = 0;
    for entry in fs::read_dir(directory)? {
        let metadata = entry?.metadata()?;
        #[cfg(unix)]
        let bytes = 512 * std::os::unix::fs::MetadataExt::blocks(&metadata);
        #[cfg(not(unix))]
        let bytes = metadata.len();
        total += bytes;
    }
    Ok(total as f64)
}
