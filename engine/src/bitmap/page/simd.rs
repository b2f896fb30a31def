//! Chooses the vector instructions, once, at run time.

use std::sync::LazyLock;

use fearless_simd::Level;

/// Compiles `$kernel` for each instruction set and runs the best. Whatever it calls must be
/// `#[inline(always)]` to be compiled with it.
macro_rules! vectorized {
    ($simd:pat => $kernel:expr) => {
        fearless_simd::dispatch!($crate::bitmap::page::simd::level(), $simd => $kernel)
    };
}
pub(in crate::bitmap) use vectorized;

/// The levels this processor can run, by name, best first.
pub fn available() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let levels = [
        ("avx512", best.as_avx512().map(Level::Avx512)),
        ("avx2", best.as_avx2().map(Level::Avx2)),
        ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
        ("sse2", best.as_sse2().map(Level::Sse2)),
    ];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    let levels = [("native", Some(best))];
    let levels = levels.into_iter();
    levels
        .filter_map(|(name, level)| Some((name, level?)))
        .collect()
}

#[inline]
pub fn level() -> Level {
    static CHOSEN: LazyLock<Level> = LazyLock::new(|| {
        let wanted = std::env::var("BITSHELF_SIMD").unwrap_or_default();
        let named = available().into_iter().find(|(name, _)| *name == wanted);
        named.map_or_else(Level::new, |(_, level)| level)
    });
    #[cfg(test)]
    if let Some(level) = FORCED.get() {
        return level;
    }
    *CHOSEN
}

/// Whether vectors can count their bits and gather chosen bytes, each in one instruction.
#[inline]
pub fn has_avx512() -> bool {
    #[cfg(target_arch = "x86_64")]
    return level().as_avx512().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Asks for the memory at `address` ahead of its use. Any address will do: nothing is read.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        fearless_simd::kernel!(
            #[inline(always)]
            fn hint(_sse2: Sse2, address: *const i8) {
                _mm_prefetch::<_MM_HINT_T1>(address);
            }
        );
        if let Some(sse2) = const { Level::baseline() }.as_sse2() {
            hint(sse2, address.cast());
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[cfg(test)]
thread_local! {
    pub static FORCED: std::cell::Cell<Option<Level>> = const { std::cell::Cell::new(None) };
}
