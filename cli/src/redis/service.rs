//! What a service manager expects of `serve`.

use std::ffi::OsStr;
use std::io;
#[cfg(target_os = "linux")]
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use anyhow::Result;
use bitshelf_server::Server;

use crate::output;

/// Takes SIGHUP as the order to reload, and tells systemd, if it is listening, that all is ready.
pub fn announce(server: &Server) -> Result<()> {
    signal_hook::flag::register(signal_hook::consts::SIGHUP, server.reload_flag())?;
    // The variable may have been inherited from a service that has ended, so the server goes on.
    if let Some(socket) = std::env::var_os("NOTIFY_SOCKET")
        && let Err(error) = say_ready(&socket)
    {
        let socket = socket.display();
        output::note(format_args!(
            "warning: cannot notify systemd at {socket}: {error}"
        ));
    }
    Ok(())
}

fn say_ready(socket: &OsStr) -> io::Result<()> {
    let address = match socket.as_encoded_bytes() {
        #[cfg(target_os = "linux")]
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name)?,
        _ => SocketAddr::from_pathname(socket)?,
    };
    let sender = UnixDatagram::unbound()?;
    // A socket that nobody reads any more may be full.
    sender.set_write_timeout(Some(std::time::Duration::from_secs(5)))?;
    sender.send_to_addr(b"READY=1\n", &address).map(drop)
}
