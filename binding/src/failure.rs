//! Sorts errors by what a caller can do about them.

use bitshelf::Error as Engine;
#[cfg(feature = "analytics")]
pub use bitshelf_analytics::Error;

/// Those errors of analytics that a library without it can have.
#[cfg(not(feature = "analytics"))]
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The database failed or refused.
    #[error(transparent)]
    Database(#[from] Engine),
    /// An option makes no sense.
    #[error("{0}")]
    Invalid(String),
}

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A class of errors: an exception in Python, and a status in C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// An argument makes no sense, or is past a limit.
    Invalid,
    /// What was to be imported or loaded cannot be read.
    Input,
    /// There is no such database, event, key or value.
    NotFound,
    /// Another writer is in the way.
    Busy,
    /// The handle cannot do that: it is closed, read-only or another process's.
    Misuse,
    /// The file system failed.
    Storage,
    /// The database's files are damaged.
    Damaged,
    /// The file system failed, and the write may or may not have been stored.
    UnknownOutcome,
    /// A bug in bitshelf.
    Internal,
}

impl Failure {
    /// The class of an error.
    #[cfg(feature = "analytics")]
    pub fn of(error: &Error) -> Failure {
        match error {
            Error::Database(error) => Failure::of_engine(error),
            Error::UnknownEvent { .. }
            | Error::UnknownKey { .. }
            | Error::UnknownSegment { .. }
            | Error::UnknownValue { .. } => Failure::NotFound,
            Error::Read { .. }
            | Error::Columns { .. }
            | Error::BadRow(_)
            | Error::NothingRead { .. }
            | Error::DateOrder(_)
            | Error::PartlyThere { .. }
            | Error::ReplacesMore { .. }
            | Error::Overlap { .. } => Failure::Input,
            Error::Scratch(_) => Failure::Storage,
            Error::Record { .. } => Failure::Damaged,
            _ => Failure::Invalid,
        }
    }

    /// The class of an error.
    #[cfg(not(feature = "analytics"))]
    pub fn of(error: &Error) -> Failure {
        match error {
            Error::Database(error) => Failure::of_engine(error),
            Error::Invalid(_) => Failure::Invalid,
        }
    }

    fn of_engine(error: &Engine) -> Failure {
        match error {
            Engine::BadRoaring { .. } | Engine::Stream { .. } => Failure::Input,
            Engine::NotFound { .. } => Failure::NotFound,
            Engine::Busy { .. } | Engine::Locked { .. } => Failure::Busy,
            Engine::Closed | Engine::ReadOnly | Engine::Forked | Engine::Cancelled => {
                Failure::Misuse
            }
            Engine::Io { .. } | Engine::Poisoned { .. } => Failure::Storage,
            Engine::Damaged { .. } => Failure::Damaged,
            Engine::UnknownOutcome { .. } => Failure::UnknownOutcome,
            Engine::Panicked { .. } => Failure::Internal,
            _ => Failure::Invalid,
        }
    }
}
