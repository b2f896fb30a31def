//! Keeps a forked child away from its parent's files.
//!
//! A child inherits every descriptor, and with it a share in the locks taken through it. It could
//! write where its parent is about to, release its parent's locks, or keep them after the parent
//! has died. So the child closes those descriptors as it starts, and refuses whatever owned them.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{fs, io};

/// The number of forks between the first process and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Tells the process that made something from a child that has inherited it. Unlike comparing
/// process ids, that takes no system call.
#[derive(Clone, Copy, Debug)]
pub struct Process(u32);

impl Process {
    /// The running process.
    pub fn current() -> Self {
        platform::watch_forks();
        Self(FORKS.load(Relaxed))
    }

    /// Whether it began as a fork of another, and so with a copy of that one's memory.
    pub fn is_forked(self) -> bool {
        self.0 > 0
    }

    /// Whether this is still the running process.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

/// Something that owns an open file, which a forked child can neither use nor close.
#[derive(Debug)]
pub struct Unforked<T> {
    /// Taken only when this is dropped.
    owner: Option<T>,
    descriptor: platform::Descriptor,
    process: Process,
}

impl<T> Unforked<T> {
    /// Gives the file that `open` opens to the owner that `wrap` makes, which must keep it open.
    pub fn open(
        open: impl FnOnce() -> io::Result<fs::File>,
        wrap: impl FnOnce(fs::File) -> T,
    ) -> io::Result<Self> {
        let process = Process::current();
        let (file, descriptor) = platform::register(open)?;
        Ok(Self {
            owner: Some(wrap(file)),
            descriptor,
            process,
        })
    }

    /// The owner, except in a forked child.
    #[inline]
    pub fn get(&self) -> io::Result<&T> {
        let owner = self.owner.as_ref().filter(|_| self.process.is_current());
        owner.ok_or_else(|| io::Error::other("the file was opened before this process forked"))
    }
}

impl<T> Drop for Unforked<T> {
    fn drop(&mut self) {
        if self.process.is_current() {
            platform::unregister(self.descriptor);
        } else {
            // The descriptor is closed already, and its number may be another file's by now.
            std::mem::forget(self.owner.take());
        }
    }
}

#[cfg(unix)]
#[allow(unsafe_code)]
mod platform {
    use std::cell::RefCell;
    use std::fs::File;
    use std::io;
    use std::os::fd::{AsRawFd, RawFd};
    use std::sync::{Mutex, MutexGuard, Once, PoisonError};

    use super::{FORKS, Relaxed};

    pub type Descriptor = RawFd;
    type Registry = MutexGuard<'static, Vec<RawFd>>;

    thread_local! {
        /// The forking thread holds the registry, so that the child never finds it half changed.
        static HELD: RefCell<Option<Registry>> = const { RefCell::new(None) };
    }

    fn registry() -> Registry {
        static OPEN: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());
        OPEN.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No fork can come between the opening and the registering.
    pub fn register(open: impl FnOnce() -> io::Result<File>) -> io::Result<(File, Descriptor)> {
        let mut registry = registry();
        let file = open()?;
        let descriptor = file.as_raw_fd();
        registry.push(descriptor);
        Ok((file, descriptor))
    }

    pub fn unregister(descriptor: Descriptor) {
        registry().retain(|open| *open != descriptor);
    }

    pub fn watch_forks() {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| {
            // SAFETY: The handlers are plain functions that neither unwind nor fork.
            unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        });
    }

    extern "C" fn before() {
        HELD.try_with(|held| held.replace(Some(registry()))).ok();
    }

    extern "C" fn in_parent() {
        HELD.try_with(RefCell::take).ok();
    }

    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
        if let Ok(Some(mut open)) = HELD.try_with(RefCell::take) {
            for descriptor in open.drain(..) {
                // SAFETY: Its owner is an `Unforked` of the parent, which is never used or dropped
                // now that the number of forks has moved on.
                unsafe { libc::close(descriptor) };
            }
        }
    }
}

#[cfg(not(unix))]
mod platform {
    use std::fs::File;
    use std::io;

    #[derive(Clone, Copy, Debug)]
    pub struct Descriptor;

    pub fn register(open: impl FnOnce() -> io::Result<File>) -> io::Result<(File, Descriptor)> {
        Ok((open()?, Descriptor))
    }

    pub fn unregister(_: Descriptor) {}

    pub fn watch_forks() {}
}
