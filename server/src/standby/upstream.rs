//! Reaching the server that a standby follows.

use std::fmt::Display;
use std::time::Duration;

use redis::{Client, Connection, ConnectionAddr, InfoDict};

use super::Status;
use crate::Error;

/// How long the source may be silent, which is also how long a standby may take to stop.
const PATIENCE: Duration = Duration::from_secs(10);

/// The server that a [`Standby`](crate::Standby) follows.
pub struct Upstream {
    client: Client,
    password: Option<Vec<u8>>,
}

impl Upstream {
    /// Takes `redis://[:password@]host[:port]` or `unix://path`. With the `tls` feature it also takes
    /// `rediss://`, and trusts the system's certificate authorities.
    ///
    /// # Errors
    ///
    /// [`Error::Upstream`] if the URL is malformed.
    pub fn new(url: &str) -> Result<Self, Error> {
        Self::of(Client::open(url))
    }

    /// Like [`Upstream::new`] for a `rediss://` URL, trusting only the authorities in a PEM file.
    ///
    /// # Errors
    ///
    /// As [`Upstream::new`], and [`Error::Tls`] if the file cannot be read.
    #[cfg(feature = "tls")]
    pub fn trusting(url: &str, authorities: &std::path::Path) -> Result<Self, Error> {
        Self::of(Client::build_with_tls(
            url,
            crate::net::trusting_only(authorities)?,
        ))
    }

    /// The password to give if the server asks for one, and the URL has none.
    #[must_use]
    pub fn password(mut self, password: impl Into<Vec<u8>>) -> Self {
        self.password = Some(password.into());
        self
    }

    fn of(client: redis::RedisResult<Client>) -> Result<Self, Error> {
        let client = client.map_err(|error| Error::Upstream(format!("that URL: {error}")))?;
        let password = None;
        Ok(Self { client, password })
    }

    pub(super) fn connect(&self) -> Result<Connection, Error> {
        let (connection, info) = self.log_in().map_err(|error| self.failure(error))?;
        match info.contains_key(&"bitshelf_version") {
            true => Ok(connection),
            false => Err(self.failure("it is no bitshelf; `bitshelf migrate` copies from Redis")),
        }
    }

    fn log_in(&self) -> redis::RedisResult<(Connection, InfoDict)> {
        let mut connection = self.client.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        connection.set_write_timeout(Some(PATIENCE))?;
        let ask = |connection: &mut Connection| redis::cmd("INFO").arg("server").query(connection);
        let info = match (ask(&mut connection), &self.password) {
            (Err(error), Some(password)) if error.code() == Some("NOAUTH") => {
                redis::cmd("AUTH").arg(password).exec(&mut connection)?;
                ask(&mut connection)
            }
            (info, _) => info,
        };
        Ok((connection, info?))
    }

    pub(super) fn failure(&self, cause: impl Display) -> Error {
        let address = self.client.get_connection_info().addr();
        Error::Upstream(format!("{address}: {cause}"))
    }

    /// That of a standby which has yet to hear from it.
    pub(super) fn status(&self) -> Status {
        let (host, port) = match self.client.get_connection_info().addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                (host.clone(), *port)
            }
            socket => (socket.to_string(), 0),
        };
        Status {
            host,
            port,
            current_at: None,
            problem: None,
        }
    }
}
