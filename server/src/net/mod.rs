//! Sockets, and the threads that serve them.

mod agenda;
mod connection;
mod crew;
mod inbox;
mod listener;
mod poller;
mod socket;
mod stream;
mod switchboard;
#[cfg(feature = "tls")]
mod tls;

pub use listener::{Listeners, most_clients};
pub use socket::Socket;
pub use switchboard::run;
#[cfg(feature = "tls")]
pub use tls::Tls;
