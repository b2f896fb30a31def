//! A lock whose holder may move to another thread.

use std::time::Instant;

use parking_lot::lock_api::{self, RawMutex as _, RawMutexFair, RawMutexTimed};
use parking_lot::{Mutex, RawMutex};

/// A value that one holder at a time takes away and brings back. A mutex's guard could not leave its
/// thread, and a condition variable would put every waiter to sleep at once.
pub struct Baton<T> {
    lock: RawMutex,
    /// Empty exactly from a taking to the putting back, and `lock` is held all that time.
    value: Mutex<Option<Box<T>>>,
}

impl<T> Baton<T> {
    pub fn new(value: T) -> Self {
        Self {
            lock: RawMutex::INIT,
            value: Mutex::new(Some(Box::new(value))),
        }
    }

    #[inline]
    pub fn try_take(&self) -> Option<Box<T>> {
        self.lock.try_lock()?;
        self.value.lock().take()
    }

    /// Waits for the value, until `deadline` if there is one.
    pub fn take(&self, deadline: Option<Instant>) -> Option<Box<T>> {
        match deadline {
            Some(deadline) => self.lock.try_lock_until(deadline)?,
            None => self.lock.lock(),
        };
        self.value.lock().take()
    }

    /// With `to_waiter`, a thread that is waiting gets the value before this one can take it again.
    #[inline]
    #[allow(unsafe_code)]
    pub fn put_back(&self, value: Box<T>, to_waiter: bool) {
        assert!(self.value.lock().replace(value).is_none());
        let guard = <RawMutex as lock_api::RawMutex>::Guard::new();
        // SAFETY: The value was away, so the lock is held on this caller's behalf. parking_lot's
        // mutex does not care which thread unlocks it; its `send_guard` feature relies on the same.
        unsafe {
            if to_waiter {
                self.lock.unlock_fair(guard);
            } else {
                self.lock.unlock(guard);
            }
        }
    }
}
