//! Where a server listens and whom it lets in.

use std::net::SocketAddr;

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
    pub(crate) max_clients: usize,
    password: Option<Vec<u8>>,
}

impl Config {
    /// The most clients served at once, unless [`Config::max_clients`] says otherwise.
    pub const DEFAULT_MAX_CLIENTS: usize = 10_000;

    /// Listens on `address`; port 0 picks a free one. Any address but loopback needs a password.
    pub fn new(address: impl Into<SocketAddr>) -> Self {
        Self {
            address: address.into(),
            max_clients: Self::DEFAULT_MAX_CLIENTS,
            password: None,
        }
    }

    /// Makes clients give this password, which must not be empty, with `AUTH` or `HELLO`.
    #[must_use]
    pub fn password(mut self, password: impl Into<Vec<u8>>) -> Self {
        self.password = Some(password.into());
        self
    }

    /// Turns clients away while this many are connected.
    #[must_use]
    pub fn max_clients(mut self, clients: usize) -> Self {
        self.max_clients = clients;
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

    pub(crate) fn has_password(&self) -> bool {
        self.password.is_some()
    }

    pub(crate) fn admits(&self, attempt: &[u8]) -> bool {
        (self.password.as_ref()).is_none_or(|password| password.ct_eq(attempt).into())
    }
}
