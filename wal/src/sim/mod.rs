//! A disk in memory that loses power, fails and fills up on demand.
//!
//! ```
//! use bitshelf_wal::{Access, sim::SimDisk};
//!
//! let disk = SimDisk::new();
//! let file = disk.dir("/").open("notes", Access::Create)?;
//! file.write_at(0, b"synced")?;
//! file.sync()?;
//! disk.dir("/").sync()?;
//! file.write_at(6, b", and not")?;
//!
//! for seed in 0..20 {
//!     let file = disk.after_power_loss(seed).dir("/").open("notes", Access::Read)?;
//!     let mut start = [0; 6];
//!     file.read_at(0, &mut start)?;
//!     assert_eq!(&start, b"synced");
//! }
//! # Ok::<(), bitshelf_wal::Error>(())
//! ```

mod directory;
mod handle;
mod inode;
mod luck;
mod step;
#[cfg(test)]
mod tests;
mod volume;

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::{Access, Dir, File, FileSystem};
use handle::Handle;
use luck::Luck;
pub use step::{Action, Fault, Step};
use volume::Volume;

type Hook = dyn Fn(&SimDisk, &Step<'_>) -> Option<Fault> + Send + Sync;

/// A simulated [`FileSystem`]. Clones are the same disk.
///
/// A crash does not disturb the running program. Instead
/// [`after_power_loss`](Self::after_power_loss) and [`after_kill`](Self::after_kill) return the
/// disk that the next start would find, so one run can yield any number of crash states. Copies
/// share their blocks and are cheap.
#[derive(Clone, Default)]
pub struct SimDisk(Arc<Shared>);

#[derive(Default)]
struct Shared {
    volume: Mutex<Volume>,
    hook: Mutex<Option<Arc<Hook>>>,
    steps: AtomicU64,
}

impl SimDisk {
    /// An empty disk of unlimited size. Relative paths start at its root.
    pub fn new() -> Self {
        Self::default()
    }

    /// One of the disk's directories, to inspect or damage its files.
    pub fn dir(&self, path: impl Into<PathBuf>) -> Dir {
        Dir::new(Arc::new(self.clone()), path)
    }

    /// What would be left if the power failed now.
    ///
    /// Each unsynced write is kept, dropped, or torn at 512-byte sectors, whatever became of the
    /// others. Each unsynced create, rename, remove and change of length is kept or dropped. Bytes
    /// outside a write never change. Seed 0 drops everything unsynced.
    pub fn after_power_loss(&self, seed: u64) -> Self {
        let mut volume = self.0.volume.lock().without_handles();
        volume.lose_power(&mut Luck::new(seed));
        Self::holding(volume)
    }

    /// What would be left if every process were killed now: files are closed, locks are free, and
    /// what was unsynced is readable and still unsynced.
    pub fn after_kill(&self) -> Self {
        Self::holding(self.0.volume.lock().without_handles())
    }

    /// Calls `hook` before each operation, in place of any earlier hook. It may take crash states,
    /// use the disk, block or panic, and returns the fault to inject, if any.
    ///
    /// ```
    /// use bitshelf_wal::sim::{Action, Fault, SimDisk};
    ///
    /// let disk = SimDisk::new();
    /// disk.intercept(|_, step| (step.action == Action::SyncDir).then_some(Fault::Io));
    /// assert!(disk.dir("data").create().is_err());
    /// ```
    pub fn intercept(
        &self,
        hook: impl Fn(&Self, &Step<'_>) -> Option<Fault> + Send + Sync + 'static,
    ) {
        let _old = self.0.hook.lock().replace(Arc::new(hook));
    }

    /// Removes the hook.
    pub fn stop_intercepting(&self) {
        let _old = self.0.hook.lock().take();
    }

    /// How many operations have begun, reads included.
    pub fn steps(&self) -> u64 {
        self.0.steps.load(Ordering::Relaxed)
    }

    /// The bytes in use, in whole 4 KiB blocks. Holes take none; a removed file counts until closed.
    pub fn used(&self) -> u64 {
        self.0.volume.lock().used()
    }

    /// Limits [`used`](Self::used). A write past the limit stores what fits, then fails with
    /// [`io::ErrorKind::StorageFull`].
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.0.volume.lock().capacity = bytes;
    }

    /// Makes the disk refuse every change, as read-only media do.
    pub fn set_read_only(&self, read_only: bool) {
        self.0.volume.lock().read_only = read_only;
    }

    /// With `false` the disk refuses [`File::punch_hole`], as the BSDs do.
    pub fn set_punches_holes(&self, punches_holes: bool) {
        self.0.volume.lock().punches_holes = punches_holes;
    }

    fn holding(volume: Volume) -> Self {
        Self(Arc::new(Shared {
            volume: Mutex::new(volume),
            ..Shared::default()
        }))
    }

    /// Announces an operation, and returns the fault chosen for it.
    fn announce(&self, action: Action, path: &Path) -> Option<Fault> {
        let number = self.0.steps.fetch_add(1, Ordering::Relaxed);
        let hook = self.0.hook.lock().clone();
        let step = Step {
            number,
            action,
            path,
        };
        hook.and_then(|hook| hook(self, &step))
    }

    /// Runs an operation that a fault prevents altogether.
    fn perform<T>(
        &self,
        action: Action,
        path: &Path,
        operation: impl FnOnce(&mut Volume) -> io::Result<T>,
    ) -> io::Result<T> {
        let fault = self.announce(action, path);
        fault.map_or(Ok(()), Fault::outcome)?;
        let mut volume = self.0.volume.lock();
        if action.changes_disk() {
            volume.check_writable()?;
        }
        operation(&mut volume)
    }
}

impl FileSystem for SimDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let action = match access {
            Access::Create => Action::Create,
            Access::Read | Access::Write => Action::Open,
        };
        let id = self.perform(action, path, |volume| volume.open(path, access))?;
        Ok(Box::new(Handle::new(self.clone(), id, path, access)))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.perform(Action::Rename, from, |volume| volume.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.perform(Action::Remove, path, |volume| volume.remove(path))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.perform(Action::List, dir, |volume| Ok(volume.dir(dir)?.names()))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.perform(Action::CreateDir, dir, |volume| volume.create_dir(dir))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        match self.announce(Action::SyncDir, dir) {
            Some(fault) => fault.outcome(),
            None => self.0.volume.lock().sync_dir(dir),
        }
    }
}

impl fmt::Debug for SimDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimDisk").finish_non_exhaustive()
    }
}
