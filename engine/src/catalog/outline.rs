//! Reads a kilobyte of a stored chunk in place of all of it, for keys that are too large to cache.
//!
//! The first read takes the whole blob, which its checksum vouches for, and the cache keeps an
//! **outline** of it: where each passage lies in the file, and a hash of that passage. An outline takes a
//! 40th of the chunk's memory. redb may move a blob later. The hash then no longer matches, as after
//! damage, and the caller reads the chunk in the usual way.

use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::Settled;
use super::checkpoint::Cached;
use crate::Result;
use crate::base::codec::Decoded;
use crate::bitmap::chunk::{Chunk, MAX_PASSAGE_BYTES, Passage};
use crate::bitmap::entry::{Base, Entry, Slot};
use crate::bitmap::sorted;
use crate::blobs::Places;

/// With more lookups than this in one chunk, reading all of it is quicker.
const MOST_LOOKUPS: u64 = 32;

pub struct Outline {
    /// Each with the hash of its bytes.
    passages: Box<[(Passage, u64)]>,
    places: Places,
}

impl Settled {
    /// Whether so many lookups, spread over so many chunks of a key, should go through outlines.
    pub fn prefers_outlines(&self, entry: &Entry, lookups: usize, chunks: usize) -> bool {
        entry.bytes() > self.checkpoint.cache.budget() / 8 * 5
            && lookups as u64 <= MOST_LOOKUPS * chunks as u64
    }

    /// The outline of a slot's chunk, without its flips. There is none if the chunk is in memory, or
    /// has no passages.
    pub fn outline(&self, entry: &Entry, slot: &Slot) -> Result<Option<Arc<Outline>>> {
        let (Base::Blob(id), checkpoint) = (&slot.base, &self.checkpoint) else {
            return Ok(None);
        };
        match checkpoint.cache.get(*id) {
            Some(Cached::Outline(outline)) => return Ok(Some(outline)),
            None if self.frozen_slot(*id).is_none() => {}
            _ => return Ok(None),
        }
        let read = || {
            let (bytes, places) = checkpoint.blobs.get_with_places(*id)?;
            let Ok(passages) = Passage::all_of(&bytes) else {
                let chunk = checkpoint.checked(*id, Chunk::decode(&bytes))?;
                checkpoint.cache_chunk(*id, Arc::new(chunk));
                return Ok(None);
            };
            let hashed = |passage: Passage| (passage, xxh3_64(&bytes[passage.range()]));
            let passages = passages.into_iter().map(hashed).collect();
            let outline = Arc::new(Outline { passages, places });
            (checkpoint.cache).insert(*id, Cached::Outline(outline.clone()));
            Ok(Some(outline))
        };
        read().map_err(|error: crate::Error| error.in_key(&entry.key))
    }
}

impl Outline {
    pub(super) fn weight(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.passages)
    }

    /// Appends the chunk's offsets from `first` to `last`, which are above those in `out`, and says
    /// whether it could. If not, it may have appended some.
    pub fn append_between(
        &self,
        settled: &Settled,
        (first, last): (u64, u64),
        out: &mut Vec<u64>,
    ) -> bool {
        self.each_passage(settled, (first, last), |passage, bytes| {
            passage.append_between(bytes, (first, last), out)
        })
    }

    /// Copies the key's words from `first` on into `out`, which is zero, and says whether it could.
    /// If not, it may have copied some.
    pub fn read_words(&self, settled: &Settled, first: u64, out: &mut [u64]) -> bool {
        let offsets = (first * 64, first * 64 + (out.len() as u64 * 64 - 1));
        self.each_passage(settled, offsets, |passage, bytes| {
            passage.read_words(bytes, first, out)
        })
    }

    fn each_passage(
        &self,
        settled: &Settled,
        offsets: (u64, u64),
        mut visit: impl FnMut(&Passage, &[u8]) -> Decoded<()>,
    ) -> bool {
        let (blobs, mut room) = (&settled.checkpoint.blobs, [0; MAX_PASSAGE_BYTES]);
        self.passages[self.passages_within(offsets)]
            .iter()
            .all(|(passage, hash)| {
                let bytes = &mut room[..passage.range().len()];
                blobs.read_unchecked(&self.places, passage.range().start, bytes)
                    && xxh3_64(bytes) == *hash
                    && visit(passage, bytes).is_ok()
            })
    }

    fn passages_within(&self, (first, last): (u64, u64)) -> Range<usize> {
        const NEAR: usize = 2;
        let passages = &*self.passages;
        let bounds = || (passages[0].0.first, passages[passages.len() - 1].0.first);
        let guess = || sorted::guess(passages.len(), bounds(), first);
        let begun =
            sorted::search_near(passages, NEAR, guess, |(passage, _)| passage.first <= first);
        let later = sorted::gallop(&passages[begun..], |(passage, _)| passage.first <= last);
        begun.saturating_sub(1)..begun + later
    }
}
