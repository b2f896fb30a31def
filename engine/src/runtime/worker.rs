//! A thread that sleeps until it is woken or stopped.

use std::sync::OnceLock;
use std::thread::{self, JoinHandle, Thread};
use std::time::Instant;

use bitshelf_wal::Dir;
use bitshelf_wal::host::without_signals;
use parking_lot::Mutex;

use crate::{Cancel, Error, Result};

/// It sleeps by the standard library's parking. A thread asleep in parking_lot's shared table would
/// leave a dangling entry there in a forked child.
#[derive(Default)]
pub struct Worker {
    thread: OnceLock<Thread>,
    running: Mutex<Option<JoinHandle<()>>>,
    pub stop: Cancel,
}

impl Worker {
    pub fn start(&self, name: &str, dir: &Dir, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let spawned = without_signals(|| thread::Builder::new().name(name.into()).spawn(work));
        let running = spawned.map_err(|cause| Error::io(dir.path(), cause))?;
        self.thread.get_or_init(|| running.thread().clone());
        *self.running.lock() = Some(running);
        Ok(())
    }

    #[inline]
    pub fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    /// For the thread itself. Without a time, it sleeps until it is woken. Returns `false` when it
    /// is time to stop.
    pub fn sleep_until(&self, time: Option<Instant>) -> bool {
        match time {
            _ if self.stop.check().is_err() => {}
            Some(time) => thread::park_timeout(time.saturating_duration_since(Instant::now())),
            None => thread::park(),
        }
        self.stop.check().is_ok()
    }

    /// Waits for the step under way, if any.
    pub fn stop(&self) {
        self.stop.cancel();
        self.wake();
        let running = self.running.lock().take();
        // Waking a task can drop the last handle on this very thread.
        if let Some(running) = running.filter(|it| it.thread().id() != thread::current().id()) {
            running.join().ok();
        }
    }
}
