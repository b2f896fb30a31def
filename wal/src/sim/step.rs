//! What a hook is told, and what it may answer.

use std::io;
use std::path::Path;

/// An operation that the disk is about to perform.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Step<'a> {
    /// How many operations began before this one.
    pub number: u64,
    /// What is being done.
    pub action: Action,
    /// The file or directory. For an open file, the path it was opened by.
    pub path: &'a Path,
}

/// The kinds of operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Action {
    /// Opening a file that must exist.
    Open,
    /// Opening a file that need not.
    Create,
    /// Reading a file's bytes or size.
    Read,
    /// Writing to a file, or punching a hole in it.
    Write,
    /// Changing a file's length.
    Resize,
    /// Syncing a file.
    Sync,
    /// Renaming a file.
    Rename,
    /// Removing a file.
    Remove,
    /// Listing a directory.
    List,
    /// Making a directory.
    CreateDir,
    /// Syncing a directory.
    SyncDir,
}

impl Action {
    /// Whether a crash after this action can leave another state than a crash before it.
    pub fn changes_disk(self) -> bool {
        !matches!(self, Self::Open | Self::Read | Self::List)
    }

    /// Whether this is [`Sync`](Self::Sync) or [`SyncDir`](Self::SyncDir).
    pub fn is_sync(self) -> bool {
        matches!(self, Self::Sync | Self::SyncDir)
    }
}

/// A way for an operation to go wrong.
///
/// A write that fails may have stored its first sectors. A file sync that fails behaves as on
/// Linux: some of the dirty data never reaches the disk, yet stays readable until the power goes,
/// and the next sync reports success without writing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Fail with an input/output error.
    Io,
    /// Fail with [`io::ErrorKind::StorageFull`].
    Full,
    /// Report a sync as done without doing it. Other operations are not affected.
    SkipSync,
}

impl Fault {
    pub(super) fn outcome(self) -> io::Result<()> {
        match self {
            Self::Io => Err(io::Error::other("simulated input/output error")),
            Self::Full => Err(io::ErrorKind::StorageFull.into()),
            Self::SkipSync => Ok(()),
        }
    }
}
