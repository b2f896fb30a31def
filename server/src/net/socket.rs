//! A client's socket, of either family.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::time::Duration;

use mio::net::TcpStream;
#[cfg(unix)]
use mio::net::UnixStream;
use mio::{Interest, Registry, Token};
#[cfg(unix)]
use rustix::fd::{AsFd, BorrowedFd};
use rustix::net::sockopt;

/// Quiet after which the system checks that the client's machine is still there.
const KEEPALIVE: Duration = Duration::from_secs(300);

/// It never blocks, because many clients send a whole pipeline before they read. A server that
/// blocked on its replies would wait for them while they waited for it.
pub enum Socket {
    Tcp(TcpStream),
    #[cfg(unix)]
    Unix(UnixStream),
}

/// Evaluates `$body` with `$name` bound to the stream inside a socket.
macro_rules! with_stream {
    ($socket:expr, $name:ident => $body:expr) => {
        match $socket {
            Socket::Tcp($name) => $body,
            #[cfg(unix)]
            Socket::Unix($name) => $body,
        }
    };
}

impl Socket {
    pub fn from_tcp(stream: std::net::TcpStream) -> io::Result<Self> {
        // Some systems lack one of these options, and a client is served without them.
        stream.set_nodelay(true).ok();
        sockopt::set_socket_keepalive(&stream, true).ok();
        sockopt::set_tcp_keepidle(&stream, KEEPALIVE).ok();
        stream.set_nonblocking(true)?;
        Ok(Self::Tcp(TcpStream::from_std(stream)))
    }

    #[cfg(unix)]
    pub fn from_unix(stream: std::os::unix::net::UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self::Unix(UnixStream::from_std(stream)))
    }

    pub fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        let both = Interest::READABLE | Interest::WRITABLE;
        with_stream!(self, stream => registry.register(stream, token, both))
    }

    pub fn tcp(&self) -> Option<&TcpStream> {
        match self {
            Self::Tcp(stream) => Some(stream),
            #[cfg(unix)]
            Self::Unix(_) => None,
        }
    }

    #[cfg(unix)]
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        with_stream!(self, stream => stream.as_fd())
    }

    /// Ends the socket's input, its output or both, and wakes whoever waits for it.
    pub fn shut_down(&self, how: Shutdown) {
        // This fails only if the client has gone already.
        with_stream!(self, stream => stream.shutdown(how)).ok();
    }

    /// The client's address and the server's, as `CLIENT LIST` shows them.
    pub fn addresses(&self) -> [String; 2] {
        match self {
            Self::Tcp(stream) => [stream.peer_addr(), stream.local_addr()]
                .map(|address| address.map_or(String::new(), |address| address.to_string())),
            #[cfg(unix)]
            Self::Unix(stream) => {
                let address = stream.local_addr().ok();
                let path = address.as_ref().and_then(|address| address.as_pathname());
                [(); 2].map(|()| format!("{}:0", path.unwrap_or("".as_ref()).display()))
            }
        }
    }
}

impl Read for &Socket {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        with_stream!(self, stream => (&*stream).read(out))
    }
}

impl Write for &Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        with_stream!(self, stream => (&*stream).write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `None` stands for a transfer that has to wait.
pub fn unless_blocked<T>(transfer: io::Result<T>) -> io::Result<Option<T>> {
    match transfer {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}
