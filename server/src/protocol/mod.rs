//! RESP, the Redis wire format: requests in, replies out.

mod inline;
mod number;
mod outbox;
mod parser;
mod reply;
mod requests;
mod spool;

pub use number::{integer, wide_integer};
pub use outbox::{Mark, Outbox, Overflow};
pub use parser::{FIRST_BUFFER_BYTES, Parser};
pub use reply::Reply;
pub use requests::{Args, Requests};
pub use spool::Spool;

/// Input that is no request. The connection ends, since nothing after it can be trusted.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("invalid multibulk length")]
    ArgumentCount,
    #[error("invalid bulk length")]
    ArgumentLength,
    #[error("more than {0} arguments")]
    TooManyArguments(usize),
    #[error("an argument of more than {0} bytes")]
    LongArgument(usize),
    #[error("a request of more than {0} bytes; the limit grows with the server's memory budget")]
    LongRequest(usize),
    #[error("expected '$', got '{}'", .0.escape_ascii())]
    NotAnArgument(u8),
    #[error("an argument is longer than its stated length")]
    Unterminated,
    #[error("too big inline request")]
    LongLine,
    #[error("unbalanced quotes in request")]
    Quotes,
    #[error("this port speaks the Redis protocol, not HTTP or TLS")]
    Web,
}

#[cfg(test)]
mod tests;
