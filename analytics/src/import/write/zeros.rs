//! A large zeroed table for random access.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

/// Items of `N` bytes, which take memory only once touched. On Linux they lie in huge pages:
/// with small ones, translating the address costs more than the read itself.
pub struct Zeros<const N: usize>(MmapMut);

impl<const N: usize> Zeros<N> {
    pub fn new(items: usize) -> Self {
        let map = MmapMut::map_anon(items * N);
        let map = map.unwrap_or_else(|_| handle_alloc_error(Layout::new::<[u8; N]>()));
        #[cfg(target_os = "linux")]
        let _only_advice = map.advise(memmap2::Advice::HugePage);
        Zeros(map)
    }
}

impl<const N: usize> Deref for Zeros<N> {
    type Target = [[u8; N]];

    fn deref(&self) -> &Self::Target {
        self.0.as_chunks().0
    }
}

impl<const N: usize> DerefMut for Zeros<N> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.0.as_chunks_mut().0
    }
}
