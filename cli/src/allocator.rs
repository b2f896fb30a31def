//! Keeps the memory of a server or a long import near what it really uses.
//!
//! glibc gives threads separate arenas, and does not return what is freed in the middle of one.
//! When the cache turns over, what it freed in one arena would be taken anew in another.

/// From now on, returns free memory to the system whenever the process holds more than `budget`.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn keep_within(budget: usize) {
    use std::time::{Duration, Instant};

    const LOOK_EVERY: Duration = Duration::from_millis(20);
    /// Trimming takes at most one part in this many of a processor's time.
    const REST_FACTOR: u32 = 10;

    let resident_bytes = || {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let (_, rest) = status.split_once("RssAnon:")?;
        let kibibytes: usize = rest.split_whitespace().next()?.parse().ok()?;
        Some(kibibytes * 1024)
    };
    std::thread::spawn(move || {
        loop {
            let start = Instant::now();
            if resident_bytes().is_some_and(|bytes| bytes > budget) {
                #[expect(unsafe_code, reason = "Rust has no safe way to trim the allocator")]
                // SAFETY: It takes no pointer, locks each arena itself, and frees nothing in use.
                unsafe {
                    libc::malloc_trim(0);
                }
            }
            std::thread::sleep(LOOK_EVERY.max(start.elapsed() * REST_FACTOR));
        }
    });
}

/// Other allocators return free pages by themselves.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn keep_within(_budget: usize) {}
