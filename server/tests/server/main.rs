//! Talks to a server over real sockets. The ignored tests need `redis-server` 8.8 on the `PATH`.

mod commands;
mod connections;
mod differential;
mod durability;
#[cfg(feature = "lua")]
mod lua_faults;
mod memory;
mod migrate;
mod monitoring;
#[cfg(feature = "lua")]
mod scripts;
mod shelf;
mod standby;
mod support;
mod transactions;
mod values;
