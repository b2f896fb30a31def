//! Serves a bitshelf database over the Redis protocol, keeps a standby of a served one, and copies
//! keys to and from a running Redis.
//!
//! ```
//! use bitshelf::Db;
//! use bitshelf_server::{Config, Server};
//! use std::sync::atomic::Ordering;
//!
//! # let dir = tempfile::tempdir()?;
//! let db = Db::open(dir.path().join("visits"))?;
//! let server = Server::bind(db.clone(), Config::new(([127, 0, 0, 1], 0)))?;
//! let (url, stop) = (format!("redis://{}", server.address()), server.stop_flag());
//! let serving = std::thread::spawn(|| server.run());
//!
//! let mut client = redis::Client::open(url)?.get_connection()?;
//! redis::cmd("SETBIT").arg("monday").arg(7).arg(1).exec(&mut client)?;
//! assert!(db.get("monday", 7)?);
//!
//! stop.store(true, Ordering::Relaxed);
//! serving.join().unwrap();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # The path of a request
//!
//! `net` gives a client a thread while it has something to say, and reads whatever has arrived.
//! `protocol` cuts that into requests, and `pipeline` runs them together: reads on a snapshot,
//! writes in shared transactions. It finds each handler in `commands`. Replies leave once the
//! writes are durable. Whatever a client makes the server hold is leased from `memory`.

mod clients;
mod commands;
mod config;
mod cursors;
mod error;
mod limits;
mod memory;
mod migrate;
mod net;
mod payload;
#[cfg(feature = "tls")]
mod pem;
mod pipeline;
mod protocol;
mod remote;
#[cfg(feature = "lua")]
mod scripts;
mod server;
mod session;
mod shared;
mod slowlog;
mod standby;
mod stats;
mod upkeep;
mod usage;
mod waiters;
mod watches;

pub use config::Config;
pub use error::Error;
pub use migrate::{Migration, MigrationEvent, MigrationReport, MigrationToRedis, ToRedisReport};
pub use remote::Remote;
pub use server::Server;
pub use standby::{Standby, Upstream};
