use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// Why an operation on the log or on a file failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The file system refused or failed.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or directory concerned.
        path: PathBuf,
        /// What the file system said.
        cause: Arc<io::Error>,
    },
    /// Bytes that were once synced are missing or have changed.
    #[error("{} is damaged: {detail}", path.display())]
    Damaged {
        /// The damaged or missing segment.
        path: PathBuf,
        /// What is wrong with it.
        detail: String,
    },
}

impl Error {
    /// Whether the cause is a full disk or quota.
    pub fn is_out_of_space(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }

    /// Whether the cause is a file or directory that does not exist.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }
}
