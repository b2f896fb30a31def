//! What all connections of one server have in common.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

use bitshelf::Db;
use parking_lot::Mutex;

use crate::Config;
use crate::clients::Clients;
use crate::cursors::Cursors;
use crate::watches::Watches;

pub struct Shared {
    pub db: Db,
    pub config: Config,
    pub stop: Arc<AtomicBool>,
    pub clients: Clients,
    pub watches: Watches,
    pub cursors: Mutex<Cursors>,
    pub started: Instant,
    pub last_save: Mutex<SystemTime>,
    /// Changes since the last `SAVE`, counted as Redis counts them.
    pub changes: Counter,
    pub totals: Totals,
}

impl Shared {
    pub fn new(db: Db, config: Config) -> Self {
        Self {
            db,
            config,
            stop: Arc::default(),
            clients: Clients::default(),
            watches: Watches::default(),
            cursors: Mutex::default(),
            started: Instant::now(),
            last_save: Mutex::new(SystemTime::now()),
            changes: Counter::default(),
            totals: Totals::default(),
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.load(Relaxed)
    }
}

/// The figures that `CONFIG RESETSTAT` resets.
#[derive(Default)]
pub struct Totals {
    pub connections: Counter,
    pub rejected_connections: Counter,
    pub commands: Counter,
    pub errors: Counter,
    pub input_bytes: Counter,
    pub output_bytes: Counter,
}

impl Totals {
    /// Each with its name in `INFO`.
    pub fn named(&self) -> [(&'static str, &Counter); 6] {
        [
            ("total_connections_received", &self.connections),
            ("total_commands_processed", &self.commands),
            ("total_net_input_bytes", &self.input_bytes),
            ("total_net_output_bytes", &self.output_bytes),
            ("rejected_connections", &self.rejected_connections),
            ("total_error_replies", &self.errors),
        ]
    }
}

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn reset(&self) {
        self.0.store(0, Relaxed);
    }
}
