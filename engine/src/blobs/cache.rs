//! Decoded blobs, in whatever part of the memory budget unwritten pages leave free.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use quick_cache::sync::DefaultLifecycle;
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

use crate::base::BlobId;

/// Each shard gets an equal share of the budget, so many would waste it.
const MOST_SHARDS: u64 = 4;
/// A smaller shard could not hold the entry of a very large key, which each call would then decode.
const LEAST_SHARD_BYTES: u64 = 8 << 20;
/// The cache shrinks and grows in this many steps.
const STEPS: u64 = 32;
/// The cache's own bookkeeping and the allocator's, for one item.
const ITEM_OVERHEAD: usize = 256;

/// A decoded blob that knows the bytes of memory it takes.
pub trait Weighed: Clone {
    fn weight(&self) -> usize;
}

#[derive(Clone)]
struct ByBytes;

impl<T: Weighed> Weighter<BlobId, T> for ByBytes {
    fn weight(&self, _: &BlobId, item: &T) -> u64 {
        (item.weight() + ITEM_OVERHEAD) as u64
    }
}

pub struct Cache<T> {
    items: quick_cache::sync::Cache<BlobId, T, ByBytes>,
    budget: u64,
    reserved: AtomicU64,
    lent: AtomicU64,
    highest_id: AtomicU64,
}

/// The rest is for the gaps that the allocator leaves between chunks as they come and go.
fn usable(budget: u64) -> u64 {
    budget - budget / 8
}

impl<T: Weighed> Cache<T> {
    pub fn new(budget: u64) -> Arc<Self> {
        let options = OptionsBuilder::new()
            .shards(1 << (budget / LEAST_SHARD_BYTES).clamp(1, MOST_SHARDS).ilog2())
            .weight_capacity(usable(budget))
            .estimated_items_capacity((budget >> 15).clamp(1024, 1 << 20) as usize)
            .build()
            .expect("the options are constants in range");
        let (hasher, lifecycle) = (DefaultHashBuilder::default(), DefaultLifecycle::default());
        let items = quick_cache::sync::Cache::with_options(options, ByBytes, hasher, lifecycle);
        Arc::new(Self {
            items,
            budget,
            reserved: 0.into(),
            lent: 0.into(),
            highest_id: 0.into(),
        })
    }

    pub fn budget(&self) -> u64 {
        self.budget
    }

    /// Leaves about `bytes` of the budget to unwritten pages.
    pub fn reserve(&self, bytes: u64) {
        let (step, bytes) = ((self.budget / STEPS).max(1), bytes.min(self.budget / 4 * 3));
        if bytes.wrapping_sub(self.reserved.load(Relaxed)) >= step {
            let bytes = bytes / step * step;
            self.reserved.store(bytes, Relaxed);
            self.resize();
        }
    }

    /// Leaves `bytes` of the budget to a query, until the result is dropped.
    pub fn lend(self: &Arc<Self>, bytes: u64) -> Loan<T> {
        self.lent.fetch_add(bytes, Relaxed);
        self.resize();
        Loan {
            cache: self.clone(),
            bytes,
        }
    }

    fn resize(&self) {
        let taken = self.reserved.load(Relaxed) + self.lent.load(Relaxed);
        self.items
            .set_capacity(usable(self.budget).saturating_sub(taken));
    }

    #[inline]
    pub fn get(&self, id: BlobId) -> Option<T> {
        self.items.get(&id)
    }

    pub fn insert(&self, id: BlobId, item: T) {
        self.highest_id.fetch_max(id, Relaxed);
        self.items.insert(id, item);
    }

    /// The highest id that has ever been inserted.
    pub fn highest_id(&self) -> BlobId {
        self.highest_id.load(Relaxed)
    }

    /// Gives up all memory, when another cache has taken this one's place.
    pub fn retire(&self) {
        self.lent.fetch_add(self.budget, Relaxed);
        self.resize();
    }

    pub fn clear(&self) {
        self.items.clear();
    }

    pub fn remove(&self, id: BlobId) {
        self.items.remove(&id);
    }

    /// Like [`get`](Self::get), but it does not count as a use.
    pub fn peek(&self, id: BlobId) -> Option<T> {
        self.items.peek(&id)
    }

    pub fn bytes(&self) -> u64 {
        self.items.weight()
    }

    pub fn hits(&self) -> u64 {
        self.items.hits()
    }

    pub fn misses(&self) -> u64 {
        self.items.misses()
    }
}

/// Memory that a cache has left to something else.
pub struct Loan<T: Weighed> {
    cache: Arc<Cache<T>>,
    bytes: u64,
}

impl<T: Weighed> Drop for Loan<T> {
    fn drop(&mut self) {
        self.cache.lent.fetch_sub(self.bytes, Relaxed);
        self.cache.resize();
    }
}
