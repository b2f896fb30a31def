//! What to run, from the command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use tempfile::TempDir;

use crate::jobs::Child;
use crate::peers::Peer;
use crate::workload::Kind;

const JOBS: &str = "\
Jobs, by group. --job takes a group, a job, or the first word of a job's name.
  queries     count union-7 union-30 union-all intersection-7 pairs get get-batch
  calls       xor difference complement at-least exactly histogram overlaps subset range-count
              first-set first-clear min max rank select list page page-back sample export
              read-bytes store copy rename range-set range-flip load write-bytes
  bound       bound-union-7 bound-intersection-7 bound-xor bound-overlaps bound-subset
              bound-range-count bound-first-set
  days        both all-7 any-7 sets appends files
  alone       alone-both alone-all-7 alone-any-7 alone-busy
  rollups     date-range
  writes      batches batches-snapshot single single-16 unsorted processes
  resources   disk open cold ten-times latency memory
  dictionary  ids integers
  events      track join daily
  counters    counters
  scale       scale-users scale-days (only when named)

Examples:
  compare --quick
  compare --workload dense,sparse --job union --peer croaring
  compare --fresh --job queries";

/// Times bitshelf beside CRoaring, and beside the `redis-server` and `kvrocks` found on PATH
#[derive(clap::Parser)]
#[command(after_help = JOBS)]
pub struct Settings {
    /// About a minute: the queries and writes, briefly, without Kvrocks
    #[arg(long)]
    pub quick: bool,
    /// Workloads for the queries, calls and disk jobs [default: the first eight]
    #[arg(long, short, value_delimiter = ',')]
    workload: Vec<Kind>,
    /// Use the workloads after the first eight
    #[arg(long, conflicts_with = "workload")]
    fresh: bool,
    /// Groups or jobs, listed below [default: all but scale]
    #[arg(long, short, value_delimiter = ',')]
    job: Vec<String>,
    /// Peers to compare with [default: those installed]
    #[arg(long, short, value_delimiter = ',')]
    peer: Vec<Peer>,
    /// How many ids the dictionary jobs allot
    #[arg(long, default_value_t = 10_000_000)]
    pub ids: u64,
    /// How many days the daily job imports
    #[arg(long, default_value_t = 90)]
    pub days: i32,
    /// The folder that holds real-bitmaps.tar.gz; without it the real workloads are left out
    #[arg(long, env = "BITSHELF_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Where generated data is kept and databases are made. Use a real disk, not tmpfs
    #[arg(long, value_name = "DIR", default_value = "target/compare")]
    pub work: PathBuf,
    /// Run nothing; draw the latest headline ratios as an SVG file
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
    #[command(subcommand)]
    pub child: Option<Child>,
}

impl Settings {
    pub fn wants(&self, group: &str, job: &str) -> bool {
        match &self.job[..] {
            [] if self.quick => matches!(group, "queries" | "writes"),
            [] => group != "scale",
            names => names
                .iter()
                .any(|it| it == group || format!("{job}-").starts_with(&format!("{it}-"))),
        }
    }

    pub fn workloads(&self) -> Vec<Kind> {
        if !self.workload.is_empty() {
            return self.workload.clone();
        }
        let kinds = Kind::value_variants().iter().copied();
        kinds
            .filter(|kind| kind.is_fresh() == self.fresh)
            .filter(|kind| self.data.is_some() || !kind.is_real())
            .filter(|&kind| !(self.quick && kind == Kind::Keys))
            .collect()
    }

    pub fn compares_with(&self, peer: Peer) -> bool {
        if self.peer.is_empty() {
            !(self.quick && peer == Peer::Kvrocks) && peer.is_installed()
        } else {
            self.peer.contains(&peer)
        }
    }

    /// How long to repeat each measurement.
    pub fn patience(&self) -> Duration {
        Duration::from_millis(if self.quick { 60 } else { 250 })
    }

    pub fn scratch(&self) -> Result<TempDir> {
        Ok(TempDir::with_prefix_in("scratch-", &self.work)?)
    }
}
