//! Sockets, and the threads that serve them.

mod bell;
mod connection;
mod inbox;
mod listener;
mod socket;
mod stream;
mod switchboard;
#[cfg(feature = "tls")]
mod tls;
mod workers;

pub use listener::{Listeners, most_clients};
pub use socket::Socket;
pub use switchboard::run;
#[cfg(feature = "tls")]
pub use tls::Tls;
