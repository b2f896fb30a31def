//! Certificates and keys, for both ends of TLS.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::Error;

#[expect(
    deprecated,
    reason = "the post-quantum provider is a far larger C library"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(none) if none.is_empty() => Err(unusable(path, "it holds no PEM certificate")),
        read => read.map_err(|error| unusable(path, error)),
    }
}

pub fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, Error> {
    PrivateKeyDer::from_pem_file(path)
        .map_err(|error| unusable(path, format!("no PEM private key: {error}")))
}

pub fn unusable(path: &Path, problem: impl ToString) -> Error {
    Error::Tls {
        path: path.to_owned(),
        problem: problem.to_string(),
    }
}
