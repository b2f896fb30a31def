//! A socket by which other threads wake the switchboard.

use std::io;
#[cfg(not(unix))]
use std::net::{Ipv4Addr, UdpSocket as Datagrams};
#[cfg(unix)]
use std::os::unix::net::UnixDatagram as Datagrams;

use rustix::fd::{AsFd, BorrowedFd};

pub struct Bell {
    sender: Datagrams,
    receiver: Datagrams,
}

#[cfg(unix)]
fn pair() -> io::Result<(Datagrams, Datagrams)> {
    Datagrams::pair()
}

#[cfg(not(unix))]
fn pair() -> io::Result<(Datagrams, Datagrams)> {
    let socket = Datagrams::bind((Ipv4Addr::LOCALHOST, 0))?;
    socket.connect(socket.local_addr()?)?;
    Ok((socket.try_clone()?, socket))
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        let (sender, receiver) = pair()?;
        sender.set_nonblocking(true)?;
        receiver.set_nonblocking(true)?;
        Ok(Self { sender, receiver })
    }

    /// It is readable from [`Bell::ring`] until [`Bell::silence`].
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.receiver.as_fd()
    }

    pub fn ring(&self) {
        // This fails if the bell is ringing already, many times over.
        self.sender.send(&[0]).ok();
    }

    pub fn silence(&self) {
        while self.receiver.recv(&mut [0]).is_ok() {}
    }
}
