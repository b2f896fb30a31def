//! What the server counts for `INFO`, all of which `CONFIG RESETSTAT` resets.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::commands::{self, Command};

/// Clients choose the names that are tallied, so only this many are told apart.
const MOST_NAMES: usize = 128;
const NAME_BYTES: usize = 40;
/// The rate of commands is taken over this many ticks of a tenth of a second, as in Redis.
const SAMPLES: usize = 16;

pub struct Stats {
    pub totals: Totals,
    commands: HashMap<&'static str, CommandStats>,
    /// Error replies by their first word.
    pub errors: Tally,
    /// Requests for commands that are not served, by the command's name.
    pub unsupported: Tally,
    /// The count of all calls at each of the last ticks, oldest first.
    samples: Mutex<VecDeque<(Instant, u64)>>,
    /// The database's count of expired keys at the last reset.
    pub expired_before: AtomicU64,
}

#[derive(Default)]
pub struct Totals {
    pub connections: Counter,
    pub rejected_connections: Counter,
    pub errors: Counter,
    pub unsupported: Counter,
    pub input_bytes: Counter,
    pub output_bytes: Counter,
    pub hits: Counter,
    pub misses: Counter,
}

#[derive(Default)]
pub struct CommandStats {
    pub calls: Counter,
    pub nanos: Counter,
    /// Requests turned away before they ran.
    pub rejected: Counter,
    /// Calls that ran and gave an error.
    pub failed: Counter,
}

impl Default for Stats {
    fn default() -> Self {
        let commands = commands::all().map(|command| (command.name, CommandStats::default()));
        Self {
            totals: Totals::default(),
            commands: commands.collect(),
            errors: Tally::default(),
            unsupported: Tally::default(),
            samples: Mutex::default(),
            expired_before: AtomicU64::new(0),
        }
    }
}

impl Stats {
    pub fn of(&self, command: &Command) -> &CommandStats {
        self.named(command.name)
    }

    pub fn named(&self, command: &str) -> &CommandStats {
        &self.commands[command]
    }

    pub fn calls(&self) -> u64 {
        self.commands.values().map(|stats| stats.calls.get()).sum()
    }

    pub fn sample_calls(&self) {
        let mut samples = self.samples.lock();
        if samples.len() > SAMPLES {
            samples.pop_front();
        }
        samples.push_back((Instant::now(), self.calls()));
    }

    pub fn calls_per_second(&self) -> u64 {
        let samples = self.samples.lock();
        match (samples.front(), samples.back()) {
            (Some((start, before)), Some((end, after))) if end > start => {
                (after.saturating_sub(*before) as f64 / (*end - *start).as_secs_f64()).round()
                    as u64
            }
            _ => 0,
        }
    }

    /// The totals, each with its name in `INFO`.
    pub fn named_totals(&self) -> [(&'static str, &Counter); 8] {
        let totals = &self.totals;
        [
            ("total_connections_received", &totals.connections),
            ("total_net_input_bytes", &totals.input_bytes),
            ("total_net_output_bytes", &totals.output_bytes),
            ("rejected_connections", &totals.rejected_connections),
            ("keyspace_hits", &totals.hits),
            ("keyspace_misses", &totals.misses),
            ("total_error_replies", &totals.errors),
            ("bitshelf_unsupported_commands", &totals.unsupported),
        ]
    }

    pub fn note_error(&self, message: &str) {
        self.totals.errors.add(1);
        let code = message.split(' ').next().unwrap_or_default();
        self.errors.add(code);
    }

    /// Many clients turn an error into `false`, so the server's log may be the only sign of it.
    pub fn note_unsupported(&self, name: &str) {
        self.totals.unsupported.add(1);
        if let Some(name) = self.unsupported.add(name) {
            log::warn!("a client sent the unsupported command {name}; INFO counts further uses");
        }
    }

    pub fn reset(&self) {
        let by_command = (self.commands.values())
            .flat_map(|stats| [&stats.calls, &stats.nanos, &stats.rejected, &stats.failed]);
        let totals = self.named_totals().map(|(_, counter)| counter);
        by_command.chain(totals).for_each(Counter::reset);
        self.samples.lock().clear();
        self.errors.0.lock().clear();
        self.unsupported.0.lock().clear();
    }
}

#[derive(Default)]
pub struct Tally(Mutex<BTreeMap<String, u64>>);

impl Tally {
    /// Counts a name, made safe for `INFO` and the log. Returns it if it is new.
    fn add(&self, name: &str) -> Option<String> {
        let safe = |letter: char| match letter {
            'a'..='z' | 'A'..='Z' | '0'..='9' | '.' | '|' | '-' => letter,
            _ => '_',
        };
        let mut name: String = name.chars().take(NAME_BYTES).map(safe).collect();
        let mut counts = self.0.lock();
        if counts.len() >= MOST_NAMES && !counts.contains_key(&name) {
            name = "others".into();
        }
        let count = counts.entry(name.clone()).or_default();
        *count += 1;
        (*count == 1).then_some(name)
    }

    pub fn counts(&self) -> BTreeMap<String, u64> {
        self.0.lock().clone()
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
