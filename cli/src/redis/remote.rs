//! The options by which `migrate` and `serve --follow` reach another server.

#[cfg(feature = "tls")]
use std::path::PathBuf;

use anyhow::Result;
use bitshelf_server::Remote;

#[derive(clap::Args)]
#[group(id = "remote_tls")]
pub struct RemoteTls {
    /// For rediss://, trust the authorities or the server's own certificate in this PEM file,
    /// instead of the system's authorities
    #[cfg(feature = "tls")]
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// For rediss://, show this certificate (PEM), as Redis demands by default
    #[cfg(feature = "tls")]
    #[arg(long, value_name = "FILE", requires = "tls_client_key")]
    tls_client_cert: Option<PathBuf>,
    /// That certificate's private key (PEM)
    #[cfg(feature = "tls")]
    #[arg(long, value_name = "FILE", requires = "tls_client_cert")]
    tls_client_key: Option<PathBuf>,
}

#[cfg(feature = "tls")]
impl RemoteTls {
    pub fn is_given(&self) -> bool {
        self.tls_ca.is_some() || self.tls_client_cert.is_some()
    }

    pub fn remote(&self, url: &str) -> Result<Remote> {
        let remote = match &self.tls_ca {
            Some(certificates) => Remote::trusting(url, certificates)?,
            None => Remote::new(url)?,
        };
        Ok(match (&self.tls_client_cert, &self.tls_client_key) {
            (Some(certificate), Some(key)) => remote.client_certificate(certificate, key)?,
            _ => remote,
        })
    }
}

#[cfg(not(feature = "tls"))]
impl RemoteTls {
    pub fn is_given(&self) -> bool {
        false
    }

    pub fn remote(&self, url: &str) -> Result<Remote> {
        Ok(Remote::new(url)?)
    }
}
