//! Merges the tiny inputs of a large union into one.
//!
//! The walker looks at every input on every page, which would make a million keys of a few bits
//! cost a million steps a page.

use crate::bitmap::chunk::{Builder, Piece};
use crate::bitmap::entry::{Entry, Slot};
use crate::bitmap::sorted;

const TINY_COUNT: u64 = 32;

#[derive(Default)]
pub struct Pool {
    /// Named after the first input taken, with the length and marks of them all.
    merged: Option<Entry>,
    offsets: Vec<u64>,
}

impl Pool {
    /// Takes `entry` in if it is tiny, and says whether it did.
    pub fn take(&mut self, entry: &Entry) -> bool {
        let tiny = entry.count() <= TINY_COUNT && entry.is_inline();
        let Some(chunk) = entry.slot(0).and_then(Slot::in_memory).filter(|_| tiny) else {
            return false;
        };
        for (piece, _) in chunk.pieces() {
            piece.append_between(0, u64::MAX, &mut self.offsets);
        }
        let merged = self
            .merged
            .get_or_insert_with(|| Entry::new(entry.key.clone()));
        merged.byte_len = merged.byte_len.max(entry.byte_len);
        true
    }

    pub fn finish(self) -> Option<Entry> {
        let (mut merged, mut builder) = (self.merged?, Builder::default());
        builder.push(Piece::List(&sorted::distinct(&self.offsets)));
        merged.replace(0..0, builder.finish().into_iter().map(Slot::from));
        Some(merged)
    }
}
