//! An error as SQLite takes it: a result code and a message.

use std::ffi::c_int;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error {
    pub code: c_int,
    pub message: String,
}

impl Error {
    pub const GENERAL: c_int = 1;
    pub const BUSY: c_int = 5;
    pub const CONSTRAINT: c_int = 19;
    pub const DAMAGED_TABLE: c_int = 11 | 1 << 8;

    pub fn new(message: impl Into<String>) -> Self {
        Self::with_code(Self::GENERAL, message)
    }

    pub fn with_code(code: c_int, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { code, message }
    }

    pub fn damaged_log() -> Self {
        Self::with_code(
            Self::DAMAGED_TABLE,
            "the shadow tables of this bitshelf table are damaged, or from a later version",
        )
    }
}

/// No error of the folder gets one of SQLite's codes for a failed disk or a damaged file. SQLite
/// would roll the transaction back, and applications would give up on a file that is sound.
impl From<bitshelf::Error> for Error {
    fn from(error: bitshelf::Error) -> Self {
        use bitshelf::Error::{Busy, Damaged, NewerFormat, NotADatabase};
        match error {
            Busy { .. } => Self::with_code(Self::BUSY, error.to_string()),
            Damaged { .. } | NotADatabase { .. } | NewerFormat { .. } => Self::new(format!(
                "the index cannot be used: {error}. The SQLite file has all the data, and \
                 INSERT INTO t(t) VALUES ('rebuild') makes the index of the table t anew"
            )),
            other => Self::new(other.to_string()),
        }
    }
}
