//! The README's chart: a bar for the latest measured ratio of each headline job.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// Workload, job, peer and caption.
const HEADLINES: [[&str; 4]; 8] = [
    ["dense", "union-7", "CRoaring", "Union of 7 dense days"],
    ["dense", "union-30", "CRoaring", "Union of 30 dense days"],
    ["sparse", "union-7", "CRoaring", "Union of 7 sparse days"],
    [
        "dense",
        "intersection-7",
        "Redis",
        "Intersection of 7 dense days",
    ],
    [
        "sparse",
        "intersection-7",
        "CRoaring",
        "Intersection of 7 sparse days",
    ],
    [
        "dense",
        "pairs",
        "CRoaring",
        "All 435 pairs of 30 dense days",
    ],
    [
        "random",
        "batches",
        "CRoaring sorting first",
        "Random sets, durable batches",
    ],
    [
        "random",
        "single-16",
        "Redis synced",
        "Durable sets from 16 threads",
    ],
];
const LEFT: f64 = 226.0;
const LONGEST_BAR: f64 = 330.0;
const ROW_HEIGHT: usize = 26;
const TOP: usize = 44;

pub fn draw(history: &Path, path: &Path) -> Result<()> {
    let history = fs::read_to_string(history).context("run the comparison first")?;
    let mut bars = Vec::new();
    for [workload, job, peer, caption] in HEADLINES {
        let start = format!("{workload}\t{job}\t{peer}\t");
        let latest = history.lines().rev().find_map(|it| it.strip_prefix(&start));
        let ratio = latest.with_context(|| format!("measure {workload} {job} beside {peer}"))?;
        bars.push((caption, peer, ratio.parse::<f64>()?));
    }
    let scale = LONGEST_BAR / bars.iter().map(|bar| bar.2).fold(1.0, f64::max);
    let bottom = TOP + bars.len() * ROW_HEIGHT;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{0}" viewBox="0 0 700 {0}" role="img">
<title>How many times faster bitshelf is than a peer</title>
<style>
text {{ font: 13px system-ui, sans-serif; fill: #1f2328 }}
.page {{ fill: #fff }} .bar {{ fill: #2f7ed8 }} line {{ stroke: #1f2328; stroke-dasharray: 2 3 }}
@media (prefers-color-scheme: dark) {{
  text {{ fill: #e6edf3 }} .page {{ fill: #0d1117 }} line {{ stroke: #e6edf3 }}
}}
</style>
<rect class="page" width="100%" height="100%" rx="6"/>
<text x="14" y="25" style="font-weight: 600">Times faster than the peer, on 100 million users</text>
"#,
        bottom + 26
    );
    for (row, (caption, peer, ratio)) in bars.into_iter().enumerate() {
        let (y, width) = (TOP + row * ROW_HEIGHT, ratio * scale);
        let (baseline, label) = (y + 14, LEFT + width.max(scale) + 8.0);
        writeln!(
            svg,
            r#"<text x="14" y="{baseline}">{caption}</text>
<rect class="bar" x="{LEFT}" y="{y}" width="{width:.0}" height="18" rx="2"/>
<text x="{label:.0}" y="{baseline}">{ratio:.1}× {peer}</text>"#
        )?;
    }
    let level = LEFT + scale;
    writeln!(
        svg,
        r#"<line x1="{level:.0}" x2="{level:.0}" y1="{}" y2="{bottom}"/>
<text x="{level:.0}" y="{}" text-anchor="middle">1×</text>
</svg>"#,
        TOP - 6,
        bottom + 15
    )?;
    Ok(fs::write(path, svg)?)
}
