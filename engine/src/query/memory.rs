//! Keeps a query within its share of memory, however many inputs it has.
//!
//! Each thread of a walk holds one chunk of every input. If that is too much, the query takes fewer
//! threads. If it is too much for one thread, each input is held as an excerpt of its chunk. A query
//! exceeds its allowance only to hold one page of each input, and is refused if that is over the limit.

use crate::base::error::check_limit;
use crate::bitmap::chunk::TARGET_BYTES;
use crate::bitmap::entry::Entry;
use crate::bitmap::page::PAGE_BYTES;
use crate::{KeyKind, Result, View};

/// What a query may take beyond half the cache budget before it is refused.
const SPARE_BYTES: u64 = 36 << 20;
/// Under a tiny budget a query may still take this much, or it would read each chunk many times.
const LEAST_ALLOWANCE: u64 = 1 << 20;
/// About what a node of the plan and its stream take.
const NODE_BYTES: u64 = 256;

/// What a plan's walk needs. All but `shared` are needed once for each thread.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// The entries, and whatever else all threads use together.
    shared: u64,
    /// Room for results, and the inputs that are always held whole.
    fixed: u64,
    /// A chunk of each other input, and how many excerpts that comes to.
    chunks: u64,
    excerpts: u64,
}

/// How to walk a plan within its memory.
#[derive(Clone, Copy)]
pub struct Fit {
    pub threads: usize,
    /// How much of a chunk a cursor may hold, if not all.
    pub excerpt_bytes: Option<usize>,
}

impl Fit {
    /// For a plan of so few inputs that its memory is no concern.
    pub const ROOMY: Self = Self {
        threads: usize::MAX,
        excerpt_bytes: None,
    };
}

impl Needs {
    #[inline]
    pub fn add_input(&mut self, entry: &Entry) {
        // Chunks that await a checkpoint are counted against the budget already.
        self.shared += entry.weight() - entry.unwritten();
        self.fixed += NODE_BYTES;
        let chunk = entry.bytes().min(TARGET_BYTES as u64);
        // Lists of scattered offsets are combined in a copy, which is sorted with room to spare.
        let copies = if entry.bytes() / 8 >= entry.count() {
            3
        } else {
            1
        };
        if chunk <= PAGE_BYTES || entry.kind == KeyKind::Values {
            self.fixed += chunk * copies;
        } else {
            self.chunks += chunk * copies;
            self.excerpts += copies;
        }
    }

    pub fn add_shared(&mut self, bytes: u64) {
        self.shared += bytes;
    }

    /// Adds room for one page of a result whose inputs are up to `byte_len` long.
    pub fn add_page(&mut self, byte_len: u64) {
        self.fixed += NODE_BYTES + byte_len.min(PAGE_BYTES);
    }

    pub fn add_per_thread(&mut self, bytes: u64) {
        self.fixed += bytes;
    }

    /// The memory of a walk on one thread that holds one page of each input.
    pub fn least(&self) -> u64 {
        self.shared + self.fixed + self.excerpts * PAGE_BYTES
    }

    /// The memory of a walk on so many threads that holds whole chunks.
    #[inline]
    pub fn most(&self, threads: usize) -> u64 {
        (self.fixed + self.chunks)
            .saturating_mul(threads as u64)
            .saturating_add(self.shared)
    }

    pub fn fit(&self, allowed: u64) -> Fit {
        let (room, whole) = (
            allowed.saturating_sub(self.shared),
            self.fixed + self.chunks,
        );
        let threads = room / whole.max(1);
        let excerpt = || room.saturating_sub(self.fixed) / self.excerpts.max(1);
        Fit {
            threads: threads.clamp(1, 1 << 16) as usize,
            excerpt_bytes: (threads == 0).then(|| excerpt().max(PAGE_BYTES) as usize),
        }
    }
}

/// The cache budget, unless the snapshot has been given an amount of its own.
#[inline]
fn budget(view: &View) -> u64 {
    (view.budget).unwrap_or_else(|| view.state.settled.checkpoint.cache.budget())
}

/// The memory that one query stays within if it can: three quarters of a small budget.
#[inline]
pub fn allowance(view: &View) -> u64 {
    let budget = budget(view);
    (budget / 2 + (budget / 4).min(SPARE_BYTES)).max(LEAST_ALLOWANCE)
}

/// The memory past which a query is refused.
#[inline]
pub fn limit(view: &View) -> u64 {
    budget(view) / 2 + SPARE_BYTES
}

/// The part of an allowance that a query takes without the cache making room for it.
#[inline]
pub fn uncounted(allowance: u64) -> u64 {
    (allowance / 6).min(16 << 20)
}

#[inline]
pub fn check(needed: u64, allowed: u64) -> Result<()> {
    let what = "the memory for a query's inputs, which is half the cache budget plus 36 MiB,";
    check_limit(what, needed, allowed)
}

/// The part of a query's allowance that it should use while its result takes memory too.
pub fn while_storing(allowance: u64) -> u64 {
    allowance / 4 + (allowance / 4).min(SPARE_BYTES / 4)
}
