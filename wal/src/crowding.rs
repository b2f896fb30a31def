//! Yielding the core, but only while that is cheap.
//!
//! A thread that computes keeps a yielded core for a whole time slice. Beside a few such threads, of
//! this program or another, a query that kept yielding would take thirty times as long. So after
//! two such yields the cores count as crowded for a while, and no thread of the process yields.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A yield that takes this long has lost the core for a time slice.
const SLICE: Duration = Duration::from_millis(1);
/// A second slow yield must come within this many. A quiet machine has single ones too.
const SUSPECT_YIELDS: u32 = 32;
/// The cores count as crowded for this many times as long, so slow yields cost a hundredth at most.
const PAUSE_FACTOR: u32 = 100;
/// The bound is for a process that was stopped during a yield.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static CROWDING: LazyLock<Crowding> = LazyLock::new(Crowding::default);

/// Lets a waiting thread have the core, and returns true, unless the cores are crowded. A caller
/// that is waiting should then sleep, since a thread that wakes gets a core at once.
pub fn give_way() -> bool {
    CROWDING.give_way(|| START.elapsed(), std::thread::yield_now)
}

/// Whether yields have lately lost the core for whole time slices.
pub fn is_crowded() -> bool {
    CROWDING.lasts_at(START.elapsed())
}

#[derive(Default)]
struct Crowding {
    /// When the last slow yield ended, or the pause that it caused.
    end_micros: AtomicU64,
    suspect_yields: AtomicU32,
}

impl Crowding {
    fn lasts_at(&self, now: Duration) -> bool {
        now < Duration::from_micros(self.end_micros.load(Relaxed))
    }

    fn give_way(&self, clock: impl Fn() -> Duration, yield_now: impl FnOnce()) -> bool {
        let before = clock();
        if self.lasts_at(before) {
            return false;
        }
        yield_now();
        let lost = clock().saturating_sub(before);
        if lost < SLICE {
            _ = (self.suspect_yields).try_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        } else if !self.lasts_at(before) {
            // Of the threads that were held up together, only the first comes here.
            let mut end = before + lost;
            if self.suspect_yields.swap(SUSPECT_YIELDS, Relaxed) > 0 {
                end += (lost * PAUSE_FACTOR).min(LONGEST_PAUSE);
            }
            self.end_micros.store(end.as_micros() as u64, Relaxed);
        }
        lost < SLICE
    }
}

#[test]
fn yields_stop_while_they_are_slow_and_then_resume() {
    const TASK: Duration = Duration::from_micros(50);
    let (crowding, now) = (Crowding::default(), std::cell::Cell::new(Duration::ZERO));
    // Does a second of tasks, and counts the yields between them.
    let yields_if_each_takes = |lost: Duration| {
        let mut yields = 0;
        for _ in 0..20_000 {
            now.set(now.get() + TASK);
            let pass_time = || {
                yields += 1;
                now.set(now.get() + lost);
            };
            crowding.give_way(|| now.get(), pass_time);
        }
        yields
    };
    crowding.give_way(|| now.get(), || now.set(now.get() + 3 * SLICE));
    assert_eq!(yields_if_each_takes(TASK), 20_000);
    assert_eq!(yields_if_each_takes(3 * SLICE), 5);
    assert_eq!(yields_if_each_takes(Duration::from_secs(3600)), 1);
    assert!(crowding.lasts_at(now.get()));
    now.set(now.get() + LONGEST_PAUSE);
    assert_eq!(yields_if_each_takes(TASK), 20_000);
}
