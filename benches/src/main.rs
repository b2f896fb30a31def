//! Times bitshelf beside its peers, checks that the answers are equal, and prints Markdown.

mod chart;
mod jobs;
mod peers;
mod questions;
mod report;
mod settings;
mod timing;
mod workload;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::report::Report;
use crate::settings::Settings;

fn main() -> Result<()> {
    let settings = Settings::parse();
    if let Some(child) = &settings.child {
        return child.run();
    }
    std::fs::create_dir_all(&settings.work)?;
    let history = settings.work.join("ratios.tsv");
    if let Some(path) = &settings.chart {
        return chart::draw(&history, path);
    }
    if cfg!(debug_assertions) {
        eprintln!("warning: this is not a release build, so the times mean nothing");
    }
    let mut report = Report::new(&history)?;
    jobs::run(&settings, &mut report)?;
    ensure!(!report.is_empty(), "no job matches; see --help");
    report.finish();
    Ok(())
}
