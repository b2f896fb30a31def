//! A **passage** is about a kilobyte of an encoded chunk that can be decoded without the rest.
//!
//! Only the two forms that a large dictionary is made of have passages: pairs, and bitsets.

use super::encoding::{PAGED, PAIRS, decode_headers};
use super::pages::Encoding;
use super::pairs;
use crate::base::codec::{Decoded, Decoder, Malformed, ensure};
use crate::bitmap::page::first_offset;

/// No passage is longer: 128 pairs of the full width, or this much of a bitset.
pub const MAX_PASSAGE_BYTES: usize = 1088;
const WORDS_PER_PASSAGE: usize = 128;

#[derive(Clone, Copy, Debug)]
pub struct Passage {
    /// It holds the chunk's offsets from this one up to the first of the next passage.
    pub first: u64,
    start: u32,
    len: u16,
    /// How many pairs it has, or 0 if it is a stretch of a bitset.
    pairs: u16,
}

impl Passage {
    /// The passages of an encoded chunk in ascending order, if it has a form that can be cut.
    pub fn all_of(chunk: &[u8]) -> Decoded<Vec<Self>> {
        let (mut input, mut passages) = (Decoder(chunk), Vec::new());
        let mut add = |first, pairs: usize, before: &Decoder, after: &Decoder| {
            let (start, len) = (chunk.len() - before.0.len(), before.0.len() - after.0.len());
            passages.push(Self {
                first,
                start: start as u32,
                len: len as u16,
                pairs: pairs as u16,
            });
            ensure(len <= MAX_PASSAGE_BYTES)
        };
        match input.byte()? {
            PAIRS => {
                let count = pairs::decode_count(&mut input)?;
                for done in (0..count).step_by(pairs::GROUP) {
                    let (before, len) = (input.clone(), pairs::GROUP.min(count - done));
                    add(pairs::skip_group(&mut input, len)?, len, &before, &input)?;
                }
            }
            PAGED => {
                for page in decode_headers(&mut input)?.0 {
                    ensure(page.encoding == Encoding::Bits)?;
                    for done in (0..page.len as usize).step_by(WORDS_PER_PASSAGE) {
                        let before = input.clone();
                        input.take(WORDS_PER_PASSAGE.min(page.len as usize - done) * 8)?;
                        add(
                            first_offset(page.number) + done as u64 * 64,
                            0,
                            &before,
                            &input,
                        )?;
                    }
                }
            }
            _ => return Err(Malformed),
        }
        ensure(input.is_done() && passages.is_sorted_by(|a, b| a.first < b.first))
            .map(|()| passages)
    }

    /// Where it lies in the encoded chunk.
    pub fn range(&self) -> std::ops::Range<usize> {
        self.start as usize..self.start as usize + usize::from(self.len)
    }

    /// Given its `bytes`, appends its offsets from `first` to `last`. It must be one of pairs.
    pub fn append_between(
        &self,
        bytes: &[u8],
        (first, last): (u64, u64),
        out: &mut Vec<u64>,
    ) -> Decoded<()> {
        ensure(self.pairs > 0)?;
        pairs::search_group(&mut Decoder(bytes), self.pairs.into(), (first, last), out)
    }

    /// Given its `bytes`, copies what it has of the key's words from `first` on. It must be a bitset's.
    pub fn read_words(&self, bytes: &[u8], first: u64, out: &mut [u64]) -> Decoded<()> {
        ensure(self.pairs == 0)?;
        let words = bytes.as_chunks().0;
        for (number, word) in (first..).zip(out) {
            let place = usize::try_from(number.wrapping_sub(self.first / 64)).ok();
            if let Some(held) = place.and_then(|place| words.get(place)) {
                *word = u64::from_le_bytes(*held);
            }
        }
        Ok(())
    }
}

#[test]
fn passages_hold_what_their_chunk_does() {
    use super::Chunk;
    let mut rng = fastrand::Rng::with_seed(3);
    for round in 0..40 {
        let (has_pairs, len) = (round % 2 == 0, rng.usize(300..3000));
        let mut offsets = match has_pairs {
            true => Vec::from_iter((0..len).map(|_| rng.u64(..2000) << 32 | rng.u64(..1 << 20))),
            false => Vec::from_iter((0..len * 30).map(|_| rng.u64(65_536..150_000))),
        };
        offsets.sort_unstable();
        offsets.dedup();
        let (chunk, mut bytes) = (Chunk::of_offsets(&offsets), Vec::new());
        chunk.encode(&mut bytes);
        let passages = Passage::all_of(&bytes).unwrap();
        for _ in 0..50 {
            if has_pairs {
                let first = rng.u64(..2001 << 32);
                let (range, mut found) = (first..=first + rng.u64(..1 << 34), Vec::new());
                for passage in &passages {
                    let bounds = (first, *range.end());
                    (passage.append_between(&bytes[passage.range()], bounds, &mut found)).unwrap();
                }
                assert!(
                    found
                        .iter()
                        .eq(offsets.iter().filter(|it| range.contains(it)))
                );
            } else {
                let (page, word) = (rng.u64(..4), rng.usize(..1020));
                let (mut found, mut expected) = ([0; 4], [0; 4]);
                for passage in &passages {
                    let first = page * 1024 + word as u64;
                    (passage.read_words(&bytes[passage.range()], first, &mut found)).unwrap();
                }
                chunk.read_words(page, word, &mut expected);
                assert_eq!(found, expected);
            }
        }
        // Malformed bytes may be refused or not, but must cause no panic.
        for _ in 0..50 {
            let (at, mut bytes) = (rng.usize(..400), bytes.clone());
            bytes[at] = rng.u8(..);
            for passage in Passage::all_of(&bytes).unwrap_or_default() {
                let bytes = &bytes[passage.range()];
                passage
                    .append_between(bytes, (0, u64::MAX), &mut Vec::new())
                    .ok();
                passage
                    .read_words(bytes, passage.first / 64, &mut [0; 4])
                    .ok();
            }
        }
    }
}
