//! A client's bytes, whether or not they travel in TLS.

use std::io::{self, Read, Write};
use std::sync::Arc;

use crate::clients::Client;
use crate::shared::Shared;

/// Turns the socket's bytes into the client's, and back. Neither direction blocks.
pub trait Stream: Read + Write + Send {
    /// About the memory that it holds.
    fn memory_bytes(&self) -> usize {
        0
    }

    /// Whether `read` has bytes to give although the socket has none.
    fn has_unread(&self) -> bool {
        false
    }

    /// Whether `flush` has bytes to give to the socket.
    fn has_unsent(&self) -> bool {
        false
    }

    /// Tells the client, if it can at once, that nothing more will come.
    fn finish(&mut self) {}
}

#[cfg_attr(not(feature = "tls"), expect(unused_variables))]
pub fn open(server: &Shared, client: Arc<Client>) -> io::Result<Box<dyn Stream>> {
    #[cfg(feature = "tls")]
    if let (Some(tls), Some(_)) = (&server.tls, client.socket.tcp()) {
        return Ok(Box::new(tls.accept(client)?));
    }
    Ok(Box::new(Plain(client)))
}

struct Plain(Arc<Client>);

impl Stream for Plain {}

impl Read for Plain {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        (&self.0.socket).read(out)
    }
}

impl Write for Plain {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&self.0.socket).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
