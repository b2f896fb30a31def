//! Results as a Markdown table, printed row by row.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Result;

/// What a cost measures. Lower is better in every unit, so a ratio is always theirs over ours.
#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    /// Seconds for each item, printed as items a second.
    Rate,
    Bytes,
}

/// A least ratio to a named peer.
pub type Target = (&'static str, f64);

pub struct Row {
    workload: String,
    job: String,
    unit: Unit,
    ours: f64,
    one_thread: Option<f64>,
    peers: Vec<(&'static str, f64)>,
    targets: Vec<Target>,
}

impl Row {
    pub fn new(workload: impl ToString, job: impl ToString, unit: Unit, ours: f64) -> Self {
        Self {
            workload: workload.to_string(),
            job: job.to_string(),
            unit,
            ours,
            one_thread: None,
            peers: Vec::new(),
            targets: Vec::new(),
        }
    }

    pub fn one_thread(mut self, cost: f64) -> Self {
        self.one_thread = Some(cost);
        self
    }

    /// Adds a peer's cost, if that peer was measured.
    pub fn beside(mut self, peer: &'static str, cost: impl Into<Option<f64>>) -> Self {
        self.peers.extend(cost.into().map(|cost| (peer, cost)));
        self
    }

    pub fn target(mut self, peer: &'static str, ratio: f64) -> Self {
        self.targets.push((peer, ratio));
        self
    }

    pub fn ratio(&self, peer: &str) -> Option<f64> {
        let (_, cost) = self.peers.iter().find(|(name, _)| *name == peer)?;
        Some(cost / self.ours)
    }
}

pub struct Report {
    /// Every ratio ever measured here, for the chart.
    history: File,
    rows: usize,
    verdicts: Vec<bool>,
    /// Ratios to CRoaring that are judged together, by their geometric mean.
    pub pooled: Vec<f64>,
}

impl Report {
    pub fn new(history: &Path) -> Result<Self> {
        Ok(Self {
            history: File::options().append(true).create(true).open(history)?,
            rows: 0,
            verdicts: Vec::new(),
            pooled: Vec::new(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn add(&mut self, row: Row) -> Result<()> {
        if self.is_empty() {
            println!("| Workload | Job | bitshelf | On one thread | Beside (ratio) | Target |");
            println!("|---|---|--:|--:|---|---|");
        }
        self.rows += 1;
        let (workload, job, unit) = (&row.workload, &row.job, row.unit);
        let mut peers = Vec::new();
        for &(peer, cost) in &row.peers {
            let ratio = cost / row.ours;
            writeln!(self.history, "{workload}\t{job}\t{peer}\t{ratio}")?;
            peers.push(format!("{peer} {} ({}×)", unit.spell(cost), round(ratio)));
        }
        let mut targets = Vec::new();
        for &(peer, least) in &row.targets {
            if let Some(ratio) = row.ratio(peer) {
                let verdict = self.judge(ratio >= least);
                let least = (least * 100.0).round() / 100.0;
                targets.push(format!("{least}× {peer}: {verdict}"));
            }
        }
        println!(
            "| {workload} | {job} | {} | {} | {} | {} |",
            unit.spell(row.ours),
            row.one_thread.map_or(String::new(), |it| unit.spell(it)),
            peers.join("; "),
            targets.join("; "),
        );
        Ok(())
    }

    fn judge(&mut self, met: bool) -> &'static str {
        self.verdicts.push(met);
        if met { "met" } else { "**missed**" }
    }

    pub fn finish(mut self) {
        println!("\nA ratio above 1 favours bitshelf. Every answer was checked.");
        if !self.pooled.is_empty() {
            let rows = self.pooled.len();
            let mean = (self.pooled.iter().map(|it| it.ln()).sum::<f64>() / rows as f64).exp();
            println!(
                "Geometric mean of {rows} unions, intersections and pair counts on other \
                 workloads than dense and sparse: {}× CRoaring (2×: {}).",
                round(mean),
                self.judge(mean >= 2.0),
            );
        }
        let met = self.verdicts.iter().filter(|&&met| met).count();
        println!("{met} of {} targets met.", self.verdicts.len());
    }
}

impl Unit {
    fn spell(self, cost: f64) -> String {
        let (mut value, units) = match self {
            Self::Seconds => (cost * 1e9, [" ns", " µs", " ms", " s"]),
            Self::Rate => (1.0 / cost, ["/s", " k/s", " M/s", " G/s"]),
            Self::Bytes => (cost, [" B", " kB", " MB", " GB"]),
        };
        let mut step = 0;
        while value >= 999.5 && step + 1 < units.len() {
            value /= 1000.0;
            step += 1;
        }
        round(value) + units[step]
    }
}

/// About three significant digits.
pub fn round(value: f64) -> String {
    match value {
        ..0.1 => format!("{value:.3}"),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}
