//! TLS for clients, with rustls.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection};

use super::socket::unless_blocked;
use super::stream::Stream;
use crate::clients::Client;
use crate::config::TlsFiles;
use crate::{Error, pem};

/// About what a session's keys and its smallest buffers take.
const SESSION_BYTES: usize = 10 * 1024;
/// Encrypted replies that may wait for the socket.
const UNSENT_BYTES: usize = 32 * 1024;

/// The server's certificate and key.
pub struct Tls {
    files: TlsFiles,
    current: Mutex<Arc<ServerConfig>>,
}

impl Tls {
    pub fn load(files: TlsFiles) -> Result<Self, Error> {
        let current = Mutex::new(configure(&files)?);
        Ok(Self { files, current })
    }

    /// Reads the files again, for the clients to come. If that fails, nothing changes.
    pub fn reload(&self) -> Result<(), Error> {
        configure(&self.files).map(|renewed| *self.current.lock() = renewed)
    }

    pub(super) fn accept(&self, client: Arc<Client>) -> io::Result<Encrypted> {
        let config = Arc::clone(&self.current.lock());
        let mut session = ServerConnection::new(config).map_err(io::Error::other)?;
        session.set_buffer_limit(Some(UNSENT_BYTES));
        Ok(Encrypted {
            client,
            session,
            has_unread: false,
        })
    }
}

fn configure(files: &TlsFiles) -> Result<Arc<ServerConfig>, Error> {
    let chain = pem::certificates(&files.certificate)?;
    let key = pem::private_key(&files.key)?;
    ServerConfig::builder_with_provider(pem::provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map(Arc::new)
        .map_err(|error| pem::unusable(&files.key, error))
}

pub(super) struct Encrypted {
    client: Arc<Client>,
    session: ServerConnection,
    /// Whether the last read may have left decrypted bytes behind.
    has_unread: bool,
}

impl Encrypted {
    fn read_some(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.session.reader().read(out) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // Few clients say goodbye, and a request that is cut short never runs.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(0),
                read => return read,
            }
            self.session.read_tls(&mut &self.client.socket)?;
            let processed = self.session.process_new_packets();
            unless_blocked(self.flush())?;
            processed.map_err(io::Error::other)?;
        }
    }
}

impl Read for Encrypted {
    /// Reads all that has arrived, as a socket does, so that a pipeline stays one batch.
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.has_unread = false;
        let mut filled = self.read_some(out)?;
        while filled > 0 && filled < out.len() {
            match unless_blocked(self.read_some(&mut out[filled..]))? {
                None => return Ok(filled),
                Some(0) => break,
                Some(more) => filled += more,
            }
        }
        self.has_unread = filled > 0;
        Ok(filled)
    }
}

impl Write for Encrypted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        self.session.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.session.wants_write() {
            self.session.write_tls(&mut &self.client.socket)?;
        }
        Ok(())
    }
}

impl Stream for Encrypted {
    fn memory_bytes(&self) -> usize {
        SESSION_BYTES + UNSENT_BYTES * usize::from(self.has_unsent())
    }

    fn has_unread(&self) -> bool {
        self.has_unread
    }

    fn has_unsent(&self) -> bool {
        self.session.wants_write()
    }

    fn finish(&mut self) {
        self.session.send_close_notify();
        self.flush().ok();
    }
}
