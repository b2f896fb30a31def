//! Servers on free loopback ports, and a client that shows replies exactly as they were sent.

mod client;
mod servers;

pub use client::{Client, Frame, encode};
pub use servers::{Redis, Shelf};
