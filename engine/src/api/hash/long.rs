//! Reading a long hash: the index nominates items, and the heap decides.

use std::sync::Arc;

use super::header::{self, Header};
use super::heap::{self, ALIGNMENT, Heap, Item};
use super::{index, malformed};
use crate::api::dictionary::index::with_prefixes;
use crate::apply::Op;
use crate::bitmap::entry::Entry;
use crate::bitmap::sorted;
use crate::{Error, Key, KeyKind, Result, Transaction, View};

#[derive(Debug)]
pub struct Long {
    view: View,
    pub header: Header,
    pub heap: Heap,
}

/// A field's item, and its bit in the index.
#[derive(Clone)]
pub struct Found {
    pub bit: u64,
    pub item: Item,
}

impl Long {
    pub fn open(view: &View, entry: Arc<Entry>) -> Result<Self> {
        let mut heap = Heap {
            key: entry.key.clone(),
            bytes: view.open_entry(entry, 1),
        };
        let mut bytes = [0; header::BYTES];
        heap.bytes.read_bytes(header::START, &mut bytes)?;
        Ok(Self {
            view: view.raw(),
            header: Header::decode(bytes),
            heap,
        })
    }

    /// Starts one in a key that has no bits.
    pub fn create(tx: &mut Transaction, key: &Key) -> Result<Self> {
        let header = Header {
            seed: fastrand::u64(..),
            ..Header::default()
        };
        tx.run(key, Op::Bytes(header::START, &header.encode()))?;
        Self::reopen(tx, key)
    }

    pub fn reopen(view: &View, key: &Key) -> Result<Self> {
        let entry = view.entry_of(key, KeyKind::Hash)?;
        Self::open(view, entry.ok_or_else(|| malformed(key))?)
    }

    pub fn find(&mut self, fields: &[impl AsRef<[u8]>]) -> Result<Vec<Option<Found>>> {
        self.find_hashed(fields, self.hashes(fields))
    }

    /// Each field's hash plus its place among `fields`, ascending. In that order, and then in the
    /// order of positions, a hash larger than the cache is read once for the whole batch.
    pub fn hashes(&self, fields: &[impl AsRef<[u8]>]) -> Vec<u64> {
        let hash =
            |(field, place): (&_, u64)| index::hash(&self.header, AsRef::as_ref(field)) | place;
        let mut hashes: Vec<u64> = fields.iter().zip(0..).map(hash).collect();
        sorted::sort(&mut hashes);
        hashes
    }

    pub fn find_hashed(
        &mut self,
        fields: &[impl AsRef<[u8]>],
        mut hashes: Vec<u64>,
    ) -> Result<Vec<Option<Found>>> {
        let mut found = vec![None; fields.len()];
        for level in index::levels_in_use(&self.header) {
            let mut candidates = self.candidates(level, &hashes)?;
            candidates.sort_unstable_by_key(|(bit, _)| *bit as u32);
            for (bit, place) in candidates {
                let item = self.heap.item(index::position(&self.header, bit))?;
                if self.heap.has_field(&item, fields[place].as_ref())? {
                    found[place] = Some(Found { bit, item });
                }
            }
            hashes.retain(|hashed| found[place_of(*hashed)].is_none());
        }
        Ok(found)
    }

    /// The bits of one level that have one of `hashes`, each with the place of that field.
    fn candidates(&self, level: usize, mut hashes: &[u64]) -> Result<Vec<(u64, usize)>> {
        let prefix = |hashed: &u64| index::level_start(level) | index::hash_of(*hashed);
        let mut prefixes: Vec<u64> = hashes.iter().map(prefix).collect();
        prefixes.dedup();
        let mut candidates = Vec::new();
        for bit in with_prefixes(&self.view, &self.heap.key, &prefixes)? {
            let hash = index::hash_of(bit);
            hashes = sorted::skip_below(hashes, hash);
            let alike = (hashes.iter()).take_while(|hashed| index::hash_of(**hashed) == hash);
            candidates.extend(alike.map(|hashed| (bit, place_of(*hashed))));
        }
        Ok(candidates)
    }

    /// The first item from `position` on, which must not be inside one.
    pub fn item_from(&mut self, position: u64) -> Result<Option<Item>> {
        if let Some(item) = self.heap.try_item(position)? {
            return Ok(Some(item));
        }
        let next = self.skip_zeros(position)?;
        next.map(|position| self.heap.item(position)).transpose()
    }

    fn skip_zeros(&self, position: u64) -> Result<Option<u64>> {
        let next = (self.view).first_set(&self.heap.key, (heap::START + position) * 8)?;
        Ok(next.map(|bit| bit / 8 - heap::START))
    }

    /// A cursor is the position of the next item, plus one. An item only ever moves to the
    /// heap's end, so a scan meets it there if it has not met it before.
    pub fn scan<E: From<Error>>(
        &mut self,
        cursor: u64,
        count: usize,
        mut take: impl FnMut(&[u8], &[u8]) -> Result<(), E>,
    ) -> Result<u64, E> {
        let (mut position, mut taken) = (self.resume(cursor)?, 0);
        while let Some(item) = self.item_from(position)? {
            if taken == count.max(1) {
                return Ok(item.position + 1);
            }
            self.view.check_cancelled()?;
            take(&self.heap.field(&item)?, &self.heap.value(&item)?)?;
            (position, taken) = (item.end(), taken + 1);
        }
        Ok(0)
    }

    /// A cursor of an earlier hash of this name may point into the middle of an item. Only the
    /// index can tell, and the scan then starts again.
    fn resume(&mut self, cursor: u64) -> Result<u64> {
        let Header { front, tail, .. } = self.header;
        let position = cursor.saturating_sub(1);
        if position <= front || position > tail || !position.is_multiple_of(ALIGNMENT) {
            return Ok(front);
        }
        let Some(position) = self.skip_zeros(position)? else {
            return Ok(tail);
        };
        let Some(item) = self.heap.try_item(position)? else {
            return Ok(front);
        };
        let field = self.heap.field(&item)?;
        let found = self.find(&[field])?.remove(0);
        let is_real = found.is_some_and(|found| found.item.position == position);
        Ok(if is_real { position } else { front })
    }

    /// The key's lowest bits are the index, one for each field.
    pub fn nth(&mut self, n: u64) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        let bit = self.view.select(&self.heap.key, n)?;
        let Some(bit) = bit.filter(|_| n < self.header.fields) else {
            return Ok(None);
        };
        let item = self.heap.item(index::position(&self.header, bit))?;
        let field = self.heap.field(&item)?.into_owned();
        Ok(Some((field, self.heap.value(&item)?.into_owned())))
    }
}

pub fn place_of(hashed: u64) -> usize {
    hashed as u32 as usize
}
