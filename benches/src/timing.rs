//! Stopwatches. All times are in seconds.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// A call this slow is timed once: warming up would change little and cost much.
const SLOW: f64 = 1.0;
/// Calls are timed in groups at least this long, so that reading the clock does not count.
const SHORTEST_SAMPLE: f64 = 100e-6;

#[derive(Clone, Copy)]
pub struct Timed {
    pub seconds: f64,
    pub answer: u64,
}

pub fn once<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let start = Instant::now();
    let value = work()?;
    Ok((start.elapsed().as_secs_f64(), value))
}

/// The median time of a warm call, which must give the same answer each time.
pub fn median(patience: Duration, mut call: impl FnMut() -> Result<u64>) -> Result<Timed> {
    let (mut seconds, answer) = once(&mut call)?;
    let mut samples = Vec::new();
    let start = Instant::now();
    while seconds < SLOW && (samples.len() < 3 || start.elapsed() < patience) {
        let calls = (SHORTEST_SAMPLE / seconds.max(1e-9)).ceil();
        let (total, ()) = once(|| {
            for _ in 0..calls as u64 {
                ensure!(black_box(call()?) == answer, "the answer changed");
            }
            Ok(())
        })?;
        seconds = total / calls;
        samples.push(seconds);
    }
    if !samples.is_empty() {
        seconds = quantile(samples, 0.5);
    }
    Ok(Timed { seconds, answer })
}

pub fn quantile(mut samples: Vec<f64>, fraction: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() as f64 * fraction) as usize]
}
