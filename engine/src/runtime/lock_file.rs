//! Locks between processes, and waiting for them.

use std::time::{Duration, Instant};

use bitshelf_wal::{Access, Dir, DirFile, Lock};

use crate::{Cancel, Result};

/// How long a caller will wait, and what may stop it sooner.
#[derive(Clone, Copy, Default)]
pub struct Patience<'a> {
    /// Without one, it waits for other threads without end, and for other processes as long as the
    /// options say.
    pub deadline: Option<Instant>,
    pub cancel: Option<&'a Cancel>,
}

impl<'a> Patience<'a> {
    pub fn until_cancelled(cancel: Option<&'a Cancel>) -> Self {
        Self {
            deadline: None,
            cancel,
        }
    }

    /// Ends the wait after `timeout` from now, unless it has a deadline already.
    pub fn or_timeout(self, timeout: Duration) -> Self {
        const A_CENTURY: Duration = Duration::from_hours(100 * 365 * 24);
        let deadline = self
            .deadline
            .unwrap_or_else(|| Instant::now() + timeout.min(A_CENTURY));
        Self {
            deadline: Some(deadline),
            ..self
        }
    }

    pub fn check_cancelled(&self) -> Result<()> {
        self.cancel.map_or(Ok(()), Cancel::check)
    }

    pub fn has_run_out(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Repeats `attempt` until it succeeds, and says whether it did in time. The pauses grow with
    /// the wait, so that a short wait ends promptly and a long one costs little.
    pub fn retry(&self, mut attempt: impl FnMut() -> Result<bool>) -> Result<bool> {
        const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
        // Waiters that wake more often than this slow the syncs of the process they wait for.
        const LONGEST_PAUSE: Duration = Duration::from_millis(1);
        let mut start = None;
        while !attempt()? {
            self.check_cancelled()?;
            if self.has_run_out() {
                return Ok(false);
            }
            let waited = start.get_or_insert_with(Instant::now).elapsed();
            std::thread::sleep((waited / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
        Ok(true)
    }
}

/// An empty file that is only there to be locked. The system releases the lock of a process that dies.
pub struct LockFile {
    dir: Dir,
    name: String,
    file: Option<DirFile>,
    is_held: bool,
}

impl LockFile {
    pub fn new(dir: &Dir, name: impl Into<String>) -> Self {
        Self {
            dir: dir.clone(),
            name: name.into(),
            file: None,
            is_held: false,
        }
    }

    /// The file, created if need be.
    pub fn file(&mut self) -> Result<&DirFile> {
        let file = match self.file.take() {
            Some(file) => file,
            // On a network file system an exclusive lock needs the right to write. Elsewhere it
            // does not, which helps if the file is another user's or the disk is read-only.
            None => match self.dir.open(&self.name, Access::Create) {
                Err(error) => self.dir.open(&self.name, Access::Read).map_err(|_| error)?,
                Ok(file) => file,
            },
        };
        Ok(self.file.insert(file))
    }

    pub fn is_held(&self) -> bool {
        self.is_held
    }

    /// The lock must not be held already.
    pub fn try_lock(&mut self, lock: Lock) -> Result<bool> {
        self.is_held = self.file()?.try_lock(lock)?;
        Ok(self.is_held)
    }

    pub fn unlock(&mut self) {
        if std::mem::take(&mut self.is_held) {
            self.file.take_if(|file| file.raw().unlock().is_err());
        }
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // Closing would not release it while a child that is being started shares the descriptor.
        self.unlock();
    }
}
