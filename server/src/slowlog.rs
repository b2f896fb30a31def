//! The latest requests that took long.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::clients::Client;
use crate::protocol::Args;

/// An entry keeps this much of its request, as in Redis.
const MOST_WORDS: usize = 32;
const WORD_BYTES: usize = 128;

pub struct SlowLog {
    /// In microseconds. Below zero, nothing is logged.
    pub threshold: AtomicI64,
    pub capacity: AtomicI64,
    /// Newest first.
    pub entries: Mutex<VecDeque<SlowRequest>>,
    next_id: AtomicU64,
}

#[derive(Clone)]
pub struct SlowRequest {
    pub id: u64,
    pub time: SystemTime,
    pub duration: Duration,
    pub words: Vec<Vec<u8>>,
    pub client_address: String,
    pub client_name: String,
}

impl Default for SlowLog {
    fn default() -> Self {
        Self {
            threshold: AtomicI64::new(10_000),
            capacity: AtomicI64::new(128),
            entries: Mutex::default(),
            next_id: AtomicU64::new(0),
        }
    }
}

impl SlowLog {
    /// Keeps the log to a few megabytes.
    pub const LARGEST_CAPACITY: i64 = 1024;

    pub fn is_slow(&self, duration: Duration) -> bool {
        u64::try_from(self.threshold.load(Relaxed))
            .is_ok_and(|micros| duration >= Duration::from_micros(micros))
    }

    pub fn record(&self, args: Args, duration: Duration, client: &Client) {
        let [client_address, _] = client.socket.addresses();
        let client_name = client.profile.lock().name.clone();
        let mut entries = self.entries.lock();
        entries.push_front(SlowRequest {
            id: self.next_id.fetch_add(1, Relaxed),
            time: SystemTime::now(),
            duration,
            words: abridge(args),
            client_address,
            client_name,
        });
        entries.truncate(self.capacity.load(Relaxed) as usize);
    }
}

fn abridge(args: Args) -> Vec<Vec<u8>> {
    let shorten = |word: &[u8]| match word.split_at_checked(WORD_BYTES) {
        Some((start, rest @ [_, ..])) => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => word.to_vec(),
    };
    let mut words: Vec<_> = args.iter().take(MOST_WORDS).map(shorten).collect();
    if args.len() > MOST_WORDS {
        let left_out = args.len() - MOST_WORDS + 1;
        words[MOST_WORDS - 1] = format!("... ({left_out} more arguments)").into_bytes();
    }
    words
}
