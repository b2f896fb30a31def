//! Why a server could not start or a migration could not finish.

use std::io;
use std::net::SocketAddr;

/// What [`Server::bind`](crate::Server::bind) and [`Migration`](crate::Migration) can fail with.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Other machines could reach the address, and no password guards it.
    #[error("refusing to listen on {0} without a password, since other machines could reach it")]
    Exposed(SocketAddr),
    /// The password has no characters.
    #[error("the password is empty")]
    EmptyPassword,
    /// The address could not be bound.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address asked for.
        address: SocketAddr,
        /// What the system answered.
        cause: io::Error,
    },
    /// A Redis database number with no counterpart here.
    #[error("there is no database {0} to copy into: bitshelf has databases 0 to 15")]
    NoSuchDatabase(i64),
    /// The Redis being copied could not be reached, or refused a command.
    #[error("cannot read from Redis: {0}")]
    Source(String),
    /// The database's record of earlier migrations is in a later format.
    #[error("cannot read the record of earlier migrations: a newer version of bitshelf wrote it")]
    NewerLedger,
    /// The database failed.
    #[error(transparent)]
    Database(#[from] bitshelf::Error),
}
