//! The sockets on which clients arrive, and how many clients the system has descriptors for.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;

use rustix::fd::{AsFd, BorrowedFd};

use super::Socket;
use super::poller::{Poller, PollerHandle};
use crate::{Config, Error};

/// Connections that may wait to be accepted, as when a pool of workers starts at once.
const BACKLOG: i32 = 1024;

pub struct Listeners {
    pub(super) sockets: Vec<Listener>,
    pub(super) poller: (Poller, PollerHandle),
}

pub(super) enum Listener {
    Tcp(TcpListener),
    #[cfg(unix)]
    Unix(unix::Listener),
}

impl Listeners {
    /// Notes in `config` the port that was picked.
    pub fn bind(config: &mut Config) -> Result<Self, Error> {
        let address = config.address;
        let cannot_listen = |cause| Error::Listen { address, cause };
        let (mut sockets, poller) = (Vec::new(), Poller::new().map_err(cannot_listen)?);
        if config.uses_tcp {
            sockets.push(listen_on_tcp(&mut config.address).map_err(cannot_listen)?);
        }
        if let Some(path) = config.unix_socket.clone() {
            let listener = listen_on_path(&path);
            sockets.push(listener.map_err(|cause| Error::UnixSocket { path, cause })?);
        }
        Ok(Self { sockets, poller })
    }
}

fn listen_on_tcp(address: &mut SocketAddr) -> io::Result<Listener> {
    let listener = TcpListener::bind(*address)?;
    rustix::net::listen(&listener, BACKLOG)?;
    listener.set_nonblocking(true)?;
    *address = listener.local_addr()?;
    Ok(Listener::Tcp(listener))
}

#[cfg(unix)]
fn listen_on_path(path: &Path) -> io::Result<Listener> {
    unix::Listener::bind(path).map(Listener::Unix)
}

#[cfg(not(unix))]
fn listen_on_path(_: &Path) -> io::Result<Listener> {
    Err(io::Error::other("this system has no Unix sockets"))
}

impl Listener {
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        match self {
            Self::Tcp(listener) => listener.as_fd(),
            #[cfg(unix)]
            Self::Unix(listener) => listener.socket.as_fd(),
        }
    }

    pub fn accept(&self) -> io::Result<Socket> {
        match self {
            Self::Tcp(listener) => Socket::from_tcp(listener.accept()?.0),
            #[cfg(unix)]
            Self::Unix(listener) => Socket::from_unix(listener.socket.accept()?.0),
        }
    }
}

/// The descriptors that clients may have, which leaves some for the database's files.
#[cfg(unix)]
pub fn most_clients() -> usize {
    const RESERVED: usize = 64;
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    let limit = limit.and_then(|limit| usize::try_from(limit).ok());
    limit.unwrap_or(usize::MAX).saturating_sub(RESERVED)
}

/// Windows has no such limit.
#[cfg(not(unix))]
pub fn most_clients() -> usize {
    usize::MAX
}

/// Whether the socket has taken one of the reserved descriptors. The lowest free number is always
/// given out, so this holds whatever else the process has open.
#[cfg(unix)]
pub(super) fn is_reserved(socket: &Socket) -> bool {
    use std::os::fd::AsRawFd;
    socket.descriptor().as_raw_fd() as usize >= most_clients()
}

#[cfg(not(unix))]
pub(super) fn is_reserved(_: &Socket) -> bool {
    false
}

#[cfg(unix)]
mod unix {
    use std::fs::{self, Permissions};
    use std::io::{self, ErrorKind};
    use std::os::unix::fs::{FileTypeExt, PermissionsExt};
    use std::os::unix::net::{UnixListener, UnixStream};
    use std::path::{Path, PathBuf};

    /// Removes its file when dropped.
    pub struct Listener {
        pub socket: UnixListener,
        path: PathBuf,
    }

    impl Listener {
        pub fn bind(path: &Path) -> io::Result<Self> {
            if is_abandoned(path) {
                fs::remove_file(path)?;
            }
            let listener = Self {
                path: std::path::absolute(path)?,
                socket: UnixListener::bind(path)?,
            };
            fs::set_permissions(path, Permissions::from_mode(0o660))?;
            listener.socket.set_nonblocking(true)?;
            Ok(listener)
        }
    }

    impl Drop for Listener {
        fn drop(&mut self) {
            // One that stays is replaced at the next start.
            fs::remove_file(&self.path).ok();
        }
    }

    /// Whether it is a socket that a killed server has left behind.
    fn is_abandoned(path: &Path) -> bool {
        fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
            && UnixStream::connect(path)
                .is_err_and(|why| why.kind() == ErrorKind::ConnectionRefused)
    }
}
