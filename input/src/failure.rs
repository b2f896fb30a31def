//! Why a file cannot be read.

use std::io;

/// What stops the reading of one file.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The file is damaged or of another format, or the system failed to read it.
    #[error(transparent)]
    Read(#[from] io::Error),
    /// Its cells or columns cannot be told apart, or a selected column has an unusable type.
    #[error("{0}")]
    Layout(String, Option<Remedy>),
    /// The [`Chooser`](crate::Chooser) did not find its columns, for this reason of its own.
    #[error(transparent)]
    Declined(Box<dyn std::error::Error + Send + Sync>),
}

/// The field of [`Options`](crate::Options) that would get past a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// `no_header`.
    NoHeader,
    /// `quoting`.
    Quoting,
}

/// An input that could not be listed, opened or unpacked.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {cause}")]
pub struct Unreadable {
    /// The input's name.
    pub file: String,
    /// What went wrong.
    pub cause: io::Error,
}

/// The error for content that cannot be read.
pub(crate) fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

impl Failure {
    pub(crate) fn unreadable(problem: impl Into<String>) -> Failure {
        Failure::Read(invalid(problem))
    }
}

impl Unreadable {
    pub(crate) fn new(file: impl ToString, cause: io::Error) -> Unreadable {
        let file = file.to_string();
        Unreadable { file, cause }
    }
}
