//! Servers on free loopback ports, and a client that shows replies exactly as they were sent.

mod client;
mod servers;

pub use client::{Client, Frame, encode};
pub use servers::{Redis, Shelf};

#[track_caller]
pub fn eventually(mut has_happened: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !has_happened() {
        assert!(start.elapsed().as_secs() < 60);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}
