//! What one process has seen of the wall clock since the database last stored it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;

use crate::base::clock::Clock;
use crate::base::time::Millis;

/// The monotonic clock is read only once the wall clock has moved this far.
const COMPARISON_INTERVAL: Millis = 1000;

#[derive(Default)]
pub struct ClockWatch {
    readings: Mutex<Readings>,
    is_relied_on: AtomicBool,
}

#[derive(Default)]
struct Readings {
    /// The clock as last stored, and the same with this process's later readings.
    stored: Clock,
    own: Clock,
    /// The wall clock and the monotonic clock at one moment. They tell a long sleep from a jump.
    compared: Option<(Millis, Instant)>,
}

impl ClockWatch {
    /// The `stored` clock, after all of this process's readings up to `now`.
    #[inline]
    pub fn read(&self, stored: &Clock, now: Millis) -> Clock {
        let readings = &mut *self.readings.lock();
        if readings.stored != *stored {
            (readings.stored, readings.own) = (*stored, *stored);
        }
        if (readings.compared).is_none_or(|(then, _)| now.abs_diff(then) > COMPARISON_INTERVAL)
            && let Some((then, instant)) = readings.compared.replace((now, Instant::now()))
        {
            let passed = instant.elapsed().as_millis() as Millis;
            (readings.own).vouch_for(then, now.min(then.saturating_add(passed)));
        }
        readings.own.read(now);
        readings.own
    }

    /// Notes that some data is to be destroyed once the trusted time allows it.
    pub fn rely(&self) {
        self.is_relied_on.store(true, Relaxed);
    }

    /// Whether a jump of the clock is worth a write of its own, so that its probation begins.
    #[inline]
    pub fn is_relied_on(&self) -> bool {
        self.is_relied_on.load(Relaxed)
    }
}
