//! Why a row or a file cannot be read, and which setting would help.

use std::io;

use bitshelf_input::{Refused, Remedy, Unreadable};

use crate::Error;
use crate::id::Reason;
pub(super) use crate::setting::Setting;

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

impl From<bitshelf_input::Failure> for Failure {
    fn from(failure: bitshelf_input::Failure) -> Failure {
        use bitshelf_input::Failure::{Declined, Layout, Read};
        match failure {
            Read(cause) => Failure::Read(cause),
            Layout(problem, remedy) => Failure::Layout(problem, remedy.map(setting_of)),
            Declined(cause) => match cause.downcast::<Error>() {
                Ok(error) => Failure::Other(*error),
                Err(other) => Failure::Read(io::Error::other(other)),
            },
        }
    }
}

impl From<&Refused> for Fault {
    fn from(refused: &Refused) -> Fault {
        let (reason, setting) = (refused.reason, refused.remedy.map(setting_of));
        Fault { reason, setting }
    }
}

impl From<Unreadable> for Error {
    fn from(Unreadable { file, cause }: Unreadable) -> Error {
        Error::Read { file, cause }
    }
}

fn setting_of(remedy: Remedy) -> Setting {
    match remedy {
        Remedy::NoHeader => Setting::NoHeader,
        Remedy::Quoting => Setting::Quoting,
    }
}
