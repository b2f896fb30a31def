//! An open file of the simulated disk.

use std::io::{self, ErrorKind};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use super::inode::SECTOR;
use super::luck::Luck;
use super::volume::{ALL_BYTES, HandleId, Locks};
use super::{Action, Fault, SimDisk};
use crate::{Access, File, Lock};

/// Keeps a wild offset from taking all memory.
const MAX_FILE_SIZE: u64 = 1 << 36;

#[derive(Debug)]
pub struct Handle {
    disk: SimDisk,
    id: HandleId,
    path: PathBuf,
    access: Access,
}

impl Handle {
    pub fn new(disk: SimDisk, id: HandleId, path: &Path, access: Access) -> Self {
        let path = path.to_owned();
        Self {
            disk,
            id,
            path,
            access,
        }
    }

    fn with_locks<T>(&self, call: impl FnOnce(&mut Locks) -> T) -> io::Result<T> {
        Ok(call(self.disk.0.volume.lock().locks(self.id)))
    }

    fn check_may_reach(&self, size: u64) -> io::Result<()> {
        if self.access == Access::Read {
            Err(ErrorKind::PermissionDenied.into())
        } else if size > MAX_FILE_SIZE.min(usize::MAX as u64) {
            Err(ErrorKind::FileTooLarge.into())
        } else {
            Ok(())
        }
    }
}

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        self.disk.perform(Action::Read, &self.path, |volume| {
            Ok(volume.file(self.id).cached().len() as u64)
        })
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.disk.perform(Action::Read, &self.path, |volume| {
            volume.file(self.id).cached().read_exact(offset, out)
        })
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.check_may_reach(offset.saturating_add(bytes.len() as u64))?;
        let offset = offset as usize;
        let fault = self.disk.announce(Action::Write, &self.path);
        let mut volume = self.disk.0.volume.lock();
        volume.check_writable()?;
        let blocks = volume.file(self.id).cached();
        let mut stored = blocks.fitting(offset, bytes.len(), volume.free());
        let mut outcome = fault.map_or(Ok(()), Fault::outcome);
        if outcome.is_err() {
            let cut = offset + fastrand::Rng::with_seed(volume.changes).usize(..=stored);
            stored = (cut - cut % SECTOR).saturating_sub(offset);
        } else if stored < bytes.len() {
            outcome = Fault::Full.outcome();
        }
        volume.file_mut(self.id).write(offset, &bytes[..stored]);
        outcome
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.check_may_reach(size)?;
        self.disk.perform(Action::Resize, &self.path, |volume| {
            volume.file_mut(self.id).resize(size as usize);
            Ok(())
        })
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.check_may_reach(size)?;
        self.disk.perform(Action::Resize, &self.path, |volume| {
            let blocks = volume.file(self.id).cached();
            let added = (size as usize).saturating_sub(blocks.len());
            if blocks.fitting(blocks.len(), added, volume.free()) < added {
                return Fault::Full.outcome();
            }
            volume.file_mut(self.id).allocate(size as usize);
            Ok(())
        })
    }

    fn punch_hole(&self, bytes: Range<u64>) -> io::Result<()> {
        self.check_may_reach(bytes.end)?;
        if !self.disk.0.volume.lock().punches_holes {
            return Err(ErrorKind::Unsupported.into());
        }
        self.disk.perform(Action::Write, &self.path, |volume| {
            (volume.file_mut(self.id)).punch_hole(bytes.start as usize..bytes.end as usize);
            Ok(())
        })
    }

    fn identity(&self) -> Option<u128> {
        Some(self.disk.0.volume.lock().node(self.id).into())
    }

    fn sync(&self) -> io::Result<()> {
        let fault = self.disk.announce(Action::Sync, &self.path);
        let mut volume = self.disk.0.volume.lock();
        // Every other failure loses all the dirty data, the case most likely to do harm.
        let mut luck = Luck::new(volume.changes % 2 * volume.changes);
        let file = volume.file_mut(self.id);
        match fault {
            None => file.sync(),
            Some(Fault::SkipSync) => {}
            Some(_) => file.fail_sync(&mut luck),
        }
        fault.map_or(Ok(()), Fault::outcome)
    }

    fn try_lock(&self, lock: Lock) -> io::Result<bool> {
        self.with_locks(|locks| locks.whole.try_take(self.id, ALL_BYTES, lock))
    }

    fn unlock(&self) -> io::Result<()> {
        self.with_locks(|locks| locks.whole.release(self.id, ALL_BYTES))
    }

    fn allocated(&self) -> Option<u64> {
        Some(
            self.disk
                .0
                .volume
                .lock()
                .file(self.id)
                .cached()
                .allocated_bytes(),
        )
    }

    fn try_lock_bytes(&self, bytes: RangeInclusive<u64>, lock: Lock) -> io::Result<bool> {
        self.with_locks(|locks| locks.bytes.try_take(self.id, bytes, lock))
    }

    fn unlock_bytes(&self, bytes: RangeInclusive<u64>) -> io::Result<()> {
        self.with_locks(|locks| locks.bytes.release(self.id, bytes))
    }

    fn are_bytes_locked(&self, bytes: RangeInclusive<u64>) -> io::Result<bool> {
        self.with_locks(|locks| locks.bytes.are_held(self.id, bytes))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.disk.0.volume.lock().close(self.id);
    }
}
