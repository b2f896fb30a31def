//! Errors as the exceptions of `bitshelf.errors`.

use std::ffi::CString;

use bitshelf_analytics::Error;
use bitshelf_analytics::options::Dialect;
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
    let message = CString::new(message.replace('\0', "\\0"))?;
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
        let message = match error.advice(Dialect::Python) {
            Some(advice) => format!("{error} ({advice})"),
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
