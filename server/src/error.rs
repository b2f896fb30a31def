//! Why a server or a standby could not start, or a migration could not finish.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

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
    /// The Unix socket could not be made.
    #[error("cannot listen on {}: {cause}", path.display())]
    UnixSocket {
        /// The path asked for.
        path: PathBuf,
        /// What the system answered.
        cause: io::Error,
    },
    /// A certificate or key could not be read, or the two do not belong together.
    #[error("cannot use {} for TLS: {problem}", path.display())]
    Tls {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// Another server's URL is malformed.
    #[error("cannot use that URL: {0}")]
    Url(String),
    /// A Redis database number with no counterpart here.
    #[error("there is no database {0} here: bitshelf has databases 0 to 15")]
    NoSuchDatabase(i64),
    /// The Redis being copied could not be reached, or refused a command.
    #[error("cannot read from Redis: {0}")]
    Source(String),
    /// The Redis being copied to could not be reached, or refused a command.
    #[error("cannot write to Redis: {0}")]
    Target(String),
    /// The source is loading its data, or is a replica that is not in step with its master.
    #[error(
        "the source is loading, or is a replica that is not in step with its master, so it may \
         lack keys; wait for it, or migrate from the master"
    )]
    SourceBehind,
    /// The source is a bitshelf whose keys mean nothing without what Redis commands cannot read.
    #[error(
        "the source is a bitshelf database with ids or events, which a migration would leave \
         behind; copy it with `bitshelf backup`"
    )]
    SourceHasIds,
    /// The server that a standby follows could not be reached, or refused a request.
    #[error("cannot follow {0}")]
    Upstream(String),
    /// The database's record of earlier migrations is in a later format.
    #[error("cannot read the record of earlier migrations: a newer version of bitshelf wrote it")]
    NewerLedger,
    /// The database failed.
    #[error(transparent)]
    Database(#[from] bitshelf::Error),
}
