//! Ascending keys, each followed by its encoded entry: a section of the catalog, or a pack of changes.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::base::codec::{Decoded, Decoder, Malformed, ensure};
use crate::bitmap::page::prefetch;
use crate::bitmap::sorted::gallop;

#[derive(Debug, Default)]
pub struct Rows {
    bytes: Vec<u8>,
    starts: Vec<u32>,
    /// The same starts, by the hash of the key. A search by order would wait for memory at each step.
    index: HashTable<u32>,
}

/// A key and its encoded entry.
pub type Fields<'a> = (&'a [u8], &'a [u8]);

impl Rows {
    pub fn decode(mut bytes: Vec<u8>) -> Decoded<Self> {
        bytes.shrink_to_fit();
        let len = u32::try_from(bytes.len()).map_err(|_| Malformed)?;
        let (mut input, mut starts, mut last) = (Decoder(&bytes), Vec::new(), &[][..]);
        while !input.is_done() {
            starts.push(len - input.0.len() as u32);
            let key = input.bytes()?;
            ensure(std::mem::replace(&mut last, key) < key)?;
            input.bytes()?;
        }
        starts.shrink_to_fit();
        let mut index = HashTable::with_capacity(starts.len());
        let hash = |start: &u32| hash(fields_at(&bytes, *start).0);
        for start in &starts {
            index.insert_unique(hash(start), *start, hash);
        }
        Ok(Self {
            bytes,
            starts,
            index,
        })
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    /// The memory that they take.
    pub fn weight(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.starts) + self.index.allocation_size()
    }

    #[inline]
    pub fn fields(&self, index: usize) -> Fields<'_> {
        fields_at(&self.bytes, self.starts[index])
    }

    /// Those at `indices` as they are encoded.
    pub fn encoded(&self, indices: Range<usize>) -> &[u8] {
        let start = |index| {
            self.starts
                .get(index)
                .map_or(self.bytes.len(), |start: &u32| *start as usize)
        };
        &self.bytes[start(indices.start)..start(indices.end)]
    }

    /// The encoded entry of `key`, whose [`hash`] is given.
    #[inline]
    pub fn get(&self, key: &[u8], hash: u64) -> Option<&[u8]> {
        let fields = |start: &u32| fields_at(&self.bytes, *start);
        let start = self.index.find(hash, |start| fields(start).0 == key)?;
        Some(fields(start).1)
    }

    /// Starts to fetch the key's row from memory.
    #[inline]
    pub fn prefetch(&self, key: &[u8]) {
        if let Some(start) = self.index.find(hash(key), |_| true) {
            let row = self.bytes.as_ptr().wrapping_add(*start as usize);
            prefetch(row);
            prefetch(row.wrapping_add(48));
        }
    }

    /// The index of the first key, at `from` or later, that is not `before` the goal.
    pub fn seek(&self, from: usize, before: impl Fn(&[u8]) -> bool) -> usize {
        from + gallop(&self.starts[from..], |start| {
            before(fields_at(&self.bytes, *start).0)
        })
    }

    /// Where `key` is or would go, at `from` or later: a range of one index or of none.
    pub fn place_of(&self, from: usize, key: &[u8]) -> Range<usize> {
        let at = self.seek(from, |other| other < key);
        at..at + usize::from(at < self.len() && self.fields(at).0 == key)
    }
}

/// Seeded anew in each process, so that no choice of names makes lookups slow.
#[inline]
pub fn hash(key: &[u8]) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    HASHER.hash_one(key)
}

#[inline]
fn fields_at(bytes: &[u8], start: u32) -> Fields<'_> {
    let mut input = Decoder(&bytes[start as usize..]);
    let mut field = || input.bytes().expect("`decode` found both fields");
    (field(), field())
}
