//! Memory for bitsets.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use parking_lot::Mutex;

use super::PAGE_WORDS;
use super::bits::LINE_WORDS;

/// The size of a full chunk of bitsets.
const CHUNK_LINES: usize = 8 * PAGE_WORDS / LINE_WORDS;
const MAX_SPARE: usize = 64;

/// The memory of a chunk that leaves the cache goes to the next that enters it. Allocators keep
/// what is freed for the thread that allocated it, so a cache filled by one thread and refilled by
/// another would take its budget twice.
static SPARE: Mutex<Vec<Vec<Line>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u64; LINE_WORDS]);

/// Words in whole cache lines, aligned so that no vector load straddles two.
#[derive(Clone, Debug, Default)]
pub struct Words(Vec<Line>);

impl Words {
    /// Makes this `len` copies of `word`.
    pub fn reset(&mut self, len: usize, word: u64) -> &mut [u64] {
        self.0.clear();
        self.0.resize(len / LINE_WORDS, Line([word; LINE_WORDS]));
        self
    }

    /// Appends `len` zero words and returns them.
    pub fn grow(&mut self, len: usize) -> &mut [u64] {
        let start = self.len();
        self.0.resize((start + len) / LINE_WORDS, Line::zeroed());
        &mut self[start..]
    }

    /// Appends whole lines, given as little-endian bytes of any alignment.
    pub fn extend(&mut self, bytes: &[u8]) {
        let lines = bytes.as_chunks::<{ size_of::<Line>() }>().0;
        self.0
            .extend(lines.iter().map(|line| bytemuck::cast::<_, Line>(*line)));
    }

    pub fn reserve(&mut self, len: usize) {
        let lines = len.div_ceil(LINE_WORDS);
        if lines == CHUNK_LINES && self.0.capacity() == 0 {
            self.0 = SPARE.lock().pop().unwrap_or_default();
        }
        self.0.reserve_exact(lines);
    }

    pub fn capacity(&self) -> usize {
        self.0.capacity() * LINE_WORDS
    }

    pub fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }
}

impl Drop for Words {
    fn drop(&mut self) {
        if self.0.capacity() == CHUNK_LINES {
            let mut spare = SPARE.lock();
            if spare.len() < MAX_SPARE {
                self.0.clear();
                spare.push(std::mem::take(&mut self.0));
            }
        }
    }
}

impl Deref for Words {
    type Target = [u64];

    #[inline]
    fn deref(&self) -> &[u64] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Words {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u64] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// A page without bits.
pub fn zeros() -> &'static [u64] {
    static ZEROS: [Line; PAGE_WORDS / LINE_WORDS] = [Line([0; _]); _];
    bytemuck::cast_slice(&ZEROS)
}
