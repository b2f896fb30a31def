//! Another server: the Redis of a migration, or the primary of a standby.

mod link;
#[cfg(feature = "tls")]
mod tls;

use std::fmt;
#[cfg(feature = "tls")]
use std::path::Path;

pub(crate) use link::{Hangup, Link};
use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo};

use crate::Error;

/// Where another server is, and how to be let in.
///
/// ```no_run
/// # use bitshelf_server::{Migration, Remote};
/// let redis = Remote::new("redis://cache:6379/2")?.password("a long secret");
/// let report = Migration::from_remote(&redis)?.run(&bitshelf::Db::open("visits.db")?, |_| {})?;
/// # Ok::<(), bitshelf_server::Error>(())
/// ```
pub struct Remote {
    url: ConnectionInfo,
    spare_password: Option<Vec<u8>>,
    #[cfg(feature = "tls")]
    tls: tls::Settings,
}

impl Remote {
    /// Takes `redis://[[user]:password@]host[:port][/database]` or `unix://path`. With the `tls`
    /// feature it also takes `rediss://`, and trusts the system's certificate authorities.
    ///
    /// # Errors
    ///
    /// [`Error::Url`] if the URL is malformed.
    pub fn new(url: &str) -> Result<Self, Error> {
        Ok(Self {
            url: (url.into_connection_info()).map_err(|error| Error::Url(error.to_string()))?,
            spare_password: None,
            #[cfg(feature = "tls")]
            tls: tls::Settings::default(),
        })
    }

    /// Like [`Remote::new`] for a `rediss://` URL, trusting only what is in a PEM file: certificate
    /// authorities, or the server's own certificate.
    ///
    /// # Errors
    ///
    /// [`Error::Url`], or [`Error::Tls`] if the file cannot be used.
    #[cfg(feature = "tls")]
    pub fn trusting(url: &str, certificates: &Path) -> Result<Self, Error> {
        let mut remote = Self::new(url)?.encrypted()?;
        remote.tls.trust(certificates).map(|()| remote)
    }

    /// Shows a certificate, as Redis demands unless it has `tls-auth-clients no`. Both files are PEM.
    ///
    /// # Errors
    ///
    /// [`Error::Url`] unless the URL begins with `rediss://`, or [`Error::Tls`] if a file cannot be
    /// used.
    #[cfg(feature = "tls")]
    pub fn client_certificate(self, certificate: &Path, key: &Path) -> Result<Self, Error> {
        let mut remote = self.encrypted()?;
        remote.tls.identify(certificate, key).map(|()| remote)
    }

    /// The password to give if the server asks for one, and the URL has none.
    #[must_use]
    pub fn password(mut self, password: impl Into<Vec<u8>>) -> Self {
        self.spare_password = Some(password.into());
        self
    }

    #[cfg(feature = "tls")]
    fn encrypted(self) -> Result<Self, Error> {
        match self.url.addr() {
            ConnectionAddr::TcpTls { .. } => Ok(self),
            _ => Err(Error::Url("certificates need rediss://".into())),
        }
    }

    pub(crate) fn database(&self) -> i64 {
        self.url.redis_settings().db()
    }

    /// A Unix socket has its path for a host, and port 0.
    pub(crate) fn host_and_port(&self) -> (String, u16) {
        match self.url.addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                (host.clone(), *port)
            }
            socket => (socket.to_string(), 0),
        }
    }
}

/// The address, without the password.
impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.url.addr().fmt(f)
    }
}
