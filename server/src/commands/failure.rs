//! How a command fails.

use std::borrow::Cow;

pub type Outcome<T = ()> = Result<T, Failure>;

/// Each displays as the error reply.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The request was wrong and changed nothing.
    #[error("{0}")]
    Refused(Cow<'static, str>),
    /// The engine failed and changed nothing.
    #[error("ERR {0}")]
    Engine(#[from] bitshelf::Error),
    /// The engine failed in the middle of a write, so the open transaction must not commit.
    #[error("ERR {0}")]
    Write(bitshelf::Error),
}

pub const SYNTAX: Failure = Failure::fixed("ERR syntax error");
pub const NOT_AN_INTEGER: Failure = Failure::fixed("ERR value is not an integer or out of range");

impl Failure {
    pub const fn fixed(message: &'static str) -> Self {
        Self::Refused(Cow::Borrowed(message))
    }

    pub fn arity(command: &str) -> Self {
        Self::Refused(format!("ERR wrong number of arguments for '{command}' command").into())
    }

    pub fn during_write(self) -> Self {
        match self {
            Self::Engine(error) if !error.is_refusal() => Self::Write(error),
            other => other,
        }
    }
}

impl From<bitshelf_analytics::Error> for Failure {
    fn from(error: bitshelf_analytics::Error) -> Self {
        match error {
            bitshelf_analytics::Error::Database(error) => Self::Engine(error),
            refusal => Self::Refused(format!("ERR {refusal}").into()),
        }
    }
}

pub fn refuse<T>(message: impl Into<Cow<'static, str>>) -> Outcome<T> {
    Err(Failure::Refused(message.into()))
}

/// The start of a client's word, to be quoted in an error.
pub fn excerpt(word: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&word[..word.len().min(128)])
}
