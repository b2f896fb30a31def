//! The recipe of each workload.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::read_to_string;
use std::path::Path;

use anyhow::{Context, Result};
use croaring::{Bitmap, Bitmap64, Portable};
use fastrand::Rng;

use super::{Activity, DAYS, Kind, USERS};

/// The workload's sets as run-optimised portable Roaring.
pub fn generate(kind: Kind, data: Option<&Path>) -> Result<Vec<Vec<u8>>> {
    let mut rng = Rng::with_seed(kind as u64);
    let days = |activity: Activity, days| -> Vec<_> {
        (0..days).map(|day| narrow(&activity.day(day))).collect()
    };
    Ok(match kind {
        Kind::Dense => days(Activity::skewed(USERS, 0.2), DAYS),
        Kind::Sparse => days(Activity::skewed(USERS, 0.005), DAYS),
        Kind::Clustered => (0..DAYS).map(|_| runs(&mut rng, USERS, 500.0)).collect(),
        Kind::Wide => wide((0..3_800_000).map(|_| snowflake(&mut rng)).collect()),
        Kind::Small => (0..50)
            .flat_map(|event| {
                let activity = Activity::skewed(10_000, 0.2 / (event + 1) as f64);
                (0..365).map(move |day| narrow(&activity.day(event * 365 + day)))
            })
            .collect(),
        Kind::Keys => (0..1_000_000)
            .map(|_| narrow(&[(); 4].map(|()| rng.u32(..366))))
            .collect(),
        Kind::Census => real(data, "census1881")?,
        Kind::Wikileaks => real(data, "wikileaks-noquotes")?,
        Kind::Rare => days(Activity::uniform(USERS, 0.0002), DAYS),
        Kind::Medium => days(Activity::skewed(USERS, 0.025), DAYS),
        Kind::Border => days(Activity::uniform(USERS / 4, 0.0625), DAYS),
        Kind::Full => days(Activity::uniform(USERS / 4, 0.98), DAYS),
        Kind::Mixed => (0..DAYS)
            .map(|day| match [0.2, 0.001, 0.05, 0.0, 0.01][day % 5] {
                0.0 => runs(&mut rng, USERS, 2000.0),
                density => narrow(&Activity::skewed(USERS, density).day(day)),
            })
            .collect(),
        Kind::ShortRuns => (0..DAYS).map(|_| runs(&mut rng, USERS / 4, 7.0)).collect(),
        Kind::Year => days(Activity::skewed(USERS / 20, 0.1), 365),
        Kind::Scattered => wide((0..1_000_000).map(|_| rng.u64(..)).collect()),
    })
}

fn serialize(mut bitmap: Bitmap) -> Vec<u8> {
    bitmap.run_optimize();
    bitmap.serialize::<Portable>()
}

fn narrow(offsets: &[u32]) -> Vec<u8> {
    serialize(Bitmap::of(offsets))
}

/// Stretches of exponential length, each active with a chance that grows with its offsets.
fn runs(rng: &mut Rng, users: u64, mean_length: f64) -> Vec<u8> {
    let mut bitmap = Bitmap::new();
    let mut start = 0;
    while start < users {
        let end = users.min(start + 1 + (-mean_length * (1.0 - rng.f64()).ln()) as u64);
        if rng.f64() < 0.05 + 0.9 * (start as f64 / users as f64).powi(2) {
            bitmap.add_range(start as u32..end as u32);
        }
        start = end;
    }
    serialize(bitmap)
}

/// A millisecond within five years, one of 32 machines and a small sequence number.
fn snowflake(rng: &mut Rng) -> u64 {
    rng.u64(..5 * 365 * 86_400_000) << 22 | rng.u64(..32) << 12 | rng.u64(..4)
}

/// Days on each of which 5% of these ids are active.
fn wide(mut ids: Vec<u64>) -> Vec<Vec<u8>> {
    ids.sort_unstable();
    let activity = Activity::skewed(ids.len() as u64, 0.05);
    let day = |day| {
        let active = activity.day(day).into_iter().map(|user| ids[user as usize]);
        Bitmap64::of(&active.collect::<Vec<_>>()).serialize::<Portable>()
    };
    (0..DAYS).map(day).collect()
}

/// One data set of CRoaring's `benchmarks/realdata`, in the order of its file numbers.
fn real(data: Option<&Path>, name: &str) -> Result<Vec<Vec<u8>>> {
    let path = data.context("give --data")?.join("real-bitmaps.tar.gz");
    let file = File::open(&path).with_context(|| path.display().to_string())?;
    let mut sets = BTreeMap::new();
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(file)).entries()? {
        let entry = entry?;
        let path = entry.path()?.display().to_string();
        if path.starts_with(name) && path.ends_with(".txt") {
            let text = read_to_string(entry)?;
            let offsets = text.trim().split(',').map(str::parse);
            let set = narrow(&offsets.collect::<Result<Vec<_>, _>>()?);
            sets.insert((path.len(), path), set);
        }
    }
    Ok(sets.into_values().collect())
}
