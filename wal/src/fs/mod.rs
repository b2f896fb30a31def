//! The one door to the disk. A simulated disk implements the same two traits.

pub(crate) mod blocks;
mod board;
mod dir;
mod fork;
mod lock_table;
mod memory;
mod os;

use std::fmt::Debug;
use std::io;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

pub use board::Board;
pub use dir::{Dir, DirFile};
pub use fork::{Process, Unforked};
pub use lock_table::LockTable;
pub use memory::MemoryFileSystem;
pub use os::OsFileSystem;

/// How to open a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Read a file that exists.
    Read,
    /// Read and write a file that exists.
    Write,
    /// Read and write, creating the file if it is missing. Existing bytes are kept.
    Create,
}

/// A kind of advisory lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Excludes exclusive holders only.
    Shared,
    /// Excludes every other holder.
    Exclusive,
}

/// Directories and the files in them. A change to a directory is durable once
/// [`sync_dir`](Self::sync_dir) has returned.
pub trait FileSystem: Debug + Send + Sync {
    /// Opens a file. The handle stays usable after the file is renamed, replaced or removed.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>>;
    /// Renames a file atomically, replacing any file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Lists the names in a directory, in any order.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// Creates one directory, whose parent must exist.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    /// Makes the directory's entries durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Like [`Access::Create`]. A file that was missing gets the owner and permissions of `model`.
    fn create_like(&self, path: &Path, _model: &dyn File) -> io::Result<Box<dyn File>> {
        self.open(path, Access::Create)
    }
    /// Gives a directory the owner and permissions of the directory `model`.
    fn make_dir_like(&self, _dir: &Path, _model: &Path) -> io::Result<()> {
        Ok(())
    }
    /// A path to the same place that does not depend on the working directory.
    fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.to_owned())
    }
}

/// An open file. Its bytes and size are durable once [`sync`](Self::sync) has returned.
pub trait File: Debug + Send + Sync {
    /// The size in bytes.
    fn size(&self) -> io::Result<u64>;
    /// The bytes of disk that it takes, holes left out, if that is known.
    fn allocated(&self) -> Option<u64> {
        None
    }
    /// Fills `out`, or fails with [`io::ErrorKind::UnexpectedEof`].
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;
    /// Writes all of `bytes`, growing the file if need be.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Cuts the file, or extends it with zeros.
    fn resize(&self, size: u64) -> io::Result<()>;
    /// Lengthens the file to `size` with zeros that take room on the disk. After a failure the file
    /// may have any length in between.
    fn allocate(&self, size: u64) -> io::Result<()> {
        write_zeros(self, self.size()?..size)
    }
    /// Gives the room of `bytes` back to the disk. They start and end at multiples of 4 KiB, and
    /// read as zeros afterwards. The size stays. Without this, a full disk is freed by moving pages.
    fn punch_hole(&self, _bytes: Range<u64>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// A number that no other file has while this one is open, if the system has such numbers.
    fn identity(&self) -> Option<u128> {
        None
    }
    /// Makes every earlier write, resize and hole durable.
    fn sync(&self) -> io::Result<()>;
    /// Takes a lock that lasts until this handle is dropped; `false` if another handle is in the way.
    fn try_lock(&self, lock: Lock) -> io::Result<bool>;
    /// Releases that lock. If this fails, the caller drops the handle instead.
    fn unlock(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// The operating system's handle, if there is one, for byte-range locks between processes. A
    /// file without one can offer the three methods below. With neither, a database is open for one
    /// writer or for any number of readers, but not for both.
    fn os_handle(&self) -> Option<&std::fs::File> {
        None
    }
    /// Like [`try_lock`](Self::try_lock) but apart from it, for bytes that need not exist.
    fn try_lock_bytes(&self, _bytes: RangeInclusive<u64>, _lock: Lock) -> io::Result<bool> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Releases the locks of this handle that lie within `bytes`.
    fn unlock_bytes(&self, _bytes: RangeInclusive<u64>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Whether another handle has a lock on any of `bytes`.
    fn are_bytes_locked(&self, _bytes: RangeInclusive<u64>) -> io::Result<bool> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// The writes are small: Linux caches a large write in large folios, and would later sync a whole
/// folio for each short record. A small file is for rare records, and gets the smallest.
fn write_zeros(file: &(impl File + ?Sized), bytes: Range<u64>) -> io::Result<()> {
    const ZEROS: [u8; 16 << 10] = [0; _];
    let step = if bytes.end <= 256 << 10 {
        4 << 10
    } else {
        ZEROS.len()
    };
    bytes.clone().step_by(step).try_for_each(|at| {
        let len = (bytes.end - at).min(step as u64);
        file.write_at(at, &ZEROS[..len as usize])
    })
}
