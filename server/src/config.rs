//! Where a server listens and whom it lets in.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use subtle::ConstantTimeEq;

use crate::Error;

/// The settings of a [`Server`](crate::Server).
///
/// ```
/// # use bitshelf_server::Config;
/// let config = Config::new(([0, 0, 0, 0], 6380)).password("a long secret").max_clients(500);
/// ```
#[derive(Clone)]
pub struct Config {
    pub(crate) address: SocketAddr,
    pub(crate) uses_tcp: bool,
    pub(crate) unix_socket: Option<PathBuf>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<TlsFiles>,
    pub(crate) max_clients: usize,
    pub(crate) client_memory: usize,
    pub(crate) spool_folder: PathBuf,
    pub(crate) largest_offset: u64,
    password: Option<Vec<u8>>,
}

#[cfg(feature = "tls")]
#[derive(Clone)]
pub(crate) struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Config {
    /// The most clients served at once, unless [`Config::max_clients`] says otherwise.
    pub const DEFAULT_MAX_CLIENTS: usize = 10_000;
    /// The least that [`Config::client_memory`] can be.
    pub const LEAST_CLIENT_MEMORY: usize = 16 << 20;
    const DEFAULT_CLIENT_MEMORY: usize = 144 << 20;

    /// Listens on `address`; port 0 picks a free one. Any address but loopback needs a password.
    pub fn new(address: impl Into<SocketAddr>) -> Self {
        Self {
            address: address.into(),
            uses_tcp: true,
            unix_socket: None,
            #[cfg(feature = "tls")]
            tls: None,
            max_clients: Self::DEFAULT_MAX_CLIENTS,
            client_memory: Self::DEFAULT_CLIENT_MEMORY,
            spool_folder: std::env::temp_dir(),
            largest_offset: u64::MAX,
            password: None,
        }
    }

    /// Listens on a [Unix socket](Config::unix_socket), and on no port.
    pub fn unix_only(path: impl Into<PathBuf>) -> Self {
        Self {
            uses_tcp: false,
            ..Self::new((Ipv4Addr::LOCALHOST, 0)).unix_socket(path)
        }
    }

    /// Also listens on a Unix socket, which its owner and group may use. It never speaks TLS.
    #[must_use]
    pub fn unix_socket(mut self, path: impl Into<PathBuf>) -> Self {
        self.unix_socket = Some(path.into());
        self
    }

    /// Makes the port speak TLS, and nothing else. Both files are PEM, and the first holds the
    /// server's certificate followed by the rest of its chain.
    #[cfg(feature = "tls")]
    #[must_use]
    pub fn tls(mut self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        let (certificate, key) = (certificate.into(), key.into());
        self.tls = Some(TlsFiles { certificate, key });
        self
    }

    /// The bytes that all clients' requests, replies, queues and scripts may take together,
    /// besides the database's own budget; 144 MiB by default. One request may take three quarters.
    #[must_use]
    pub fn client_memory(mut self, bytes: usize) -> Self {
        self.client_memory = bytes.max(Self::LEAST_CLIENT_MEMORY);
        self
    }

    /// Where replies that do not fit in memory wait, in a file with no name. The default is the
    /// system's folder for temporary files.
    #[must_use]
    pub fn spool_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.spool_folder = folder.into();
        self
    }

    /// Makes clients give this password, which must not be empty, with `AUTH` or `HELLO`.
    #[must_use]
    pub fn password(mut self, password: impl Into<Vec<u8>>) -> Self {
        self.password = Some(password.into());
        self
    }

    /// Turns clients away while this many are connected. They are turned away sooner if the
    /// database would be left without descriptors for its files.
    #[must_use]
    pub fn max_clients(mut self, clients: usize) -> Self {
        self.max_clients = clients;
        self
    }

    /// Makes `SETBIT`, `GETBIT` and `BITFIELD` refuse offsets of 2^32 or more, as Redis does. Their
    /// keys can then always be read with `GET`, and copied back to Redis.
    #[must_use]
    pub fn redis_offsets(mut self) -> Self {
        self.largest_offset = u32::MAX.into();
        self
    }

    /// Tells whether [`Server::bind`](crate::Server::bind) would accept these settings.
    ///
    /// # Errors
    ///
    /// [`Error::Exposed`] or [`Error::EmptyPassword`].
    pub fn check(&self) -> Result<(), Error> {
        let local = self.address.ip().to_canonical().is_loopback();
        match &self.password {
            Some(password) if password.is_empty() => Err(Error::EmptyPassword),
            None if !local => Err(Error::Exposed(self.address)),
            _ => Ok(()),
        }
    }

    /// Zero if there is none, as Redis reports it.
    pub(crate) fn port(&self) -> u16 {
        self.address.port()
    }

    pub(crate) fn has_password(&self) -> bool {
        self.password.is_some()
    }

    pub(crate) fn admits(&self, attempt: &[u8]) -> bool {
        (self.password.as_ref()).is_none_or(|password| password.ct_eq(attempt).into())
    }
}
