//! Tunes glibc's allocator: to keep a server or a long import near the memory that it really uses,
//! and to spare a short command the cost of getting the same memory again and again.
//!
//! glibc gives threads separate arenas, and does not return what is freed in the middle of one.
//! When the cache turns over, what it freed in one arena would be taken anew in another.

/// From now on, returns free memory to the system whenever the process holds more than `budget`,
/// and once it has stopped growing.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn keep_within(budget: usize) {
    use std::time::{Duration, Instant};

    const LOOK_EVERY: Duration = Duration::from_millis(20);
    /// Trimming takes at most one part in this many of a processor's time.
    const REST_FACTOR: u32 = 10;
    /// Within the budget, a trim waits for this much growth, and then for this long without any.
    const GROWTH_BYTES: usize = 8 << 20;
    const CALM: Duration = Duration::from_secs(1);

    let resident_bytes = || {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let (_, rest) = status.split_once("RssAnon:")?;
        let kibibytes: usize = rest.split_whitespace().next()?.parse().ok()?;
        Some(kibibytes * 1024)
    };
    std::thread::spawn(move || {
        let (mut trimmed_to, mut highest, mut grew_at) = (0, 0, Instant::now());
        loop {
            let (start, bytes) = (Instant::now(), resident_bytes().unwrap_or(0));
            if bytes > highest + GROWTH_BYTES / 8 {
                (highest, grew_at) = (bytes, start);
            }
            if bytes > budget || (bytes > trimmed_to + GROWTH_BYTES && start - grew_at > CALM) {
                #[expect(unsafe_code, reason = "Rust has no safe way to trim the allocator")]
                // SAFETY: It takes no pointer, locks each arena itself, and frees nothing in use.
                unsafe {
                    libc::malloc_trim(0);
                }
                trimmed_to = resident_bytes().unwrap_or(0);
                (highest, grew_at) = (trimmed_to, start);
            }
            std::thread::sleep(LOOK_EVERY.max(start.elapsed() * REST_FACTOR));
        }
    });
}

/// From now on, keeps a few megabytes of freed memory for each thread. By default glibc returns all
/// but 128 KiB, so a scan would have each chunk's memory mapped and zeroed anew.
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, bytes) in [
        (libc::M_TRIM_THRESHOLD, 8 << 20),
        (libc::M_MMAP_THRESHOLD, 4 << 20),
    ] {
        #[expect(unsafe_code, reason = "Rust has no safe way to tune the allocator")]
        // SAFETY: It takes no pointer, and the command has started no other thread yet.
        unsafe {
            libc::mallopt(setting, bytes);
        }
    }
}

/// Other allocators return free pages by themselves.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn keep_within(_budget: usize) {}
