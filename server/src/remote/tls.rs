//! TLS towards another server: whom to trust, what to show, and what to say when either fails.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    AlertDescription as Alert, CertificateError as Flaw, ClientConfig, ClientConnection,
    DigitallySignedStruct, RootCertStore, SignatureScheme, StreamOwned,
};

use crate::Error;
use crate::pem;

#[derive(Default)]
pub struct Settings {
    /// The system's authorities are trusted if this is missing.
    trusted: Option<Vec<CertificateDer<'static>>>,
    identity: Option<Arc<CertifiedKey>>,
}

impl Settings {
    pub fn trust(&mut self, certificates: &Path) -> Result<(), Error> {
        pem::certificates(certificates).map(|trusted| self.trusted = Some(trusted))
    }

    /// The certificate is left for the server to judge. rustls would refuse one of version 1, as
    /// `openssl x509 -req` makes them.
    pub fn identify(&mut self, certificate: &Path, key: &Path) -> Result<(), Error> {
        let signer = (pem::provider().key_provider).load_private_key(pem::private_key(key)?);
        let signer = signer.map_err(|error| pem::unusable(key, error))?;
        let identity = CertifiedKey::new(pem::certificates(certificate)?, signer);
        if let Err(error @ rustls::Error::InconsistentKeys(_)) = identity.keys_match() {
            return Err(pem::unusable(key, error));
        }
        self.identity = Some(Arc::new(identity));
        Ok(())
    }

    pub fn encrypt(&self, host: &str, socket: TcpStream) -> io::Result<Encrypted> {
        let config = ClientConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.verifier()?));
        let config = match self.identity.clone().map(SingleCertAndKey::from) {
            Some(identity) => config.with_client_cert_resolver(Arc::new(identity)),
            None => config.with_no_client_auth(),
        };
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let session = ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)?;
        Ok(Encrypted(StreamOwned::new(session, socket)))
    }

    fn verifier(&self) -> io::Result<Verifier> {
        let mut roots = RootCertStore::empty();
        let of_system = || rustls_native_certs::load_native_certs().certs;
        roots.add_parsable_certificates(self.trusted.clone().unwrap_or_else(of_system));
        let usual = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), pem::provider());
        let no_roots = |_| io::Error::other("no certificate is trusted; name one with --tls-ca");
        Ok(Verifier {
            usual: usual.build().map_err(no_roots)?,
            pinned: self.trusted.clone().unwrap_or_default(),
        })
    }
}

/// The usual checks, but a certificate that the user has named itself needs no issuer and no
/// host name. `openssl req -x509` makes one that has neither, and calls itself an authority.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    pinned: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        // The dates are checked first, so each of these flaws shows that they are in order.
        let is_excused = |flaw: &Flaw| {
            matches!(
                flaw,
                Flaw::UnknownIssuer | Flaw::NotValidForNameContext { .. }
            ) || is_named(flaw, "CaUsedAsEndEntity")
        };
        match (self.usual).verify_server_cert(certificate, chain, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(flaw))
                if is_excused(&flaw) && self.pinned.contains(certificate) =>
            {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        (self.usual).verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        (self.usual).verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// rustls has no variant for some flaws, and passes on only their names.
fn is_named(flaw: &Flaw, name: &str) -> bool {
    matches!(flaw, Flaw::Other(other) if other.to_string() == name)
}

/// A stream whose errors say what to change.
pub struct Encrypted(StreamOwned<ClientConnection, TcpStream>);

impl Encrypted {
    /// A server that refuses a certificate sends an alert and hangs up. Writing may fail first.
    fn explain_write(&mut self, error: io::Error) -> io::Error {
        use io::ErrorKind::{BrokenPipe, ConnectionReset};
        let StreamOwned { conn, sock } = &mut self.0;
        if matches!(error.kind(), BrokenPipe | ConnectionReset)
            && conn.read_tls(sock).is_ok()
            && let Err(alert) = conn.process_new_packets()
        {
            return explain(io::Error::other(alert));
        }
        explain(error)
    }
}

impl Read for Encrypted {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).map_err(explain)
    }
}

impl Write for Encrypted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.0.write(bytes)).map_err(|error| self.explain_write(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(|error| self.explain_write(error))
    }
}

fn explain(error: io::Error) -> io::Error {
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
    let advice = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(InvalidCertificate(flaw)) => match flaw {
            Flaw::NotValidForNameContext { .. } => {
                "use a host that the certificate names, or give the certificate itself to --tls-ca"
            }
            Flaw::ExpiredContext { .. } | Flaw::NotValidYetContext { .. } => {
                "renew the server's certificate, or set this machine's clock"
            }
            _ if is_named(flaw, "UnsupportedCertVersion") => {
                "issue the server's certificate again with a subjectAltName, which makes it version 3"
            }
            _ => "give --tls-ca the server's certificate, or that of the authority that signed it",
        },
        Some(AlertReceived(Alert::CertificateRequired | Alert::HandshakeFailure)) => {
            "the server wants a certificate: give --tls-client-cert and --tls-client-key"
        }
        Some(AlertReceived(_)) => {
            "the server must trust the authority that signed the certificate in --tls-client-cert"
        }
        Some(InvalidMessage(_)) => "the server does not speak TLS on this port; use redis://",
        _ => return error,
    };
    io::Error::other(format!("{error}; {advice}"))
}
