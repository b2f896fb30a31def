//! When the bytes of a transaction in the page file go to the disk.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use bitshelf_wal::DirFile;
use bitshelf_wal::host::without_signals;
use parking_lot::Mutex;

const HURRIED_INTERVAL: Duration = Duration::from_millis(1);
/// Fewer unsynced bytes are not worth a sync of their own. The disk takes about as long for this
/// many as for the sync itself.
const STEP_BYTES: u64 = 48 << 10;
/// A gentle transaction is gentle for only so many bytes. One that writes more holds a backlog of
/// commits, whose writers may be waiting for it.
const GENTLE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// All at the commit.
    Plain,
    /// For work that a caller waits for, on this many threads. One more syncs meanwhile, which
    /// leaves the commit little to wait for.
    Hurried(usize),
    /// A little at a time, so that a sync of the log never has much ahead of it.
    Gentle,
}

impl Pace {
    pub fn threads(self) -> usize {
        match self {
            Self::Hurried(threads) => threads,
            Self::Plain | Self::Gentle => 1,
        }
    }
}

/// Makes the syncs of one of redb's writing handles.
#[derive(Debug, Default)]
pub struct Syncer {
    /// Locked during each sync. The system reports a failure only once, perhaps to the second
    /// thread, so it is kept, and every later sync fails too.
    failure: Mutex<Option<io::Error>>,
    gentle_bytes_left: AtomicU64,
    unsynced_bytes: AtomicU64,
}

impl Syncer {
    pub fn at_pace<T>(&self, pace: Pace, file: &DirFile, work: impl FnOnce() -> T) -> T {
        let gentle_bytes = if pace == Pace::Gentle {
            GENTLE_BYTES
        } else {
            0
        };
        self.gentle_bytes_left.store(gentle_bytes, Relaxed);
        let outcome = match pace.threads() {
            1 => work(),
            _ => self.syncing_meanwhile(file, work),
        };
        self.gentle_bytes_left.store(0, Relaxed);
        outcome
    }

    fn syncing_meanwhile<T>(&self, file: &DirFile, work: impl FnOnce() -> T) -> T {
        let (working, done) = mpsc::channel::<()>();
        let sync_meanwhile = move || {
            while done.recv_timeout(HURRIED_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if self.unsynced_bytes.load(Relaxed) >= STEP_BYTES {
                    // The commit's own sync reports a failure.
                    self.sync(file).ok();
                }
            }
        };
        thread::scope(|scope| {
            // Without the thread, the commit syncs it all.
            without_signals(|| thread::Builder::new().spawn_scoped(scope, sync_meanwhile)).ok();
            let _ends_the_thread = working;
            work()
        })
    }

    pub fn after_writing(&self, file: &DirFile, bytes: u64) -> io::Result<()> {
        let unsynced = self.unsynced_bytes.fetch_add(bytes, Relaxed) + bytes;
        let left = self.gentle_bytes_left.load(Relaxed).saturating_sub(bytes);
        self.gentle_bytes_left.store(left, Relaxed);
        if left > 0 && unsynced >= STEP_BYTES {
            return self.sync(file);
        }
        Ok(())
    }

    pub fn sync(&self, file: &DirFile) -> io::Result<()> {
        let mut failure = self.failure.lock();
        self.unsynced_bytes.store(0, Relaxed);
        if failure.is_none() {
            *failure = file.raw().sync().err();
        }
        let again = |error: &io::Error| Err(io::Error::new(error.kind(), error.to_string()));
        failure.as_ref().map_or(Ok(()), again)
    }
}
