//! A durable log of opaque records, and the file-system interface that all of bitshelf's I/O goes
//! through.
//!
//! ```
//! use bitshelf_wal::{Contents, Dir, Log, OsFileSystem};
//! # let folder = tempfile::tempdir().unwrap();
//! let dir = Dir::new(std::sync::Arc::new(OsFileSystem), folder.path());
//! let id = 7;
//! let start = Log::create(&dir, id)?;
//!
//! let log = Log::resume(&dir, id, &Contents::read(&dir, id, start))?;
//! let end = log.append(b"hello")?;
//! log.sync(end)?;
//!
//! let contents = Contents::read(&dir, id, start);
//! assert_eq!(contents.records[0].payload, b"hello");
//! # Ok::<(), bitshelf_wal::Error>(())
//! ```

pub mod crowding;
mod error;
mod frame;
mod fs;
pub mod host;
mod log;
mod recovery;
mod segment;
#[cfg(feature = "testing")]
pub mod sim;
mod tail;

pub use error::Error;
pub use fs::{
    Access, Board, Dir, DirFile, File, FileSystem, Lock, LockTable, MemoryFileSystem, OsFileSystem,
    Process, Unforked,
};
pub use log::Log;
pub use recovery::{Contents, Record};

/// A place in the log. Later places compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The segment's number. Numbers are never used twice.
    pub segment: u64,
    /// Bytes from the start of the segment.
    pub offset: u32,
}

/// Whether a file of this name belongs to the log.
pub fn is_log_file(name: &str) -> bool {
    name == segment::UNFINISHED || segment::number_of(name).is_some()
}

type Result<T> = std::result::Result<T, Error>;
