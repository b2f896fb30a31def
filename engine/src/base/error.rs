use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Key, KeyKind};

/// The result of a bitshelf call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// ```
/// let error = bitshelf::Expr::parse("a & & b").unwrap_err();
/// assert!(matches!(error, bitshelf::Error::Syntax { column: 5, .. }));
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file system refused or failed.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or directory concerned.
        path: PathBuf,
        /// What the file system said.
        cause: Arc<io::Error>,
    },
    /// Settled bytes are missing or have changed. [`Options::salvage`](crate::Options::salvage)
    /// rescues the rest.
    #[error("{} is damaged{}: {detail}", path.display(), in_key(key))]
    Damaged {
        /// The damaged file.
        path: PathBuf,
        /// The key whose data is affected, where that is known.
        key: Option<Key>,
        /// What is wrong.
        detail: String,
    },
    /// There is no database here, and the options do not create one.
    #[error("there is no database at {}", path.display())]
    NotFound {
        /// The directory that was asked for.
        path: PathBuf,
    },
    /// The directory holds something else. It was left alone.
    #[error("{} cannot be used: {reason}", path.display())]
    NotADatabase {
        /// The directory.
        path: PathBuf,
        /// What it holds.
        reason: String,
    },
    /// A later version of bitshelf wrote this database.
    #[error(
        "{} has format {found}, and this version of bitshelf reads formats up to {supported}",
        path.display()
    )]
    NewerFormat {
        /// The database's directory.
        path: PathBuf,
        /// Its format version.
        found: u32,
        /// The latest that this build reads.
        supported: u32,
    },
    /// Another handle wants the database, or a [claim](crate::Db::claim) on it, to itself; or this
    /// one does and cannot have it. See [`Options::exclusive`](crate::Options::exclusive).
    #[error("{} is in use by another process, and one of the two needs it alone", path.display())]
    Locked {
        /// The database's directory.
        path: PathBuf,
    },
    /// Another writer kept the turn for as long as this one would wait. Nothing was changed.
    #[error("{} is being written by {}, which did not finish in time", path.display(), holder(*process))]
    Busy {
        /// The database's directory.
        path: PathBuf,
        /// The id of the process that has the turn, where that is known. It may be this one.
        process: Option<u32>,
    },
    /// The handle was opened before this process forked. Open the database again in the child.
    #[error("the database was opened before this process forked; open it again here")]
    Forked,
    /// A write was asked of a database opened read-only.
    #[error("the database is open read-only")]
    ReadOnly,
    /// The database has been closed.
    #[error("the database is closed")]
    Closed,
    /// The work was stopped through a [`Cancel`](crate::Cancel). Nothing was changed.
    #[error("cancelled")]
    Cancelled,
    /// A write, sync or background job has failed, and the cause has not gone. Nothing was changed.
    /// The handle recovers by itself once it can.
    #[error("writes are refused for now, because of: {cause}")]
    Poisoned {
        /// The failure.
        cause: Arc<Error>,
    },
    /// The disk failed at a point where the commit may or may not have been stored. It is whole or
    /// absent, and a read after the handle has recovered tells which.
    #[error("it cannot be known whether the write was stored: {cause}")]
    UnknownOutcome {
        /// The failure.
        cause: Arc<Error>,
    },
    /// bitshelf panicked, in a checkpoint or other upkeep, or inside a call of this transaction.
    #[error("bitshelf panicked, which is a bug in it and not damage to the files: {message}")]
    Panicked {
        /// What the panic said.
        message: String,
    },
    /// An expression could not be parsed.
    #[error("{message} at column {column}\n  {excerpt}")]
    Syntax {
        /// The place, in characters from 1.
        column: usize,
        /// What is wrong there.
        message: String,
        /// The text around the place, and a second line that points at it.
        excerpt: String,
    },
    /// A file given to [`Transaction::load`](crate::Transaction::load) is not portable Roaring.
    #[error("bad Roaring file: {problem} (after {position} bytes)")]
    BadRoaring {
        /// How much had been read.
        position: u64,
        /// What is wrong.
        problem: &'static str,
    },
    /// The reader given to a load, or the writer given to an export, failed.
    #[error("{cause}")]
    Stream {
        /// What it said.
        cause: Arc<io::Error>,
    },
    /// An argument makes no sense. Nothing was changed.
    #[error("{reason}")]
    Invalid {
        /// Why not.
        reason: String,
    },
    /// A key was used as another kind than it is. Nothing was changed.
    #[error("the key {key} holds {found}, not {wanted}")]
    WrongKind {
        /// The key.
        key: Key,
        /// What it holds.
        found: KeyKind,
        /// What the call works on.
        wanted: KeyKind,
    },
    /// An argument is past a stated limit. Nothing was changed.
    #[error("{what} is over the limit of {limit}")]
    TooLarge {
        /// What was measured.
        what: &'static str,
        /// The most allowed.
        limit: u64,
    },
}

fn in_key(key: &Option<Key>) -> String {
    key.as_ref()
        .map_or_else(String::new, |key| format!(" in key {key}"))
}

fn holder(process: Option<u32>) -> String {
    process.map_or("another process".into(), |id| format!("process {id}"))
}

impl Error {
    pub(crate) fn io(path: impl Into<PathBuf>, cause: io::Error) -> Self {
        let (path, cause) = (path.into(), Arc::new(cause));
        Self::Io { path, cause }
    }

    /// Says that the write which met this failure may have been stored all the same.
    pub(crate) fn of_unknown_outcome(self) -> Self {
        let cause = Arc::new(self.into_cause());
        Self::UnknownOutcome { cause }
    }

    /// Says that this failure stands in the way of a write which has not begun.
    pub(crate) fn poisoning(self) -> Self {
        let cause = Arc::new(self.into_cause());
        Self::Poisoned { cause }
    }

    /// The failure itself, without what it means for some write.
    pub(crate) fn into_cause(self) -> Self {
        match self {
            Self::Poisoned { cause } | Self::UnknownOutcome { cause } => Self::clone(&cause),
            other => other,
        }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }

    pub(crate) fn is_out_of_space(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self.clone().into_cause(), Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }

    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self::Invalid { reason }
    }

    pub(crate) fn stream(cause: io::Error) -> Self {
        let cause = Arc::new(cause);
        Self::Stream { cause }
    }

    pub(crate) fn damaged(path: impl Into<PathBuf>, detail: impl Into<String>) -> Self {
        let (path, detail) = (path.into(), detail.into());
        Self::Damaged {
            path,
            key: None,
            detail,
        }
    }

    /// Names the key that damage affects.
    pub(crate) fn in_key(mut self, affected: &Key) -> Self {
        if let Self::Damaged { key, .. } = &mut self {
            key.get_or_insert_with(|| affected.clone());
        }
        self
    }

    /// Adds what damage has cost.
    pub(crate) fn losing(mut self, what: &str) -> Self {
        if let Self::Damaged { detail, .. } = &mut self {
            *detail = format!("{detail}; that affects {what}");
        }
        self
    }

    /// Whether the call was turned down for its arguments, before it changed anything.
    pub fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::Invalid { .. } | Self::WrongKind { .. } | Self::TooLarge { .. }
        )
    }
}

pub(crate) fn check_limit(what: &'static str, amount: impl TryInto<u64>, limit: u64) -> Result<()> {
    match amount.try_into() {
        Ok(amount) if amount <= limit => Ok(()),
        _ => Err(Error::TooLarge { what, limit }),
    }
}

/// Runs `work`, and turns a panic into what it said.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<&str>().map(|text| (*text).to_owned());
        text.or_else(|| panic.downcast_ref().cloned())
            .unwrap_or_default()
    })
}

impl From<bitshelf_wal::Error> for Error {
    fn from(error: bitshelf_wal::Error) -> Self {
        match error {
            bitshelf_wal::Error::Io { path, cause } => Self::Io { path, cause },
            bitshelf_wal::Error::Damaged { path, detail } => Self::damaged(path, detail),
        }
    }
}
