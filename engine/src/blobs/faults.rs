//! redb's failures as our errors.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::base::error::catch_panic;
use crate::{Error, Result};

/// Damage, if `cause` is about what the file holds.
pub fn of_file(path: &Path, cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::InvalidData => {
            Error::damaged(path, cause.to_string())
        }
        _ => Error::io(path, cause),
    }
}

/// Calls into redb. It is shown only pages that have been checked, but could still panic on one that
/// has changed since. `call` must hold none of our own logic, or a bug in that would pass for damage.
pub fn guarded<T>(path: &Path, call: impl FnOnce() -> Result<T, redb::Error>) -> Result<T> {
    let outcome = catch_panic(call).map_err(|panic| {
        Error::damaged(path, format!("redb could not follow its pages ({panic})"))
    })?;
    outcome.map_err(|error| match error {
        redb::Error::Io(cause) => of_file(path, cause),
        redb::Error::DatabaseClosed => Error::Closed,
        redb::Error::DatabaseAlreadyOpen => Error::Locked {
            path: path.to_owned(),
        },
        redb::Error::LockProtocolMismatch => Error::NotADatabase {
            path: path.to_owned(),
            reason: "a program with another version of redb has it open, and their locks differ"
                .into(),
        },
        redb::Error::PreviousIo | redb::Error::Unsupported => {
            Error::io(path, io::Error::other(error.to_string()))
        }
        other => Error::damaged(path, other.to_string()),
    })
}

/// Drops one of redb's values, which may do work of its own then.
pub fn guarded_drop<T>(path: &Path, value: T) -> Result<()> {
    guarded(path, || {
        drop(value);
        Ok(())
    })
}
