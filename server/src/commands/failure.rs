//! How a command fails.

use std::borrow::Cow;

use crate::protocol::{Args, Overflow};

pub type Outcome<T = ()> = Result<T, Failure>;

/// Each displays as the error reply.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The request was wrong and changed nothing.
    #[error("{0}")]
    Refused(Cow<'static, str>),
    /// The engine failed and changed nothing.
    #[error("ERR {0}")]
    Engine(bitshelf::Error),
    /// A write stopped half-way, so the open transaction is rolled back.
    #[error("{0}; nothing was changed")]
    Undone(Cow<'static, str>),
    /// A commit failed, perhaps after some or all of it had reached the disk.
    #[error("UNKNOWN this may or may not have taken effect, since its commit failed: {0}")]
    Uncertain(bitshelf::Error),
}

pub const WRONG_TYPE: Failure =
    Failure::fixed("WRONGTYPE Operation against a key holding the wrong kind of value");
pub const SYNTAX: Failure = Failure::fixed("ERR syntax error");
pub const NOT_AN_INTEGER: Failure = Failure::fixed("ERR value is not an integer or out of range");

impl Failure {
    pub const UNDONE_WITH_ANOTHER: Self =
        Self::Undone(Cow::Borrowed("ERR a later request of this pipeline failed"));

    pub const fn fixed(message: &'static str) -> Self {
        Self::Refused(Cow::Borrowed(message))
    }

    pub fn arity(command: &str) -> Self {
        Self::Refused(format!("ERR wrong number of arguments for '{command}' command").into())
    }

    pub fn subcommand_arity(args: Args) -> Self {
        let (family, name) = (excerpt(&args[0]).to_uppercase(), excerpt(&args[1]));
        let cause = format!("unknown subcommand or wrong number of arguments for '{name}'");
        Self::Refused(format!("ERR {cause}. Try {family} HELP.").into())
    }

    pub fn out_of_memory(what: &str) -> Self {
        Self::Refused(format!("OOM {what} would take the server past its memory budget").into())
    }

    pub fn uncertain(error: bitshelf::Error) -> Self {
        match error {
            bitshelf::Error::UnknownOutcome { cause } => Self::Uncertain((*cause).clone()),
            other => Self::Uncertain(other),
        }
    }

    /// For an error after which a transaction cannot commit, or has failed to.
    pub fn of_lost_write(error: bitshelf::Error) -> Self {
        match error {
            bitshelf::Error::UnknownOutcome { .. } => Self::uncertain(error),
            other => Self::Undone(format!("ERR {other}").into()),
        }
    }

    pub fn loses_transaction(&self) -> bool {
        matches!(self, Self::Undone(_) | Self::Uncertain(_))
    }

    pub fn during_write(self) -> Self {
        match self {
            Self::Engine(error) if !error.is_refusal() => Self::of_lost_write(error),
            other => other,
        }
    }
}

impl From<bitshelf::Error> for Failure {
    fn from(error: bitshelf::Error) -> Self {
        match error {
            bitshelf::Error::WrongKind { .. } => WRONG_TYPE,
            bitshelf::Error::ReadOnly => {
                Self::fixed("READONLY You can't write against a read only replica.")
            }
            other => Self::Engine(other),
        }
    }
}

impl From<Overflow> for Failure {
    fn from(overflow: Overflow) -> Self {
        Self::Refused(overflow.to_string().into())
    }
}

impl From<bitshelf_analytics::Error> for Failure {
    fn from(error: bitshelf_analytics::Error) -> Self {
        match error {
            bitshelf_analytics::Error::Database(error) => error.into(),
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
