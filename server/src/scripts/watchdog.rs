//! Stops a script that has run for too long, or that someone wants stopped.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::commands::Failure;

pub struct Watchdog {
    pub limit_millis: AtomicI64,
    running: Mutex<Option<Run>>,
}

struct Run {
    started: Instant,
    /// Once set, it stays, so that the script cannot catch the error and go on.
    stopped: Option<Failure>,
}

impl Default for Watchdog {
    fn default() -> Self {
        Self {
            limit_millis: AtomicI64::new(10_000),
            running: Mutex::default(),
        }
    }
}

impl Watchdog {
    pub fn start(&self) {
        *self.running.lock() = Some(Run {
            started: Instant::now(),
            stopped: None,
        });
    }

    /// Returns why the script was stopped, if it was.
    pub fn finish(&self) -> Option<Failure> {
        self.running.lock().take()?.stopped
    }

    /// Returns whether a script is running.
    pub fn stop(&self, cause: Failure) -> bool {
        let mut running = self.running.lock();
        (running.as_mut().map(|run| run.stopped.get_or_insert(cause))).is_some()
    }

    pub fn kill(&self) -> bool {
        self.stop(Failure::Undone("ERR Script killed by user".into()))
    }

    /// Fails if the script must stop.
    pub fn check(&self) -> mlua::Result<()> {
        let mut running = self.running.lock();
        let Some(run) = running.as_mut() else {
            return Ok(());
        };
        let limit = self.limit_millis.load(Relaxed);
        if run.stopped.is_none() && run.started.elapsed() > Duration::from_millis(limit as u64) {
            let cause = format!("ERR the script ran past its script-time-limit of {limit} ms");
            run.stopped = Some(Failure::Undone(cause.into()));
        }
        match &run.stopped {
            Some(cause) => Err(mlua::Error::runtime(cause)),
            None => Ok(()),
        }
    }
}
