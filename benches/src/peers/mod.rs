//! The programs that bitshelf is compared with.

mod client;
mod server;

use std::process::Command;
use std::sync::OnceLock;

pub use client::{Client, Pipeline};
pub use server::{Server, Syncs};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Peer {
    Croaring,
    Redis,
    Kvrocks,
}

impl Peer {
    pub fn name(self) -> &'static str {
        ["CRoaring", "Redis", "Kvrocks"][self as usize]
    }

    fn program(self) -> Option<&'static str> {
        [None, Some("redis-server"), Some("kvrocks")][self as usize]
    }

    /// Says on standard error, once, which version was found or that none was.
    pub fn is_installed(self) -> bool {
        static FOUND: [OnceLock<bool>; 3] = [const { OnceLock::new() }; 3];
        let Some(program) = self.program() else {
            return true;
        };
        *FOUND[self as usize].get_or_init(|| {
            let version = Command::new(program).arg("--version").output();
            match &version {
                Ok(output) => eprint!("{}", String::from_utf8_lossy(&output.stdout)),
                Err(_) => eprintln!("{program} is not on PATH, so it is left out"),
            }
            version.is_ok()
        })
    }
}
