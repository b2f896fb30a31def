//! The memory that all clients share. Whatever can grow with a request, or with the number of
//! clients, holds a [`Lease`] on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

pub struct Pool {
    capacity: usize,
    used: AtomicUsize,
    /// Set when a request has lately been denied memory that it cannot do without.
    in_demand: AtomicBool,
}

/// How badly memory is needed, which decides how far into the pool a lease may reach.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    /// It only makes the work faster.
    Optional,
    /// A request cannot run without it.
    Required,
    /// A client cannot stay connected without it.
    Vital,
}

/// Some of the pool, given back when dropped.
pub struct Lease {
    pool: Arc<Pool>,
    bytes: usize,
}

impl Pool {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self {
            capacity,
            used: AtomicUsize::new(0),
            in_demand: AtomicBool::new(false),
        })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// The most that one request may take.
    pub fn largest_request(&self) -> usize {
        self.capacity / 4 * 3
    }

    pub fn empty_lease(self: &Arc<Self>) -> Lease {
        Lease {
            pool: Arc::clone(self),
            bytes: 0,
        }
    }

    pub fn lease(self: &Arc<Self>, bytes: usize, need: Need) -> Option<Lease> {
        let mut lease = self.empty_lease();
        lease.resize(bytes, need).then_some(lease)
    }

    /// Lets optional leases be had again. A request that still waits will ask once more.
    pub fn forget_demand(&self) {
        self.in_demand.store(false, Relaxed);
    }

    fn ceiling(&self, need: Need) -> usize {
        match need {
            Need::Optional => self.capacity / 2,
            Need::Required => self.capacity - self.capacity / 8,
            Need::Vital => self.capacity,
        }
    }
}

impl Lease {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns whether the lease now has that size. Shrinking always succeeds, unless the lease
    /// is optional and another client waits for memory.
    #[must_use]
    pub fn resize(&mut self, bytes: usize, need: Need) -> bool {
        let pool = &*self.pool;
        if need == Need::Optional && pool.in_demand.load(Relaxed) {
            return false;
        }
        if bytes < self.bytes {
            pool.used.fetch_sub(self.bytes - bytes, Relaxed);
        } else if bytes > self.bytes {
            let (more, ceiling) = (bytes - self.bytes, pool.ceiling(need));
            let add = |used: usize| used.checked_add(more).filter(|sum| *sum <= ceiling);
            if pool.used.fetch_update(Relaxed, Relaxed, add).is_err() {
                pool.in_demand.fetch_or(need != Need::Optional, Relaxed);
                return false;
            }
        }
        self.bytes = bytes;
        true
    }

    pub fn release(&mut self) {
        if self.bytes > 0 {
            (self.pool.used).fetch_sub(std::mem::take(&mut self.bytes), Relaxed);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.release();
    }
}
