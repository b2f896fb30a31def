//! Errors as the exceptions of `bitshelf.errors`.

use std::ffi::CString;

use bitshelf_analytics::Error;
use bitshelf_binding::Failure;
use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;

/// An error of bitshelf, or one that Python raised.
pub struct Raised(PyErr);

pub type Outcome<T> = Result<T, Raised>;

pub fn invalid(message: impl Into<String>) -> Raised {
    Raised(exception("InvalidError", message.into()))
}

pub fn misuse(message: &str) -> Raised {
    Raised(exception("MisuseError", message.into()))
}

pub fn damaged(message: String) -> Raised {
    Raised(exception("DamagedError", message))
}

/// Warns the caller who is `depth` frames of Python up.
pub fn warn(py: Python<'_>, message: &str, depth: i32) -> PyResult<()> {
    let message = CString::new(with_keywords(message).replace('\0', "\\0"))?;
    PyErr::warn(py, &py.get_type::<PyUserWarning>(), &message, depth)
}

fn exception(class: &str, message: String) -> PyErr {
    Python::attach(|py| {
        let module = py.import("bitshelf.errors");
        match module.and_then(|module| module.call_method1(class, (message,))) {
            Ok(exception) => PyErr::from_value(exception),
            Err(error) => error,
        }
    })
}

impl From<Error> for Raised {
    fn from(error: Error) -> Raised {
        let class = match Failure::of(&error) {
            _ if matches!(error, Error::NothingRead { .. }) => "NothingReadError",
            Failure::Invalid => "InvalidError",
            Failure::Input => "InputError",
            Failure::NotFound => "NotFoundError",
            Failure::Busy => "BusyError",
            Failure::Misuse => "MisuseError",
            Failure::Storage => "StorageError",
            Failure::Damaged => "DamagedError",
            Failure::UnknownOutcome => "UnknownOutcomeError",
            Failure::Internal => "Error",
        };
        let message = match bitshelf_cli::advice(&error) {
            Some(advice) => format!("{error} ({})", with_keywords(&advice)),
            None => error.to_string(),
        };
        Raised(exception(class, message))
    }
}

impl From<bitshelf::Error> for Raised {
    fn from(error: bitshelf::Error) -> Raised {
        Error::from(error).into()
    }
}

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Raised {
        Raised(error)
    }
}

impl From<Raised> for PyErr {
    fn from(raised: Raised) -> PyErr {
        raised.0
    }
}

/// Rewords the command line's advice: `--source-tz ZONE` becomes `source_tz=ZONE`, and `--replace`
/// becomes `replace=True`. A whole command in backquotes stays as it is.
fn with_keywords(advice: &str) -> String {
    const SWITCHES: [&str; 6] = [
        "replace",
        "append",
        "no_header",
        "allow_future",
        "allow_epoch",
        "skip_bad_rows",
    ];
    let mut pieces = advice.split("--");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|it: char| !it.is_ascii_lowercase() && it != '-');
        let (flag, rest) = piece.split_at(end.unwrap_or(piece.len()));
        let is_in_command = text.matches('`').count() % 2 == 1;
        let starts_word = text.is_empty() || text.ends_with([' ', '(']);
        text += &match &*flag.replace('-', "_") {
            _ if is_in_command || !starts_word => format!("--{piece}"),
            "as" => format!("event_name={}", rest.trim_start()),
            "from" => format!("from_{rest}"),
            name if SWITCHES.contains(&name) => format!("{name}=True{rest}"),
            name => format!("{name}={}", rest.trim_start()),
        };
    }
    text
}
