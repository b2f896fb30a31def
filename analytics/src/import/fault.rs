//! Why a row or a file cannot be read, and which setting would help.

use std::io;

use crate::Error;
use crate::id::Reason;

/// A field of [`Import`](crate::Import) that would get past an error. See [`Error::setting`].
///
/// Messages name only the cause, so that each interface can add its own word for the setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Setting {
    /// `user`.
    User,
    /// `anonymous`.
    Anonymous,
    /// `time`.
    Time,
    /// `event`.
    Event,
    /// `segments`.
    Segment,
    /// `properties`.
    Property,
    /// `sums`.
    Sum,
    /// `decimal_mark`.
    DecimalMark,
    /// `mode`.
    Append,
    /// `filters`.
    Filter,
    /// `no_header`.
    NoHeader,
    /// `quoting`.
    Quoting,
    /// `encoding`.
    Encoding,
    /// `time_format`.
    TimeFormat,
    /// `date_order`.
    DateOrder,
    /// `allow_future`.
    AllowFuture,
    /// `allow_epoch`.
    AllowEpoch,
    /// `allow_ids`.
    AllowId,
}

/// What is wrong with a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fault {
    pub reason: Reason,
    pub setting: Option<Setting>,
}

impl Fault {
    pub const NOT_UTF8: Fault = Fault::new("is not UTF-8", Setting::Encoding);

    pub const fn new(reason: Reason, setting: Setting) -> Fault {
        let setting = Some(setting);
        Fault { reason, setting }
    }
}

impl From<Reason> for Fault {
    fn from(reason: Reason) -> Fault {
        let setting = None;
        Fault { reason, setting }
    }
}

/// What stops the reading of a file. It becomes an [`Error`] where the file's name is known.
#[derive(Debug)]
pub(super) enum Failure {
    Read(io::Error),
    Layout(String, Option<Setting>),
    Other(Error),
}

impl Failure {
    pub fn unreadable(problem: impl Into<String>) -> Failure {
        Failure::Read(io::Error::new(io::ErrorKind::InvalidData, problem.into()))
    }

    pub fn in_file(self, file: &str) -> Error {
        let file = file.to_owned();
        match self {
            Failure::Read(cause) => Error::Read { file, cause },
            Failure::Layout(problem, setting) => Error::Columns {
                file,
                problem,
                setting,
            },
            Failure::Other(error) => error,
        }
    }
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Failure {
        Failure::Read(cause)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Other(error)
    }
}
