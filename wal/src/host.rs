//! What a library owes the program around it: its signals, and its memory.

/// Runs `spawn` with signals blocked, so that the threads which it starts never receive any. A
/// signal then interrupts one of the program's own threads, or waits for its `sigwait`.
///
/// The signals that a thread's own fault raises stay as they are, and so does a profiler's.
#[cfg(unix)]
#[allow(unsafe_code)]
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP};

    struct Restore(libc::sigset_t);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: The set is one that the same call has filled in.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
        }
    }
    // SAFETY: A signal set is plain numbers, and each call gets pointers to this thread's own.
    let _restore = unsafe {
        let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut blocked);
        for signal in [
            SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP,
        ] {
            libc::sigdelset(&mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        Restore(before)
    };
    spawn()
}

/// Runs `spawn`. This system sends no signals to threads.
#[cfg(not(unix))]
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}

/// Returns the heap's free pages to the system. Only glibc keeps them until it is asked.
#[allow(unsafe_code)]
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: The call takes no pointer, locks each arena itself, and frees nothing in use.
    unsafe {
        libc::malloc_trim(0);
    }
}
